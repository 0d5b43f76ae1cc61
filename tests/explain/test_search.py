import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from fftree.explain.conditions import ConditionWords
from fftree.stats.binning import BinnedTable
from fftree.stats.cuts import best_cuts, round_cutoff
from fftree.stats.scorecard import fit_scorecard
from fftree.tree import Condition


@pytest.mark.parametrize("seed", range(10))
def test_the_best_cut_is_that_of_an_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 12, 600).astype(float)
    low, high = np.sort(rng.choice(12, 2, replace=False))
    gradient = rng.normal(size=600) + 2 * ((x >= low) & (x < high))
    table = BinnedTable(pd.DataFrame({"x": x}))
    [found] = best_cuts(table, table.counts, *table.histogram([gradient, np.ones(600)]))
    ranges = [(x >= a) & (x < b) for a in range(12) for b in range(a + 1, 13)]
    best = max(ranges, key=lambda rows: gradient[rows].sum() ** 2 / rows.sum())
    assert (found.cut.covers(table.values) == best).all()
    assert found.gain == pytest.approx(gradient[best].sum() ** 2 / best.sum(), rel=0.01)


@pytest.mark.parametrize(
    ("below", "above", "upper_tail", "expected"),
    [
        (659, 660, False, 660),
        (0, 1, False, 1),
        (1, 2, False, 2),
        (43, 43.1, True, math.nextafter(43, 50)),
        (0.7981, 0.8012, False, 0.8),
        (49_870, 50_200, False, 50_000),
        (-2.6, -2.4, False, -2.5),
    ],
)
def test_cut_offs_are_round(below, above, upper_tail, expected):
    assert round_cutoff(np.array([below, above], float), np.zeros(1), upper_tail) == expected


def test_the_scorecard_comes_close_to_the_true_chances():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(20_000, 6)), columns=list("abcdef"))
    truth = 0.03 + 0.94 * expit(1 + 1.5 * x["a"] - x["b"]) * (x["c"] > -1) * (x["d"] < 1.5)
    y = (rng.random(len(x)) < truth).to_numpy()
    assert log_loss(y, fit_scorecard(BinnedTable(x), y).fitted) < log_loss(y, truth) + 0.01


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        (Condition("n", high=620.0), "n under 620"),
        (Condition("n", low=math.nextafter(9, 50), missing=True), "n over 9 (or not reported)"),
        (Condition("n", low=43.0, missing=True), "n not reported (or, rarely, at least 43)"),
        (Condition("n", low=0.5, high=25_000.0), "n at least 0.5 but under 25,000"),
        (Condition("n", categories=(), missing=True), "n not reported"),
        (Condition("job", categories=("nurse", "astronaut")), "job “nurse” or a rarer value"),
        (Condition("job", categories=("nurse", "cook"), negated=True), "job of a rare kind"),
    ],
)
def test_words_never_name_a_category_that_few_people_hold(condition, words):
    jobs = pd.Categorical(["nurse"] * 20 + ["cook"] * 20 + ["astronaut"])
    features = pd.DataFrame({"job": jobs, "n": [np.nan, *range(40)]})
    assert ConditionWords(features, {}).condition(condition) == words


@pytest.mark.parametrize(
    ("high", "words"), [(1.0, "under 1 year here"), (11.0, "under 11 years here")]
)
def test_the_lenders_phrase_takes_the_value(high, words):
    wording = ConditionWords(pd.DataFrame({"n": [1.0]}), {"n": "{} years here"})
    assert wording.condition(Condition("n", high=high)) == words
