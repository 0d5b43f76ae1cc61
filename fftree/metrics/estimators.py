"""The ways to set one group's mean against another's. Any of them serves any mean of its kind.

Rates and odds are as in `stats.estimates`. For other means, with s the pooled standard deviation:

    difference     m₁ − m₂, with Welch's error
    standardised   d = (m₁ − m₂) / s, with variance e² / s² + d² / 2(n₁ + n₂ − 2)   Cohen's d
    adjusted       the same for the group's coefficient in a regression on the controls
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fftree.metrics.window_stats import WindowStats
from fftree.stats.arrays import Floats, ignore_fp_errors
from fftree.stats.estimates import (
    Counts,
    Difference,
    Estimate,
    Normal,
    Ratio,
    Shortfall,
    odds_ratio,
)
from fftree.stats.moments import Moments, ProbabilityMoments, Which

# "rate" and "points" (a difference of rates) are fractions of 1; "amount" is a column's own unit.
Unit = Literal["rate", "points", "ratio", "people", "amount", "deviations"]

_MIN_STRATUM = 10  # a rate solved from fewer rows' probabilities is noise, and clipping biases it


@dataclass(frozen=True)
class GroupPair:
    """A mean in `group` and in `other`, one of which is the reference."""

    stats: WindowStats
    mean: str
    group: Which
    other: Which

    @property
    def moments(self) -> Moments:
        return self.stats.moments[self.mean]

    @property
    def counts(self) -> Counts:
        return self.moments.counts(self.group, self.other)

    @property
    def rows(self) -> Floats:
        return self.moments.rows(self.group)

    @property
    def smaller_n(self) -> Floats:
        return np.minimum(*map(self.moments.effective_rows, (self.group, self.other)))

    @property
    @ignore_fp_errors
    def pooled_deviation(self) -> Floats:
        """The standard deviation of values within the two groups."""
        moments = self.moments
        own, theirs = self.rows - 1, moments.rows(self.other) - 1
        scatter = own * moments.variance(self.group) + theirs * moments.variance(self.other)
        return np.sqrt(scatter / (own + theirs))


def _every_row(pair: GroupPair, value: Floats) -> Floats:
    return pair.rows


def _short_of_the_others_rate(pair: GroupPair, value: Floats) -> Floats:
    return pair.rows * np.abs(Difference(pair.counts).value)


def _beyond_like_applicants(pair: GroupPair, value: Floats) -> Floats:
    return pair.stats.fits[pair.mean][:, pair.group, 2]


@dataclass(frozen=True)
class Estimator:
    unit: Unit
    estimate: Callable[[GroupPair], Estimate]
    affected: Callable[[GroupPair, Floats], Floats] = _every_row  # the people behind a value
    needs: Literal["moments", "fits", "segments"] = "moments"  # the part of WindowStats it reads
    is_of_misses: bool = False  # it falls as the group's rate rises
    is_logistic: bool = False  # its fits are, and otherwise they are linear
    of_counts: Callable[[Counts], Estimate] | None = None  # where two rates are all that it needs


@ignore_fp_errors
def _mean_difference(pair: GroupPair) -> Normal:
    moments, group, other = pair.moments, pair.group, pair.other
    own, theirs = moments.mean(group), moments.mean(other)
    variance = moments.difference_variance(group, other)
    # Sums of one repeated price differ in their last digits; that is no gap.
    difference = np.where(np.isclose(own, theirs, rtol=1e-9, atol=0), 0, own - theirs)
    return Normal(difference, np.sqrt(np.abs(variance)), pair.smaller_n)


def _coefficient(pair: GroupPair, is_log: bool = False) -> Normal:
    estimates, errors, _ = np.moveaxis(pair.stats.fits[pair.mean], -1, 0)
    estimate = estimates[:, pair.group] - estimates[:, pair.other]
    error = np.hypot(errors[:, pair.group], errors[:, pair.other])
    return Normal(estimate, error, pair.smaller_n, is_log)


@ignore_fp_errors
def _standardised(gap: Normal, pair: GroupPair) -> Normal:
    freedom = pair.rows + pair.moments.rows(pair.other) - 2
    # With one price for each group the spread is zero, and a gap of any size is as clear as can be.
    spread = np.maximum(pair.pooled_deviation, np.abs(gap.estimate) / 100)
    size, error = (np.where(spread == 0, 0, part / spread) for part in (gap.estimate, gap.error))
    return Normal(size, np.sqrt(error**2 + size**2 / (2 * freedom)), gap.rows)


def _shared_segments(pair: GroupPair, column: str) -> Counts:
    """Misses by segment (last axis), in those segments of one column that have both groups."""
    moments = pair.stats.segments[pair.mean][column]
    counts = Counts(*(np.moveaxis(each, 1, -1) for each in moments.counts(pair.group, pair.other)))
    least = _MIN_STRATUM if isinstance(moments, ProbabilityMoments) else 1
    is_shared = np.minimum(counts.n, counts.other_n) >= least
    return Counts(*(each * is_shared for each in counts)).misses()


def odds_ratio_within(pair: GroupPair, column: str) -> Normal:
    """The odds ratio of a miss within segments."""
    counts = _shared_segments(pair, column)
    return odds_ratio(counts, np.minimum(counts.n.sum(-1), counts.other_n.sum(-1)))


def _firmest(gaps: list[Normal], *parts: list[Floats]) -> list[Floats]:
    """For each window and group, the parts of the segment column with the firmest gap."""
    strength = [np.where(gap.has_enough, np.nan_to_num(gap.z(1), nan=-1e9), -2e9) for gap in gaps]
    choice = np.argmax(strength, axis=0)[None]
    return [np.take_along_axis(np.array(part), choice, axis=0)[0] for part in parts]


def _firmest_within(pair: GroupPair) -> Normal:
    gaps = [odds_ratio_within(pair, column) for column in pair.stats.segments[pair.mean]]
    parts = zip(*((gap.estimate, gap.error, gap.rows) for gap in gaps), strict=True)
    estimate, error, rows = _firmest(gaps, *map(list, parts))
    return Normal(estimate, error, rows, is_log=True)


@ignore_fp_errors
def _beyond_own_segment(pair: GroupPair, value: Floats) -> Floats:
    """The misses beyond those that the other group's rate in the same segment would give."""
    columns = pair.stats.segments[pair.mean]
    # The counts of probability groups are effective ones, and fewer than the people.
    people = pair.rows / pair.counts.n
    excess = [
        people * np.nansum(each.n * Difference(each).value, axis=-1)
        for each in (_shared_segments(pair, column) for column in columns)
    ]
    return _firmest([odds_ratio_within(pair, column) for column in columns], excess)[0]


