"""Gaps among applicants who are alike in the controls: fitted on a span's rows, pooled over spans.

A rate's misses are regressed logistically, and an amount linearly, on the controls and a term for
each group but the reference. Spans are pooled by inverse variance. For odds that is biased where a
group has a handful of rows a month, so labelled groups use a ratio of sums, as Mantel and Haenszel
do: Σ y(1 − p₀) / Σ (1 − y)p₀, where y is a miss and p₀ its chance for a like reference applicant.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from fftree.config import MonitorConfig
from fftree.stats.arrays import Flags, Floats, ignore_fp_errors
from fftree.stats.estimates import MIN_GROUP
from fftree.stats.membership import Membership
from fftree.stats.regression import Design, control_terms, fit_linear, fit_logistic, predict

# Priors, as precisions. The first two are too weak to move an estimate that the data supports.
_CONTROL_PRIOR = 1e-2
_GROUP_PRIOR = 1e-4
# For a group with no misses or no hits, whose odds are infinite: the scale of Gelman et al. (2008).
_ONE_SIDED_PRIOR = 1 / 2.5**2
# Past these, the controls single the group out and its term means nothing.
_MAX_LOG_ERROR, _MAX_LEVERAGE = 5.0, 1e3
_ROWS_PER_TERM = 2  # the priors keep so thin a fit finite; benchmarks/coverage.py checks small ones


class GroupEffect(NamedTuple):
    """One group's term in one span's fit, with what pooling needs."""

    estimate: float
    error: float
    weight: float
    unforeseen_misses: float = 0  # Σ y(1 − p₀)
    unforeseen_hits: float = 0  # Σ (1 − y)p₀
    miss_squares: float = 0
    hit_squares: float = 0
    shared_variance: float = 0  # from estimating the other terms


class _GroupTerm(NamedTuple):
    attribute: str
    group: str
    values: NDArray[np.generic]  # flags, or probabilities


class AdjustedModel:
    """One design: the controls, and the groups of some attributes."""

    def __init__(self, controls: list[NDArray[np.generic]], terms: list[_GroupTerm]) -> None:
        self.terms = terms
        self._design = np.array([*controls, *(term.values for term in terms)], np.float32)

    def effects(
        self, is_counted: Flags, values: Flags | Floats, is_rate: bool
    ) -> Iterator[tuple[_GroupTerm, GroupEffect]]:
        """A group that cannot be told from the controls is left out."""
        design, terms = self._design, self.terms
        if not is_counted.all():
            design, values = design.compress(is_counted, axis=1), values[is_counted]
            terms = [term._replace(values=term.values[is_counted]) for term in terms]
        if is_rate:
            return _odds_effects(design, terms, 1 - values.astype(np.float64))
        return _amount_effects(design, terms, values.astype(np.float64))


def adjusted_models(
    config: MonitorConfig,
    controls: pd.DataFrame,
    memberships: Mapping[str, Membership],
    references: Mapping[str, str],
) -> Iterator[tuple[AdjustedModel, list[str]]]:
    """Each model, and the attributes that it reports. A crossing cannot sit beside its parts."""
    # Without one of its controls, a result would be called adjusted and not be.
    if len(controls) < 2 * MIN_GROUP or any(each.isna().all() for _, each in controls.items()):
        return
    shared = control_terms(controls)

    def model(*attributes: str) -> AdjustedModel:
        terms = (
            _GroupTerm(name, group, memberships[name].of(at))
            for name in attributes
            for at, group in enumerate(memberships[name].groups)
            if group != references[name]
        )
        return AdjustedModel(shared, [term for term in terms if term.values.any()])

    plain = [name for name, attribute in config.sensitive.items() if not attribute.intersection]
    yield model(*plain), plain
    for name, attribute in config.sensitive.items():
        if attribute.intersection:
            yield (
                model(name, *(each for each in plain if each not in attribute.intersection)),
                [name],
            )


@ignore_fp_errors
def pool(effects: Floats) -> Floats:
    """Estimates and errors (last axis) per group, from several spans' effects (first axis)."""
    if len(effects) == 1:
        return effects[0, :, :2]
    estimate, error, weight, misses, hits, miss_squares, hit_squares, shared = np.moveaxis(
        np.nan_to_num(effects), -1, 0
    )
    weight = weight / weight.sum(0)
    above, below = misses.sum(0), hits.sum(0)
    summed_variance = (
        miss_squares.sum(0) / above**2
        + hit_squares.sum(0) / below**2
        + ((misses / above + hits / below) ** 2 / 4 * shared).sum(0)
    )
    has_sums = (above > 0) & (below > 0)
    pooled = np.where(has_sums, np.log(above / below), (weight * estimate).sum(0))
    variance = np.where(has_sums, summed_variance, ((weight * error) ** 2).sum(0))
    return np.stack([pooled, np.sqrt(variance)], axis=-1)


def _odds_effects(
    design: Design, terms: list[_GroupTerm], missed: Floats
) -> Iterator[tuple[_GroupTerm, GroupEffect]]:
    if min(missed.sum(), len(missed) - missed.sum()) < _ROWS_PER_TERM * len(design):
        return
    first = len(design) - len(terms)
    members = [np.flatnonzero(term.values) for term in terms]
    is_mixed = (len(own) == 0 or np.ptp(missed[own]) for own in members)
    priors = [_GROUP_PRIOR if each else _ONE_SIDED_PRIOR for each in is_mixed]
    fit = fit_logistic(design, missed, np.array([_CONTROL_PRIOR] * first + priors))
    logits = predict(design, fit.coefficients)
    for at, (term, own) in enumerate(zip(terms, members, strict=True), start=first):
        estimate, error = fit.coefficients[at], fit.errors[at]
        if error > _MAX_LOG_ERROR:
            continue
        sums = []
        if term.values.dtype == np.bool_:
            as_reference, chance = expit(logits[own] - estimate), expit(logits[own])
            misses, hits = missed[own] * (1 - as_reference), (1 - missed[own]) * as_reference
            shared = max(error**2 - 1 / max((chance * (1 - chance)).sum(), 1e-12), 0)
            sums = [misses.sum(), hits.sum(), (misses**2).sum(), (hits**2).sum(), shared]
        yield term, GroupEffect(estimate, error, 1 / error**2, *sums)


def _amount_effects(
    design: Design, terms: list[_GroupTerm], amounts: Floats
) -> Iterator[tuple[_GroupTerm, GroupEffect]]:
    if len(amounts) < _ROWS_PER_TERM * len(design):
        return
    fit = fit_linear(design, amounts)
    for at, term in enumerate(terms, start=len(design) - len(terms)):
        if fit.leverage[at] < _MAX_LEVERAGE:
            rows = float(design[at].sum())
            error = fit.errors[at] * np.sqrt(max(rows, 2) / max(rows - 1, 1))
            if rows < MIN_GROUP:  # a handful of rows may show too little spread by luck
                error = max(error, fit.classical_errors[at])
            yield term, GroupEffect(fit.coefficients[at], error, 1 / fit.leverage[at])
