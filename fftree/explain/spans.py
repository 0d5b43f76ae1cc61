"""What the full counts say about any span: each group's gap, and whether a tree has enough rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from fftree.config import MonitorConfig
from fftree.explain.attribution import GapChange
from fftree.explain.groups import Group
from fftree.metrics.daily import DailyCounts
from fftree.metrics.window_stats import Attribute
from fftree.periods import ONE_DAY, Span, period_of, year_before
from fftree.stats.estimates import Difference
from fftree.stats.moments import Moments

# By judgement: the rows at which each tree's rules stop changing much with the sample.
_FAITHFUL_ROWS = 500
_FAIR_ROWS = 2000


@dataclass(frozen=True)
class SpanCounts:
    config: MonitorConfig
    daily: DailyCounts

    def people(self, span: Span) -> dict[Group, float]:
        return {
            Group(attribute.name, label, attribute.groups[attribute.reference]): float(people)
            for attribute in self.daily.attributes
            for label, people in zip(
                attribute.groups,
                self._over(attribute, span).rows(attribute.every_group),
                strict=True,
            )
        }

    def changes(self, baseline: Span, current: Span, only: Group | None = None) -> list[GapChange]:
        """Each gap that both spans have; or `only` one, against its own reference."""
        changes = []
        for attribute in self.daily.attributes:
            labels = attribute.groups
            if only and not (only.attribute == attribute.name and {*only[1:]} <= {*labels}):
                continue
            base = labels.index(only.reference) if only else attribute.reference
            own = np.array([labels.index(only.group)]) if only else attribute.every_group
            bases = np.full_like(own, base)
            before, after = (self._over(attribute, span) for span in (baseline, current))
            gaps = [Difference(moments.counts(own, bases)) for moments in (before, after)]
            figures = np.column_stack(
                [
                    *(moments.rows(at) for at in (own, bases) for moments in (after, before)),
                    *(gap.value for gap in gaps),
                    np.sqrt(sum(gap.variance() for gap in gaps)),
                ]
            )
            for at, row in zip(own, figures.tolist(), strict=True):
                change = GapChange(Group(attribute.name, labels[at], labels[base]), *row)
                if at != base and math.isfinite(change.change):
                    changes.append(change)
        return changes

    def faithful_span(self, period: Span) -> Span:
        """The period, with as many earlier ones of the last year as a tree needs."""
        is_enough = (s for s in self._growing(period) if self.daily.decided_in(s) >= _FAITHFUL_ROWS)
        return next(is_enough, self._with_year(period))

    def fair_span(self, period: Span) -> Span:
        """The same, until every group that a year's rows could set a limit for is well covered."""
        least = self.config.surrogate.min_group_total
        needed = {
            group: min(people, 4 * least)
            for group, people in self.people(self._with_year(period)).items()
            if group.is_compared and people >= 2 * least  # half of the rows are for training
        }
        for span in self._growing(period):
            if self.daily.decided_in(span) >= _FAIR_ROWS:
                people = self.people(span)
                if all(people[group] >= count for group, count in needed.items()):
                    return span
        return self._with_year(period)

    def since_change(self, span: Span, since: date) -> Span:
        """The part of `span` under the rules that began on `since`, if that is enough to go by."""
        later = Span(max(span.first, since), span.last)
        is_enough = since <= span.last and self.daily.decided_in(later) >= _FAITHFUL_ROWS
        return later if is_enough else span

    def matured_span(self, period: Span) -> Span | None:
        """The latest year of decisions whose outcomes are due by the period's end."""
        if self.config.outcome is None:
            return None
        wait, start = timedelta(self.config.outcome.matures_after_days), self.daily.index.date(0)
        if wait > period.last - start:
            return None
        last = period.last - wait
        span = Span(max(period_of(last - timedelta(days=364), "month").first, start), last)
        return span if self.daily.decided_in(span) else None

    def _with_year(self, period: Span) -> Span:
        first = max(year_before(period.first, self.config.period).first, self.daily.index.date(0))
        return Span(min(first, period.first), period.last)

    def _growing(self, period: Span) -> Iterator[Span]:
        first, earliest = period.first, self._with_year(period).first
        while first > earliest:
            yield Span(first, period.last)
            first = period_of(first - ONE_DAY, self.config.period).first

    def _over(self, attribute: Attribute, span: Span) -> Moments:
        return attribute.approvals.over(*self.daily.index.within(span))