def _of_rates(
    unit: Unit, of: Callable[[Counts], Estimate], is_of_misses: bool = False
) -> Estimator:
    return Estimator(
        unit,
        lambda pair: of(pair.counts),
        _short_of_the_others_rate,
        is_of_misses=is_of_misses,
        of_counts=of,
    )


RATE_DIFFERENCE = _of_rates("points", Difference)
RATE_RATIO = _of_rates("ratio", Ratio)
MISS_RATIO = _of_rates("ratio", lambda counts: Ratio(counts.misses()), is_of_misses=True)
SHORTFALL = Estimator(
    "people", lambda pair: Shortfall(Difference(pair.counts), pair.rows), is_of_misses=True
)
ADJUSTED_MISS_ODDS_RATIO = Estimator(
    "ratio",
    lambda pair: _coefficient(pair, is_log=True),
    _beyond_like_applicants,
    "fits",
    is_of_misses=True,
    is_logistic=True,
)
ADJUSTED_RATE_DIFFERENCE = Estimator(
    "points", _coefficient, lambda pair, value: pair.rows * np.abs(value), "fits"
)
WITHIN_SEGMENT_MISS_ODDS_RATIO = Estimator(
    "ratio", _firmest_within, _beyond_own_segment, "segments", True
)
MEAN_DIFFERENCE = Estimator("amount", _mean_difference)
STANDARDISED_DIFFERENCE = Estimator(
    "deviations", lambda pair: _standardised(_mean_difference(pair), pair)
)
ADJUSTED_DIFFERENCE = Estimator("amount", _coefficient, needs="fits")
ADJUSTED_STANDARDISED_DIFFERENCE = Estimator(
    "deviations", lambda pair: _standardised(_coefficient(pair), pair), needs="fits"
)
