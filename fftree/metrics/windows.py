"""Which spans' rows must be summarised, and which summaries make up each window of nights.

Sums add up over calendar months, whatever the monitor's period. Regressions do not, so a window
gets a fit of its own where that is cheap, which is also where a month is too thin to fit alone.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fftree.periods import Span, period_of, periods_in
from fftree.stats.arrays import Floats
from fftree.stats.days import DayIndex

_CHEAP_ROWS = 20_000  # so few are read and fitted in some tens of milliseconds
_EARLY_NIGHTS = (0, 6, 13)  # a new monitor does not wait for its first month's end


class Window(NamedTuple):
    """Nights whose rows are in the summaries of `blocks`. `fitted` are those to take fits from."""

    first: int
    stop: int
    blocks: tuple[Span, ...] = ()
    fitted: tuple[Span, ...] = ()


class InterimAnalysis(NamedTuple):
    """One of the repeated tests of the metrics that need rows."""

    year: Window  # the 12 months up to a night
    month: Window  # the last of them alone
    is_final: bool  # no later analysis has more of that month


def spans_of(windows: Iterable[Window]) -> list[Span]:
    return list(dict.fromkeys(span for each in windows for span in each.blocks + each.fitted))


def window_of(analyses: Sequence[InterimAnalysis], first: int, stop: int) -> Window:
    """Nights that one of the analyses covers, or that a run of their months does."""
    for each in analyses:
        if each.year[:2] == (first, stop):
            return each.year
    within = (
        each.month for each in analyses if first <= each.month.first < each.month.stop <= stop
    )
    months = {month.first: month for month in within}  # a month's later analysis has more of it
    blocks = tuple(span for month in months.values() for span in month.blocks)
    return Window(first, stop, blocks, blocks)


def pieces(index: DayIndex, decided: Floats) -> list[Span]:
    """All decisions by month, or by year where a year is cheaper to read whole."""
    found = []
    for year in periods_in(index.span(0, len(index)), "year"):
        first, stop = index.within(year)
        is_small = 0 < decided[first:stop].sum() <= _CHEAP_ROWS
        found += [index.span(first, stop)] if is_small else _months(index, decided, first, stop)
    return found


@dataclass(frozen=True)
class WindowPlanner:
    index: DayIndex
    decided: Floats  # by night
    needs_fits: bool
    fitted_anyway: Collection[Span] = ()

    def whole(self, span: Span) -> Window:
        """A window that is summarised in one piece, as a period is."""
        first, stop = self.index.within(span)
        own = (self.index.span(first, stop),) if self.decided[first:stop].any() else ()
        return Window(first, stop, own, own)

    def by_months(self, first: int, stop: int) -> Window:
        blocks = tuple(_months(self.index, self.decided, first, stop))
        if len(blocks) > 1:
            own = self.index.span(first, stop)
            is_cheap = self.needs_fits and self.decided[first:stop].sum() <= _CHEAP_ROWS
            if is_cheap or own in self.fitted_anyway:
                return Window(first, stop, blocks, (own,))
        return Window(first, stop, blocks, blocks)

    def year_to(self, night: int) -> Window:
        """The 12 whole months that end with `night`'s, as the interim analyses summarise them."""
        _, stop = self.index.within(period_of(self.index.date(night), "month"))
        window = self.by_months(int(self.index.trailing[night]), stop)
        return window._replace(fitted=window.blocks)

    def interim_analyses(self, is_month_over: bool) -> list[InterimAnalysis]:
        """At each night that ends a month or brings a batch, and in the first weeks."""
        index = self.index
        months = index.days.astype("datetime64[D]").astype("datetime64[M]")
        ends_month = np.append(months[1:] != months[:-1], is_month_over)
        is_final = ends_month | index.is_batch
        return [
            InterimAnalysis(
                self.by_months(int(index.trailing[night]), night + 1),
                self.by_months(int(np.searchsorted(months, months[night])), night + 1),
                bool(is_final[night]),
            )
            for night in np.flatnonzero(is_final | np.isin(index.all, _EARLY_NIGHTS)).tolist()
        ]


def _months(index: DayIndex, decided: Floats, first: int, stop: int) -> list[Span]:
    """The parts of calendar months that these nights' decisions fall in."""
    if first >= stop:
        return []
    whole = periods_in(index.span(first, stop), "month")
    bounds = (np.clip(index.within(month), first, stop) for month in whole)
    return [index.span(*each) for each in bounds if decided[slice(*each)].any()]
