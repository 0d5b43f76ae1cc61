"""Limits on the whole tree, as linear inequalities A a <= b in the weight a approved in each cell.

A group's rate is its approved weight over a total that training fixes. So a gap between two rates,
a floor on their ratio and a band on the overall rate are all linear in a. Precision is not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Literal, NamedTuple

import numpy as np

from fftree.tree.criteria import LABELS, RATES, SELECTED, Constraint
from fftree.tree.groups import GroupAttribute
from fftree.tree.runtime import Array

_MAX_PAIRS = 5000  # A judgement, to bound the leaf solver's table: all pairs of 71 groups.
_MARGIN = 1e-9  # Keeps a gap within its limit however the user's own arithmetic rounds.


class RateInequality(NamedTuple):
    """`scale` times one group's rate, less another's, is at most `limit`."""

    rate: int
    group: int
    other: int | None
    scale: float
    limit: float


@dataclass(frozen=True)
class TreeLimits:
    constraints: Sequence[Constraint]
    min_approval_ratio: float | None
    approval_rate: float | Literal["match"] | None
    tolerance: float

    @property
    def compares_groups(self) -> bool:
        limits = [constraint.max_gap for constraint in self.constraints]
        return any(x is not None for x in (*limits, self.min_approval_ratio))

    @property
    def is_set(self) -> bool:
        return self.compares_groups or self.approval_rate is not None

    def inequalities(self, totals: Array) -> list[RateInequality]:
        """The limits, given the weight in each cell."""
        by_group = totals.reshape(-1, 2)
        found = []
        for constraint in self.constraints:
            if constraint.max_gap is not None:
                limit = max(constraint.max_gap - _MARGIN, 0)
                for rate in RATES[constraint.criterion]:
                    pairs = _pairs(constraint.attribute, by_group @ LABELS[rate])
                    found += [RateInequality(rate, *pair, 1, limit) for pair in pairs]
        if self.min_approval_ratio is not None:
            floor = min(self.min_approval_ratio + _MARGIN, 1)
            for attribute in dict.fromkeys(c.attribute for c in self.constraints):
                base = attribute.reference
                found += [
                    RateInequality(SELECTED, group, other, floor, 0)
                    for group, other in _pairs(attribute, by_group.sum(axis=1))
                    if base is None or group == attribute.first + base
                ]
        if self.approval_rate is not None:
            share = totals[1] / totals[:2].sum()
            target = share if self.approval_rate == "match" else self.approval_rate
            room = max(self.tolerance - _MARGIN, 0)
            found += [RateInequality(SELECTED, 0, None, s, s * target + room) for s in (1, -1)]
        return found


def _pairs(attribute: GroupAttribute, weights: Array) -> list[tuple[int, int]]:
    compared = np.flatnonzero(np.array(attribute.is_compared) & (weights[attribute.span] > 0))
    groups = (compared + attribute.first).tolist()
    if attribute.reference is not None:
        base = attribute.first + attribute.reference
        others = [group for group in groups if group != base and base in groups]
        return [pair for group in others for pair in ((group, base), (base, group))]
    if len(groups) * (len(groups) - 1) > _MAX_PAIRS:
        raise ValueError(
            f"{attribute.name!r} has {len(groups)} groups, too many to limit every pair. Name a "
            "reference, or exempt the small ones with min_group_total."
        )
    return list(permutations(groups, 2))


def coefficients_of(inequalities: Sequence[RateInequality], totals: Array) -> Array:
    """A, as [limit, cell], for approved weights given as shares of all the weight."""
    by_group = totals.reshape(-1, 2) / totals[:2].sum()
    matrix = np.zeros((len(inequalities), *by_group.shape))
    for row, (rate, group, other, scale, _) in zip(matrix, inequalities, strict=True):
        terms = [(group, scale)] if other is None else [(group, scale), (other, -1)]
        shares = [by_group[at] @ LABELS[rate] for at, _ in terms]
        if min(shares) > 0:  # A sample of the rows may lack a group.
            for (at, factor), share in zip(terms, shares, strict=True):
                row[at] = factor * LABELS[rate] / share
    return matrix.reshape(len(matrix), len(totals))
