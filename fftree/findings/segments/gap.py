"""A group's gap in one segment, set against parity and against the same gap in the other segments.

Gaps here are differences of means, turned so that more is worse. With d the segment's gap and v
its variance, d₀ and v₀ those of the others, and k what d₀ is multiplied by at the segment's level:

    z = min( d / √v,  (d − k·d₀) / √(v + k²·v₀) )

So a gap that the whole book shares does not count, nor does a lead that the group has elsewhere.
Tails matter, since thousands of gaps are tested. Rates take the milder of the score and
likelihood-ratio tests, and amounts the likelihood ratio on the larger of Student's and Welch's v.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fftree.metrics.definition import Disparity
from fftree.metrics.segment_sums import GroupSums, Score, worse_side
from fftree.stats.arrays import Flags, Floats
from fftree.stats.estimates import MIN_GROUP, Counts, Ratio
from fftree.stats.moments import Moments

_ROUNDING = 1e-9  # running sums leave this much where there should be nothing
_LEAST_ELSEWHERE = 5  # of information, as ten people on each side give


class Everyone(NamedTuple):
    """The rows that a mean counts, whatever their groups."""

    rows: Floats
    total: Floats
    squares: Floats

    @property
    def mean(self) -> Floats:
        return self.total / self.rows

    @property
    def variance(self) -> Floats:
        return np.maximum(self.squares / self.rows - self.mean**2, 0)


@dataclass(frozen=True)
class SegmentGap:
    """For any number of runs of steps. `metrics` show it, each in its own unit.

    Empty runs give NaN, so use it under `ignore_fp_errors`.
    """

    metrics: Sequence[Disparity]
    own: GroupSums
    reference: GroupSums
    others: Score
    here: Everyone
    elsewhere: Everyone

    @cached_property
    def side(self) -> int:
        return worse_side(self.metrics[0])

    @cached_property
    def value(self) -> Floats:
        return self.side * self._score.gap / self._score.weight

    @cached_property
    def others_value(self) -> Floats:
        return self.side * self.others.gap / self.others.weight

    @cached_property
    def excess(self) -> Floats:
        """Over what the others' gap would be here, or over parity."""
        return np.asarray(self.value - np.maximum(self._scale * self.others_value, 0))

    @cached_property
    def margin(self) -> Floats:
        """By how much it is past a threshold, and wider than elsewhere by half of one."""
        limit = np.min([self.limit(metric) for metric in self.metrics], axis=0)
        return np.asarray(np.minimum(self.value - limit, self.excess - limit / 2) - _ROUNDING)

    @cached_property
    def error(self) -> Floats:
        return np.sqrt(self._variance + self._others_variance)

    def has(self, people: int) -> Flags:
        """So many on each side, and as much information as so many labelled ones would give."""
        is_known = _information(self._score) >= people / 2 - 1e-6
        return (np.minimum(self.own.rows, self.reference.rows) >= people) & is_known

    @cached_property
    def has_enough(self) -> Flags:
        return self.has(MIN_GROUP) & (self.others_information >= _LEAST_ELSEWHERE)

    @cached_property
    def others_information(self) -> Floats:
        """At most the people on the thinner side elsewhere."""
        return _information(self.others)

    @cached_property
    def z(self) -> Floats:
        unsure = np.sqrt(self._variance) / self.error
        return np.minimum(self._z_past(0), unsure * self._z_past(self._scale * self.others_value))

    def limit(self, metric: Disparity) -> Floats:
        """A metric's threshold, as a difference of means."""
        size, rate = abs(metric.threshold - metric.parity), np.clip(self._means[0], 0, 1)
        if metric.unit == "ratio":
            return size * (1 - rate if metric.estimator.is_of_misses else rate)
        return size * (np.sqrt(self._spread) if metric.unit == "deviations" else np.ones_like(rate))

    @cached_property
    def moments(self) -> Moments:
        """Of a labelled reference and group, in that order, that would be known as precisely."""
        rows, means = self._effective_rows, np.array(self._means)
        if self._is_rate:
            means = np.clip(means, 0, 1)
        squares = rows * (means if self._is_rate else means**2 + self._variances * (1 - 1 / rows))
        return Moments(np.moveaxis(np.array([rows, rows, rows * means, squares]), (0, 1), (-2, -1)))

    @property
    def _is_rate(self) -> bool:
        return self.metrics[0].mean.unit == "rate"

    @cached_property
    def _score(self) -> Score:
        return Score.of(self.own, self.reference)

    @cached_property
    def _people(self) -> Floats:
        return self.own.rows + self.reference.rows

    @cached_property
    def _level(self) -> Floats:
        return (self.own.total + self.reference.total) / self._people

    @cached_property
    def _means(self) -> tuple[Floats, Floats]:
        """The reference's and the group's, with the mixing of probabilities undone."""
        gap, reference = self.side * self.value, self.reference
        theirs = (reference.total - gap * self.own.with_reference) / reference.rows
        return theirs, theirs + gap

    @cached_property
    def _effective_rows(self) -> Floats:
        rows = np.array([self.reference.rows, self.own.rows])
        return np.asarray(
            np.round(rows * _information(self._score) * self._people / rows.prod(axis=0), 6)
        )

    @cached_property
    def _variances(self) -> Floats:
        """Within the reference and the group. Sums of one repeated amount differ in last digits."""
        sides = (Everyone(*each[:3]) for each in (self.reference, self.own))
        floor = (1e-5 * self._level) ** 2 + _ROUNDING
        return np.array([each.variance * each.rows / (each.rows - 1) + floor for each in sides])

    @cached_property
    def _spread(self) -> Floats:
        """The variance of one row's value."""
        if self._is_rate:
            rate = (self._level * self._people + 0.5) / (self._people + 1)
            return rate * (1 - rate)
        theirs, own = self._variances
        scatter = (self.reference.rows - 1) * theirs + (self.own.rows - 1) * own
        return np.asarray(scatter / (self._people - 2))

    @cached_property
    def _unevenness(self) -> Floats:
        """How many times Student's variance Welch's is, if it is more."""
        theirs, own = self._variances
        welch = (self.own.rows * theirs + self.reference.rows * own) / self._people
        return np.asarray(np.maximum(welch / self._spread, 1))

    @cached_property
    def _variance(self) -> Floats:
        return self._unevenness * self._spread / _information(self._score)

    @cached_property
    def _others_variance(self) -> Floats:
        spread = self._unevenness * self.elsewhere.variance
        return self._scale**2 * spread / self.others_information

    @cached_property
    def _scale(self) -> Floats:
        """The most that any metric allows. A ratio means more points where its rate is higher."""
        others, scales = self.others, [np.ones_like(self.value)]
        # The others' rate, had they as much of the group as this segment has.
        rate = (others.level + others.gap * self.own.rows / self._people) / others.weight
        for metric in self.metrics:
            if metric.unit == "deviations":
                scales.append(np.sqrt(self.here.variance / self.elsewhere.variance))
            elif metric.unit == "ratio" and metric.estimator.is_of_misses:
                scales.append((1 - self._level) / (1 - rate))
            elif metric.unit == "ratio":
                scales.append(self._level / rate)
        return np.asarray(np.nan_to_num(scales, nan=1, posinf=1).max(axis=0))

    def _z_past(self, null: Floats | float) -> Floats:
        if not self._is_rate:
            t = (self.value - null) / np.sqrt(self._variance)
            return np.sign(t) * np.sqrt(self._people * np.log1p(t**2 / self._people))
        counts: Counts = self.moments.counts(1, 0)
        good = counts.misses() if self.side > 0 else counts
        theirs = (good.hits + good.other_hits + null * good.n) / (good.n + good.other_n)
        ratio = np.clip(1 - null / np.maximum(theirs, _ROUNDING), 0.01, 100)
        return -Ratio(good).z(ratio)


def _information(score: Score) -> Floats:
    """W² / V: for labels, 1 / (1/P + 1/R)."""
    return np.asarray(np.maximum(score.weight, 0) ** 2 / (np.abs(score.variance) + _ROUNDING))
