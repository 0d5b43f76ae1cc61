"""What the full counts say about any span: each group's gap, and whether a tree has enough rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from fftree.config import MonitorConfig
from fftree.explain.attribution import GapChange
from fftree.explain.groups import Group, gap_variance
from fftree.metrics.window_stats import Attribute
from fftree.periods import ONE_DAY, Span, period_of, year_before
from fftree.stats.days import DayIndex
from fftree.stats.estimates import Difference
from fftree.stats.moments import Moments

_FAITHFUL_ROWS = 500
_FAIR_ROWS = 2000


@dataclass(frozen=True)
class Totals:
    config: MonitorConfig
    nights: DayIndex
    attributes: Sequence[Attribute]

    def decided(self, span: Span) -> int:
        attribute = self.attributes[0]
        return round(
            float(self._over(attribute, span).rows(np.arange(len(attribute.groups))).sum())
        )

    def people(self, span: Span) -> dict[Group, float]:
        return {
            Group(attribute.name, label, attribute.groups[attribute.reference]): float(people)
            for attribute in self.attributes
            for label, people in zip(
                attribute.groups,
                self._over(attribute, span).rows(np.arange(len(attribute.groups))),
                strict=True,
            )
        }

    def trimmed(self, span: Span) -> Span | None:
        """The span without days before the first decision; None if it holds no decision."""
        return Span(max(span.first, self.nights.date(0)), span.last) if self.decided(span) else None

    def changes(self, baseline: Span, current: Span, other: Group | None = None) -> list[GapChange]:
        """Each gap that both spans have; or only that of `other`, against its own reference."""
        changes = []
        for attribute in self.attributes:
            labels = attribute.groups
            if other and other.attribute != attribute.name:
                continue
            base = labels.index(other.reference) if other else attribute.reference
            own = np.array([labels.index(other.group)]) if other else np.arange(len(labels))
            bases = np.full_like(own, base)
            before, after = (self._over(attribute, span) for span in (baseline, current))
            counts = [moments.counts(own, bases) for moments in (before, after)]
            figures = np.column_stack(
                [
                    *(moments.rows(at) for at in (own, bases) for moments in (after, before)),
                    *(Difference(pair).value for pair in counts),
                    np.sqrt(sum(map(gap_variance, counts))),
                ]
            )
            for at, row in zip(own, figures.tolist(), strict=True):
                change = GapChange(attribute.name, labels[at], labels[base], *row)
                if at != base and math.isfinite(change.change):
                    changes.append(change)
        return changes

    def faithful_span(self, period: Span) -> Span:
        """The period, with as many earlier ones of the last year as a tree needs."""
        spans = self._trailing(period)
        return next((span for span in spans if self.decided(span) >= _FAITHFUL_ROWS), spans[-1])

    def fair_span(self, period: Span) -> Span:
        """The same, until every group that a year's rows could set a limit for is well covered."""
        if self.config.surrogate.target == "outcome":
            return self.matured_span(period) or period
        spans, least = self._trailing(period), self.config.surrogate.min_group_total
        needed = {
            group: min(people, 4 * least)
            for group, people in self.people(spans[-1]).items()
            if group.is_compared and people >= 2 * least  # half of the rows are for training
        }
        for span in spans:
            people = self.people(span)
            if self.decided(span) >= _FAIR_ROWS and all(people[g] >= n for g, n in needed.items()):
                return span
        return spans[-1]

    def matured_span(self, period: Span) -> Span | None:
        """The latest year of decisions whose outcomes are due by the period's end."""
        if self.config.outcome is None:
            return None
        wait = timedelta(days=self.config.outcome.matures_after_days)
        if wait > period.last - self.nights.date(0):
            return None
        last = period.last - wait
        return self.trimmed(Span(period_of(last - timedelta(days=364), "month").first, last))

    def _trailing(self, period: Span) -> list[Span]:
        kind = self.config.period
        earliest = max(year_before(period.first, kind).first, self.nights.date(0))
        spans = [period]
        while spans[-1].first > earliest:
            first = period_of(spans[-1].first - ONE_DAY, kind).first
            spans.append(Span(max(first, earliest), period.last))
        return spans

    def _over(self, attribute: Attribute, span: Span) -> Moments:
        return attribute.tallies["approval_rate"].over(*self.nights.within(span))
