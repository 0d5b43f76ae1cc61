"""One group's gap through time, ready to be estimated over any run of looks.

A look is a night for the metrics that daily counts give, and a month for those that need rows.
Variances are on the scale of the tests: a ratio's logarithm, or a difference as it is.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fftree.metrics.definition import Disparity
from fftree.stats.arrays import Floats, Indices, ignore_fp_errors, prefix_sums
from fftree.stats.days import DayIndex
from fftree.stats.estimates import Estimate, Normal
from fftree.stats.sequential import SCALES, Dispersion, seasonal_variance

Looks = Indices | int


@dataclass(frozen=True, kw_only=True)
class GapSeries(ABC):
    """`index` dates the looks. Each look covers the nights from `firsts` up to `stops`."""

    metric: Disparity
    group: int
    other: int
    index: DayIndex
    firsts: Indices
    stops: Indices
    steps: tuple[int, ...] = ()  # the looks at which it is known to have stepped

    def stepping_at(self, *looks: int) -> Self:
        return replace(self, steps=self.steps + looks)

    @abstractmethod
    def over(self, first: Looks, stop: Looks) -> Estimate: ...

    @abstractmethod
    def without(self, first: int, stop: int) -> Self: ...

    @abstractmethod
    def people(self, first: int, stop: int, usual: float) -> tuple[float, float]:
        """The group's rows, and how many of them the gap costs beyond a gap of `usual`."""

    @cached_property
    def overdispersion(self) -> Floats:
        """By scale and look, from the looks before each."""
        return np.ones((len(SCALES), len(self.index)))

    @cached_property
    def seasonal(self) -> Floats:
        """By look, the variance between seasons that the looks before it have shown."""
        index = self.index
        months = self.over(index.back(index.all, SCALES[-1]), index.all + 1)
        return seasonal_variance(index, months, self.steps)


@dataclass(frozen=True, kw_only=True)
class RateSeries(GapSeries):
    """A gap between rates, whose counts add up."""

    dispersion: Dispersion  # holds the counts, and is shared by an attribute's groups

    def over(self, first: Looks, stop: Looks) -> Estimate:
        assert self.metric.estimator.of_counts
        counts = self.dispersion.cumulative.counts(first, stop, self.group, self.other)
        return self.metric.estimator.of_counts(counts)

    def without(self, first: int, stop: int) -> Self:
        rest = self.dispersion.cumulative.without(first, stop)
        return replace(self, dispersion=Dispersion(self.index, rest))

    @ignore_fp_errors
    def people(self, first: int, stop: int, usual: float) -> tuple[float, float]:
        moments = self.dispersion.cumulative.over(first, stop)
        counts, rows = moments.counts(self.group, self.other), float(moments.rows(self.group))
        hits, n, other_hits, other_n = (
            counts.misses() if self.metric.estimator.is_of_misses else counts
        )
        theirs = other_hits / other_n
        expected = usual * theirs if self.metric.unit == "ratio" else usual + theirs
        return rows, float(rows * abs(hits / n - expected))

    @cached_property
    def overdispersion(self) -> Floats:
        return self.dispersion.of(self.group, self.other)


@dataclass(frozen=True, kw_only=True)
class PooledSeries(GapSeries):
    """A gap with an estimate of its own at each look. They are pooled by inverse variance."""

    each: Normal
    rows: Floats

    @ignore_fp_errors
    def over(self, first: Looks, stop: Looks) -> Estimate:
        weight, total, rows = (sums[stop] - sums[first] for sums in self._sums)
        return Normal(total / weight, weight**-0.5, rows, self.each.is_log)

    def without(self, first: int, stop: int) -> Self:
        is_kept = (self.index.all < first) | (self.index.all >= stop)
        return replace(self, each=replace(self.each, rows=self.each.rows * is_kept))

    @ignore_fp_errors
    def people(self, first: int, stop: int, usual: float) -> tuple[float, float]:
        # How many a change in an adjusted gap costs depends on who applied, so none is claimed.
        return float(self.rows[first:stop].sum()), np.nan

    @cached_property
    @ignore_fp_errors
    def _sums(self) -> list[Floats]:
        each = self.each
        is_usable = each.has_enough & np.isfinite(each.estimate) & (each.error > 0)
        parts = each.error**-2, each.estimate * each.error**-2, each.rows
        return [prefix_sums(np.where(is_usable, part, 0)) for part in parts]
