"""A departure from the usual rules, as a clause that follows "Since 3 May,"."""

import math

import numpy as np
from scipy.special import expit

from fftree.explain.conditions import ConditionWords
from fftree.explain.usual_rules import UsualRules
from fftree.stats.cuts import Box, covered
from fftree.stats.departures import Departure
from fftree.stats.scorecard import Slope, Term, columns_of
from fftree.wording import cutoff, feature_name

_MOSTLY_DENIED = 0.2  # as for the rules that a comparison of two periods reads
_KNOCK_OUT_LOGIT = 2.5


def clause(
    usual: UsualRules, words: ConditionWords, decisions: Departure, scores: Departure, version: str
) -> tuple[str, str, bool]:
    """The `feature`, `clause` and `is_sharp` of a `DetectedChange`."""
    of_scores, of_decisions = (_leading(usual, each) for each in (scores, decisions))
    model = f"version “{version}” of the model" if version else "the model"
    if of_scores and (columns_of(of_scores[0]) or not of_decisions):
        term, weight = of_scores
        weight *= 1 if usual.config.model.higher_is_better else -1
        if isinstance(term, Slope):
            return _feature(usual, term), f"{model} weighs {_reweighed(usual, term, weight)}", True
        scored = f"gives {'worse' if weight < 0 else 'better'} scores"
        return _feature(usual, term), f"{model} {scored} to {_who(usual, words, term)}", True
    assert of_decisions
    (term, weight), sharp = of_decisions, ""
    if isinstance(term, Slope):
        told = f"decisions weigh {_reweighed(usual, term, weight)}"
    else:
        often = f"{_who(usual, words, term)} are approved {'less' if weight < 0 else 'more'} often"
        told = (sharp := _knock_out(usual, words, term, weight)) or often
    told = f"under {model}, {told}" if version else told
    return _feature(usual, term), told, bool(sharp or version)


def _leading(usual: UsualRules, departure: Departure) -> tuple[Term, float] | None:
    """The first term on a feature, or else the one on everyone."""
    terms = [
        (term, float(weight))
        for term, weight in zip(departure.terms, departure.fit.coefficients, strict=True)
        if usual.is_blind(term)
    ]
    return min(terms, key=lambda each: not columns_of(each[0]), default=None)


def _feature(usual: UsualRules, term: Term) -> str:
    return "".join(usual.table.columns[at].name for at in columns_of(term))


def _reweighed(usual: UsualRules, slope: Slope, weight: float) -> str:
    name, end = feature_name(_feature(usual, slope)), "lower" if weight > 0 else "higher"
    return f"{name} differently, to the cost of applicants with {end} values"


def _who(usual: UsualRules, words: ConditionWords, term: Box) -> str:
    return f"applicants with {words.box(usual.table, term)}" if term else "like applicants"


def _knock_out(usual: UsualRules, words: ConditionWords, box: Box, weight: float) -> str:
    """Empty unless most of those in the box are denied, either before or after."""
    logits = usual.logits(usual.table.values)[covered(box, usual.table.values)]
    if not box or not len(logits) or abs(weight) < _KNOCK_OUT_LOGIT:
        return ""
    before, after, who = (
        expit(logits).mean(),
        expit(logits + weight).mean(),
        _who(usual, words, box),
    )
    if weight < 0 and after <= _MOSTLY_DENIED:
        return _tightened(usual, box) or f"{who} are mostly denied"
    return f"{who} are no longer mostly denied" if weight > 0 and before <= _MOSTLY_DENIED else ""


def _tightened(usual: UsualRules, box: Box) -> str:
    """Where the new tail holds an old knock-out on the same feature, that one has moved."""
    [cut] = box
    if not cut.is_tail:
        return ""
    is_floor = math.isinf(cut.low)
    for term, weight in usual.approval.terms.items():
        if isinstance(term, Slope) or len(term) > 1 or term[0].column != cut.column:
            continue
        [old] = term
        denies_low = math.isinf(old.low) == (weight < 0)
        if old.is_tail and denies_low == is_floor and abs(weight) >= _KNOCK_OUT_LOGIT:
            was, now = (each.high if math.isinf(each.low) else each.low for each in (old, cut))
            if np.sign(now - was) == (1 if is_floor else -1):
                name = feature_name(usual.table.columns[cut.column].name)
                return f"the cut-off on {name} has moved from {cutoff(was)} to {cutoff(now)}"
    return ""
