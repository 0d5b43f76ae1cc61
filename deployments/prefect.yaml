# The nightly schedule of one monitor, and its audits and comparisons, on a process work pool.
# Install fftree where the worker runs, then, from this folder:
#
#   export DO_NOT_TRACK=1 FFTREE_MONITOR=/srv/fftree/monitor.toml
#   prefect worker start --pool fftree --type process --run-once
#   prefect deploy --all
#   prefect worker start --pool fftree
#
# For several monitors, keep a copy of this file for each, with deployment names of its own.
name: fftree

# The flows come from the installed package, so there is no code to build, push or pull.
# With `pull: null` Prefect would send the worker to the folder from which this was deployed.
build: null
push: null
pull: []

definitions:
  work_pool: &work_pool
    name: fftree
    job_variables:
      env:
        DO_NOT_TRACK: "1"
  parameters: &parameters
    monitor: "{{ $FFTREE_MONITOR }}"

deployments:
  - name: nightly
    entrypoint: fftree.flows.nightly.nightly
    work_pool: *work_pool
    parameters: *parameters
    schedules:
      # On a work pool this schedule counts, not the cron and timezone in monitor.toml.
      - cron: "0 2 * * *"
        timezone: UTC

  - name: audit
    entrypoint: fftree.flows.audit.audit
    work_pool: *work_pool
    parameters: *parameters

  - name: compare
    entrypoint: fftree.flows.compare.compare
    work_pool: *work_pool
    parameters: *parameters
