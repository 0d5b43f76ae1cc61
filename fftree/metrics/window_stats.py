"""One attribute's sums over several spans, and every metric's gap from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fftree.config.data import UNKNOWN
from fftree.metrics.registry import METRICS, MIN_GROUP
from fftree.stats.estimates import (
    Counts,
    Difference,
    Floats,
    Gap,
    Indices,
    Normal,
    Ratio,
    ignore_fp_errors,
    odds_ratio,
)
from fftree.stats.moments import CumulativeMoments, Moments, ProbabilityMoments, Which

_MIN_STRATUM = 10
# Labels that mix groups, so the reference cannot be said to fare worse than they do. In mortgage
# data "Joint" is two applicants of different groups, who bring two incomes.
_NO_STANDARD = {UNKNOWN.casefold(), "joint"}

# The plain rate whose rows are behind each metric, where its name does not say.
_RATES = {
    "decisions": "approval_rate",
    "adjusted": "approval_rate",
    "left_out": "left_out_rate",
    "price": "mean_price",
}


def rate_behind(metric: str) -> str:
    return _RATES.get(METRICS[metric].family, metric.removesuffix("_difference"))


@dataclass(frozen=True)
class Attribute:
    """An attribute's groups, and their nightly tallies by plain rate."""

    name: str
    groups: tuple[str, ...]
    reference: int
    tallies: Mapping[str, CumulativeMoments]

    def others(self, group: int) -> list[int]:
        """Whom a group is compared with. The reference may itself be the one treated worse."""
        if group != self.reference:
            return [self.reference]
        is_standard = [label.casefold() not in _NO_STANDARD for label in self.groups]
        return [at for at in range(len(self.groups)) if at != group and is_standard[at]]

    def without_rate(self, rate: str) -> "Attribute":
        return replace(
            self, tallies={key: each for key, each in self.tallies.items() if key != rate}
        )

    def over(self, first: Indices, stop: Indices) -> "WindowStats":
        return WindowStats(
            self, {rate: each.over(first, stop) for rate, each in self.tallies.items()}
        )


@dataclass(frozen=True)
class WindowStats:
    """The first axis of every array is the span.

    `fits` holds the `denial` and `price` fits, by group, as estimate and error. `segments` holds
    each segment column's moments of approval, with the segment as second axis.
    """

    attribute: Attribute
    rates: Mapping[str, Moments]
    fits: Mapping[str, Floats] = field(default_factory=dict)
    segments: Mapping[str, Moments] = field(default_factory=dict)

    def has(self, metric: str) -> bool:
        if metric.startswith("adjusted") and not self.fits:
            return False
        if metric.startswith("within_segment") and not self.segments:
            return False
        return rate_behind(metric) in self.rates

    def gap(self, metric: str, group: Which, other: Which) -> Gap:
        """`group` against `other`, one of which is the reference."""
        moments = self.rates[rate_behind(metric)]
        match metric:
            case "adverse_impact_ratio":
                return Ratio(moments.counts(group, other))
            case "denial_ratio":
                return Ratio(moments.counts(group, other).misses())
            case "adjusted_denial_odds_ratio":
                return self._fitted("denial", moments, group, other)
            case "within_segment_denial_odds_ratio":
                return _strongest([self.within(column, group, other) for column in self.segments])
            case "price_difference":
                return _mean_difference(moments, group, other)
            case "standardised_price_difference":
                return _standardised(_mean_difference(moments, group, other), moments, group, other)
            case "adjusted_price_difference":
                return self._fitted("price", moments, group, other)
            case "adjusted_standardised_price_difference":
                fitted = self._fitted("price", moments, group, other)
                return _standardised(fitted, moments, group, other)
        return Difference(moments.counts(group, other))

    def within(self, column: str, group: Which, other: Which) -> Normal:
        """The denial odds ratio within the segments that have both groups."""
        moments = self.segments[column]
        counts = Counts(*(np.moveaxis(each, 1, -1) for each in moments.counts(group, other)))
        # A rate solved from a few rows' probabilities is noise, and clipping it would bias the sum.
        least = _MIN_STRATUM if isinstance(moments, ProbabilityMoments) else 1
        is_shared = np.minimum(counts.n, counts.other_n) >= least
        counts = Counts(*(each * is_shared for each in counts))
        return odds_ratio(counts.misses(), np.minimum(counts.n.sum(-1), counts.other_n.sum(-1)))

    def _fitted(self, target: str, moments: Moments, group: Which, other: Which) -> Normal:
        estimates, errors = np.moveaxis(self.fits[target], -1, 0)
        return Normal(
            estimates[:, group] - estimates[:, other],
            np.hypot(errors[:, group], errors[:, other]),
            _smaller(moments, group, other),
            is_log=target == "denial",
        )


def count_comparisons(evidence: list[WindowStats], least: int = 1) -> Floats:
    """For each span, the groups over all attributes that are large enough to be compared."""
    total = np.zeros(1)
    for each in evidence:
        groups = np.delete(np.arange(len(each.attribute.groups)), each.attribute.reference)
        total = total + (each.rates["approval_rate"].effective_rows(groups) >= MIN_GROUP).sum(-1)
    return np.maximum(total, least)


@ignore_fp_errors
def pooled_spread(moments: Moments, group: Which, other: Which) -> Floats:
    """The standard deviation of values within the two groups."""
    own, theirs = moments.rows(group) - 1, moments.rows(other) - 1
    scatter = own * moments.variance(group) + theirs * moments.variance(other)
    return np.sqrt(scatter / (own + theirs))


def _smaller(moments: Moments, group: Which, other: Which) -> Floats:
    return np.minimum(moments.effective_rows(group), moments.effective_rows(other))


@ignore_fp_errors
def _mean_difference(moments: Moments, group: Which, other: Which) -> Normal:
    own, theirs = moments.mean(group), moments.mean(other)
    variance = (
        moments.covariance(group, group)
        + moments.covariance(other, other)
        - 2 * moments.covariance(group, other)
    )
    # Sums of one repeated price differ in their last digits; that is no gap.
    difference = np.where(np.isclose(own, theirs, rtol=1e-9, atol=0), 0, own - theirs)
    return Normal(difference, np.sqrt(np.abs(variance)), _smaller(moments, group, other))


@ignore_fp_errors
def _standardised(gap: Normal, moments: Moments, group: Which, other: Which) -> Normal:
    """In standard deviations (Cohen's d)."""
    freedom = moments.rows(group) + moments.rows(other) - 2
    # With one price for each group the spread is zero, and a gap of any size is as clear as can be.
    spread = np.maximum(pooled_spread(moments, group, other), np.abs(gap.estimate) / 100)
    size, error = (np.where(spread == 0, 0, part / spread) for part in (gap.estimate, gap.error))
    return Normal(size, np.sqrt(error**2 + size**2 / (2 * freedom)), gap.rows)


def _strongest(gaps: list[Normal]) -> Normal:
    """For each span and group, the gap with the firmest evidence of worse treatment."""
    strength = [np.where(gap.has_enough, np.nan_to_num(gap.z(1), nan=-1e9), -2e9) for gap in gaps]
    choice = np.argmax(strength, axis=0)[None]
    estimate, error, rows = (
        np.take_along_axis(np.array(part), choice, axis=0)[0]
        for part in zip(*((gap.estimate, gap.error, gap.rows) for gap in gaps), strict=True)
    )
    return Normal(estimate, error, rows, is_log=True)
