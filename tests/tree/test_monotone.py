"""No applicant is treated worse for being better: on any input, and in every export."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from scipy.optimize import Bounds, LinearConstraint, isotonic_regression, milp, nnls

from fftree.tree import FFForestClassifier, FFTreeClassifier, ImpossibleLimitError
from fftree.tree.isotonic import isotonic_means
from fftree.tree.labelling import choose_labels

pytestmark = pytest.mark.filterwarnings("ignore::fftree.tree.ConstraintWarning")

GRADES = pd.CategoricalDtype(["poor", "unused", "fair", "good", "best"], ordered=True)
DIRECTIONS = {"score": 1, "dti": -1, "years": 1, "grade": 1, "bankrupt": -1}
LADDERS = {
    "score": [-np.inf, *range(570, 810, 10), np.inf],
    "dti": [-np.inf, *np.arange(0.5, 7, 0.1).round(1), np.inf],
    "years": list(range(-1, 14)),
    "grade": list(GRADES.categories),
    "bankrupt": [False, True],
}
LIMITS = [
    {},
    {"delta": 0.2},
    {"max_gap": 0.02},
    {"max_gap": 0.05, "approval_rate": "match", "approval_rate_tolerance": 0.03},
    {"min_approval_ratio": 0.95, "delta": 0.3},
]


def graded(applicants, seed, n_rows):
    """Rows whose labels partly run against the directions, so that the constraint has to bind."""
    X, y, S = applicants(seed, n_rows)
    random = np.random.default_rng(seed)
    X["grade"] = pd.Series(random.choice(["poor", "fair", "good"], n_rows), dtype=GRADES)
    X["bankrupt"] = random.random(n_rows) < 0.3
    is_odd = (X["score"] > 760) | (X["bankrupt"] & (X["grade"] == "fair"))
    return X, np.where(is_odd, 1 - y, y), S


def ladders(X, seed):
    """For each directed column, odd applicants who differ in it alone, from worst to best."""
    random = np.random.default_rng(seed)
    base = pd.DataFrame({name: X[name].sample(60, random_state=random).array for name in X})
    base = base.astype({"score": float, "purpose": object})
    base.loc[::7, "purpose"], base.loc[::5, "score"], base.loc[::9, "grade"] = "new", np.nan, None
    for name, direction in DIRECTIONS.items():
        values = LADDERS[name][::direction]
        rows = base.loc[base.index.repeat(len(values))].reset_index(drop=True)
        yield rows.assign(**{name: values * len(base)}), len(values)


def never_falls(values, length):
    return (np.diff(np.asarray(values, dtype=float).reshape(-1, length)) >= 0).all()


@settings(max_examples=20)
@given(
    seed=st.integers(0, 10_000),
    n_rows=st.sampled_from([400, 1500]),
    limits=st.sampled_from(LIMITS),
    depth=st.sampled_from([4, 6, None]),
    is_forest=st.sampled_from([False, False, True]),
)
def test_the_better_applicant_is_never_treated_worse(
    applicants, naive_gap, seed, n_rows, limits, depth, is_forest
):
    X, y, S = graded(applicants, seed, n_rows)
    model = FFForestClassifier(n_estimators=5, random_state=0) if is_forest else FFTreeClassifier()
    model.set_params(monotonic_cst=DIRECTIONS, max_depth=depth, min_samples_leaf=5, delta=None)
    try:
        chosen = model.set_params(**limits).fit(X, y, None, S).predict(X) == 1
    except ImpossibleLimitError:
        reject()
    for name in S if "max_gap" in limits else ():
        assert naive_gap("demographic_parity", chosen, y, S[name].to_numpy()) <= limits["max_gap"]
    tree = model.estimators_[0] if is_forest else model
    assert not any(gap.is_past_limit for node in tree.nodes_ for gap in node.gaps)
    loaded = FFTreeClassifier.from_json(tree.to_json())
    for rows, length in ladders(X, seed):
        for one in (model, loaded):
            assert never_falls(one.predict(rows), length)
            assert never_falls(one.predict_proba(rows)[:, 1], length)
        assert (loaded.predict_proba(rows) == tree.predict_proba(rows)).all()


@pytest.mark.parametrize("n_rows", [3000, 70_000])
def test_sql_is_monotone_where_a_free_tree_is_not(applicants, n_rows):
    X, y, S = graded(applicants, 0, n_rows)
    tree = FFTreeClassifier(delta=None, max_gap=0.03, approval_rate="match").fit(X, y, None, S)
    assert not all(never_falls(tree.predict(rows), length) for rows, length in ladders(X, 0))
    tree.set_params(monotonic_cst=DIRECTIONS).fit(X, y, None, S)
    assert tree.score(X, y) > 0.57
    with duckdb.connect() as database:
        for rows, length in ladders(X, 0):
            database.register("loans", rows)
            decided = database.execute(f"SELECT {tree.to_sql()} AS x FROM loans").df()["x"]
            assert never_falls(decided, length)
            assert (decided == tree.predict(rows)).all()


def test_a_monotone_policy_is_learnt_exactly(applicants):
    X, _, _ = applicants(0, 2000)
    y = (X["score"] >= 720) | ((X["score"] >= 650) & (X["dti"] < 3.5))
    for directions in ({"score": 1, "dti": -1}, [1, -1, 0, 0], pd.Series({"dti": -1, "score": 1})):
        tree = FFTreeClassifier(delta=None, monotonic_cst=directions).fit(X, y)
        assert FFTreeClassifier.from_json(tree.to_json()).score(X, y) == 1


def test_directions_are_towards_the_positive_label(applicants):
    X, _, _ = applicants(0)
    y, tree = np.where(X["score"] >= 700, "approved", "denied"), FFTreeClassifier(delta=None)
    with pytest.raises(ValueError, match="pos_label"):
        tree.set_params(monotonic_cst={"score": 1}).fit(X, y)
    assert tree.set_params(pos_label="approved").fit(X, y).score(X, y) == 1


def test_missing_is_its_own_value_if_training_had_it_and_else_the_worst():
    months = pd.DataFrame({"since_default": np.repeat([1, 60, 60, np.nan], 30)})
    y = np.repeat([0, 1, 1, 1], 30)
    tree = FFTreeClassifier(delta=None, monotonic_cst=[1])
    assert tree.fit(months, y).predict(months[-1:]) == [1]
    assert tree.fit(months[:90], y[:90]).predict(months[-1:]) == [0]


@pytest.mark.parametrize(
    ("directions", "message"),
    [
        ({"scor": 1}, "names \\['scor'\\]"),
        ([1, -1], "2 values, but X has 4"),
        ({"score": 2}, "Use 1, -1 or 0"),
        ({"purpose": 1}, "ordered pandas Categorical"),
        ("score", "monotonic_cst"),
    ],
)
def test_directions_that_mean_nothing_are_refused(applicants, directions, message):
    X, y, _ = applicants(0)
    with pytest.raises(ValueError, match=message):
        FFTreeClassifier(delta=None, monotonic_cst=directions).fit(X, y)


def random_order(random, n_items, n_pairs):
    pairs = np.sort(random.integers(n_items, size=(n_pairs, 2)))
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    return pairs, np.eye(n_items)[pairs[:, 0]] - np.eye(n_items)[pairs[:, 1]]


@pytest.mark.parametrize("seed", range(8))
def test_pooling_is_the_least_squares_solution(seed):
    random = np.random.default_rng(seed)
    values, weights = random.random(30), random.integers(1, 50, 30).astype(float)
    chain = np.c_[np.arange(29), np.arange(1, 30)]
    expected = isotonic_regression(values, weights=weights).x
    assert isotonic_means(values * weights, weights, chain) == pytest.approx(expected)
    pairs, steps = random_order(random, 30, 60)
    duals = nnls((steps / np.sqrt(weights)).T, values * np.sqrt(weights))[0]
    expected = values - duals @ steps / weights
    assert isotonic_means(values * weights, weights, pairs) == pytest.approx(expected)


@pytest.mark.parametrize(("n_leaves", "n_pairs"), [(20, 25), (30, 60), (120, 200)])
def test_ordered_labels_are_as_good_as_a_general_solvers(n_leaves, n_pairs):
    random = np.random.default_rng(n_leaves)
    shares = random.dirichlet(np.ones(n_leaves))
    gains, uses = shares * random.uniform(-1, 1, n_leaves), np.c_[shares, -shares]
    (pairs, steps), limits = random_order(random, n_leaves, n_pairs), np.array([0.32, -0.28])
    ours = choose_labels(gains, uses, limits, effort=10**9, order=pairs)
    constraints = LinearConstraint(uses.T, ub=limits), LinearConstraint(steps, ub=0)
    theirs = milp(-gains, integrality=1, bounds=Bounds(0, 1), constraints=constraints)
    assert (steps @ ours.labels <= 0).all()
    assert ours.labels @ gains == pytest.approx(-theirs.fun, abs=1e-4)
