"""Edits to the lender's own policy, and the cut-off that then keeps its approval rate."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fftree.config import MonitorConfig
from fftree.config.codes import column_key
from fftree.explain.conditions import ConditionWords
from fftree.explain.lender_policy import is_decisive
from fftree.explain.policy import (
    KnockOut,
    Policy,
    adverse_tail,
    cutoff_of,
    direction_of,
    total_points,
)
from fftree.stats.arrays import Flags, Floats
from fftree.stats.cuts import round_cutoff
from fftree.wording import as_written, cutoff, feature_name

RATE_ROOM = 0.01  # how far an approval rate may move and still count as kept
# By judgement. A rounder cut-off is preferred within about 2.7 of these steps, as shares of people.
_BALANCE_STEP, _LOOSENING_STEP = 0.001, 0.05
# No committee would give up a rule on these, whether or not they are listed as controls.
_CREDIT_FACTORS = re.compile(
    r"(^|_)(dti|c?ltv)(_|$)|debt_to_income|loan_to_value|bankrupt|delinquen|default|derogator"
    r"|foreclos|charge_?off|arrears|fraud|sanction"
)


@dataclass(frozen=True)
class Edit:
    """A policy that has been changed, and does not keep the approval rate yet."""

    policy: Policy
    changes: tuple[str, ...] = ()  # in words
    dropped: tuple[KnockOut, ...] = ()
    features: frozenset[str] = frozenset()  # those whose rules or points have changed


@dataclass(frozen=True)
class Editor:
    """Edits policies, by the applications that they were inferred from."""

    config: MonitorConfig
    features: pd.DataFrame
    approved: Flags

    def calibrated(self, policy: Policy) -> Policy:
        """With the cut-off at which its scorecard approves as many as the lender does."""
        if not policy.scorecard:
            return policy
        if {term.feature for term in policy.scorecard} != {policy.score}:
            return self._with_least_points(policy)
        # A scorecard of the score alone is a cut-off on the score.
        direction = policy.directions[policy.score]
        rule = self._score_rule(policy)
        if rule is None:
            rule = KnockOut((adverse_tail(policy.score, direction, -direction * math.inf, True),))
        rules = (*policy.without(rule).knock_outs, rule)
        plain = self._tightened(replace(policy, knock_outs=rules, scorecard=()), rule)
        return plain if rule not in plain.knock_outs else self._with_least_points(policy)

    def can_drop(self, policy: Policy, rule: KnockOut) -> bool:
        """Not a floor, a demand for a missing figure, or a limit on credit factors alone."""
        if rule.is_floor or any(each.categories == () for each in rule.conditions):
            return False
        limits = [each.feature for each in rule.conditions if direction_of(each)] or rule.features
        return not all(self._is_credit_factor(policy, name) for name in limits)

    def drop(self, edit: Edit, rule: KnockOut) -> Edit:
        words = f"drop the rule that denies applicants with {self._words.rule(rule.conditions)}"
        dropped, features = (*edit.dropped, rule), edit.features | rule.features
        return Edit(edit.policy.without(rule), (*edit.changes, words), dropped, features)

    def further(self, edit: Edit) -> Iterator[Edit]:
        """`edit` with each one more change: a rule dropped or loosened, or points given up."""
        policy = edit.policy

        def changed(policy: Policy, name: str, words: str) -> Edit:
            return Edit(policy, (*edit.changes, words), edit.dropped, edit.features | {name})

        for rule in policy.knock_outs:
            if self.can_drop(policy, rule):
                yield self.drop(edit, rule)
            elif rule.tail and not rule.features & edit.features:
                place = self._looser(policy, rule)
                if place is not None:
                    looser = policy.with_cutoff(rule, place)
                    yield changed(looser, rule.tail.feature, _moved(rule, place))
        for name in dict.fromkeys(term.feature for term in policy.scorecard):
            if not self._is_credit_factor(policy, name):
                kept = tuple(term for term in policy.scorecard if term.feature != name)
                kept = kept if is_decisive(kept, self.features) else ()
                words = f"take {feature_name(name)} out of the scorecard"
                yield changed(replace(policy, scorecard=kept), name, words)

    def balanced(self, edit: Edit) -> Edit:
        """With one cut-off tightened, so that as many are approved as today.

        That is the scorecard's or the score's, whichever changes fewer decisions. With neither,
        it is any other. A knock-out is never loosened to that end.
        """
        policy, options = edit.policy, [edit]
        if policy.scorecard and (moved := self._with_least_points(policy)) != policy:
            words = "move the scorecard's cut-off to approve as many as today"
            options = [replace(edit, policy=moved, changes=(*edit.changes, words))]
        rules = [rule] if (rule := self._score_rule(policy)) else []
        if not rules and not policy.scorecard:
            rules = [r for r in policy.knock_outs if r.tail and not r.features & edit.features]
        for rule in rules:
            moved = self._tightened(policy, rule)
            for new in set(moved.knock_outs) - set(policy.knock_outs):
                changes = (*edit.changes, _moved(rule, cutoff_of(new.conditions[0])))
                options.append(replace(edit, policy=moved, changes=changes))

        def misfit(option: Edit) -> tuple[float, float]:
            approves = option.policy.approves(self.features)
            excess = abs(approves.mean() - self.approved.mean())
            return max(excess, RATE_ROOM / 2), (approves != self.approved).mean()

        return min(options, key=misfit) if len(options) > 1 else options[0]

    @property
    def _words(self) -> ConditionWords:
        return ConditionWords(self.features, self.config.surrogate.words)

    def _is_credit_factor(self, policy: Policy, name: str) -> bool:
        key = column_key(name)
        is_listed = key in map(column_key, self.config.columns.controls)
        return is_listed or name == policy.score or bool(_CREDIT_FACTORS.search(key))

    def _score_rule(self, policy: Policy) -> KnockOut | None:
        return next((r for r in policy.knock_outs if r.tail and r.features == {policy.score}), None)

    def _with_least_points(self, policy: Policy) -> Policy:
        points = total_points(policy.scorecard, self.features)[policy.passes(self.features)]
        least = self._place(points, 1, len(points) - self.approved.sum())
        return replace(policy, least_points=-math.inf if least is None else least)

    def _tightened(self, policy: Policy, rule: KnockOut) -> Policy:
        [tail] = rule.conditions
        values = self.features[tail.feature].to_numpy()[policy.approves(self.features)]
        place = self._place(values, direction_of(tail), len(values) - self.approved.sum())
        return policy if place is None else policy.with_cutoff(rule, place)

    def _looser(self, policy: Policy, rule: KnockOut) -> float | None:
        """The cut-off that lets in half of those whom only this rule denies, if there is one."""
        [tail] = rule.conditions
        if rule.is_floor or tail.feature == policy.score:
            return None
        values = self.features[tail.feature].to_numpy()
        is_alone = policy.without(rule).passes(self.features) & rule.covers(self.features)
        values, direction = values[is_alone & ~np.isnan(values)], direction_of(tail)
        place = _cutoff_denying(values, direction, len(values) / 2, _LOOSENING_STEP * len(values))
        if place is None:
            return None
        still_denied = ((values < place) == (direction > 0)).mean()
        return place if abs(still_denied - 0.5) < 3 * _LOOSENING_STEP else None

    def _place(self, values: Floats, direction: int, excess: float) -> float | None:
        return _cutoff_denying(values, direction, excess, _BALANCE_STEP * len(self.approved))


def _cutoff_denying(values: Floats, direction: int, count: float, step: float) -> float | None:
    """A round cut-off with about `count` of `values` on its worse side; None if none is nearer."""
    levels, people = np.unique(values[~np.isnan(values)], return_counts=True)
    denied = people[::direction].cumsum()[:-1]
    if not len(denied) or count <= max(denied[0] / 2, step):
        return None
    gains = -(((denied - count) / max(step, 1)) ** 2)
    place = round_cutoff(levels, gains[::direction], upper_tail=direction < 0)
    if (as_written(place) == place) == (direction > 0) or as_written(place) not in levels:
        return place
    # A cut-off of 655 approves 655, so where that is to be denied it is the next value.
    at = np.searchsorted(levels, place)
    return float(levels[at]) if direction > 0 else math.nextafter(levels[at - 1], math.inf)


def _moved(rule: KnockOut, place: float) -> str:
    [tail] = rule.conditions
    before = cutoff_of(tail)
    verb, name = "raise" if place > before else "lower", feature_name(tail.feature)
    return f"{verb} the cut-off on {name} from {cutoff(before)} to {cutoff(place)}"
