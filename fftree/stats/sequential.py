"""What the sequential tests share: the false-alarm budget, and noise beyond a binomial's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import lambertw, ndtri

from fftree.stats.days import DayIndex, Days, running
from fftree.stats.estimates import Counts, Difference, Floats, Indices, ignore_fp_errors
from fftree.stats.moments import CumulativeMoments, Moments

# Shares of `false_alarms_per_year`. The rest is left for the data checks, whose rules are fixed.
CHANGE_SHARE = 0.5
LEVEL_SHARE = 0.4

SCALES = np.array([1, 7, 28])
_MEMORY = 730
_MIN_ROWS = 5
_STEP_Z = 4


def scan_bar(alarms_per_year: Floats, gaps: Days) -> Floats:
    """The z that a scan over all window lengths passes by chance `alarms_per_year` times.

    A one-sided scan passes b at about 0.43·b·φ(b) of its looks (Siegmund and Venkatraman, 1995).
    A look after a long gap gets a month's allowance at most, so yearly files raise few by chance.
    """
    per_look, places = np.unique(alarms_per_year * np.minimum(gaps, 30) / 365, return_inverse=True)
    height = np.minimum(2 * np.pi * (per_look / 0.43) ** 2, 0.07)
    bar: Floats = np.sqrt(-lambertw(-height, -1).real)[places]
    return bar


def repeated_bar(alarms_per_year: Floats, looks_per_year: Floats) -> Floats:
    """The z for one long window. Its nightly values are so alike that they count as 24 looks."""
    bar: Floats = -ndtri(np.minimum(alarms_per_year / np.clip(looks_per_year, 1, 24), 0.025))
    return bar


@dataclass(frozen=True)
class Dispersion:
    """How many times a binomial's variance a gap has shown between neighbouring spans of days."""

    nights: DayIndex
    tally: CumulativeMoments

    @ignore_fp_errors
    def of(self, group: int, other: int) -> Floats:
        """By scale and night, from the nights before each only; never under 1."""
        (now, before), nights = self._neighbours, self.nights
        now_counts, before_counts = now.counts(group, other), before.counts(group, other)
        recent, earlier = Difference(now_counts), Difference(before_counts)
        is_usable = np.minimum(recent.smaller_n, earlier.smaller_n) >= _MIN_ROWS
        squares = np.where(is_usable, _step(now_counts, before_counts) ** 2, 0)
        # Overlapping spans repeat one another, so each counts for the share of it that is new.
        weights = is_usable * np.minimum(nights.gaps / SCALES[:, None], 1)
        factors = [np.ones(len(nights))]
        for weight, square, cap in zip(weights, squares, (100, 9, 9), strict=True):
            # The cap keeps one real step from passing for lasting noise.
            total = self._remembered(weight * np.minimum(square, cap * factors[-1]))
            looks = self._remembered(weight)
            mean = np.nan_to_num(total / looks)
            # An excess within chance is ignored, since allowing for it would only delay findings.
            is_real = mean > factors[-1] * (1 + 2 * np.sqrt(2 / looks))
            factors.append(np.where(is_real, mean, factors[-1]))
        return np.array(factors[1:])

    @cached_property
    def _neighbours(self) -> tuple[Moments, Moments]:
        nights, scales = self.nights, SCALES[:, None]
        middle, first = nights.back(nights.all, scales), nights.back(nights.all, 2 * scales)
        return self.tally.over(middle, nights.all + 1), self.tally.over(first, middle)

    @cached_property
    def _oldest(self) -> Indices:
        return self.nights.back(self.nights.all, _MEMORY)

    def _remembered(self, values: Floats) -> Floats:
        sums = running(values)
        return sums[:-1] - sums[self._oldest]


@ignore_fp_errors
def onset(
    nights: DayIndex,
    tally: CumulativeMoments,
    side: int,
    group: int,
    other: int,
    floor: int,
    night: int,
) -> int | None:
    """The night, in the year up to `night`, on which a gap in rates clearly stepped to `side`."""
    oldest = max(floor, int(nights.trailing[night]))
    starts = np.arange(oldest + 1, night + 1)
    before = tally.counter(oldest, starts)(group, other)
    after = tally.counter(starts, night + 1)(group, other)
    is_valid = Difference(before).has_enough & Difference(after).has_enough
    z = np.where(is_valid, side * _step(after, before), 0)
    return int(starts[z.argmax()]) if (z >= _STEP_Z).any() else None


def _step(now: Counts, before: Counts) -> Floats:
    """By how many standard errors a difference of rates has risen."""
    variance = np.zeros_like(now.n)
    for side in (slice(0, 2), slice(2, 4)):
        (hits, n), (earlier_hits, earlier_n) = now[side], before[side]
        rate = (hits + earlier_hits + 0.5) / (n + earlier_n + 1)
        variance += rate * (1 - rate) * (1 / n + 1 / earlier_n)
    return (Difference(now).value - Difference(before).value) / np.sqrt(variance)


def scale_of(days: Days) -> Indices:
    """Which of SCALES describes the noise in windows of these lengths."""
    return np.minimum(np.searchsorted(SCALES, days), len(SCALES) - 1)
