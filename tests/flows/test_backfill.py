"""Backfills, on this machine and on a Dask cluster."""

import re
from datetime import date
from itertools import product
from pathlib import Path

import pytest
from distributed import LocalCluster
from flows_support import environment, run, unfair_decisions
from support import simulated_monitor

from fftree import FFTreeError

FILES = ["index.html", "metrics.csv", "causes.csv", "overall.csv"]


def without_clock_times(path):
    return re.sub(r"\d\d:\d\d[\d:.]*|\d{8}T\d{6}Z", "", path.read_text())


@pytest.mark.slow
def test_a_backfill_on_two_dask_processes_equals_the_serial_one(tmp_path, home):
    decisions = unfair_decisions(90)
    serial = simulated_monitor(tmp_path / "serial", decisions)
    simulated_monitor(tmp_path / "dask", decisions)
    serial.ingest()
    reports = serial.backfill(date(2026, 2, 10), date(2026, 3, 10))

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        result = run(
            *("fftree", "backfill", tmp_path / "dask" / "monitor.toml"),
            *("--from", "2026-02-10", "--to", "2026-03-10"),
            *("--dask-address", cluster.scheduler_address),
            env=environment(home),
        )
        with cluster.get_client() as client:
            jobs_done = client.run(lambda dask_worker: dask_worker.state.executed_count)

    assert (result.returncode, result.stderr) == (0, "")
    assert "February 2026\n      March 2026\n" in result.stdout
    assert min(jobs_done.values()) > 0
    folder = tmp_path / "dask" / "workspace" / "reports"
    assert not (folder / "latest").exists()
    assert len(reports) == 2
    for report, name in product(reports, FILES):
        [on_dask] = folder.glob(f"{report.folder.name[:10]}*/{name}")
        assert without_clock_times(on_dask) == without_clock_times(report.folder / name)


def test_a_dask_worker_on_other_code_is_refused():
    from fftree.flows.cluster import executor_at

    def change_the_code(folder):
        import fftree.fingerprint

        fftree.fingerprint.__file__ = f"{folder}/fingerprint.py"  # so other sources are read

    with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
        with cluster.get_client() as client:
            client.run(change_the_code, str(Path(__file__).parent))
        with (
            pytest.raises(FFTreeError, match="same fftree"),
            executor_at(cluster.scheduler_address),
        ):
            pass


def test_a_range_without_decisions_names_the_loaded_one(tmp_path):
    monitor = simulated_monitor(tmp_path, unfair_decisions(3))
    monitor.ingest()
    with pytest.raises(FFTreeError, match="run from 2026-01-01 to 2026-01-03"):
        monitor.backfill(date(2020, 1, 1), date(2020, 12, 31))
