"""Splits the change in each group's gap into mix, rules and unexplained.

Each decision is written as a sum of parts: one per feature for where the applicant stands, one
per shifted rule, and a remainder. The change in a gap is linear in the decisions, so the same
difference taken of each part gives contributions that add up to it.
"""

from typing import Any

import numpy as np

from fftree.explain.groups import Members, divide
from fftree.explain.shifts import TwoPeriods
from fftree.stats.estimates import Floats
from fftree.stats.scorecard import columns_of

_BACKGROUND_ROWS = 200
_MIX_REST = (("mix", ""), ("mix", None))
_DECIMALS = 9  # so that no result depends on the order in which a machine adds

Part = tuple[str, str | None]  # cause and feature; None for the cause's total


def contributions(periods: TwoPeriods, members: Members) -> dict[str, Any]:
    """Per group and part: the change in its mean, that change's variance, and its covariance with
    the change in the approval rate. `parts` ends with the unexplained one and the three totals.
    """
    parts, doubts = _parts(periods)
    names = list(parts)
    values = list(parts.values())
    for cause in ("mix", "rules", "unexplained"):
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
        squares = own_members.estimator.power(2)
        weight, sums = squares.sum(axis=1)[:, None], squares @ rows
        change += sign * means
        # What the model misses can itself differ between kinds of applicant. With both periods
        # weighted to the same applicants, only the like-for-like part of it stays unexplained.
        likeness = abs(periods.is_current - periods.currentness)[is_in]
        weighted = own_members.means(np.column_stack([likeness * rows[:, -2], likeness]))
        is_steady = weighted[:, 1] > likeness.min() / 2  # regressed probabilities may not be
        like_for_like = np.where(is_steady, divide(*weighted.T), means[:, -2])
        change += sign * np.outer(means[:, -2] - like_for_like, to_mix)
        variance += np.maximum(squares @ (rows * rows) - 2 * means * sums + weight * means**2, 0)
        covariance += squares @ (rows * rows[:, -1:]) - means * sums[:, -1:]
        covariance += (weight * means - sums) * means[:, -1:]
    # The size of a shift is itself an estimate.
    doubts["rules", None] = min(doubts.values(), default=0)
    return {
        "parts": names,
        "doubts": [round(doubts.get(name, 0), _DECIMALS) for name in names],
        "groups": [
            {
                "attribute": group.attribute,
                "group": group.group,
                "change": change[place, :-1].round(_DECIMALS).tolist(),
                "variance": variance[place, :-1].round(2 * _DECIMALS - 4).tolist(),
                "covariance": covariance[place, :-1].round(2 * _DECIMALS - 4).tolist(),
            }
            for place, group in enumerate(members.groups)
            if not np.isnan(change[place, -1])
        ],
    }


def _parts(periods: TwoPeriods) -> tuple[dict[Part, Floats], dict[Part, float]]:
    """Each row's decision in parts, and the squared relative error of each rule's part."""
    table, model = periods.table, periods.approval.blind(periods.table)
    rules = [shift for shift in periods.shifts if shift.is_rule]

    def halfway(values: list[Floats], currentness: Floats) -> Floats:
        """The chance of approval midway between the old rules and the new: both orders at once."""
        rate = model.rate(values)
        return rate + (0.5 - currentness) * sum(shift.effect(values, rate) for shift in rules)

    parts: dict[Part, Floats] = {}
    used = {column for term in model.terms for column in columns_of(term)}
    used |= {cut.column for shift in rules for cut in shift.box}
    some = np.linspace(0, table.rows - 1, min(table.rows, _BACKGROUND_ROWS)).astype(int)
    background = [values[some, None] for values in table.values]
    for place in sorted(used):
        column = table.columns[place]
        varied = [*background[:place], column.typical[None, :], *background[place + 1 :]]
        by_bin = halfway(varied, periods.currentness[some, None]).mean(axis=0)
        parts["mix", column.name] = by_bin[column.bins]
    standing = np.broadcast_to(halfway(table.values, periods.currentness), table.rows)
    parts["mix", ""] = standing - sum(parts.values())

    doubts: dict[Part, float] = {}
    for shift in rules:
        effect = (periods.is_current - 0.5) * shift.effect(table.values, periods.approval.fitted)
        names = [table.columns[cut.column].name for cut in shift.box] or [""]
        for name in names:
            parts["rules", name] = parts.get(("rules", name), 0) + effect / len(names)
            doubts.setdefault(("rules", name), 1 / shift.evidence)
    parts["unexplained", ""] = periods.approved.astype(np.float64) - sum(parts.values())
    return parts, doubts
