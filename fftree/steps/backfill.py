"""Publishes a report for each past period, as of that period's last day."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date

from fftree.errors import FFTreeError
from fftree.jobs import Executor, run_locally
from fftree.periods import Span, period_of
from fftree.results.analysis import Analysis
from fftree.results.publication import Publication
from fftree.steps.context import RunContext
from fftree.steps.explain import explain
from fftree.steps.measure import measure
from fftree.steps.pipeline import analyse
from fftree.steps.publish import publish
from fftree.warehouse import Warehouse, open_warehouse
from fftree.wording import period_name

# One period has only a few long jobs: enough for two cores, but not for a cluster.
_PERIODS_ON_A_CLUSTER = 8


def backfill(
    warehouse: Warehouse, span: Span, executor: Executor, on_done: Callable[[str], object]
) -> list[Publication]:
    """Publish the periods that touch `span`, oldest first, giving `on_done` each one's name."""
    everything, kind = warehouse.history(), warehouse.config.period
    days = [each.last for each in everything.periods() if period_of(each.first, kind).overlap(span)]
    if not days:
        raise FFTreeError(
            f"No period from {span.first} to {span.last} has decisions. "
            f"The loaded ones run from {everything.span.first} to {everything.newest}."
        )
    # What the reports have in common is computed and stored once, before they are worked on apart.
    whole = RunContext.of(warehouse, "backfill", days[-1], executor=executor)
    explain(whole, measure(whole), every_period_in=span)

    def analysed(day: date) -> Analysis:
        with open_warehouse(warehouse.config) as own:  # a connection for each thread
            return analyse(RunContext.of(own, "backfill", day, executor=executor))

    at_once = 1 if executor is run_locally else _PERIODS_ON_A_CLUSTER
    publications = []
    with ThreadPoolExecutor(at_once) as pool:
        for first in range(0, len(days), at_once):
            some = days[first : first + at_once]
            for day, analysis in zip(some, list(pool.map(analysed, some)), strict=True):
                publications.append(publish(RunContext.of(warehouse, "backfill", day), analysis))
                on_done(period_name(period_of(day, kind).first, kind))
    return publications
