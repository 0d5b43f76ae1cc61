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
    if as_of is None and _is_overtaken():
        return Completed(name="Skipped", message="A later run covers this missed night.")
    with Steps(lambda: NightlyLog(monitor, as_of), count=6) as steps:
        steps.load()
        drift = steps.take("drift", "Looking for drift", Monitor.drift, as_of)
        measured = steps.take("measure", "Measuring gaps", Monitor.measure, as_of)
        explained = steps.take(
            "explain", "Training surrogate trees", Monitor.explain, as_of, measured
        )
        report = steps.take(
            "publish", "Publishing the report", Monitor.publish, as_of, measured, explained, drift
        )
        steps.log.published(measured, explained, report)

        def notify(monitor: Monitor) -> str:
            if not steps.log.notifies:
                return "The demo sends none."
            delivery = monitor.notify(measured, report, explained)
            steps.log.problems += delivery.faults
            return delivery.summary

        steps.note(steps.take("notify", "Sending notifications", notify))
    return steps.state


def _is_overtaken() -> bool:
    """Overdue runs all start together. The last one loads everything, so the others stand down."""
    context = FlowRunContext.get()
    run = context.flow_run if context else None
    if run is None or run.deployment_id is None or run.expected_start_time is None:
        return False
    with get_client(sync_client=True) as client:
        due_since = client.read_flow_runs(
            flow_run_filter=filters.FlowRunFilter(
                deployment_id=filters.FlowRunFilterDeploymentId(any_=[run.deployment_id]),
                expected_start_time=filters.FlowRunFilterExpectedStartTime(
                    after_=run.expected_start_time, before_=datetime.now(UTC)
                ),
            )
        )
    alive = {StateType.SCHEDULED, StateType.PENDING, StateType.RUNNING, StateType.COMPLETED}
    return any(
        other.expected_start_time != run.expected_start_time
        and other.state_type in alive
        and other.parameters["monitor"] == run.parameters["monitor"]
        and other.parameters.get("as_of") is None
        for other in due_since
    )
