"""Logistic and linear regression.

    logistic   maximises Σ log p(yᵢ) − ½ Σ λⱼβⱼ² by Newton's method; errors from (XᵀWX + Λ)⁻¹
    linear     β = (XᵀX)⁻¹Xᵀy; errors from the HC1 sandwich (MacKinnon and White, 1985)

Written on NumPy because a first run fits millions of rows, and because a plain maximum-likelihood
fit fails on the separation that small groups and rare categories bring every month.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from fftree.stats.arrays import Floats

Design = NDArray[np.floating]  # a row per term, a column per applicant

MAX_CATEGORIES = 60  # of a control: room for the US states
_CHUNK = 8192  # applicants at a time: few enough to stay in the processor's cache
_WARM_UP_ROWS = 20_000
# Newton's decrement, the squared length of a step in standard errors, at which to stop; and the
# most steps. A stepwise search only ranks its terms, so it need not be exact.
_EXACT, _ROUGH = (1e-3, 60), (0.5, 12)


class Term(NamedTuple):
    """A row of a design. A number's `values` are (x − `centre`) / `scale`."""

    factor: str  # the control or attribute that it is made from
    label: str  # which of its categories; empty for a number
    values: NDArray[np.generic]
    against: str = ""  # the category that has no term
    centre: float = 0
    scale: float = 1


@dataclass(frozen=True)
class Fit:
    coefficients: Floats
    covariance: Floats

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.abs(np.diag(self.covariance)))


@dataclass(frozen=True)
class LinearFit(Fit):
    classical_errors: Floats  # if every row had the same spread
    leverage: Floats  # each coefficient's variance if the residuals' variance were 1


def control_terms(controls: pd.DataFrame) -> list[Term]:
    """An intercept, each number standardised, and flags for categories and missing values."""
    terms = [Term("", "intercept", np.ones(len(controls), np.bool_))]
    for key, column in controls.items():
        name = str(key)
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, labels = column.cat.codes.to_numpy(), [*column.cat.categories, "missing"]
            sizes = np.bincount(codes + np.intp(1))
            first, *rest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)] - 1
            named, pooled = rest[: MAX_CATEGORIES - 1], rest[MAX_CATEGORIES - 1 :]
            terms += [Term(name, labels[code], codes == code, labels[first]) for code in named]
            if pooled:
                terms.append(Term(name, "all others", np.isin(codes, pooled), labels[first]))
            continue
        values = column.to_numpy(np.float64)
        is_missing = ~np.isfinite(values)
        known = values[~is_missing]
        if len(known) and np.ptp(known) > 0:
            centre, scale = known.mean(), known.std()
            scaled = np.where(is_missing, 0, (values - centre) / scale).astype(np.float32)
            terms.append(Term(name, "", scaled, "", centre, scale))
        if is_missing.any():
            terms.append(Term(name, "missing", is_missing, "its mean"))
    return terms


def in_own_units(terms: Sequence[Term], fit: Fit) -> Fit:
    """The fit as if no number had been standardised. The first term is the intercept."""
    change = np.diag([1 / term.scale for term in terms])
    change[0] -= [term.centre / term.scale for term in terms]
    return Fit(change @ fit.coefficients, change @ fit.covariance @ change.T)


def fit_logistic(
    design: Design,
    target: Floats,
    ridge: Floats,
    start: Floats | None = None,
    rough: bool = False,
    offset: Floats | None = None,
) -> Fit:
    """`ridge` is λ: the precision of a normal prior on each coefficient."""
    if start is None and offset is None and len(target) > 3 * _WARM_UP_ROWS:
        # Rows come in random order, so the first few bring the fit close at little cost.
        some = slice(_WARM_UP_ROWS)
        start = fit_logistic(design[:, some], target[some], ridge + 0.1).coefficients
    coefficients = np.zeros(len(design)) if start is None else start
    tolerance, most_steps = _ROUGH if rough else _EXACT
    logit = predict(design, coefficients) + (0 if offset is None else offset)
    chance = expit(logit)
    for _ in range(most_steps):
        gradient, hessian = -ridge * coefficients, np.diag(ridge)
        for terms, rows in _chunks(design):
            gradient += terms @ (target[rows] - chance[rows])
            terms = terms * np.sqrt(chance[rows] * (1 - chance[rows]))
            hessian += terms @ terms.T
        covariance = np.linalg.inv(hessian)
        step = covariance @ gradient
        if (decrement := step @ gradient) < tolerance:
            # So short a step lands far closer still, and needs no check.
            coefficients = coefficients if rough else coefficients + step
            break
        move = predict(design, step)
        while True:  # halve a step that overshoots by far, as one from a saturated start does
            chance = expit(logit + move)
            slope = np.einsum("a,a->", target - chance, move) - ridge * (coefficients + step) @ step
            if not slope < -decrement / 2:
                break
            step, move, decrement = step / 2, move / 2, decrement / 2
        coefficients, logit = coefficients + step, logit + move
    return Fit(coefficients, np.asarray(covariance, np.float64))


def fit_linear(design: Design, target: Floats) -> LinearFit:
    """The first term is the intercept. One that the others imply gets a huge leverage."""
    size = len(design)
    gram, moment = 1e-6 * np.eye(size), np.zeros(size)
    mean = target.mean()
    target = target - mean
    for terms, rows in _chunks(design):
        gram += terms @ terms.T
        moment += terms @ target[rows]
    inverse = np.linalg.inv(gram)
    coefficients = inverse @ moment
    scatter, squares = np.zeros((size, size)), 0.0
    for terms, rows in _chunks(design):
        residuals = target[rows] - coefficients @ terms
        terms = terms * residuals
        scatter += terms @ terms.T
        squares += float(residuals @ residuals)
    freedom = len(target) - size
    robust = inverse @ scatter @ inverse * len(target) / freedom
    coefficients[0] += mean
    leverage = np.abs(np.diag(inverse))
    return LinearFit(coefficients, robust, np.sqrt(leverage * squares / freedom), leverage)


def predict(design: Design, coefficients: Floats) -> Floats:
    # Not `@`: on long vectors it wakes BLAS's threads, which then compete with the other jobs.
    return np.asarray(np.einsum("t,ta->a", coefficients, design))


def _chunks(design: Design) -> Iterator[tuple[Floats, slice]]:
    for first in range(0, design.shape[1], _CHUNK):
        rows = slice(first, first + _CHUNK)
        yield design[:, rows].astype(np.float64, copy=False), rows
