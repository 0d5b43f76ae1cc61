"""The area under the ROC curve: the chance that a good loan outscores a bad one. Ties count half.

    A = Σᵢ Σⱼ wᵢwⱼ ψ(sᵢ, sⱼ) / (W_good W_bad),  for i good and j bad

A row's influence is w (V − A) / W, where V is the share of the other class that it is rightly
ranked against. The variance is the sum of squared influences, and that of a difference between two
scores on the same rows is the sum of the squared differences (DeLong and others, 1988).
"""

from typing import NamedTuple

import numpy as np

from fftree.stats.arrays import Flags, Floats, ignore_fp_errors


class Auc(NamedTuple):
    value: float  # NaN without both good and bad rows
    influence: Floats

    @property
    def error(self) -> float:
        return float(np.sqrt((self.influence**2).sum()))


@ignore_fp_errors
def auc(scores: Floats, is_good: Flags, weights: Floats | None = None) -> Auc:
    """Higher `scores` are better. `weights` may be negative, as those that unmix groups are."""
    weights = np.ones(len(scores)) if weights is None else weights
    levels, ranks = np.unique(scores, return_inverse=True)
    good, bad = (np.bincount(ranks, weights * each, len(levels)) for each in (is_good, ~is_good))
    bad_below = (bad.cumsum() - bad / 2) / bad.sum()
    good_above = 1 - (good.cumsum() - good / 2) / good.sum()
    value = float((good * bad_below).sum() / good.sum())
    placement = np.where(is_good, bad_below[ranks], good_above[ranks])
    return Auc(value, weights * (placement - value) / np.where(is_good, good.sum(), bad.sum()))
