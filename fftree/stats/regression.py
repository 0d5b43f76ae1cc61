"""Logistic and linear regression.

    logistic   maximises Σ log p(yᵢ) − ½ Σ λⱼβⱼ² by Newton's method; errors from (XᵀWX + Λ)⁻¹
    linear     β = (XᵀX)⁻¹Xᵀy; errors from the HC1 sandwich (MacKinnon and White, 1985)

Written on NumPy because a first run fits millions of rows, and because a plain maximum-likelihood
fit fails on the separation that small groups and rare categories bring every month.
"""

from collections.abc import Iterator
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


class LogisticFit(NamedTuple):
    coefficients: Floats
    errors: Floats


class LinearFit(NamedTuple):
    coefficients: Floats
    errors: Floats
    classical_errors: Floats  # if every row had the same spread
    leverage: Floats  # each coefficient's variance if the residuals' variance were 1


def control_terms(controls: pd.DataFrame) -> list[NDArray[np.generic]]:
    """An intercept, each number standardised, and flags for categories and missing values."""
    terms: list[NDArray[np.generic]] = [np.ones(len(controls), np.bool_)]
    for _, column in controls.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes = column.cat.codes.to_numpy()
            sizes = np.bincount(codes + np.intp(1))
            commonest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)] - 1
            terms += [codes == code for code in commonest[1:MAX_CATEGORIES]]
            if len(commonest) > MAX_CATEGORIES:
                terms.append(np.isin(codes, commonest[MAX_CATEGORIES:]))
            continue
        values = column.to_numpy(np.float64)
        is_missing = ~np.isfinite(values)
        known = values[~is_missing]
        if len(known) and np.ptp(known) > 0:
            scaled = (values - known.mean()) / known.std()
            terms.append(np.where(is_missing, 0, scaled).astype(np.float32))
        if is_missing.any():
            terms.append(is_missing)
    return terms


def fit_logistic(
    design: Design, target: Floats, ridge: Floats, start: Floats | None = None, rough: bool = False
) -> LogisticFit:
    """`ridge` is λ: the precision of a normal prior on each coefficient."""
    if start is None and len(target) > 3 * _WARM_UP_ROWS:
        # Rows come in random order, so the first few bring the fit close at little cost.
        some = slice(_WARM_UP_ROWS)
        start = fit_logistic(design[:, some], target[some], ridge + 0.1).coefficients
    coefficients = np.zeros(len(design)) if start is None else start
    tolerance, most_steps = _ROUGH if rough else _EXACT
    logit = predict(design, coefficients)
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
    return LogisticFit(coefficients, np.sqrt(np.diag(covariance)))


def fit_linear(design: Design, target: Floats) -> LinearFit:
    """A term that the others already imply gets a huge leverage, not an error."""
    size = len(design)
    gram, moment = 1e-6 * np.eye(size), np.zeros(size)
    target = target - target.mean()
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
    robust = np.abs(np.diag(inverse @ scatter @ inverse)) * len(target) / freedom
    leverage = np.abs(np.diag(inverse))
    return LinearFit(coefficients, np.sqrt(robust), np.sqrt(leverage * squares / freedom), leverage)


def predict(design: Design, coefficients: Floats) -> Floats:
    # Not `@`: on long vectors it wakes BLAS's threads, which then compete with the other jobs.
    return np.asarray(np.einsum("t,ta->a", coefficients, design))


def _chunks(design: Design) -> Iterator[tuple[Floats, slice]]:
    for first in range(0, design.shape[1], _CHUNK):
        rows = slice(first, first + _CHUNK)
        yield design[:, rows].astype(np.float64, copy=False), rows
