"""Gaps among applicants who are alike in the controls: fitted on a span's rows, pooled over spans.

Denials are regressed logistically, and a measure linearly, on the controls and a term for each
group but the reference. Spans are pooled by inverse variance. For odds that is biased where a
group has a handful of rows a month, so labelled groups use a ratio of sums, as Mantel and Haenszel
do: Σ y(1 − p₀) / Σ (1 − y)p₀, where y is a miss and p₀ its chance for a like reference applicant.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from fftree.config import MonitorConfig
from fftree.stats.arrays import Flags, Floats, ignore_fp_errors
from fftree.stats.estimates import MIN_GROUP
from fftree.stats.membership import Membership
from fftree.stats.regression import (
    Design,
    Fit,
    Term,
    control_terms,
    fit_linear,
    fit_logistic,
    predict,
)
from fftree.wording import value_range

# Priors, as precisions. The first two are too weak to move an estimate that the data supports.
_CONTROL_PRIOR = 1e-2
_GROUP_PRIOR = 1e-4
# For a group with no misses or no hits, whose odds are infinite: the scale of Gelman et al. (2008).
_ONE_SIDED_PRIOR = 1 / 2.5**2
# Past these, the controls single the group out and its term means nothing.
MAX_LOG_ERROR, MAX_LEVERAGE = 5.0, 1e3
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


class Regression(NamedTuple):
    """A fitted model. `effects` lacks the groups that cannot be told from the controls."""

    terms: list[Term]
    design: Design
    target: Floats
    fit: Fit
    effects: dict[int, GroupEffect]  # by the term's position


class AdjustedModel:
    """One design: the controls, and the groups of some attributes. It answers for `reported`."""

    def __init__(self, controls: list[Term], groups: list[Term], reported: list[str]) -> None:
        self._terms, self._controls, self.reported = controls + groups, len(controls), reported
        self._design = np.array([term.values for term in self._terms], np.float32)

    def fitted(
        self, is_counted: Flags, values: Flags | Floats, is_logistic: bool
    ) -> Regression | None:
        """None where there are too few rows. A logistic one is of the misses."""
        design, target = self._design, values[is_counted].astype(np.float64)
        kept = np.arange(len(design))
        if not is_counted.all():
            design = design.compress(is_counted, axis=1)
            kept = np.flatnonzero(design.any(axis=1))
            design = design if len(kept) == len(design) else design[kept]
        terms, first = [self._terms[at] for at in kept], int((kept < self._controls).sum())
        enough = min(target.sum(), len(target) - target.sum()) if is_logistic else len(target)
        if enough < _ROWS_PER_TERM * max(len(design), 1):
            return None
        if is_logistic:
            return _odds_regression(terms, design, 1 - target, first)
        return _linear_regression(terms, design, target, first)


def adjusted_models(
    config: MonitorConfig,
    controls: pd.DataFrame,
    memberships: Mapping[str, Membership],
    references: Mapping[str, str],
) -> Iterator[AdjustedModel]:
    """A crossing cannot sit beside its parts, so it has a model of its own."""
    # Without one of its controls, a result would be called adjusted and not be.
    if len(controls) < 2 * MIN_GROUP or any(each.isna().all() for _, each in controls.items()):
        return
    bands = config.adjustment.bands
    numbers = controls.select_dtypes("number").columns.intersection(list(bands))
    shared = control_terms(
        controls.assign(**{name: banded(controls[name], bands[name]) for name in numbers})
    )

    def model(reported: list[str], held: Iterable[str] = ()) -> AdjustedModel:
        terms = (
            Term(name, group, memberships[name].of(at), references[name])
            for name in (*reported, *held)
            for at, group in enumerate(memberships[name].groups)
            if group != references[name]
        )
        return AdjustedModel(shared, [term for term in terms if term.values.any()], reported)

    plain = [name for name, attribute in config.sensitive.items() if not attribute.intersection]
    held = plain if config.adjustment.hold_other_attributes else []
    if held:
        yield model(held)
    for name, attribute in config.sensitive.items():
        if name not in held:
            yield model([name], (each for each in held if each not in attribute.intersection))


def banded(numbers: "pd.Series[float]", edges: Sequence[float]) -> "pd.Categorical[str]":
    """A value on an edge is in the band above it."""
    labels = [value_range(low, high) for low, high in pairwise([None, *edges, None])]
    codes = np.where(numbers.isna(), -1, np.searchsorted(edges, numbers, side="right"))
    return pd.Categorical.from_codes(codes, pd.Index(labels))


@ignore_fp_errors
def pool(effects: Floats) -> Floats:
    """Per group, from several spans' effects (first axis): estimate, error and excess misses."""
    estimate, error, weight, misses, hits, miss_squares, hit_squares, shared = np.moveaxis(
        np.nan_to_num(effects), -1, 0
    )
    above, below = misses.sum(0), hits.sum(0)
    excess = np.where(above + below > 0, above - below, np.nan)  # Σ (y − p₀)
    if len(effects) == 1:
        return np.column_stack([effects[0, :, :2], excess])
    weight = weight / weight.sum(0)
    summed_variance = (
        miss_squares.sum(0) / above**2
        + hit_squares.sum(0) / below**2
        + ((misses / above + hits / below) ** 2 / 4 * shared).sum(0)
    )
    has_sums = (above > 0) & (below > 0)
    pooled = np.where(has_sums, np.log(above / below), (weight * estimate).sum(0))
    variance = np.where(has_sums, summed_variance, ((weight * error) ** 2).sum(0))
    return np.stack([pooled, np.sqrt(variance), excess], axis=-1)


def _odds_regression(terms: list[Term], design: Design, missed: Floats, first: int) -> Regression:
    """The terms from `first` on are groups."""
    members = [np.flatnonzero(values) for values in design[first:]]
    priors = [_GROUP_PRIOR if np.ptp(missed[own]) else _ONE_SIDED_PRIOR for own in members]
    fit = fit_logistic(design, missed, np.array([_CONTROL_PRIOR] * first + priors))
    logits, effects = predict(design, fit.coefficients), {}
    for at, own in enumerate(members, start=first):
        estimate, error = fit.coefficients[at], fit.errors[at]
        if error > MAX_LOG_ERROR:
            continue
        sums = []
        if terms[at].values.dtype == np.bool_:
            as_reference, chance = expit(logits[own] - estimate), expit(logits[own])
            misses, hits = missed[own] * (1 - as_reference), (1 - missed[own]) * as_reference
            shared = max(error**2 - 1 / max((chance * (1 - chance)).sum(), 1e-12), 0)
            sums = [misses.sum(), hits.sum(), (misses**2).sum(), (hits**2).sum(), shared]
        effects[at] = GroupEffect(estimate, error, 1 / error**2, *sums)
    return Regression(terms, design, missed, fit, effects)


def _linear_regression(terms: list[Term], design: Design, values: Floats, first: int) -> Regression:
    fit, effects = fit_linear(design, values), {}
    for at in range(first, len(terms)):
        if fit.leverage[at] < MAX_LEVERAGE:
            rows = float(design[at].sum())
            error = fit.errors[at] * np.sqrt(max(rows, 2) / max(rows - 1, 1))
            if rows < MIN_GROUP:  # a handful of rows may show too little spread by luck
                error = max(error, fit.classical_errors[at])
            effects[at] = GroupEffect(fit.coefficients[at], error, 1 / fit.leverage[at])
    return Regression(terms, design, values, fit, effects)
