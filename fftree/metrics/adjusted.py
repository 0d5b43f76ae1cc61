"""Gaps among applicants who are alike in the controls: fitted on a span's rows, pooled over spans.

A fit is stored as a short list of numbers per group, at the positions named below.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from fftree.config import MonitorConfig
from fftree.metrics.registry import MIN_GROUP
from fftree.rows import Rows
from fftree.stats.estimates import Floats, ignore_fp_errors
from fftree.stats.membership import Members
from fftree.stats.regression import Design, control_terms, fit_linear, fit_logistic, predict

Fits = dict[str, dict[str, list[float]]]  # by attribute, then group

ESTIMATE, ERROR, WEIGHT, FOR, AGAINST, FOR_SQUARES, AGAINST_SQUARES, SHARED = range(8)
FIT_SIZE = 8

# Priors, as precisions. The first two are too weak to move an estimate that the data supports.
_CONTROL_PRIOR = 1e-2
_GROUP_PRIOR = 1e-4
_ONE_SIDED_PRIOR = (
    1 / 2.5**2
)  # for a group with no denials or no approvals, whose odds are infinite
_MAX_LOG_ERROR = 5.0
_MAX_LEVERAGE = 1e3
_ROWS_PER_TERM = 2


class _Term(NamedTuple):
    attribute: str
    group: str
    values: NDArray[np.generic]  # flags, or probabilities


def fit_adjusted(
    config: MonitorConfig, rows: Rows, attributes: dict[str, Members], references: dict[str, str]
) -> dict[str, Fits]:
    """The `denial` and `price` fits. A group that cannot be told from the controls is left out."""
    fits: dict[str, Fits] = {"denial": {}, "price": {}}
    columns = rows.controls
    # Without one of its controls, a result would be called adjusted and not be.
    if len(rows) < 2 * MIN_GROUP or any(column.isna().all() for _, column in columns.items()):
        return fits
    controls = control_terms(columns)
    for names, reported in _models(config):
        terms = [
            term for name in names for term in _terms(name, attributes[name], references[name])
        ]
        design = np.empty((len(controls) + len(terms), len(rows)), np.float32)
        for line, values in zip(design, controls + [term.values for term in terms], strict=True):
            line[:] = values
        results = {"denial": _denial_fits(design, terms, rows)}
        if config.columns.price:
            results["price"] = _price_fits(design, terms, rows)
        for target, result in results.items():
            for term, fit in result:
                if term.attribute in reported:
                    fits[target].setdefault(term.attribute, {})[term.group] = fit
    return fits


@ignore_fp_errors
def pool(fits: Floats) -> Floats:
    """Estimates and errors (last axis) per group, from several spans' fits (first axis)."""
    if len(fits) == 1:
        return fits[0, :, :WEIGHT]
    parts = np.moveaxis(np.nan_to_num(fits), -1, 0)
    weights = parts[WEIGHT] / parts[WEIGHT].sum(0)
    estimate = (weights * parts[ESTIMATE]).sum(0)
    variance = ((weights * parts[ERROR]) ** 2).sum(0)
    # An average of log odds ratios is biased for a group with a handful of rows a month.
    # A ratio of sums, as in Mantel and Haenszel's estimator, is not.
    above, below = parts[FOR].sum(0), parts[AGAINST].sum(0)
    summed_variance = (
        parts[FOR_SQUARES].sum(0) / above**2
        + parts[AGAINST_SQUARES].sum(0) / below**2
        + ((parts[FOR] / above + parts[AGAINST] / below) ** 2 / 4 * parts[SHARED]).sum(0)
    )
    has_sums = (above > 0) & (below > 0)
    estimate = np.where(has_sums, np.log(above / below), estimate)
    return np.stack([estimate, np.sqrt(np.where(has_sums, summed_variance, variance))], axis=-1)


def _models(config: MonitorConfig) -> Iterator[tuple[list[str], list[str]]]:
    """Each model's attributes, and those it reports. A crossing cannot sit beside its own parts."""
    plain = [name for name, attribute in config.sensitive.items() if not attribute.intersection]
    yield plain, plain
    for name, attribute in config.sensitive.items():
        if attribute.intersection:
            yield [name, *(each for each in plain if each not in attribute.intersection)], [name]


def _terms(name: str, members: Members, reference: str) -> list[_Term]:
    terms = (_Term(name, group, members.of(at)) for at, group in enumerate(members.groups))
    return [term for term in terms if term.group != reference and term.values.any()]


def _denial_fits(
    design: Design, terms: list[_Term], rows: Rows
) -> Iterator[tuple[_Term, list[float]]]:
    denied = (~rows.approved).astype(np.float64)
    if min(denied.sum(), len(rows) - denied.sum()) < _ROWS_PER_TERM * len(design):
        return
    first = len(design) - len(terms)
    members = [np.flatnonzero(term.values) for term in terms]
    priors = [_GROUP_PRIOR if np.ptp(denied[own]) else _ONE_SIDED_PRIOR for own in members]
    fit = fit_logistic(design, denied, np.array([_CONTROL_PRIOR] * first + priors))
    scores = predict(design, fit.coefficients)
    for at, (term, own) in enumerate(zip(terms, members, strict=True), start=first):
        estimate, error = fit.coefficients[at], fit.errors[at]
        if error > _MAX_LOG_ERROR:
            continue
        sums = [0.0] * (FIT_SIZE - FOR)
        if term.values.dtype == np.bool_:
            sums = _odds_sums(scores[own], denied[own], estimate, error)
        yield term, [estimate, error, 1 / error**2, *sums]


def _odds_sums(scores: Floats, denied: Floats, estimate: float, error: float) -> list[float]:
    """Denials that the controls did not foresee, and approvals; their ratio is the odds ratio."""
    as_reference, own = expit(scores - estimate), expit(scores)
    above, below = denied * (1 - as_reference), (1 - denied) * as_reference
    shared = max(
        error**2 - 1 / max((own * (1 - own)).sum(), 1e-12), 0
    )  # from estimating the other terms
    return [above.sum(), below.sum(), (above**2).sum(), (below**2).sum(), shared]


def _price_fits(
    design: Design, terms: list[_Term], rows: Rows
) -> Iterator[tuple[_Term, list[float]]]:
    is_priced = rows.approved & np.isfinite(rows.price)
    if is_priced.sum() < _ROWS_PER_TERM * len(design):
        return
    design = design.compress(is_priced, axis=1)
    fit = fit_linear(design, rows.price[is_priced])
    for at, term in enumerate(terms, start=len(design) - len(terms)):
        if fit.leverage[at] < _MAX_LEVERAGE:
            rows_in = float(design[at].sum())
            error = fit.errors[at] * np.sqrt(max(rows_in, 2) / max(rows_in - 1, 1))
            if rows_in < MIN_GROUP:  # a handful of rows may show too little spread by luck
                error = max(error, fit.classical_errors[at])
            unused = [0.0] * (FIT_SIZE - FOR)
            yield term, [fit.coefficients[at], error, 1 / fit.leverage[at], *unused]
