"""A monitor's steps. The flows call these; each can be called alone."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Self

import pandas as pd

from fftree.config import MonitorConfig, load_config
from fftree.drift import warm_up
from fftree.errors import ConfigError
from fftree.findings.acknowledgement import Disposition
from fftree.jobs import Executor, run_locally
from fftree.periods import Span
from fftree.results.audit import AuditRun
from fftree.results.challenger import ChallengerReport
from fftree.results.delivery import Delivery
from fftree.results.drift import Drift
from fftree.results.explanation import Explanation
from fftree.results.failure import FailedStep
from fftree.results.loading import Check, Ingest
from fftree.results.measurement import Measurement
from fftree.results.publication import Publication
from fftree.steps.context import RunContext
from fftree.warehouse import open_warehouse, take_turn

# Each step is imported when it is first called: loading need not wait for the trees' imports.


@dataclass(frozen=True)
class Run:
    """What one night's steps gave."""

    ingest: Ingest
    measurement: Measurement
    publication: Publication


@dataclass(frozen=True)
class Monitor:
    """One lender's monitor. It holds nothing open between calls.

    `as_of` is the last day whose decisions count; None means the newest decision's day.
    """

    config: MonitorConfig

    @classmethod
    def from_toml(cls, path: str | Path) -> Self:
        return cls(load_config(path))

    def turn(self) -> AbstractContextManager[object]:
        """Keep other runs out of the workspace across several steps."""
        return take_turn(self.config)

    def check(self) -> Check:
        """Say what `ingest` would load, and write nothing."""
        from fftree.steps.check import check

        return check(self.config)

    def ingest(self) -> Ingest:
        """Load the snapshots that are new or have changed."""
        with open_warehouse(self.config) as warehouse:
            return warehouse.ingest()

    def withdraw(self, snapshot: str) -> None:
        """Take a bad snapshot's rows out of every later result."""
        with open_warehouse(self.config) as warehouse:
            warehouse.withdraw(snapshot)

    def confirm(self, snapshot: str) -> Ingest:
        """Load a snapshot that was set aside for the decisions that it would remove or change."""
        from fftree.warehouse.confirmation import confirm

        with open_warehouse(self.config) as warehouse:
            return confirm(warehouse, snapshot)

    def measure(self, as_of: date | None = None) -> Measurement:
        """Metrics, findings and the verdict. Findings on the newest decisions go on record."""
        from fftree.steps.measure import measure

        with self._nightly(as_of) as context:
            return measure(context)

    def explain(
        self, as_of: date | None = None, measurement: Measurement | None = None
    ) -> Explanation:
        """Surrogates, causes and alternatives. Pass a `measurement` in hand to save taking one."""
        from fftree.steps.explain import explain

        measurement = measurement or self.measure(as_of)
        with self._nightly(as_of) as context:
            return explain(context, measurement)

    def drift(self, as_of: date | None = None) -> Drift:
        """How the latest period's applications differ from those of the year before it."""
        from fftree.steps.drift import find_drift

        with self._nightly(as_of) as context:
            return find_drift(context)

    def publish(
        self,
        as_of: date | None = None,
        measurement: Measurement | None = None,
        explanation: Explanation | FailedStep | None = None,
        drift: Drift | FailedStep | None = None,
    ) -> Publication:
        """Write the nightly report, first taking the steps whose results are not passed in.

        Where drift, the explanation or the copy fails, the rest is published: see `.failures`.
        """
        return self._report(as_of, measurement, explanation, drift)[1]

    def notify(self, measurement: Measurement, publication: Publication | None) -> Delivery:
        """Tell the configured destinations of findings that they have not heard of.

        `publication` is None where publishing failed.
        """
        from fftree.steps.notify import notify

        return notify(self.config, measurement, publication)

    def run(self, as_of: date | None = None) -> Run:
        """Load, measure, explain and publish, without Prefect and without notifications."""
        warm_up()
        with self.turn():
            return Run(self.ingest(), *self._report(as_of))

    def audit(
        self,
        start: date,
        end: date,
        where: Mapping[str, str | Sequence[str]] | None = None,
        baseline: tuple[date, date] | None = None,
    ) -> AuditRun:
        """Report on the loaded decisions from `start` to `end`, leaving nightly findings alone."""
        (since, as_of), before = _span(start, end), _span(*baseline) if baseline else None
        filters = {
            column: [str(one) for one in (values if isinstance(values, list | tuple) else [values])]
            for column, values in (where or {}).items()
        }
        with open_warehouse(self.config) as warehouse:
            context = RunContext.of(
                warehouse, "audit", as_of, since=since, baseline=before, where=filters
            )
            if context.baseline_of(context.reported):  # or there is no drift to draw
                warm_up()
            from fftree.steps.audit import audit

            return audit(context)

    def compare(
        self,
        challenger: str,
        start: date | None = None,
        end: date | None = None,
        higher_is_better: bool | None = None,
    ) -> ChallengerReport:
        """Set a stored score against the lender's decisions, and publish a page about it."""
        from fftree.steps.compare import compare

        first, last = (None if day is None else _day(day) for day in (start, end))
        if first and last:
            _span(first, last)
        with open_warehouse(self.config) as warehouse:
            context = RunContext.of(warehouse, "audit", last, since=first)
            return compare(context, challenger, higher_is_better)

    def backfill(
        self,
        start: date,
        end: date,
        executor: Executor = run_locally,
        on_done: Callable[[str], object] = lambda period: None,
    ) -> list[Publication]:
        """Publish a report for each period from `start` to `end`, as of its last day."""
        from fftree.steps.backfill import backfill

        span = _span(start, end)
        with open_warehouse(self.config) as warehouse:
            return backfill(warehouse, span, executor, on_done)

    def acknowledge(
        self,
        finding_id: str,
        by: str,
        note: str,
        *,
        as_: Disposition | None = None,
        until: date | None = None,
        private_note: str = "",
    ) -> None:
        """Record who has seen an open finding, and whether it is justified or being remedied.

        It lapses after `until`, or if the gap widens. `private_note` is never published.
        """
        from fftree.steps.ledger import acknowledge

        last_day = None if until is None else _day(until)
        with open_warehouse(self.config) as warehouse:
            acknowledge(warehouse, finding_id, by, note, as_, last_day, private_note)

    def acknowledgements(self) -> pd.DataFrame:
        """Every acknowledgement ever given, oldest first, with the private notes."""
        from fftree.steps.ledger import acknowledgements

        with open_warehouse(self.config) as warehouse:
            return acknowledgements(warehouse)

    def _report(
        self,
        as_of: date | None,
        measurement: Measurement | None = None,
        explanation: Explanation | FailedStep | None = None,
        drift: Drift | FailedStep | None = None,
    ) -> tuple[Measurement, Publication]:
        if drift is None:
            warm_up()
        from fftree.steps.pipeline import analyse
        from fftree.steps.publish import publish

        with self._nightly(as_of) as context:
            analysis = analyse(context, measurement, explanation, drift)
            return analysis.measurement, publish(context, analysis)

    @contextmanager
    def _nightly(self, as_of: date | None) -> Iterator[RunContext]:
        last_day = None if as_of is None else _day(as_of)
        with open_warehouse(self.config) as warehouse:
            yield RunContext.of(warehouse, "nightly", last_day)


def _day(day: date) -> date:
    if not isinstance(day, date):
        raise ConfigError(f"Expected a datetime.date, such as date(2026, 3, 31), but got {day!r}.")
    return day.date() if isinstance(day, datetime) else day


def _span(first: date, last: date) -> Span:
    span = Span(_day(first), _day(last))
    if span.last < span.first:
        raise ConfigError(
            f"{span.first} is after {span.last}. Give the earlier date first.", is_public=True
        )
    return span
