"""The backfill flow."""

from datetime import date
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State

from fftree.monitor import Monitor
from fftree.results.publication import Publication
from fftree.wording import counted

from .cluster import executor_at
from .run_log import RunLog
from .tasks import Steps


@flow(name="fftree-backfill", persist_result=False, log_prints=False)
def backfill(monitor: str, start: date, end: date, dask_address: str | None = None) -> State[Any]:
    """Train surrogates and publish a report for each past period.

    Args:
        monitor: The path of monitor.toml on the machine that runs the flow.
        start: A day in the first period.
        end: A day in the last period.
        dask_address: A Dask scheduler, such as tcp://host:8786, for the work on each period.
    """

    def on_done(period: str) -> None:
        steps.note(period)
        steps.time_limit.restart()  # A backfill may take days, so long as it gets on.

    def report(monitor: Monitor) -> list[Publication]:
        with executor_at(dask_address) as executor:
            return monitor.backfill(start, end, executor, on_done)

    with Steps(lambda: RunLog(monitor), count=2) as steps:
        steps.load(is_needed=False)
        reports = steps.take("backfill", "Reporting on past periods", report)
        steps.log.add_failures(failure for each in reports for failure in each.failures)
        steps.log.summary = [f"Published {counted(len(reports), 'report')}."]
        steps.log.places = [f"Reports: {reports[-1].index}"]
    return steps.state
