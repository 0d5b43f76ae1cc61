"""Where like applicants are decided differently in two sets of rows.

The decision y and the period t are both predicted from the applicant, on all rows together. Then

    y − E[y | x] = τ(x)·(t − E[t | x]) + noise          Robinson's (1988) partialling out

and a shift is a box of applicants in which τ is not 0. E[t | x] is the propensity. A change in who
applies passes for a shift only where both models are wrong at once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from fftree.stats.arrays import Flags, Floats
from fftree.stats.binning import BinnedTable
from fftree.stats.cuts import Box, best_cuts, covered, sharpened
from fftree.stats.scorecard import Scorecard, fit_scorecard

# Set by judgement on simulated lenders; benchmarks/causes.py measures the result on others.
_MOST_SHIFTS = 6
_MARGIN = 7.0  # chi-square beyond a cut's penalty; sets the share of false rule changes
_PENALTY_OF_EVERYONE = 4.0
_LEAST_SHARE_OF_FIRST = 0.03  # a smaller shift is the first one's misfit
_SECOND_CUT_GAIN = 1.3
_AS_GOOD = 0.95
_PLAIN_SHAPES = 2
# Those whom a new rule flips look borderline when both periods are pooled, so a wide box can fit
# as well as the rule's own. It must fit this much better.
_WIDTH_DISCOUNT = 0.15
# A feature that tells the periods apart, such as a market rate, must not hide every shift.
_WIDEST_LOGIT = 2.0


@dataclass(frozen=True)
class Shift:
    box: Box
    coefficients: Floats  # of `_shapes`
    chi_square: float  # chi-square
    is_rule: bool  # False where it takes a group, and not features alone, to say whom it hit

    def effect(self, values: Sequence[Floats], rate: Floats) -> Floats:
        """The change in each applicant's chance of approval."""
        size = sum(w * shape for w, shape in zip(self.coefficients, _shapes(rate), strict=True))
        return np.asarray(covered(self.box, values) * size if self.box else size)


@dataclass(frozen=True)
class TwoPeriods:
    table: BinnedTable
    approved: Flags
    is_current: Flags
    approval: Scorecard
    propensity: Floats  # each applicant's chance of being from the current period
    shifts: list[Shift]


def _shapes(rate: Floats) -> list[Floats]:
    """How a change can fall: on all alike, on would-be approvals, or on borderline cases."""
    return [np.ones_like(rate), rate, rate * (1 - rate)]


def find_shifts(table: BinnedTable, approved: Flags, is_current: Flags) -> TwoPeriods:
    approval = fit_scorecard(table, approved)
    usual = logit(is_current.mean())
    bounds = expit(usual - _WIDEST_LOGIT), expit(usual + _WIDEST_LOGIT)
    propensity = np.clip(fit_scorecard(table, is_current, rounds=2).fitted, *bounds)
    search = _Search(table, approved - approval.fitted, is_current, propensity, approval.fitted)
    return TwoPeriods(table, approved, is_current, approval, propensity, search.run())


