"""The nightly flow."""

from datetime import UTC, date, datetime
from typing import Any

from prefect import flow
from prefect.client.orchestration import get_client
from prefect.client.schemas import filters
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.context import FlowRunContext
from prefect.states import Completed

from fftree.errors import FFTreeError
from fftree.monitor import Monitor
from fftree.warehouse.lock import is_taken

from .run_log import NightlyLog
from .tasks import Steps


def _on_crash(flow: Any, flow_run: FlowRun, state: State[Any]) -> None:
    """A scheduled run that was killed could not tell anyone itself."""
    if flow_run.deployment_id is not None:
        log = NightlyLog(flow_run.parameters["monitor"])
        log.stage, log.shares_output = "The run's process", True
        log.fail(FFTreeError("The run was killed. If memory ran out, give it more."))


@flow(name="fftree-nightly", persist_result=False, log_prints=False, on_crashed=[_on_crash])
def nightly(monitor: str, as_of: date | None = None) -> State[Any]:
    """Load new snapshots, measure, explain, publish the report and notify.

    Args:
        monitor: The path of monitor.toml on the machine that runs the flow.
        as_of: The last day whose decisions count. By default, the newest decision's.
    """
    if as_of is None and (reason := _reason_to_skip(monitor)):
        return Completed(name="Skipped", message=reason)
    with Steps(lambda: NightlyLog(monitor, as_of), count=6) as steps:
        steps.load()
        drift = steps.take_optional("drift", "Looking for drift", Monitor.drift, as_of)
        measured = steps.take("measure", "Measuring gaps", Monitor.measure, as_of)
        steps.log.measurement = measured
        explained = steps.take_optional(
            "explain", "Training surrogate trees", Monitor.explain, as_of, measured
        )
        report = steps.take(
            "publish", "Publishing the report", Monitor.publish, as_of, measured, explained, drift
        )
        steps.log.published(measured, report)

        def notify(monitor: Monitor) -> str:
            if not steps.log.notifies:
                return "The demo sends none."
            delivery = monitor.notify(measured, report)
            steps.log.problems += delivery.faults
            return delivery.summary

        steps.note(steps.take("notify", "Sending notifications", notify))
    return steps.state


def _reason_to_skip(monitor: str) -> str | None:
    """Why another run of the same deployment stands for this one, if one does."""
    context = FlowRunContext.get()
    run = context.flow_run if context else None
    if run is None or run.deployment_id is None or (due := run.expected_start_time) is None:
        return None
    deployment = filters.FlowRunFilterDeploymentId(any_=[run.deployment_id])

    def others(states: list[StateType], **times: Any) -> bool:
        state = filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=states))
        wanted = filters.FlowRunFilter(deployment_id=deployment, state=state, **times)
        with get_client(sync_client=True) as client:
            return any(
                other.expected_start_time != due
                and other.parameters["monitor"] == monitor
                and other.parameters.get("as_of") is None
                for other in client.read_flow_runs(flow_run_filter=wanted)
            )

    # Overdue runs all start together. The last one loads everything, so the others stand down.
    alive = [StateType.SCHEDULED, StateType.PENDING, StateType.RUNNING, StateType.COMPLETED]
    since = filters.FlowRunFilterExpectedStartTime(after_=due, before_=datetime.now(UTC))
    if others(alive, expected_start_time=since):
        return "A later run covers this missed night."
    # Runs that queued behind a hung one would take every slot from the other monitors. The lock
    # is asked too, since Prefect shows a run as running for good after a power cut.
    if others([StateType.RUNNING], start_time=filters.FlowRunFilterStartTime(before_=due)):
        config = NightlyLog(monitor).config
        if config and is_taken(config):
            return "The previous run has not ended."
    return None
