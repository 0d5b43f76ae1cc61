"""Critical values for tests that are repeated every night, and noise beyond a binomial's.

A one-sided scan over all window lengths passes b by chance at about 0.43·b·φ(b) of its looks
(Siegmund and Venkatraman, 1995). Overdispersion is Pearson's: the mean of z² between neighbouring
spans of days, which is 1 for binomial counts. Seasons move a gap too slowly to show in that, and no
volume averages them away, so their variance is estimated apart and added.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import lambertw, ndtri

from fftree.stats.arrays import Floats, Indices, ignore_fp_errors, prefix_sums
from fftree.stats.change_points import gap_step_z
from fftree.stats.days import DayIndex, Days
from fftree.stats.estimates import Difference, Estimate
from fftree.stats.moments import CumulativeMoments, Moments

SCALES = np.array([1, 7, 28])  # days: weekends, campaigns and seasons
_CAPS = (100, 9, 9)  # on z² at each scale, so that one real step does not pass for lasting noise
_MEMORY_DAYS = 730  # two of each season
_SEASON_DAYS = 91  # a quarter of a cycle, at which ½·E(xₜ − xₜ₋ₗ)² is a sine wave's variance
# The lower quartile of a chi-square with one degree of freedom, and n times its relative variance.
_QUARTILE, _QUARTILE_VARIANCE = 0.1015, 12.8
_MIN_ROWS = 5  # the usual floor for a chi-square's cell


def scan_critical_z(alarms_per_year: Floats, gaps: Days) -> Floats:
    """The z that a scan over all window lengths passes by chance `alarms_per_year` times.

    A look after a long gap gets a month's allowance at most, so yearly files raise few by chance.
    """
    per_look, places = np.unique(alarms_per_year * np.minimum(gaps, 30) / 365, return_inverse=True)
    # b²·exp(−b²) = height, solved by Lambert's W. The cap keeps b above 2, where the formula holds.
    height = np.minimum(2 * np.pi * (per_look / 0.43) ** 2, 0.07)
    return np.asarray(np.sqrt(-lambertw(-height, -1).real)[places])


def repeated_critical_z(alarms_per_year: Floats, looks_per_year: Floats) -> Floats:
    """The z for one long window. Its nightly values are so alike that they count as 24 looks."""
    per_look = alarms_per_year / np.clip(looks_per_year, 1, 24)
    return np.asarray(-ndtri(np.minimum(per_look, 0.025)))


@dataclass(frozen=True)
class Dispersion:
    """How many times a binomial's variance a gap has shown between neighbouring spans of days."""

    index: DayIndex
    cumulative: CumulativeMoments

    @ignore_fp_errors
    def of(self, group: int, other: int) -> Floats:
        """By scale and night, from the nights before each only; never under 1."""
        now, before = (moments.counts(group, other) for moments in self._neighbours)
        is_usable = np.minimum(Difference(now).smaller_n, Difference(before).smaller_n) >= _MIN_ROWS
        squares = np.where(is_usable, gap_step_z(now, before) ** 2, 0)
        # Overlapping spans repeat one another, so each counts for the share of it that is new.
        weights = is_usable * np.minimum(self.index.gaps / SCALES[:, None], 1)
        factors = [np.ones(len(self.index))]
        for weight, square, cap in zip(weights, squares, _CAPS, strict=True):
            total = self._remembered(weight * np.minimum(square, cap * factors[-1]))
            looks = self._remembered(weight)
            mean = np.nan_to_num(total / looks)
            # An excess within chance is ignored, since allowing for it would only delay findings.
            is_real = mean > factors[-1] * (1 + 2 * np.sqrt(2 / looks))
            factors.append(np.where(is_real, mean, factors[-1]))
        return np.array(factors[1:])

    @cached_property
    def _neighbours(self) -> tuple[Moments, Moments]:
        index, scales = self.index, SCALES[:, None]
        middle, first = index.back(index.all, scales), index.back(index.all, 2 * scales)
        return self.cumulative.over(middle, index.all + 1), self.cumulative.over(first, middle)

    @cached_property
    def _oldest(self) -> Indices:
        return self.index.back(self.index.all, _MEMORY_DAYS)

    def _remembered(self, values: Floats) -> Floats:
        sums = prefix_sums(values)
        return sums[:-1] - sums[self._oldest]


@ignore_fp_errors
def seasonal_variance(index: DayIndex, months: Estimate, steps: Sequence[int]) -> Floats:
    """By night, how much a gap has varied between seasons beyond chance, in the nights before it.

    `months` is the gap in the four weeks up to each night. Each is set against the one a season
    earlier. Pairs across a known step are left out, and the lower quartile keeps a few unknown
    ones from passing for seasons.
    """
    value, variance = months.on_test_scale()
    earlier = np.maximum(index.back(index.all, _SEASON_DAYS) - 1, 0)
    is_usable = np.minimum(months.smaller_n, months.smaller_n[earlier]) >= _MIN_ROWS
    is_usable &= (index.days[earlier] >= index.days[0] + SCALES[-1] // 2) & (index.gaps < 365)
    for step in steps:
        is_usable &= (index.all < step) | (index.back(earlier, SCALES[-1]) >= step)
    chance = variance + variance[earlier]
    pairs = pd.DataFrame(
        {
            "square": (value - value[earlier]) ** 2 / _QUARTILE,
            "chance": chance,
            "looks": np.minimum(index.gaps / SCALES[-1], 1),
        },
        pd.to_datetime(index.days, unit="D"),
    ).where(np.tile(is_usable[:, None], 3))
    remembered = pairs.rolling(f"{_MEMORY_DAYS}D", closed="left")
    square = remembered["square"].quantile(0.25).to_numpy()
    chance = remembered["chance"].median().to_numpy()
    looks = remembered["looks"].sum().to_numpy()
    # An excess within chance is ignored, since allowing for it would only delay findings.
    is_real = square > chance * (1 + 2 * np.sqrt(_QUARTILE_VARIANCE / looks))
    return np.where(is_real, (square - chance) / 2, 0)


def season_share(days: Days) -> Floats:
    """How much of the seasons' variance is left in a window of so many days."""
    return np.minimum(_SEASON_DAYS / np.maximum(days, 1), 1) ** 2


def scale_of(days: Days) -> Indices:
    """Which of SCALES describes the noise in windows of these lengths."""
    return np.minimum(np.searchsorted(SCALES, days), len(SCALES) - 1)