class _Search:
    """Forward selection of boxes by least squares, each tested with a variance of its own."""

    def __init__(
        self,
        table: BinnedTable,
        residual: Floats,
        is_current: Flags,
        propensity: Floats,
        rate: Floats,
    ) -> None:
        self.table, self.target = table, residual
        self.shapes = np.array(_shapes(rate))
        self.signals = self.shapes * (is_current - propensity)
        self.spread = propensity * (1 - propensity)
        self.noise = max(float(residual @ residual) / table.rows, 1e-4)
        self.hessians = table.histogram(list(self.signals**2))

    def run(self) -> list[Shift]:
        boxes: list[Box] = []
        chi_square: list[float] = []
        residual, coefficients, first_gain = self.target, np.empty(0), 0.0
        while len(boxes) < _MOST_SHIFTS and (found := self._next(boxes, residual)):
            box, strength = found
            new_coefficients, left = self._fit([*boxes, box])
            gain = float(residual @ residual - left @ left)
            first_gain = first_gain or gain
            if gain < _LEAST_SHARE_OF_FIRST * first_gain:
                break
            boxes.append(box)
            chi_square.append(strength)
            residual, coefficients = left, new_coefficients
        columns = self.table.columns
        return [
            Shift(box, own, strength, not any(columns[cut.column].is_group for cut in box))
            for box, own, strength in zip(
                boxes, coefficients.reshape(-1, 3), chi_square, strict=True
            )
        ]

    def _next(self, boxes: list[Box], residual: Floats) -> tuple[Box, float] | None:
        """The box that fits best among those that chance does not explain, and its chi_square."""
        table = self.table
        gradients = self.signals * residual / math.sqrt(self.noise)
        candidates: list[tuple[Box, int, float]] = []
        for shape, histogram in enumerate(table.histogram(list(gradients))):
            candidates.append(((), shape, _PENALTY_OF_EVERYONE))
            for found in best_cuts(table, table.counts, histogram, self.hessians[shape], most=2):
                if found.gain > found.penalty / 2:
                    candidates.append(((found.cut,), shape, found.penalty))
        passed: dict[Box, tuple[float, float, int]] = {}
        for box, shape, penalty in candidates:
            strength = self._chi_square(box, shape, residual)
            if strength > penalty + _MARGIN:
                if box:
                    box = sharpened(table, box, gradients[shape], self.signals[shape] ** 2)
                if box not in boxes and strength > passed.get(box, (0, 0))[1]:
                    discount = 1 - _WIDTH_DISCOUNT * covered(box, table.values).mean()
                    merit = discount * self._gain(boxes, box) - penalty
                    passed[box] = merit, strength, shape
        if not passed:
            return None
        box, (_, strength, shape) = max(passed.items(), key=lambda item: item[1][0])
        return self._narrowed(boxes, box, residual, shape), strength

    def _narrowed(self, boxes: list[Box], box: Box, residual: Floats, shape: int) -> Box:
        """The box with a second cut, where that fits far better."""
        if not box or any(cut.column == box[0].column for known in boxes for cut in known):
            return box
        table = self.table
        shape = min(shape, _PLAIN_SHAPES - 1)
        gradient = self.signals[shape] * residual / math.sqrt(self.noise)
        hessian = self.signals[shape] ** 2
        rows = np.flatnonzero(covered(box, table.values))
        counts, gradients, hessians = table.histogram(
            [np.ones(table.rows), gradient, hessian], rows
        )
        for found in best_cuts(table, counts, gradients, hessians):
            if found.cut.column == box[0].column:
                continue
            narrow = sharpened(table, (*box, found.cut), gradient, hessian)
            # The borderline shape could stand in for the second cut, so it is left out at first.
            wide, gain = (self._gain(boxes, one, _PLAIN_SHAPES) for one in (box, narrow))
            if gain > max(wide * _SECOND_CUT_GAIN, wide + found.penalty + _MARGIN) and (
                self._gain(boxes, narrow) > _AS_GOOD * self._gain(boxes, box)
            ):
                return sharpened(table, narrow[::-1], gradient, hessian)[::-1]
        return box

    def _chi_square(self, box: Box, shape: int, residual: Floats) -> float:
        """Chi-square by the larger of two variances; with skewed terms each errs on one side."""
        inside = residual * covered(box, self.table.values)
        gradients = self.signals[shape] * inside
        by_shuffling = (self.shapes[shape] * inside) ** 2 @ self.spread
        return float(gradients.sum() ** 2 / max(gradients @ gradients, by_shuffling, 1e-9))

    def _gain(self, boxes: list[Box], box: Box, shapes: int | None = None) -> float:
        """The chi-square that `box` adds to `boxes`."""
        before = self._fit(boxes, shapes)[1] if boxes else self.target
        after = self._fit([*boxes, box], shapes)[1]
        return float(before @ before - after @ after) / self.noise

    def _fit(self, boxes: list[Box], shapes: int | None = None) -> tuple[Floats, Floats]:
        signals = self.signals[:shapes]
        design = np.vstack([signals * covered(box, self.table.values) for box in boxes])
        gram = design @ design.T
        # Within a box the shapes are nearly alike, and the ridge keeps them from cancelling.
        ridge = np.diag(1e-3 * np.diag(gram) + 1e-2)
        coefficients = np.linalg.solve(gram + ridge, design @ self.target).astype(np.float64)
        return coefficients, self.target - coefficients @ design
