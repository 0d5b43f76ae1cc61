"""Where a series stepped.

With L(t) the likelihood of a single step at t, and every t as likely beforehand, the estimate is
the posterior median: the first t at which ΣL reaches half its total. Several starts often fit
about as well, and the median has the least expected absolute error. Where a scan gives the
chi-square χ²(t) of a step, log L(t) = χ²(t) / 2.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fftree.privacy import SMALL_CELL
from fftree.stats.arrays import Floats, ignore_fp_errors
from fftree.stats.estimates import Counts, Difference


def change_point(log_likelihood: Floats) -> int:
    """The position of the estimate among the candidates."""
    mass = np.exp(log_likelihood - log_likelihood.max()).cumsum()
    return int(np.searchsorted(mass, mass[-1] / 2))


def step_chi_squares(x: Floats, y: NDArray[Any]) -> tuple[Floats, Floats]:
    """The distinct values of `x`, and the chi-square for a step up in `y` between each two."""
    seen, ranks = np.unique(x, return_inverse=True)
    if len(seen) < 2:
        return seen, np.empty(0)
    centred = y - y.mean()
    below = np.cumsum(np.bincount(ranks))[:-1]
    rise = np.maximum(-np.cumsum(np.bincount(ranks, centred))[:-1], 0)
    gains = rise**2 * len(y) / (below * (len(y) - below))
    gains[np.minimum(below, len(y) - below) < SMALL_CELL] = 0
    # A rule without exceptions leaves no residual, and must not have endless evidence.
    return seen, gains / max((centred @ centred - gains.max()) / len(y), 0.01)


@ignore_fp_errors
def gap_step_z(now: Counts, before: Counts) -> Floats:
    """By how many standard errors a difference of rates has risen."""
    own, other = (Difference(Counts(*now[side], *before[side])) for side in (slice(2), slice(2, 4)))
    return (own.value - other.value) / np.sqrt(own.null_variance() + other.null_variance())
