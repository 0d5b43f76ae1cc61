"""Splits the change in each group's approval rate among its causes.

The change is linear in the decisions, so the same difference taken of each of their parts gives
contributions that add up to it. A remainder keeps only its like-for-like change, under overlap
weights (Li, Morgan and Zaslavsky, 2018), and gives the rest to mix.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fftree.explain.decision_parts import Component, DecisionParts
from fftree.explain.groups import Group, GroupWeights
from fftree.explain.two_periods import TwoPeriods
from fftree.jobs import StoredArray
from fftree.results.explanation import Cause
from fftree.stats.arrays import Floats, divide

_DECIMALS = 9  # so that no result depends on the order in which a machine adds


@dataclass(frozen=True)
class ComponentChanges:
    """By group and component: the change in its mean, that change's variance, and its covariance
    with the change in the approval rate. Each cause's total is among the components.
    """

    groups: list[Group]
    components: list[Component]
    relative_variances: StoredArray  # of each component's own size, where that is an estimate
    change: StoredArray
    variance: StoredArray
    covariance: StoredArray

    def of_gap(self, own: int, base: int) -> tuple[Floats, Floats]:
        """Each component's part in the change in a gap between two groups, and its variance."""
        change = self.change[own] - self.change[base]
        sampling = self.variance[own] + self.variance[base]
        return change, sampling + change**2 * self.relative_variances


def component_changes(
    periods: TwoPeriods, parts: DecisionParts, causes: Sequence[Cause], members: GroupWeights
) -> ComponentChanges:
    names: list[Component] = [*parts.values, *((cause, None) for cause in causes)]
    totals = (
        sum(
            (part for name, part in parts.values.items() if name[0] == cause),
            0 * periods.propensity,
        )
        for cause in causes
    )
    matrix = np.column_stack([*parts.values.values(), *totals, periods.approved])

    def with_total(component: Component) -> Floats:
        return np.array([name in (component, (component[0], None)) for name in names] + [0.0])

    change = np.zeros((len(members.groups), matrix.shape[1]))
    variance, covariance = change.copy(), change.copy()
    for sign, is_in in ((1, periods.is_current), (-1, ~periods.is_current)):
        own_members, rows = members.where(is_in), matrix[is_in]
        means = own_members.means(rows)
        squares = own_members.mean_weights.power(2)
        weight, sums = squares.sum(axis=1)[:, None], squares @ rows
        change += sign * means
        variance += np.maximum(squares @ (rows * rows) - 2 * means * sums + weight * means**2, 0)
        covariance += squares @ (rows * rows[:, -1:]) - means * sums[:, -1:]
        covariance += (weight * means - sums) * means[:, -1:]
        for component, values, propensity in parts.remainders:
            overlap = abs(periods.is_current - propensity)[is_in]
            moved, noise = _due_to_mix(values[is_in], overlap, own_members, squares)
            source, mix = with_total(component), with_total(("mix", ""))
            change += sign * np.outer(moved, mix - source)
            variance += np.outer(noise, abs(mix - source))
    relative = dict(parts.relative_variances)
    of_rules = (value for (cause, _), value in relative.items() if cause == "rules")
    relative["rules", None] = min(of_rules, default=0)
    is_known = ~np.isnan(change[:, -1])
    return ComponentChanges(
        [group for group, is_in_both in zip(members.groups, is_known, strict=True) if is_in_both],
        names,
        np.array([round(relative.get(name, 0), _DECIMALS) for name in names]),
        change[is_known, :-1].round(_DECIMALS),
        variance[is_known, :-1].round(2 * _DECIMALS - 4),
        covariance[is_known, :-1].round(2 * _DECIMALS - 4),
    )


def _due_to_mix(
    values: Floats, overlap: Floats, members: GroupWeights, squares: Floats
) -> tuple[Floats, Floats]:
    """Each group's mean of `values` less its weighted mean, and the variance of that."""
    plain, weighted, weight = members.means(np.column_stack([values, overlap * values, overlap])).T
    is_steady = weight > overlap.min() / 2  # regressed probabilities may not be
    sums = (squares @ (values[:, None] ** 2 * overlap[:, None] ** np.arange(3))).T
    noise = sums[0] - 2 * divide(sums[1], weight) + divide(sums[2], weight**2)
    moved = plain - divide(weighted, weight)
    return np.where(is_steady, moved, 0), np.where(is_steady, np.maximum(noise, 0), 0)
