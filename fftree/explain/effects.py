"""What other decisions on the same applicants would do: to each group's gap, and to credit risk.

The two sets of decisions are paired, so a change is far more certain than either figure. With
d = new − old for each applicant and W the weights that give each group's mean, a gap changes by
Σ cᵢdᵢ for c = W[group] − W[reference], with the sandwich variance Σ cᵢ²(dᵢ − fitted dᵢ)².
A bad rate r = Σ aᵢbᵢ / Σ aᵢ, over approvals a, has the influence aᵢ(bᵢ − r) / Σ aᵢ, and a
difference's variance is the sum of the squared differences of influence.
"""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fftree.explain.groups import GroupWeights
from fftree.privacy import SMALL_CELL
from fftree.stats.arrays import Flags, Floats, divide
from fftree.stats.auc import Auc, auc
from fftree.stats.estimates import MIN_GROUP, Z_95, Counts, Difference, rate_interval


def gap_changes(members: GroupWeights, old: Flags, new: Flags | Floats) -> tuple[Floats, Floats]:
    """By how much each group's gap would rise, and the standard error of that."""
    moved, base = new.astype(np.float64) - old, members.references
    means = members.means(moved)
    in_attribute = base[:, None] == np.unique(base)
    is_reference = in_attribute * (base == np.arange(len(base)))[:, None]
    fitted = members.weights.T @ (in_attribute * np.nan_to_num(means)[:, None])
    squares, weights = (moved[:, None] - fitted) ** 2, members.mean_weights
    own = (weights.power(2) @ squares)[in_attribute]
    shared = (weights @ (weights.T @ is_reference * squares))[in_attribute]
    # One more changed decision on each side keeps the error above 0 where none changed.
    own += divide(1, members.people) ** 2
    return means - means[base], np.sqrt(np.maximum(own + own[base] - 2 * shared, 0))


def group_effects(
    members: GroupWeights, lender: Flags, approves: Flags, rates: Floats | None = None
) -> pd.DataFrame:
    """GROUP_EFFECTS. `rates` are chances of approval, which then stand in for `approves`."""
    new, base = approves if rates is None else rates, members.references
    figures = {"people": members.people, "reference_people": members.people[base]}
    for prefix, values in (("lender_", lender), ("", new)):
        rate = np.clip(members.means(values), 0, 1)
        figures[f"{prefix}rate"] = rate
        figures[f"{prefix}gap"] = rate - rate[base]
        figures[f"{prefix}ratio"] = divide(rate, rate[base])
    n = members.effective_rows
    counts = Counts(rate * n, n, (rate * n)[base], n[base])
    change, error = gap_changes(members, lender, new)
    ends = (*Difference(counts).interval(), change - Z_95 * error, change + Z_95 * error)
    is_reference = base == np.arange(len(base))
    for name, end in zip(("low", "high", "change_low", "change_high"), ends, strict=True):
        figures[name] = np.where(is_reference, np.nan, end)
    figures["change"] = change
    figures["gains"] = members.totals(approves & ~lender)
    figures["loses"] = members.totals(~approves & lender)
    return pd.DataFrame(members.groups).join(pd.DataFrame(figures))[members.people > 0]


def _with_interval(name: str, value: float, low: Any, high: Any) -> dict[str, float]:
    return {name: float(value), f"{name}_low": float(low), f"{name}_high": float(high)}


def _unknown(name: str) -> dict[str, float]:
    return _with_interval(name, math.nan, math.nan, math.nan)


def bad_rate(name: str, is_good: Flags) -> dict[str, float]:
    """With its exact interval, and its number of loans."""
    n, bad = len(is_good), (~is_good).sum()
    if n < MIN_GROUP:
        return _unknown(name) | {f"{name}_people": n}
    ends = rate_interval(np.array(bad, np.float64), np.array(n, np.float64))
    return _with_interval(name, bad / n, *ends) | {f"{name}_people": n}


def _bad_rate_change(is_good: Flags, lender: Flags, approves: Flags) -> dict[str, float]:
    name, is_bad = "bad_rate_change", ~is_good
    if min(lender.sum(), approves.sum()) < MIN_GROUP:
        return _unknown(name)
    old, new = (is_bad[side].mean() for side in (lender, approves))
    influence = approves * (is_bad - new) / approves.sum() - lender * (is_bad - old) / lender.sum()
    reach = Z_95 * math.sqrt(influence @ influence)
    return _with_interval(name, new - old, new - old - reach, new - old + reach)


def area(ranks: Floats, is_good: Flags) -> Auc | None:
    """The AUC, where there are enough loans of each kind for one."""
    is_enough = len(is_good) >= MIN_GROUP and min(is_good.sum(), (~is_good).sum()) >= SMALL_CELL
    return auc(ranks, is_good) if is_enough else None


def area_figures(name: str, found: Auc | None) -> dict[str, float]:
    """The interval is taken on the logit scale, which keeps it inside 0 to 1."""
    if found is None:
        return _unknown(name)
    value = found.value
    reach = Z_95 * found.error / (value * (1 - value)) if 0 < value < 1 else 0
    return _with_interval(name, value, *expit(logit(value) + np.array([-reach, reach])))


def area_change(old: Auc | None, new: Auc | None) -> dict[str, float]:
    if old is None or new is None:
        return _unknown("auc_change")
    change = Auc(new.value - old.value, new.influence - old.influence)
    reach = Z_95 * change.error
    return _with_interval("auc_change", change.value, change.value - reach, change.value + reach)


def bad_rates(is_good: Flags, lender: Flags, approves: Flags) -> dict[str, float]:
    """Of each side's approvals, among the applicants whose outcome is known."""
    return (
        bad_rate("bad_rate", is_good[approves])
        | bad_rate("lender_bad_rate", is_good[lender])
        | _bad_rate_change(is_good, lender, approves)
    )
