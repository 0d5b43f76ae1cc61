"""The days that have decisions. A `night` is a position among them: what one nightly run adds."""

import datetime
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fftree.periods import Span
from fftree.stats.arrays import Flags, Indices

Days = NDArray[np.int64]  # since 1970

BATCH_GAP = 28  # the shortest month
YEAR_DAYS = 365


@dataclass(frozen=True)
class DayIndex:
    """`has_days` is False for bare years; `is_dated` is False where a whole file shares a date."""

    days: Days
    has_days: bool = True
    is_dated: bool = True

    def __len__(self) -> int:
        return len(self.days)

    def date(self, night: int) -> datetime.date:
        day: datetime.date = np.datetime64(int(self.days[night]), "D").item()
        return day

    def span(self, first: int, stop: int) -> Span:
        return Span(self.date(first), self.date(stop - 1))

    def within(self, span: Span) -> tuple[int, int]:
        """The first night in `span`, and the one after its last."""
        first, last = as_days(list(span))
        return int(np.searchsorted(self.days, first)), int(np.searchsorted(self.days, last + 1))

    def nights_of(self, days: ArrayLike) -> Indices:
        return np.asarray(np.searchsorted(self.days, np.asarray(days, np.int64)))

    def back(self, nights: Indices | int, days: Days | int) -> Indices:
        """The first night of the `days` calendar days that end on each of `nights`."""
        return np.asarray(np.searchsorted(self.days, self.days[nights] - days, side="right"))

    def first_where(self, flags: Flags, after: int) -> int | None:
        """The first flagged night later than `after`."""
        found = np.flatnonzero(flags[after + 1 :])
        return after + 1 + int(found[0]) if len(found) else None

    def date_of(self, night: int | None) -> datetime.date | None:
        return None if night is None else self.date(night)

    @cached_property
    def all(self) -> Indices:
        return np.arange(len(self.days))

    @cached_property
    def gaps(self) -> Days:
        """Days since the night before."""
        return np.diff(self.days, prepend=self.days[:1] - (1 if self.is_dated else 365))

    @cached_property
    def is_batch(self) -> Flags:
        """Whether a night brings a month or more of decisions under one date."""
        return self.gaps >= BATCH_GAP

    @cached_property
    def trailing(self) -> Indices:
        """For each night, the first night of its trailing 12 months."""
        months = self.days.astype("datetime64[D]").astype("datetime64[M]") - 11
        return np.searchsorted(self.days, as_days(months))


def as_days(dates: object) -> Days:
    return np.asarray(dates, "datetime64[D]").astype(np.int64)
