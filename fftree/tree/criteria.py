"""The six fairness criteria: what each compares, its limits, and gaps measured from counts.

gap = max |rate(g) - rate(h)| over compared groups, with h the reference if there is one. The rates
are those of independence, separation and sufficiency in Castelnovo (IJCAI 2022), Table 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fftree.tree.columns import Value
from fftree.tree.groups import GroupAttribute
from fftree.tree.runtime import Array

# The rates that criteria compare: P(Ŷ=1), that given Y=1, given Y=0; P(Y=1 given Ŷ=1), given Ŷ=0.
SELECTED, TPR, FPR, PRECISION, OMISSION = range(5)

RATES = {
    "demographic_parity": (SELECTED,),
    "equal_opportunity": (TPR,),
    "predictive_equality": (FPR,),
    "equalized_odds": (TPR, FPR),
    "predictive_parity": (PRECISION,),
    "sufficiency": (PRECISION, OMISSION),
}
CRITERIA = tuple(RATES)

# Which labels, 0 and 1, a group's rows must have to count towards each rate.
LABELS = np.array([[1, 1], [0, 1], [1, 0], [1, 1], [1, 1]], dtype=np.float64)

ROUNDING = 1e-12  # A gap of exactly 3/10 must pass a limit of 0.3, which as a float is less.


@dataclass(frozen=True)
class Gap:
    """The largest difference between groups under one criterion.

    `value` is NaN where there is nothing to compare or a rate is undefined.
    """

    attribute: str
    criterion: str
    value: float
    limit: float | None
    groups: tuple[Value, ...]

    @property
    def is_past_limit(self) -> bool:
        if self.limit is None or not self.groups:
            return False
        return not self.value <= self.limit + ROUNDING

    @property
    def text(self) -> str:
        value = "undefined" if np.isnan(self.value) else f"{self.value:.3f}"
        return f"{self.criterion} by {self.attribute}: {value if self.groups else 'not compared'}"


@dataclass(frozen=True)
class Constraint:
    attribute: GroupAttribute
    criterion: str
    delta: float | None
    max_gap: float | None

    def measure(
        self, chosen: Array, total: Array, is_large: Array | bool, limit: float | None
    ) -> Gap:
        """The gap, given weights by [group, label]: of rows with Ŷ=1, and of all rows."""
        attribute = self.attribute
        chosen, total = chosen[attribute.span], total[attribute.span]
        is_compared = np.array(attribute.is_compared) & is_large
        gaps, seen = [], np.zeros_like(is_compared)
        for rate in RATES[self.criterion]:
            has_rows = is_compared & (total @ LABELS[rate] > 0)
            base = attribute.reference
            if has_rows.sum() < 2 or (base is not None and not has_rows[base]):
                continue
            rates = _rates(rate, chosen, total)
            compared = rates[has_rows]
            gaps.append(np.ptp(compared) if base is None else np.abs(compared - rates[base]).max())
            seen |= has_rows
        groups = tuple(attribute.groups[at] for at in np.flatnonzero(seen))
        value = float(np.max(gaps)) if gaps else np.nan
        return Gap(attribute.name, self.criterion, value, limit, groups)


def _rates(rate: int, chosen: Array, total: Array) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        if rate < PRECISION:
            return np.asarray((chosen @ LABELS[rate]) / (total @ LABELS[rate]))
        side = chosen if rate == PRECISION else total - chosen
        return np.asarray(side[:, 1] / side.sum(axis=1))


def read_constraints(
    criteria: str | Sequence[str], delta: Any, max_gap: Any, attributes: Sequence[GroupAttribute]
) -> tuple[Constraint, ...]:
    names = list(dict.fromkeys([criteria] if isinstance(criteria, str) else criteria))
    if not names or not set(names) <= set(CRITERIA):
        raise ValueError(f"criteria is {criteria!r}. Name one or more of {list(CRITERIA)}.")
    pairs = [(attribute, name) for attribute in attributes for name in names]
    keys = [(attribute.name, name) for attribute, name in pairs]
    deltas, gaps = _limits("delta", delta, keys), _limits("max_gap", max_gap, keys)
    for (_, name), gap in zip(keys, gaps, strict=True):
        if gap is not None and PRECISION in RATES[name]:
            raise ValueError(
                f"max_gap cannot limit {name!r}; it covers {list(CRITERIA[:4])}. Limit that "
                f"criterion with delta, and give max_gap as a dict with {name!r}: None."
            )
    return tuple(Constraint(*pair, deltas[at], gaps[at]) for at, pair in enumerate(pairs))


def _limits(parameter: str, setting: Any, keys: list[tuple[str, str]]) -> list[float | None]:
    """One limit per (attribute, criterion). Where both have an entry, the tighter holds."""
    if not isinstance(setting, Mapping):
        return [None if setting is None else float(setting)] * len(keys)
    known = {*keys, *(part for key in keys for part in key)}
    for key, value in setting.items():
        if key not in known:
            raise ValueError(
                f"{parameter} has the key {key!r}. Use an attribute, a criterion or a pair of "
                f"them, from {keys}."
            )
        if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise ValueError(f"{parameter}[{key!r}] is {value!r}. Use None or a number in [0, 1].")
    limits = []
    for key in keys:
        entries = [setting[key]] if key in setting else [setting[k] for k in key if k in setting]
        if not entries:
            raise ValueError(f"{parameter} has no entry for {key}. Add one; None means no limit.")
        limits.append(min((float(entry) for entry in entries if entry is not None), default=None))
    return limits
