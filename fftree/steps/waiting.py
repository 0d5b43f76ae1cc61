"""A group's figures wait until 11 of its applications have changed.

Rounding cannot see to this: whichever figures one newcomer tips over show that person's groups and
decision, however many others came that night. News never waits, and nor does a month's end.
docs/methods/privacy.md has the rules.
"""

from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fftree.metrics.registry import Registry
from fftree.periods import ONE_DAY, period_of
from fftree.privacy import FIGURES_FROM, SMALL_CELL
from fftree.report.carrying import Carrier, News, news
from fftree.report.cells import TRAILING, cell_sizes
from fftree.results.analysis import Analysis
from fftree.steps.cell_changes import COUNTERS, cell_changes, changed
from fftree.steps.context import RunContext
from fftree.steps.last_report import LastReport, Manifest, keep
from fftree.warehouse.changes import Changes

_NEWS = ["id", "state", "acknowledged_at", "lapsed_on"]
# If twice as many are expected, chance brings fewer than 11 once in 300 times (Poisson).
_ENOUGH_TO_COME = 2 * SMALL_CELL
_ORIGIN = ["report", "known_at", "as_of"]
_SIZES = ["n", "reference_n"]


@dataclass(frozen=True)
class Restatement:
    """Which of tonight's figures are published. `shown` is `exact` after the privacy gate."""

    context: RunContext
    exact: Analysis
    shown: Analysis
    record: Manifest
    last: LastReport | None

    def stands(self) -> bool:
        """Whether the last report does: only a few applications changed, and there is no news."""
        if not (last := self.last):
            return False
        verdict, findings = self.shown.measurement.verdict, self.shown.measurement.findings
        changes, cells = self._changes, self._counted
        # Loans that mature move a count though nothing is loaded for them.
        has_matured = cells["awaits_outcomes"] & (cells["own"] >= SMALL_CELL)
        return (
            0 < max(changed(changes.applications), changed(changes.outcomes)) < SMALL_CELL
            and not (has_matured & (cells["period"] != TRAILING)).any()
            and (last.entry.label, last.entry.headline) == (verdict.label, verdict.headline)
            and last.manifest["failed_steps"] == self.record["failed_steps"]
            and _news_of(findings) == _news_of(last.findings)
            and not len(self._news.reviewed)
        )

    def origins(self) -> dict[str, dict[str, Any]]:
        """By name, the earlier reports whose figures are carried over."""
        origins = sorted(set(self._waiting[_ORIGIN].itertuples(index=False, name=None)))
        return {name: {"known_at": known_at, "as_of": as_of} for name, known_at, as_of in origins}

    def carried(self) -> Analysis:
        """What is to be published."""
        return self._carrier.analysis(self.shown)

    def keep(self) -> None:
        """Once what was `carried` has been published."""
        cells = pd.concat([self._fresh.drop(self._waiting.index), self._waiting])
        keep(self.context, self.record["report"], cells, self._carrier.restated)

    @cached_property
    def _waiting(self) -> pd.DataFrame:
        """The cells that wait, as `LastReport.cells` will have them."""
        if not self.last:
            return self._fresh[:0]
        cells, then = self._counted, self.last.cells.loc[self._counted.index]
        may_wait = ~self._is_due(cells, then) & ~self._is_enough(cells, then)
        waits = may_wait & (cells["of_anyone"] > 0)
        # A period's causes rest on the earlier periods too.
        series = [cells[name] for name in ("attribute", "group", "awaits_outcomes")]
        is_period = cells["period"] != TRAILING
        waits |= may_wait & is_period & (waits & is_period).groupby(series).cummax()
        return pd.concat([then.drop(columns=COUNTERS), self._pending], axis=1).loc[waits]

    def _is_enough(self, cells: pd.DataFrame, then: pd.DataFrame) -> "pd.Series[bool]":
        """The last step before a period or a month ends cannot wait, so it must not be small."""
        as_of = self.context.history.as_of
        today, month_end = pd.Timestamp(as_of), pd.Timestamp(period_of(as_of, "month").last)
        days_left = (cells["ends"].where(cells["ends"] < month_end, month_end) - today).dt.days
        days_waited = (today - pd.to_datetime(then["as_of"])).dt.days.clip(lower=1)
        is_more_to_come = cells["own"] * days_left / days_waited >= _ENOUGH_TO_COME
        may_step: pd.Series[bool] = (cells["ends"] <= today) | is_more_to_come
        return may_step & (cells["own"] >= SMALL_CELL) & ~_is_few(cells["of_reference"])

    def _is_due(self, cells: pd.DataFrame, then: pd.DataFrame) -> "pd.Series[bool]":
        """However few have changed."""
        assert self.last
        history, newest = self.context.history, self.exact.measurement.period
        month = period_of(history.as_of, "month")
        has_month_ended = date.fromisoformat(self.last.entry.as_of) < month.first - ONE_DAY
        is_whole = has_month_ended or history.as_of == month.last or not history.has_days
        today, stated_on = pd.Timestamp(history.as_of), pd.to_datetime(then["as_of"])
        was_finished = cells["ends"] <= stated_on
        is_late = was_finished & (cells["period"] < newest.first.isoformat())
        is_withheld = cells["n"].lt(FIGURES_FROM)
        return (
            (is_whole & ~(is_late & _is_few(cells["of_anyone"])))
            | ((cells["ends"] <= today) & ~was_finished)
            | (stated_on > today)  # the newest days have been withdrawn
            | cells.index.isin(np.concatenate(self._news))
            | (is_withheld != then["n"].lt(FIGURES_FROM))
            | (is_withheld & ~cells["has_finding"])  # a finding may rest on more months
        )

    @cached_property
    def _counted(self) -> pd.DataFrame:
        """The cells that both reports have, with the COUNTERS since their figures were stated."""
        assert self.last
        pending, kind = self._pending, self.context.scope.period
        cells = self._cells.loc[pending.index]
        # People also enter and leave a cell with time: a month drops out, or a loan matures.
        moved = (cells[_SIZES] - self.last.cells.loc[pending.index, _SIZES]).abs()
        own = np.fmax(pending["own"], moved["n"])
        of_reference = np.fmax(pending["of_reference"], moved["reference_n"])
        of_anyone = np.fmax(pending["of_anyone"], np.fmax(own, of_reference))
        firsts = set(cells["period"].tolist()) - {TRAILING}
        ends = {first: period_of(date.fromisoformat(first), kind).last for first in firsts}
        counters = {"own": own, "of_reference": of_reference, "of_anyone": of_anyone}
        return cells.assign(**counters, ends=pd.to_datetime(cells["period"].map(ends)))

    @cached_property
    def _pending(self) -> pd.DataFrame:
        assert self.last
        cells = self._cells[self._cells.index.isin(self.last.cells.index)]
        tonight = cell_changes(self.context.config, self._changes, self.exact.measurement, cells)
        return tonight + self.last.cells.loc[cells.index, COUNTERS]

    @cached_property
    def _fresh(self) -> pd.DataFrame:
        """Every cell, as `LastReport.cells` has one that tonight's report states."""
        origin = {key: self.record[key] for key in _ORIGIN}
        return self._cells[_SIZES].assign(**origin, **dict.fromkeys(COUNTERS, 0.0))

    @cached_property
    def _carrier(self) -> Carrier:
        stated = self.last.stated if self.last else {}
        return Carrier(self._registry, stated, self._waiting["as_of"])

    @cached_property
    def _changes(self) -> Changes:
        assert self.last
        return self.context.history.changes(self.last.entry.known_at, self.last.day_digests)

    @cached_property
    def _news(self) -> News:
        assert self.last
        return news(self.shown.measurement, self._registry, self.last.stated)

    @cached_property
    def _cells(self) -> pd.DataFrame:
        return cell_sizes(self.exact.measurement, self._registry)

    @cached_property
    def _registry(self) -> Registry:
        return Registry.of(self.context.config, self.exact.measurement)


def _is_few(people: "pd.Series[float]") -> "pd.Series[bool]":
    return (people > 0) & (people < SMALL_CELL)


def _news_of(findings: pd.DataFrame) -> set[tuple[Any, ...]]:
    return set(findings[_NEWS].itertuples(index=False, name=None))
