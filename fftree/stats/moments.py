"""Sums per group that add up over days, and the rates and means that follow from them.

Four layers are summed: ALL rows, the COUNT of those that a metric is about, and the SUM and the
SQUARES of their values. A rate is the mean of values that are 0 or 1.

Where a row's groups are known only as probabilities p, each layer sums ppᵀ times its value, and
the means are the least-squares coefficients (Σ ppᵀ)⁻¹ Σ py, with sandwich errors (White, 1980).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fftree.stats.arrays import Floats, Indices, ignore_fp_errors, prefix_sums
from fftree.stats.estimates import Counts
from fftree.stats.membership import ByProbability, Membership, unmixing

ALL, COUNT, SUM, SQUARES = range(4)

Which = int | Indices  # a group's position, or several


@dataclass(frozen=True)
class Moments:
    """For groups known by label. `sums` has any leading axes, then layer and group."""

    sums: Floats

    def with_sums(self, sums: Floats) -> Self:
        return replace(self, sums=sums)

    def rows(self, group: Which) -> Floats:
        return self.sums[..., COUNT, group]

    def rate(self, group: Which) -> tuple[Floats, Floats]:
        """Hits and rows."""
        return self.sums[..., SUM, group], self.rows(group)

    def counts(self, group: Which, other: Which) -> Counts:
        return Counts(*self.rate(group), *self.rate(other))

    @ignore_fp_errors
    def mean(self, group: Which) -> Floats:
        return self.sums[..., SUM, group] / self.rows(group)

    def effective_rows(self, group: Which) -> Floats:
        return self.rows(group)

    @ignore_fp_errors
    def variance(self, group: Which) -> Floats:
        """Of the group's values."""
        squares, rows = self.sums[..., SQUARES, group], self.rows(group)
        scatter = squares - rows * self.mean(group) ** 2
        return np.where(scatter > 1e-12 * squares, scatter, 0) / (rows - 1)

    @ignore_fp_errors
    def covariance(self, group: Which, other: Which) -> Floats:
        """Of the two groups' means."""
        return np.where(np.equal(group, other), self.variance(group) / self.rows(group), 0)

    def difference_variance(self, group: Which, other: Which) -> Floats:
        """Of the one group's mean less the other's."""
        apart = self.covariance(group, group) + self.covariance(other, other)
        return apart - 2 * self.covariance(group, other)


class _Solution(NamedTuple):
    mean: Floats
    mean_square: Floats
    covariance: Floats
    effective_rows: Floats


class ProbabilityMoments(Moments):
    """For groups known by probability. `sums` ends with two axes of groups."""

    def rows(self, group: Which) -> Floats:
        rows: Floats = self.sums[..., COUNT, :, :].sum(-1)[..., group]
        return rows

    def rate(self, group: Which) -> tuple[Floats, Floats]:
        return self._as_binomial(group, self.covariance(group, group))

    def counts(self, group: Which, other: Which) -> Counts:
        # The two estimates err in opposite directions, which widens their gap's interval.
        shared = np.maximum(-self.covariance(group, other), 0)
        return Counts(
            *self._as_binomial(group, self.covariance(group, group) + shared),
            *self._as_binomial(other, self.covariance(other, other) + shared),
        )

    def mean(self, group: Which) -> Floats:
        return self._solution.mean[..., group]

    def effective_rows(self, group: Which) -> Floats:
        return self._solution.effective_rows[..., group]

    def variance(self, group: Which) -> Floats:
        return np.maximum(self._solution.mean_square[..., group] - self.mean(group) ** 2, 0)

    def covariance(self, group: Which, other: Which) -> Floats:
        return self._solution.covariance[..., group, other]

    @ignore_fp_errors
    def _as_binomial(self, group: Which, variance: Floats) -> tuple[Floats, Floats]:
        """The counts of a labelled group that would be known just as precisely."""
        rate = np.clip(np.nan_to_num(self.mean(group)), 0, 1)
        spread = np.maximum(rate * (1 - rate), 0.02)  # a rate clipped to 0 or 1 is not certain
        n = np.fmin(self.effective_rows(group), np.round(spread / np.abs(variance), 3))
        return rate * n, n

    @cached_property
    @ignore_fp_errors
    def _solution(self) -> _Solution:
        layers = np.moveaxis(self.sums, -3, 0)
        weights = unmixing(layers[ALL])
        count, total, squares = weights @ layers[COUNT:]
        share = count.sum(-1)
        effective_rows = np.round(np.maximum(share, 0) / np.einsum("...gg->...g", weights), 3)
        share = np.where(effective_rows > 0, share, np.nan)
        mean = total.sum(-1) / share
        across, down = mean[..., None, :], mean[..., :, None]
        residuals = (
            squares @ weights
            - (across + down) * (total @ weights)
            + across * down * (count @ weights)
        )
        covariance = residuals / (share[..., None, :] * share[..., :, None])
        return _Solution(mean, squares.sum(-1) / share, covariance, effective_rows)


def moments_of(members: Membership, sums: Floats) -> Moments:
    return ProbabilityMoments(sums) if isinstance(members, ByProbability) else Moments(sums)


@dataclass(frozen=True)
class CumulativeMoments:
    """Moments for each night that has data, ready to be added over any run of nights."""

    nightly: Moments
    _solved: dict[object, Moments] = field(default_factory=dict, compare=False, repr=False)

    def over(self, first: Indices | int, stop: Indices | int) -> Moments:
        """The sums from night `first` up to, but without, night `stop`."""
        return self.nightly.with_sums(self._prefix_sums[stop] - self._prefix_sums[first])

    def counts(self, first: Indices | int, stop: Indices | int, group: int, other: int) -> Counts:
        """`over(first, stop).counts`, without summing the groups that are not asked for."""
        if isinstance(self.nightly, ProbabilityMoments):
            # One solution serves all groups, which are asked for one after another.
            key = tuple(np.asarray(each).tobytes() for each in (first, stop, np.shape(first)))
            if key not in self._solved:
                self._solved[key] = self.over(first, stop)
            return self._solved[key].counts(group, other)
        columns = (
            self._prefix_sums[:, layer, at] for at in (group, other) for layer in (SUM, COUNT)
        )
        return Counts(*(column[stop] - column[first] for column in columns))

    def without(self, first: int, stop: int) -> "CumulativeMoments":
        sums = self.nightly.sums.copy()
        sums[first:stop] = 0
        return CumulativeMoments(self.nightly.with_sums(sums))

    @cached_property
    def _prefix_sums(self) -> Floats:
        return prefix_sums(self.nightly.sums)
