"""Finds the conditions under which the lender denies nearly everyone.

Among the applicants whom no knock-out covers yet, with approval rate p, the next is the set with
the most Σ (c − approved) for c = p/4: a tail of a number, some categories, or the missing values.
So a tail reaches as far as approvals stay under c. It is a rule if they jump there. If they only
fade out, as on a scorecard, what is kept is a floor, placed the same way with c = p/20.
This is sequential covering, and a rule may have a second condition.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from fftree.explain.policy import KnockOut, Policy, adverse_tail, direction_of, meets
from fftree.privacy import SMALL_CELL
from fftree.stats.arrays import Flags, Floats, Indices
from fftree.stats.cuts import round_cutoff
from fftree.stats.estimates import MIN_GROUP
from fftree.tree import Condition

# By judgement, on simulated lenders with up to 8% overrides and on public HMDA files.
_RULE_SHARE, _FLOOR_SHARE = 0.25, 0.05  # c/p above
_LEAST_DEVIANCE = 25  # against p: chance gives that less than once in 100,000 tries
_HIGHEST_RATE = 0.85  # the most taken for p, so that a few denials in a row prove nothing
_NEAR_SHARE = 0.02  # of the rows, on each side of a cut-off
_JUMP_RATIO, _JUMP_Z = 2.5, 3.5
_DEVIANCE_PER_ROW = 12  # about what one approval inside a rule costs, for rounding its cut-off
_MOST_RULES, _MOST_OPENINGS = 12, 3


class _Found(NamedTuple):
    excess: float  # Σ (c − approved)
    condition: Condition
    is_floor: bool = False


class _Column(NamedTuple):
    name: str
    is_number: bool
    levels: "pd.Index[float] | pd.Index[str]"
    codes: Indices  # 0 for a missing value, then each level's place from 1


class KnockOutSearch:
    """`rules` grows as it goes, and `passes` says whom none of them covers."""

    def __init__(self, features: pd.DataFrame, approved: Flags) -> None:
        self.rules: list[KnockOut] = []
        self.passes = np.ones(len(approved), np.bool_)
        self._features, self._approved = features, approved
        self._columns = []
        for name, values in features.items():
            codes, levels = pd.factorize(values, sort=True)
            is_number = not isinstance(values.dtype, pd.CategoricalDtype)
            self._columns.append(_Column(str(name), is_number, pd.Index(levels), codes + 1))

    def add_single_conditions(self, directions: Mapping[str, int]) -> None:
        while self._has_room() and (found := self._best(self.passes, self._columns, directions)):
            # A wider cut-off on the same side takes in the one before.
            side = found.condition.feature, direction_of(found.condition)
            self.rules = [
                rule
                for rule in self.rules
                if not rule.tail or (rule.tail.feature, direction_of(rule.tail)) != side
            ]
            self._add(KnockOut((found.condition,), found.is_floor))

    def add_pairs(self, directions: dict[str, int]) -> None:
        """Look inside the sets that are approved least. `directions` gains those of new rules."""
        if not self._has_room():
            return
        openings = sorted(self._openings(directions), key=lambda each: -each[0])
        for _, column, is_inside in openings[:_MOST_OPENINGS]:
            others = [each for each in self._columns if each is not column]
            second = self._best(self.passes & is_inside, others, directions)
            if not second or second.is_floor:
                continue
            among = self.passes & meets(second.condition, self._features)
            first = self._best(among, [column], directions)
            if first and not first.is_floor and self._has_room():
                self._add(KnockOut((first.condition, second.condition)))
                for condition in filter(direction_of, self.rules[-1].conditions):
                    directions.setdefault(condition.feature, direction_of(condition))
                self._remove_echoes(self.rules[-1])

    def _remove_echoes(self, pair: KnockOut) -> None:
        """One of a pair's conditions passes for a rule where most who meet it meet the other."""
        for rule in [each for each in self.rules if each.features < pair.features]:
            others = Policy(knock_outs=tuple(self.rules)).without(rule).passes(self._features)
            alone = self._approved[others & rule.covers(self._features)]
            if alone.sum() > _RULE_SHARE * self._approved[others].mean() * len(alone) + 1:
                self.rules.remove(rule)
                self.passes = others

    def _has_room(self) -> bool:
        return len(self.rules) < _MOST_RULES and bool(self._approved[self.passes].any())

    def _add(self, rule: KnockOut) -> None:
        self.rules.append(rule)
        self.passes = self.passes & ~rule.covers(self._features)

    def _counts(self, column: _Column, rows: Indices) -> Floats:
        """People and approvals, by code."""
        cells = 2 * column.codes[rows] + self._approved[rows]
        denied, approved = np.bincount(cells, minlength=2 * len(column.levels) + 2).reshape(-1, 2).T
        return np.array([denied + approved, approved], np.float64)

    def _best(
        self, among: Flags, columns: list[_Column], directions: Mapping[str, int]
    ) -> _Found | None:
        rows, rate = np.flatnonzero(among), self._approved[self.passes].mean()
        found: list[_Found | None] = []
        for column in columns:
            counts = self._counts(column, rows)
            found.append(_levels(column, counts, rate))
            if column.is_number:
                sides = _sides(directions, column.name)
                found += [_tail(column, counts, rate, direction) for direction in sides]
        return max(filter(None, found), key=lambda each: each.excess, default=None)

    def _openings(self, directions: Mapping[str, int]) -> Iterator[tuple[float, _Column, Flags]]:
        """Each column's tail or level with the clearest lack of approvals, and its z statistic."""
        rows, rate = np.flatnonzero(self.passes), self._approved[self.passes].mean()
        for column in self._columns:
            counts = self._counts(column, rows)
            counts[:, 0] = 0
            for direction in _sides(directions, column.name) if column.is_number else (0,):
                people, approved = (
                    counts[:, ::direction].cumsum(axis=1)[:, ::direction] if direction else counts
                )
                variance = rate * (1 - rate) * people * (1 - people / len(rows))
                z = (rate * people - approved) / np.sqrt(variance + 1)
                if z[at := z.argmax()] > _JUMP_Z:
                    offset = np.sign(at - column.codes)
                    is_inside = (offset == 0) | (offset == direction)
                    yield z[at], column, is_inside & (column.codes > 0)


