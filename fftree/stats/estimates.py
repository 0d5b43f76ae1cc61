"""Estimates of the gap between two groups, each with its 95% interval and its test.

With rates p₁ and p₂, each inside its Wilson limits (l, u):

    difference   p₁ − p₂, down to −√((p₁ − l₁)² + (u₂ − p₂)²) from it   Newcombe (1998), method 10
    ratio        p₁ / p₂, with the same limits joined by MOVER          Donner and Zou (2012)
    odds ratio   Σ aᵢdᵢ/nᵢ over Σ bᵢcᵢ/nᵢ, for strata i                 Mantel and Haenszel (1959)

Everything works on whole arrays, so one call covers every period, night or segment.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaincinv, gammaincinv, rel_entr, stdtrit

from fftree.stats.arrays import Flags, Floats, Indices, ignore_fp_errors

MIN_GROUP = 30  # rows on each side of a comparison: the usual floor for normal approximations
Z_95 = 1.959963984540054
_FEW_HITS = 3.5  # Brown, Cai and DasGupta (2001) mend Wilson's limit for one to three hits

Places = Flags | int | tuple[Indices | int, ...]


class Counts(NamedTuple):
    """Hits among a group's rows, and among those of the group it is compared with."""

    hits: Floats
    n: Floats
    other_hits: Floats
    other_n: Floats

    def misses(self) -> "Counts":
        return Counts(self.n - self.hits, self.n, self.other_n - self.other_hits, self.other_n)

    def at(self, index: Places) -> "Counts":
        return Counts(*(np.asarray(part[index]) for part in self))


class Estimate(ABC):
    """A comparison of one group with another."""

    @property
    @abstractmethod
    def value(self) -> Floats: ...

    @property
    @abstractmethod
    def smaller_n(self) -> Floats:
        """The rows on the thinner side."""

    @abstractmethod
    def interval(self) -> tuple[Floats, Floats]: ...

    @abstractmethod
    def z(self, null: float | Floats) -> Floats:
        """By how many standard errors the gap lies above `null`."""

    @abstractmethod
    def variance_at(self, null: float | Floats) -> Floats:
        """Of the estimate, or of a ratio's logarithm, were the true gap `null`."""

    @abstractmethod
    def at(self, places: Places) -> Self: ...

    def on_test_scale(self) -> tuple[Floats, Floats]:
        """The estimate, or a ratio's logarithm, and its variance. Both are finite given rows."""
        return self.value, self.variance_at(self.value)

    @property
    def has_enough(self) -> Flags:
        return self.smaller_n >= MIN_GROUP


@dataclass(frozen=True)
class _OfRates(Estimate):
    counts: Counts

    @property
    def smaller_n(self) -> Floats:
        return np.minimum(self.counts.n, self.counts.other_n)

    def at(self, places: Places) -> Self:
        return replace(self, counts=self.counts.at(places))

    def _limits(self) -> tuple["_Limits", "_Limits"]:
        hits, n, other_hits, other_n = self.counts
        return _score_limits(hits, n), _score_limits(other_hits, other_n)


