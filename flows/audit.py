"""The audit flow."""

from datetime import date
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from fftree.monitor import Monitor

from .parameters import both_ends, parse_where
from .run_log import RunLog
from .tasks import Steps


@flow(name="fftree-audit", persist_result=False, log_prints=False)
def audit(
    monitor: str,
    start: date,
    end: date,
    where: list[str] | None = None,
    baseline_start: date | None = None,
    baseline_end: date | None = None,
) -> State[Any]:
    """Report on any dates and part of the business, leaving the nightly findings alone.

    Args:
        monitor: The path of monitor.toml on the machine that runs the flow.
        start: The first day to audit.
        end: The last day to audit.
        where: Filters such as branch=North. Prefect stores them, so give no id or person's name.
        baseline_start: The first day to compare with. By default, the year before the audit.
        baseline_end: The last day to compare with.
    """
    with Steps(lambda: RunLog(monitor, where or []), count=2) as steps:
        filters, baseline = parse_where(steps.log.filters), both_ends(baseline_start, baseline_end)
        steps.load(is_needed=False)
        run = steps.take("audit", "Auditing", Monitor.audit, start, end, filters, baseline)
        steps.log.published(run.measurement, run.publication)
        steps.log.places.append(f"Bundle: {run.bundle}")
        if run.file_review is not None:
            steps.log.places.append(f"File-review list (holds ids): {run.file_review}")
    return steps.state