def _sides(directions: Mapping[str, int], name: str) -> tuple[int, ...]:
    return (directions[name],) if directions.get(name) else (1, -1)


def _is_clear(people: Floats, approved: Floats, rate: float) -> Flags:
    expected = min(rate, _HIGHEST_RATE) * people
    deviance = 2 * (rel_entr(approved, expected) + rel_entr(people - approved, people - expected))
    is_low = approved < _RULE_SHARE * rate * people
    return np.asarray(is_low & (people >= SMALL_CELL) & (deviance >= _LEAST_DEVIANCE))


def _is_jump(inside: Floats, outside: Floats) -> bool:
    """Each side is its people and its approvals."""
    if min(inside[0], outside[0]) < SMALL_CELL:
        return False
    low, high = inside[1] / inside[0], outside[1] / outside[0]
    pooled = (inside[1] + outside[1]) / (inside[0] + outside[0])
    error = np.sqrt(pooled * (1 - pooled) * (1 / inside[0] + 1 / outside[0]))
    return bool(high >= _JUMP_RATIO * low and high - low > _JUMP_Z * error)


def _levels(column: _Column, counts: Floats, rate: float) -> _Found | None:
    """The categories that are denied; of a number, only the missing values can be."""
    listed = counts[:, :1] if column.is_number else counts
    codes = np.flatnonzero(_is_clear(listed[0], listed[1], rate))
    inside = counts[:, codes].sum(axis=1)
    if not _is_jump(inside, counts.sum(axis=1) - inside):
        return None
    names = tuple(map(str, column.levels[codes[codes > 0] - 1]))
    condition = Condition(column.name, categories=names, missing=0 in codes)
    return _Found(_RULE_SHARE * rate * inside[0] - inside[1], condition)


def _tail(column: _Column, counts: Floats, rate: float, direction: int) -> _Found | None:
    is_seen = counts[0, 1:] > 0
    sums = counts[:, 1:][:, is_seen][:, ::direction].cumsum(axis=1)  # from the worst value on
    if sums.shape[1] < 2:
        return None
    near = max(MIN_GROUP, _NEAR_SHARE * sums[0, -1])
    for share in (_RULE_SHARE, _FLOOR_SHARE):
        excess = (share * rate * sums[0] - sums[1])[:-1]
        at = int(excess.argmax())
        if excess[at] <= 0 or not _is_clear(sums[0, at], sums[1, at], rate):
            return None
        before = np.searchsorted(sums[0], sums[0, at] - near, side="right") - 1
        after = min(np.searchsorted(sums[0], sums[0, at] + near), len(excess))
        inside = sums[:, at] - (sums[:, before] if before >= 0 else 0)
        if is_rule := _is_jump(inside, sums[:, after] - sums[:, at]):
            break
    gains = _DEVIANCE_PER_ROW * np.where(sums[0, :-1] >= SMALL_CELL, excess, -np.inf)
    seen = column.levels.to_numpy(np.float64)[is_seen]
    cutoff = round_cutoff(seen, gains[::direction], upper_tail=direction < 0)
    # Where the lender's way with a missing value cannot be seen, it does not get past the rule.
    is_missing_rare = bool((column.codes == 0).sum() < SMALL_CELL)
    condition = adverse_tail(column.name, direction, cutoff, is_missing_rare)
    return _Found(excess[at], condition, not is_rule)