class Ratio(_OfRates):
    """A ratio of rates."""

    @property
    @ignore_fp_errors
    def value(self) -> Floats:
        hits, n, other_hits, other_n = self.counts
        return (hits / n) / (other_hits / other_n)

    @ignore_fp_errors
    def interval(self) -> tuple[Floats, Floats]:
        own, other = self._limits()
        return _lowest_ratio(own, other), 1 / _lowest_ratio(other, own)

    @ignore_fp_errors
    def z(self, null: float | Floats) -> Floats:
        """The milder of the likelihood-ratio and score tests: few hits can inflate either."""
        hits, n, other_hits, other_n = self.counts
        linear, constant = null * (n + other_hits) + hits + other_n, hits + other_hits
        root = np.sqrt(np.maximum(linear**2 - 4 * (n + other_n) * null * constant, 0))
        other_rate = 2 * constant / (linear + root)
        own, other = _misfit(hits, n, null * other_rate), _misfit(other_hits, other_n, other_rate)
        misfit = np.minimum(own[0] + other[0], own[1] + other[1])
        side: Floats = np.sign(hits / n - null * other_hits / other_n)
        return side * np.sqrt(np.maximum(misfit, 0))

    @ignore_fp_errors
    def variance_at(self, null: float | Floats) -> Floats:
        hits, n, other_hits, other_n = self.counts
        expected = np.minimum(null * other_hits / other_n, 1) * n
        return Ratio(
            self.counts._replace(hits=np.where(other_hits > 0, expected, hits))
        )._variance()

    @ignore_fp_errors
    def on_test_scale(self) -> tuple[Floats, Floats]:
        hits, n, other_hits, other_n = self.counts
        # Both sides get the same rate added, so that having no hits at all shows no gap.
        rate = 1 / (n + other_n)
        return np.log((hits / n + rate) / (other_hits / other_n + rate)), self._variance()

    @ignore_fp_errors
    def _variance(self) -> Floats:
        """Of the logarithm, smoothed so that rates of 0 and 1 have one."""
        hits, n, other_hits, other_n = self.counts
        return 1 / (hits + 0.5) - 1 / (n + 1) + 1 / (other_hits + 0.5) - 1 / (other_n + 1)


class Difference(_OfRates):
    """A difference of rates."""

    @property
    @ignore_fp_errors
    def value(self) -> Floats:
        hits, n, other_hits, other_n = self.counts
        return hits / n - other_hits / other_n

    def interval(self) -> tuple[Floats, Floats]:
        own, other = self._limits()
        return (
            self.value - np.hypot(own.rate - own.low, other.high - other.rate),
            self.value + np.hypot(own.high - own.rate, other.rate - other.low),
        )

    def z(self, null: float | Floats) -> Floats:
        if np.ndim(null) == 0 and null == 0:
            return Ratio(self.counts).z(1)
        return (self.value - null) / np.sqrt(self.variance())

    def variance_at(self, null: float | Floats) -> Floats:
        return self.variance()

    def variance(self) -> Floats:
        """With a hit and a miss added to each side (Agresti and Caffo, 2000), so it is never 0."""
        sides = self.counts[:2], self.counts[2:]
        own, other = ((hits + 1) * (n - hits + 1) / (n + 2) ** 3 for hits, n in sides)
        return np.asarray(own + other)

    @ignore_fp_errors
    def null_variance(self) -> Floats:
        """If both sides share one rate, as a score test supposes."""
        hits, n, other_hits, other_n = self.counts
        rate = (hits + other_hits + 0.5) / (n + other_n + 1)
        return rate * (1 - rate) * (1 / n + 1 / other_n)


@dataclass(frozen=True)
class Normal(Estimate):
    """An estimate with a standard error; with `is_log`, both are of the value's logarithm."""

    estimate: Floats
    error: Floats
    rows: Floats
    is_log: bool = False

    @property
    @ignore_fp_errors
    def value(self) -> Floats:
        return np.exp(self.estimate) if self.is_log else self.estimate

    @property
    def smaller_n(self) -> Floats:
        return self.rows

    @ignore_fp_errors
    def interval(self) -> tuple[Floats, Floats]:
        reach = t_quantile(self.rows) * self.error if not self.is_log else Z_95 * self.error
        low, high = self.estimate - reach, self.estimate + reach
        return (np.exp(low), np.exp(high)) if self.is_log else (low, high)

    @ignore_fp_errors
    def z(self, null: float | Floats) -> Floats:
        return (self.estimate - (np.log(null) if self.is_log else null)) / self.error

    def variance_at(self, null: float | Floats) -> Floats:
        return self.error**2

    def at(self, places: Places) -> Self:
        estimate, error, rows = (part[places] for part in (self.estimate, self.error, self.rows))
        return replace(self, estimate=estimate, error=error, rows=rows)

    def on_test_scale(self) -> tuple[Floats, Floats]:
        return self.estimate, self.error**2


