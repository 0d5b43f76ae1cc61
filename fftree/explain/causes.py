"""Splits the change in each group's gap into mix, rules and unexplained.

Each decision is written as a sum of parts: one per feature for where the applicant stands, one
per shifted rule, and a remainder. The change in a gap is linear in the decisions, so the same
difference taken of each part gives contributions that add up to it. Mix is valued midway between
the old rules and the new, and rules midway between the old applicants and the new: Kitagawa's
(1955) decomposition, which is the average over both orders.
"""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from fftree.explain.groups import Group, GroupWeights
from fftree.explain.shifts import TwoPeriods
from fftree.jobs import StoredArray
from fftree.results.explanation import Cause
from fftree.stats.arrays import Floats, divide
from fftree.stats.scorecard import columns_of

_BACKGROUND_ROWS = 200  # for a feature's partial dependence; what they miss goes to mix's rest
_MIX_REST = (("mix", ""), ("mix", None))
_DECIMALS = 9  # so that no result depends on the order in which a machine adds

Component = tuple[Cause, str | None]  # with its feature; None for the cause's total


@dataclass(frozen=True)
class ComponentChanges:
    """By group and component: the change in its mean, that change's variance, and its covariance
    with the change in the approval rate. The unexplained component and the three totals come last.
    """

    groups: list[Group]
    components: list[Component]
    relative_variances: StoredArray  # of each component's own size, where that is an estimate
    change: StoredArray
    variance: StoredArray
    covariance: StoredArray


def component_changes(periods: TwoPeriods, members: GroupWeights) -> ComponentChanges:
    parts, relative_variances = _parts(periods)
    names = list(parts)
    values = list(parts.values())
    for cause in get_args(Cause):
        own = [part for part in parts if part[0] == cause]
        names.append((cause, None))
        values.append(sum((parts[part] for part in own), np.zeros(periods.table.rows)))
    matrix = np.column_stack([*values, periods.approved])

    to_mix = [(name in _MIX_REST) - (name[0] == "unexplained") for name in names] + [0]
    change = np.zeros((len(members.groups), matrix.shape[1]))
    variance, covariance = change.copy(), change.copy()
    for sign, is_in in ((1, periods.is_current), (-1, ~periods.is_current)):
        own_members, rows = members.where(is_in), matrix[is_in]
        means = own_members.means(rows)
        squares = own_members.mean_weights.power(2)
        weight, sums = squares.sum(axis=1)[:, None], squares @ rows
        change += sign * means
        # What the model misses can itself differ between kinds of applicant. With both periods
        # weighted to the same applicants (overlap weights), only the like-for-like part of it
        # stays unexplained.
        overlap = abs(periods.is_current - periods.propensity)[is_in]
        weighted = own_members.means(np.column_stack([overlap * rows[:, -2], overlap]))
        is_steady = weighted[:, 1] > overlap.min() / 2  # regressed probabilities may not be
        like_for_like = np.where(is_steady, divide(*weighted.T), means[:, -2])
        change += sign * np.outer(means[:, -2] - like_for_like, to_mix)
        variance += np.maximum(squares @ (rows * rows) - 2 * means * sums + weight * means**2, 0)
        covariance += squares @ (rows * rows[:, -1:]) - means * sums[:, -1:]
        covariance += (weight * means - sums) * means[:, -1:]
    relative_variances["rules", None] = min(relative_variances.values(), default=0)
    is_known = ~np.isnan(change[:, -1])
    return ComponentChanges(
        [group for group, is_in_both in zip(members.groups, is_known, strict=True) if is_in_both],
        names,
        np.array([round(relative_variances.get(name, 0), _DECIMALS) for name in names]),
        change[is_known, :-1].round(_DECIMALS),
        variance[is_known, :-1].round(2 * _DECIMALS - 4),
        covariance[is_known, :-1].round(2 * _DECIMALS - 4),
    )


def _parts(periods: TwoPeriods) -> tuple[dict[Component, Floats], dict[Component, float]]:
    """Each row's decision in parts, and the squared relative error of each rule's part."""
    table, model = periods.table, periods.approval.blind(periods.table)
    rules = [shift for shift in periods.shifts if shift.is_rule]

    def halfway(values: list[Floats], propensity: Floats) -> Floats:
        """The chance of approval midway between the old rules and the new: both orders at once."""
        rate = model.rate(values)
        return rate + (0.5 - propensity) * sum(shift.effect(values, rate) for shift in rules)

    parts: dict[Component, Floats] = {}
    used = {column for term in model.terms for column in columns_of(term)}
    used |= {cut.column for shift in rules for cut in shift.box}
    some = np.linspace(0, table.rows - 1, min(table.rows, _BACKGROUND_ROWS)).astype(int)
    background = [values[some, None] for values in table.values]
    for place in sorted(used):
        column = table.columns[place]
        varied = [*background[:place], column.typical[None, :], *background[place + 1 :]]
        by_bin = halfway(varied, periods.propensity[some, None]).mean(axis=0)
        parts["mix", column.name] = by_bin[column.bins]
    standing = np.broadcast_to(halfway(table.values, periods.propensity), table.rows)
    parts["mix", ""] = standing - sum(parts.values())

    relative_variances: dict[Component, float] = {}
    for shift in rules:
        effect = (periods.is_current - 0.5) * shift.effect(table.values, periods.approval.fitted)
        names = [table.columns[cut.column].name for cut in shift.box] or [""]
        for name in names:
            parts["rules", name] = parts.get(("rules", name), 0) + effect / len(names)
            relative_variances.setdefault(("rules", name), 1 / shift.chi_square)
    parts["unexplained", ""] = periods.approved.astype(np.float64) - sum(parts.values())
    return parts, relative_variances
