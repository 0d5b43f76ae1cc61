"""A regression as an examiner reads it: coefficients in the controls' own units, and the fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import entr, log_expit, ndtr

from fftree.jobs import StoredArray
from fftree.metrics.adjusted import MAX_LEVERAGE, MAX_LOG_ERROR, Regression
from fftree.metrics.definition import Disparity
from fftree.results.book import COEFFICIENTS, REGRESSIONS, Examination
from fftree.stats.arrays import ignore_fp_errors
from fftree.stats.regression import LinearFit, in_own_units, predict
from fftree.wording import listing


@dataclass(frozen=True)
class RegressionTable:
    metric: str
    attributes: str
    method: str
    people: int
    r_squared: float
    terms: list[tuple[str, str, str]]  # factor, term, against
    figures: StoredArray  # people, coefficient and error, each by term


@ignore_fp_errors
def tabulate(metric: Disparity, attributes: list[str], regression: Regression) -> RegressionTable:
    """A term that the others imply has no coefficient."""
    terms, design, target, fit, effects = regression
    fitted = predict(design, fit.coefficients)
    if isinstance(fit, LinearFit):
        method, is_implied = "Least squares, with robust errors", fit.leverage >= MAX_LEVERAGE
        misfit = ((target - fitted) ** 2).mean() / target.var()
    else:
        method, is_implied = "Logistic regression of denial", fit.errors > MAX_LOG_ERROR
        loss = -log_expit(np.where(target > 0, fitted, -fitted)).mean()
        misfit = loss / (entr(target.mean()) + entr(1 - target.mean()))
    natural = in_own_units(terms, fit)
    errors = natural.errors
    errors[list(effects)] = [effect.error for effect in effects.values()]  # as the metric has them
    people = np.where([bool(term.label) for term in terms], design.sum(1, np.float64), len(target))
    return RegressionTable(
        metric.mean.name,
        listing(attributes),
        method,
        len(target),
        float(1 - misfit),
        [(term.factor, term.label, term.against) for term in terms],
        np.array([people, *np.where(is_implied, np.nan, [natural.coefficients, errors])]),
    )


@ignore_fp_errors
def examination(tables: Sequence[RegressionTable]) -> Examination:
    coefficients = []
    for table in tables:
        people, coefficient, error = table.figures
        coefficients.append(
            pd.DataFrame(table.terms, columns=["factor", "term", "against"]).assign(
                metric=table.metric,
                attributes=table.attributes,
                people=np.rint(people),
                coefficient=coefficient,
                error=error,
                p_value=2 * ndtr(-np.abs(coefficient / error)),
            )
        )
    return Examination(
        REGRESSIONS.table(vars(table) | {"terms": len(table.terms)} for table in tables),
        COEFFICIENTS.joined(coefficients),
    )
