"""Limits on the whole tree and the whole forest."""

from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn.model_selection import cross_val_predict

from fftree.tree import (
    CRITERIA,
    FFForestClassifier,
    FFTreeClassifier,
    ImpossibleLimitError,
    search_tradeoff,
)
from fftree.tree.labelling import choose_labels

pytestmark = pytest.mark.filterwarnings("ignore::fftree.tree.ConstraintWarning")


def forest(**options):
    return FFForestClassifier(**{"n_estimators": 10, "random_state": 0, **options})


@settings(max_examples=40)
@given(
    make=st.sampled_from([FFTreeClassifier, FFTreeClassifier, forest]),
    seed=st.integers(0, 10_000),
    n_rows=st.sampled_from([50, 400, 3000]),
    criteria=st.lists(st.sampled_from(CRITERIA[:4]), min_size=1, max_size=2, unique=True),
    max_gap=st.sampled_from([0, 0.01, 0.05, 0.2]),
    delta=st.sampled_from([None, None, 0.2]),
    reference=st.sampled_from([None, "a"]),
    is_weighted=st.booleans(),
)
def test_max_gap_holds(
    applicants, naive_gap, make, seed, n_rows, criteria, max_gap, delta, reference, is_weighted
):
    X, y, S = applicants(seed, n_rows)
    weights = np.random.default_rng(seed).choice([0, 0.3, 1, 2.5], n_rows) ** is_weighted
    model = make(criteria=criteria, delta=delta, max_gap=max_gap, reference={"race": reference})
    chosen = model.fit(X, y, weights, S).predict(X) == 1
    rows = weights > 0
    for gap, again in zip(model.gaps_, model.measure_gaps(X, y, S, weights), strict=True):
        groups, base = S[gap.attribute].to_numpy()[rows], model.reference.get(gap.attribute)
        actual = naive_gap(gap.criterion, chosen[rows], y[rows], groups, weights[rows], base)
        assert actual <= (max_gap or 1e-11)
        assert np.nan_to_num([gap.value, again.value]) == pytest.approx(actual, abs=1e-9)


@pytest.mark.parametrize("make", [FFTreeClassifier, forest])
@pytest.mark.parametrize("n_rows", [3000, 70_000])
@pytest.mark.parametrize("rate", ["match", 0.7])
def test_ratio_floor_and_approval_rate_hold_at_little_cost(applicants, make, n_rows, rate):
    X, y, S = applicants(1, n_rows)
    model = make(delta=None, max_gap={"sex": 0.02, "race": None}, min_approval_ratio=0.9)
    chosen = model.set_params(approval_rate=rate).fit(X, y, sensitive_features=S).predict(X)
    by_race = pd.Series(chosen).groupby(S["race"]).mean()
    assert by_race.min() / by_race.max() >= 0.9
    assert np.ptp(pd.Series(chosen).groupby(S["sex"]).mean()) <= 0.02
    assert abs(chosen.mean() - (y.mean() if rate == "match" else rate)) <= 0.01
    assert model.approval_rate_ == pytest.approx(chosen.mean())
    assert model.score(X, y) > (0.7 if rate == "match" else 0.64)


def test_gaps_equal_fairlearns(applicants):
    X, y, S = applicants(0)
    tree = FFTreeClassifier(["demographic_parity", "equalized_odds"], delta=None)
    chosen = tree.fit(X, y, sensitive_features=S["race"]).predict(X)
    metrics = demographic_parity_difference, equalized_odds_difference
    expected = [metric(y, chosen, sensitive_features=S["race"]) for metric in metrics]
    assert [gap.value for gap in tree.gaps_] == pytest.approx(expected)


@pytest.mark.parametrize("n_rows", [2000, 70_000])
def test_a_loose_limit_changes_no_decision_and_prunes_idle_splits(applicants, n_rows):
    X, y, S = applicants(0, n_rows)
    plain = FFTreeClassifier(delta=None).fit(X, y)
    limited = FFTreeClassifier(delta=None, max_gap=0.9).fit(X, y, sensitive_features=S)
    decided = plain.predict_proba(X)[:, 1].round(6) != 0.5
    assert (plain.predict(X) == limited.predict(X))[decided].all()

    def idle_splits(tree):
        pairs = [(tree.nodes_[n.left], tree.nodes_[n.right]) for n in tree.nodes_ if not n.is_leaf]
        return sum(a.is_leaf and b.is_leaf and a.prediction == b.prediction for a, b in pairs)

    assert idle_splits(plain) > 0 == idle_splits(limited)


@pytest.mark.parametrize("option", [{"exempt_groups": ["Unknown"]}, {"min_group_total": 31}])
def test_exempt_groups_keep_their_rows_and_limit_nothing(applicants, option):
    X, y, S = applicants(0, 2000)
    race = S["race"].mask(X.index.isin(X["score"].nlargest(30).index))
    tree = FFTreeClassifier(delta=0.2, max_gap=0.05, **option).fit(X, y, sensitive_features=race)
    rates = pd.Series(tree.predict(X)).groupby(race.fillna("Unknown")).mean()
    assert np.ptp(rates[["a", "b", "c"]]) <= 0.05 < rates["Unknown"] - rates["a"]
    assert sum(tree.nodes_[0].groups["race"]["Unknown"]) == 30
    assert tree.gaps_[0].groups == tree.nodes_[0].gaps[0].groups == ("a", "b", "c")
    assert tree.measure_gaps(X, y, race) == tree.gaps_


