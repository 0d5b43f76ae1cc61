"""Which spans' rows must be summarised, and which summaries make up each stretch of nights.

Sums add up over calendar months, whatever the monitor's period. Regressions do not, so a stretch
gets a fit of its own where that is cheap, which is also where a month is too thin to fit alone.
"""

from dataclasses import dataclass, field

import numpy as np

from fftree.metrics.inputs import Look, Window
from fftree.periods import Span, period_of, periods_in
from fftree.stats.days import DayIndex
from fftree.stats.estimates import Floats

_MAX_REFIT = 20_000
_EARLY_NIGHTS = (0, 6, 13)


@dataclass
class Plan:
    """`wanted` collects each span to summarise, with a name that sets its stored result apart."""

    nights: DayIndex
    decided: Floats  # per night
    needs_fits: bool
    wanted: dict[Span, str] = field(default_factory=dict)

    def months(self, first: int, stop: int) -> list[Span]:
        """The parts of calendar months that these nights' decisions fall in."""
        if first >= stop:
            return []
        whole = periods_in(self.nights.span(first, stop), "month")
        bounds = (np.clip(self.nights.within(month), first, stop) for month in whole)
        return [self.nights.span(*each) for each in bounds if self.decided[slice(*each)].any()]

    def pieces(self) -> list[Span]:
        """All decisions by month, or by year where a year is cheaper to read whole."""
        pieces = []
        for year in periods_in(self.nights.span(0, len(self.nights)), "year"):
            first, stop = self.nights.within(year)
            is_small = 0 < self.decided[first:stop].sum() <= _MAX_REFIT
            pieces += [self.nights.span(first, stop)] if is_small else self.months(first, stop)
        return pieces

    def period(self, span: Span) -> Window:
        first, stop = self.nights.within(span)
        if not self.decided[first:stop].any():
            return Window(first, stop)
        own = self._want(self.nights.span(first, stop), "period")
        return Window(first, stop, own, own)

    def stretch(self, first: int, stop: int, role: str = "month") -> Window:
        blocks = tuple(
            block for span in self.months(first, stop) for block in self._want(span, role)
        )
        if len(blocks) < 2:
            return Window(first, stop, blocks, blocks)
        own = self.nights.span(first, stop)
        is_cheap = self.needs_fits and self.decided[first:stop].sum() <= _MAX_REFIT
        if is_cheap or own in self.wanted:
            return Window(first, stop, blocks, self._want(own, f"{role} to {own.last:%Y-%m}"))
        return Window(first, stop, blocks, blocks)

    def year_to(self, night: int) -> Window:
        """The 12 whole months that end with `night`'s, from summaries that are already wanted."""
        first = int(self.nights.trailing[night])
        _, stop = self.nights.within(period_of(self.nights.date(night), "month"))
        blocks = tuple(month for month in self.months(first, stop) if month in self.wanted)
        return Window(first, stop, blocks, blocks)

    def looks(self, is_month_over: bool) -> list[Look]:
        """The trailing 12 months and the last month alone, at each night that ends a month.

        A new monitor's first weeks and a night that brings a batch are looked at without waiting.
        """
        nights, looks = self.nights, []
        months = nights.days.astype("datetime64[D]").astype("datetime64[M]")
        ends_month = np.append(months[1:] != months[:-1], is_month_over)
        is_early = np.isin(nights.all, _EARLY_NIGHTS)
        for night in np.flatnonzero(ends_month | nights.is_batch | is_early).tolist():
            role = "month" if ends_month[night] else f"to {nights.date(night)}"
            month = int(np.searchsorted(months, months[night]))
            looks.append(
                (
                    self.stretch(int(nights.trailing[night]), night + 1, role),
                    self.stretch(month, night + 1, role),
                )
            )
        return looks

    def _want(self, span: Span, role: str) -> tuple[Span, ...]:
        self.wanted.setdefault(span, role)
        return (span,)