@dataclass(frozen=True)
class Shortfall(Estimate):
    """The hits that a group lacks against the other's rate: −rows × the difference of rates."""

    difference: Difference
    rows: Floats

    @property
    def value(self) -> Floats:
        return -self.rows * self.difference.value

    @property
    def smaller_n(self) -> Floats:
        return self.difference.smaller_n

    def interval(self) -> tuple[Floats, Floats]:
        low, high = self.difference.interval()
        return -self.rows * high, -self.rows * low

    def z(self, null: float | Floats) -> Floats:
        return (self.value - null) / np.sqrt(self.variance_at(null))

    def variance_at(self, null: float | Floats) -> Floats:
        return self.rows**2 * self.difference.variance()

    def at(self, places: Places) -> Self:
        return replace(self, difference=self.difference.at(places), rows=self.rows[places])


@ignore_fp_errors
def odds_ratio(counts: Counts, rows: Floats) -> Normal:
    """The Mantel–Haenszel odds ratio over the strata on the last axis.

    Its error is Robins, Breslow and Greenland's (1986), which holds for many small strata as for
    a few large ones. `rows` is passed on as the thinner side's size.
    """
    hits, n, other_hits, other_n = counts
    total = np.maximum(n + other_n, 1)
    above, below = hits * (other_n - other_hits) / total, (n - hits) * other_hits / total
    agreeing = (hits + other_n - other_hits) / total
    r, s = above.sum(-1), below.sum(-1)
    # Where one side is empty the ratio is 0 or infinite. Half an applicant on each keeps it finite.
    pad = np.where((r == 0) != (s == 0), 0.25, 0)
    r, s = r + pad, s + pad
    variance = (
        ((agreeing * above).sum(-1) + pad / 2) / (2 * r**2)
        + ((agreeing * below + (1 - agreeing) * above).sum(-1) + pad) / (2 * r * s)
        + (((1 - agreeing) * below).sum(-1) + pad / 2) / (2 * s**2)
    )
    return Normal(np.log(r / s), np.sqrt(variance), rows, is_log=True)


def rate_interval(hits: Floats, n: Floats) -> tuple[Floats, Floats]:
    """Clopper and Pearson's exact interval."""
    low = np.where(hits > 0, betaincinv(hits, n - hits + 1, 0.025), 0)
    high = np.where(hits < n, betaincinv(hits + 1, n - hits, 0.975), 1)
    return np.where(n > 0, low, np.nan), np.where(n > 0, high, np.nan)


def t_quantile(rows: Floats) -> Floats:
    """What takes the place of 1.96 where the spread is itself estimated from `rows` values."""
    quantile: Floats = stdtrit(rows - 1, 0.975)
    return quantile


class _Limits(NamedTuple):
    rate: Floats
    low: Floats
    high: Floats


@ignore_fp_errors
def _score_limits(hits: Floats, n: Floats) -> _Limits:
    return _Limits(hits / n, _score_low(hits, n), 1 - _score_low(n - hits, n))


def _score_low(hits: Floats, n: Floats) -> Floats:
    """Wilson's lower limit. With very few hits it is too high, so Poisson's takes over."""
    reach = Z_95 * np.sqrt(hits * (n - hits) / n + Z_95**2 / 4)
    wilson = np.maximum(hits + Z_95**2 / 2 - reach, 0) / (n + Z_95**2)
    is_few, poisson = (hits > 0) & (hits < _FEW_HITS), np.where(hits == 0, 0, np.inf)
    poisson[is_few] = gammaincinv(np.asarray(hits)[is_few], 0.05)
    return np.minimum(wilson, poisson / n)


def _lowest_ratio(top: _Limits, bottom: _Limits) -> Floats:
    product = top.rate * bottom.rate
    above = top.low * (2 * top.rate - top.low)
    below = bottom.high * (2 * bottom.rate - bottom.high)
    root = np.sqrt(np.maximum(product**2 - above * below, 0))
    return np.where(above == 0, 0, above / (product + root))


def _misfit(hits: Floats, n: Floats, rate: Floats) -> tuple[Floats, Floats]:
    """The deviance and Pearson's chi-square."""
    rate = np.clip(rate, 1e-12, 1 - 1e-12)
    deviance = 2 * (rel_entr(hits, n * rate) + rel_entr(n - hits, n * (1 - rate)))
    return deviance, (hits - n * rate) ** 2 / (n * rate * (1 - rate))
