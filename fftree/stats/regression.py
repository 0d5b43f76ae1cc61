"""Regressions of denial and of price on the controls and the groups.

Written on NumPy because a first run fits millions of rows, and because a plain maximum-likelihood
fit fails on the separation that small groups and rare categories bring every month.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from fftree.stats.estimates import Floats

Design = NDArray[np.float32]  # a row per term, a column per applicant

MAX_CATEGORIES = 60
_CHUNK = 8192  # applicants at a time: few enough to stay in the processor's cache
_WARM_UP = 20_000
_MAX_STEPS = 60


class Fit(NamedTuple):
    coefficients: Floats
    errors: Floats


class LinearFit(NamedTuple):
    coefficients: Floats
    errors: Floats  # robust to unequal spreads (HC1)
    classical_errors: Floats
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


def fit_logistic(design: Design, target: Floats, penalties: Floats) -> Fit:
    """Newton's method, with a normal prior of precision `penalties` on each coefficient."""
    start = np.zeros(len(design))
    if len(target) > 3 * _WARM_UP:
        # Rows come in random order, so the first few bring the fit close at little cost.
        start = _newton(design[:, :_WARM_UP], target[:_WARM_UP], penalties + 0.1, start)[0]
    coefficients, curvature = _newton(design, target, penalties, start)
    return Fit(coefficients, np.sqrt(np.diag(np.linalg.inv(curvature))))


def fit_linear(design: Design, target: Floats) -> LinearFit:
    """Least squares. A term that the others already imply gets a huge leverage, not an error."""
    size = len(design)
    gram, moment = 1e-6 * np.eye(size), np.zeros(size)
    target = target - target.mean()
    for terms, values in _chunks(design, target):
        gram += terms @ terms.T
        moment += terms @ values
    inverse = np.linalg.inv(gram)
    coefficients = inverse @ moment
    scatter, squares = np.zeros((size, size)), 0.0
    for terms, values in _chunks(design, target):
        residuals = values - coefficients @ terms
        terms *= residuals
        scatter += terms @ terms.T
        squares += float(residuals @ residuals)
    freedom = len(target) - size
    robust = np.abs(np.diag(inverse @ scatter @ inverse)) * len(target) / freedom
    leverage = np.abs(np.diag(inverse))
    return LinearFit(coefficients, np.sqrt(robust), np.sqrt(leverage * squares / freedom), leverage)


def predict(design: Design, coefficients: Floats) -> Floats:
    # Not `@`: on long vectors it wakes BLAS's threads, which then compete with the other jobs.
    scores: Floats = np.einsum("t,ta->a", coefficients, design)
    return scores


def _newton(
    design: Design, target: Floats, penalties: Floats, start: Floats
) -> tuple[Floats, Floats]:
    best, step = start, np.zeros_like(start)
    best_loss, curvature = np.inf, np.diag(penalties)
    for _ in range(_MAX_STEPS):
        trial = best + step
        loss, slope, trial_curvature = _derivatives(design, target, penalties, trial)
        if loss > best_loss:
            step /= 2
            continue
        best, best_loss, curvature = trial, loss, trial_curvature
        step = np.linalg.solve(curvature, slope).astype(np.float64)
        # A step of a thirtieth of a standard error lands far closer than that: take it unchecked.
        if slope @ step < 1e-3:
            return best + step, curvature
    return best, curvature


def _derivatives(
    design: Design, target: Floats, penalties: Floats, coefficients: Floats
) -> tuple[float, Floats, Floats]:
    loss = float(penalties @ coefficients**2 / 2)
    slope, curvature = -penalties * coefficients, np.diag(penalties)
    for terms, values in _chunks(design, target):
        score = coefficients @ terms
        chance = expit(score)
        surest = np.maximum(chance, 1 - chance)
        loss += np.maximum(score, 0).sum() - np.log(surest).sum() - values @ score
        slope += terms @ (values - chance)
        terms *= np.sqrt(chance * (1 - chance))
        curvature += terms @ terms.T
    return loss, slope, curvature


def _chunks(design: Design, target: Floats) -> Iterator[tuple[Floats, Floats]]:
    for first in range(0, len(target), _CHUNK):
        chunk = slice(first, first + _CHUNK)
        yield design[:, chunk].astype(np.float64), target[chunk]
