"""The flow that compares a challenger score with the lender's decisions."""

from datetime import date
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from fftree.monitor import Monitor

from .run_log import RunLog
from .tasks import Steps


@flow(name="fftree-compare", persist_result=False, log_prints=False)
def compare(
    monitor: str,
    challenger: str,
    start: date | None = None,
    end: date | None = None,
    higher_is_better: bool | None = None,
) -> State[Any]:
    """Set a challenger score against the lender's decisions, on the same applicants.

    Args:
        monitor: The path of monitor.toml on the machine that runs the flow.
        challenger: The column of the new score: a feature, model.score or one in columns.keep.
        start: The first day. By default, the first decision's.
        end: The last day. By default, the newest decision's.
        higher_is_better: Which way the score runs. By default, the way that the decisions do.
    """
    with Steps(lambda: RunLog(monitor), count=2) as steps:
        steps.load(is_needed=False)
        report = steps.take(
            "compare", "Comparing", Monitor.compare, challenger, start, end, higher_is_better
        )
        steps.log.add_failures(report.failures)
        steps.log.summary = [report.summary, *(f"  {note}" for note in report.notes)]
        steps.log.places = [f"Report: {report.page}"]
    return steps.state