@pytest.mark.parametrize("make", [FFTreeClassifier, forest])
def test_an_impossible_request_raises_and_leaves_no_model(make):
    x = np.tile([[0], [1]], (100, 1))
    groups = np.where(x[:, 0], "a", "b")
    model = make(delta=None).fit(x, x[:, 0]).set_params(max_gap=0.1, approval_rate="match")
    with pytest.raises(ImpossibleLimitError, match="approval_rate_tolerance"):
        model.fit(x, x[:, 0], sensitive_features=groups)
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(x)


@pytest.mark.parametrize("seed", range(12))
def test_leaf_labels_are_as_good_as_a_general_solvers(seed):
    random = np.random.default_rng(seed)
    shares = random.dirichlet(np.ones(18))
    gains = shares * random.uniform(-1, 1, 18)
    gaps = (shares * random.normal(size=(3, 18)) + gains / 2).T
    uses = np.c_[gaps, -gaps, shares, -shares]
    limits = np.r_[[0.002 * (1 + seed)] * 6, 0.51, -0.49]
    ours = choose_labels(gains, uses, limits, effort=10**9)
    theirs = milp(
        -gains, integrality=1, bounds=Bounds(0, 1), constraints=LinearConstraint(uses.T, ub=limits)
    )
    assert (ours.labels is not None) == theirs.success
    if theirs.success:
        assert (ours.labels @ uses <= limits).all()
        assert ours.labels @ gains == pytest.approx(-theirs.fun, abs=1e-4)


def test_adult_keeps_its_accuracy_under_a_tight_gap(shared_data):
    def read(name, **options):
        table = pd.read_csv(shared_data / "uci" / name, header=None, **options)
        return table.drop(columns=[2, 8, 9, 14]), table[14].str.contains(">"), table[9]

    (X, y, sex), test = read("adult.data"), read("adult.test", skiprows=1)
    for max_gap, accuracy in ((0.01, 0.837), (0.05, 0.846)):
        tree = FFTreeClassifier(delta=None, max_gap=max_gap, max_depth=8).fit(X, y, None, sex)
        assert tree.score(*test[:2]) >= accuracy
        assert tree.measure_gaps(*test)[0].value < max_gap + 0.01


def test_a_small_groups_gap_also_narrows_on_rows_held_out():
    table = pd.read_csv(files("fftree") / "examples" / "ri_2023.csv.gz")
    table = table[table["derived_race"].isin(["White", "Black or African American"])]
    X = table.loc[:, "loan_amount":"occupancy_type"].drop(columns="applicant_age")
    race = table["derived_race"]

    def gap(max_gap):
        tree = FFTreeClassifier(delta=None, max_gap=max_gap)
        chosen = cross_val_predict(
            tree, X, 1 - table["denied"], params={"sensitive_features": race}
        )
        return demographic_parity_difference(chosen, chosen, sensitive_features=race)

    assert gap(0.02) < 0.03 < gap(None) / 2


def test_the_forest_averages_trees_that_each_keep_to_delta(applicants):
    X, y, S = applicants(0, 2000)
    model = forest(delta=0.1).fit(X, y, sensitive_features=S)
    each = [tree.predict_proba(X) for tree in model.estimators_]
    np.testing.assert_allclose(model.predict_proba(X), np.mean(each, axis=0), atol=1e-8)
    assert len({tree.to_text() for tree in model.estimators_}) == 10
    gaps = [gap for tree in model.estimators_ for node in tree.nodes_ for gap in node.gaps]
    assert 0.05 < np.nanmax([gap.value for gap in gaps]) <= 0.1 + 1e-12


@pytest.mark.parametrize("parameter", ["delta", "max_gap"])
def test_the_search_scores_held_out_rows(applicants, parameter):
    X, y, S = applicants(0, 3000)
    values = [0.02, 0.1, None]
    curve = search_tradeoff(
        FFTreeClassifier(delta=None), X, y, sensitive_features=S, parameter=parameter, values=values
    )
    table = curve.table
    assert [model.nodes_[0].n for model in curve.models] == [2100] * 3
    assert table["gap"].iloc[0] < table["gap"].iloc[2]
    assert (table["gap"] != table["training_gap"]).all()
    assert curve.best(max_gap=1) is curve.models[table["accuracy"].idxmax()]
    assert curve.best(max_gap=table["gap"].min()) is curve.models[table["gap"].idxmin()]
    with pytest.raises(ImpossibleLimitError):
        curve.best(max_gap=0)
    efficient = table[table["is_efficient"]].sort_values("gap")
    assert efficient["accuracy"].is_monotonic_increasing
    assert curve.plot().lines[0].get_xdata().tolist() == efficient["gap"].tolist()
