"""The lender's policy as its decisions show it: knock-outs, directions and a monotone scorecard."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from fftree.config import MonitorConfig
from fftree.config.codes import column_key
from fftree.explain.conditions import as_condition
from fftree.explain.knock_outs import KnockOutSearch
from fftree.explain.policy import (
    Policy,
    Ramp,
    Step,
    adverse_tail,
    direction_of,
    total_points,
)
from fftree.privacy import SMALL_CELL
from fftree.stats.arrays import Flags
from fftree.stats.binning import MISSING_BIN, BinnedTable
from fftree.stats.estimates import MIN_GROUP
from fftree.stats.regression import control_terms, fit_linear, fit_logistic
from fftree.stats.scorecard import Slope, fit_scorecard
from fftree.tree import Condition

_POINTS_PER_LOGIT = 20 / math.log(2)  # the trade's usual scale: 20 points double the odds
# By judgement, on simulated lenders and on public HMDA files.
_DIRECTION_Z, _CONTRARY_Z = 3.5, 2
_KEPT_ABOVE = 9  # chi-square
_LEAST_SPREAD = 0.5 * _POINTS_PER_LOGIT  # with less, a scorecard describes exceptions, not a policy
_MOST_GRADED = 15_000  # rows; more would change no term's points by much
_RAMP_ENDS = (0.02, 0.98)  # quantiles, so that no outlier flattens a ramp
_RIDGE = 0.05
_SCORE_NAMES = (r"^score$|fico|(credit|bureau).?(score|rating)", r"score")


def infer_policy(config: MonitorConfig, features: pd.DataFrame, approved: Flags) -> Policy:
    """Its scorecard has no cut-off yet. A number with no clear direction gets no points."""
    given = {
        name: direction
        for name, direction in _given_directions(config).items()
        if name in features and not isinstance(features[name].dtype, pd.CategoricalDtype)
    }
    search = KnockOutSearch(features, approved)
    search.add_single_conditions(given)
    of_rules: dict[str, int] = {}
    for tail in filter(None, (rule.tail for rule in search.rules)):
        # With a knock-out at each end, such as a least and a greatest amount, neither is better.
        of_rules[tail.feature] = of_rules.get(tail.feature, 0) + direction_of(tail)
    fixed = of_rules | given
    directions = infer_directions(features[search.passes], approved[search.passes], fixed)
    search.add_pairs(directions)
    scorecard = fit_points(features[search.passes], approved[search.passes], directions)
    if not is_decisive(scorecard, features[search.passes]):
        scorecard = ()
    score = _score_feature(config, directions)
    return Policy(directions, tuple(search.rules), scorecard, score=score)


def is_decisive(scorecard: tuple[Step | Ramp, ...], features: pd.DataFrame) -> bool:
    return bool(len(features) and total_points(scorecard, features).std() >= _LEAST_SPREAD)


def _given_directions(config: MonitorConfig) -> dict[str, int]:
    model, score = config.model, column_key(config.model.score or "")
    scores = (name for name in config.columns.features if column_key(name) == score)
    return dict.fromkeys(scores, 1 if model.higher_is_better else -1) | config.surrogate.monotone


def _score_feature(config: MonitorConfig, directions: Mapping[str, int]) -> str:
    """`model.score`, or else a feature that is named like a credit score."""
    patterns = (f"^{re.escape(column_key(config.model.score or ''))}$", *_SCORE_NAMES)
    names = [name for name, direction in directions.items() if direction]
    found = (name for each in patterns for name in names if re.search(each, column_key(name)))
    return next(found, "")


def _has_both(is_yes: Flags) -> bool:
    return min(is_yes.sum(), (~is_yes).sum()) >= SMALL_CELL and len(is_yes) >= 2 * MIN_GROUP


def infer_directions(
    features: pd.DataFrame, is_yes: Flags, fixed: Mapping[str, int]
) -> dict[str, int]:
    """`fixed`, and the sign of each other number's slope in a regression on all the features.

    It must be clear there, and the number's slope taken alone must not be clearly the other way.
    """
    features, is_yes = features[:_MOST_GRADED], is_yes[:_MOST_GRADED]
    numbers = features.select_dtypes("number")
    if not _has_both(is_yes) or numbers.columns.isin(list(fixed)).all():
        return dict(fixed)
    table = BinnedTable(numbers)
    slopes = np.array(
        [own[each.bins] for own, each in zip(table.slopes, table.columns, strict=True)]
    )
    is_missing = [each.bins == MISSING_BIN for each in table.columns if np.isnan(each.values).any()]
    others = [term.values for term in control_terms(features.select_dtypes("category"))]
    design = np.vstack([*others, *is_missing, slopes])
    if len(design) > len(is_yes) / 2:
        return dict(fixed)
    fit = fit_linear(design, is_yes.astype(np.float64))
    together = (fit.coefficients / np.maximum(fit.errors, fit.classical_errors))[-len(slopes) :]
    alone = slopes @ (is_yes - is_yes.mean()) / (is_yes.std() * math.sqrt(len(is_yes)))
    is_clear = (abs(together) >= _DIRECTION_Z) & (alone * np.sign(together) > -_CONTRARY_Z)
    found = zip(numbers.columns[is_clear], np.sign(together[is_clear]), strict=True)
    return {str(name): int(sign) for name, sign in found} | dict(fixed)


def fit_points(
    features: pd.DataFrame, is_yes: Flags, directions: Mapping[str, int]
) -> tuple[Step | Ramp, ...]:
    """A logistic regression in whole points, in which a number can only cost points as it worsens.

    Terms go one at a time, the worst first, until all that are left are clear and of that sign.
    """
    features, is_yes = features[:_MOST_GRADED], is_yes[:_MOST_GRADED]
    if not _has_both(is_yes):
        return ()
    terms = list(dict.fromkeys(_proposals(features, is_yes, directions)))
    design = np.vstack([np.ones(len(is_yes)), *(term.shares(features) for term in terms)])
    weights = np.zeros(len(design))
    while terms:
        ridge = np.full(len(design), _RIDGE)
        fit = fit_logistic(design, is_yes.astype(np.float64), ridge, weights)
        weights, z = fit.coefficients, (fit.coefficients / fit.errors)[1:]
        is_number = [not isinstance(features[t.feature].dtype, pd.CategoricalDtype) for t in terms]
        evidence = np.where(is_number, -z, abs(z))
        if evidence[worst := int(evidence.argmin())] >= math.sqrt(_KEPT_ABOVE):
            break
        del terms[worst]
        design, weights = np.delete(design, worst + 1, axis=0), np.delete(weights, worst + 1)
    points = (_POINTS_PER_LOGIT * weights[1:]).round().tolist()
    fitted = [replace(term, points=each) for term, each in zip(terms, points, strict=True) if each]
    scorecard: list[Step | Ramp] = []
    for name, column in features.items():
        own = [term for term in fitted if term.feature == name]
        is_label = isinstance(column.dtype, pd.CategoricalDtype)
        scorecard += _by_category(str(name), own) if is_label else own
    return tuple(scorecard)


def _by_category(name: str, terms: list[Step | Ramp]) -> list[Step]:
    """Overlapping sets as separate ones, with their points against the categories in none."""
    steps = [(term.condition, term.points) for term in terms if isinstance(term, Step)]
    listed = sorted({str(one) for each, _ in steps for one in each.categories or ()})
    points = {
        one: sum(p * (-1 if c.negated else 1) for c, p in steps if one in (c.categories or ()))
        for one in listed
    }
    if_missing = sum(p * (c.missing - c.negated) for c, p in steps)
    return [
        Step(
            Condition(
                name,
                categories=tuple(one for one in listed if points[one] == each),
                missing=each == if_missing,
            ),
            each,
        )
        for each in sorted({*points.values(), if_missing} - {0})
    ]


def _proposals(
    features: pd.DataFrame, is_yes: Flags, directions: Mapping[str, int]
) -> Iterator[Step | Ramp]:
    """The terms of a free scorecard, each turned the way that its feature runs."""
    table = BinnedTable(features)
    # A missing value counts as the worst, unless enough are missing to give them their own points.
    has_missing = table.counts[:, MISSING_BIN] >= SMALL_CELL
    for term in fit_scorecard(table, is_yes).terms:
        for part in (term,) if isinstance(term, Slope) else term:
            column, is_worst = table.columns[part.column], not has_missing[part.column]
            if column.categories is not None:
                assert not isinstance(part, Slope)
                yield Step(as_condition(table, part))
                continue
            if not is_worst:
                yield Step(Condition(column.name, categories=(), missing=True))
            if not (direction := directions.get(column.name)):
                continue
            if not isinstance(part, Slope):
                for end in filter(math.isfinite, (part.low, part.high)):
                    yield Step(adverse_tail(column.name, direction, end, is_worst))
            lowest, highest = _rounded_outwards(*np.nanquantile(column.values, _RAMP_ENDS))
            if lowest < highest:
                worst, best = (lowest, highest)[::direction]
                yield Ramp(column.name, best, worst, is_worst)


def _rounded_outwards(low: float, high: float) -> tuple[float, float]:
    """To two digits of their distance, so that neither is one applicant's value."""
    digits = 1 - math.floor(math.log10(high - low)) if 0 < high - low < math.inf else 0
    step = 10.0**-digits
    return round(math.floor(low / step) * step, digits), round(
        math.ceil(high / step) * step, digits
    )
