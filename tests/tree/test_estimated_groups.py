"""Groups given as probabilities."""

import numpy as np
import pandas as pd
import pytest

from fftree.tree import FFForestClassifier, FFTreeClassifier, search_tradeoff


@pytest.fixture(scope="module")
def estimated():
    """Simulated applicants, calibrated probabilities of their groups, and the true groups."""
    random = np.random.default_rng(0)
    P = pd.DataFrame(random.dirichlet([0.5, 0.3, 0.2], 12_000), columns=["a", "b", "c"])
    race = (random.random((12_000, 1)) > P.cumsum(axis=1).to_numpy()).sum(axis=1)
    X = pd.DataFrame(
        {"score": random.normal(-0.8 * (race == 1)), "dti": random.normal(size=12_000)}
    )
    return X, (X["score"] - X["dti"] + random.normal(size=12_000) > -0.5).astype(int), P, race


def regression_rates(P, chosen, weights):
    root = np.sqrt(weights)
    return np.linalg.lstsq(P.mul(root, axis=0), chosen * root)[0]


@pytest.mark.parametrize(
    "model",
    [
        FFTreeClassifier(delta=None),
        FFTreeClassifier(delta=0.3, monotonic_cst=[1, -1], approval_rate="match"),
        FFForestClassifier(delta=None, n_estimators=5, random_state=0),
    ],
    ids=repr,
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_limit_holds_for_the_regression_and_so_for_true_groups(estimated, model, is_weighted):
    X, y, P, race = estimated
    weights = np.random.default_rng(0).choice([0, 1, 2.5], len(X)) ** is_weighted
    groups = {"race": P, "sex": np.arange(len(X)) % 2}
    chosen = model.set_params(max_gap=0.04).fit(X, y, weights, groups).predict(X)
    gap = np.ptp(regression_rates(P, chosen, weights))
    assert gap <= 0.04
    assert model.gaps_[0].value == pytest.approx(gap)
    assert model.measure_gaps(X, y, groups, weights)[0].value == pytest.approx(gap)
    if isinstance(model, FFTreeClassifier):  # A forest fits more of the estimate's noise.
        assert np.ptp(pd.Series(chosen).groupby(race).mean()) < 0.5 * np.ptp(y.groupby(race).mean())


def test_certain_probabilities_are_labels_and_an_empty_row_is_unknown(applicants):
    X, y, S = applicants(0, 2000)
    race = S["race"].mask(S.index < 100)
    P = pd.get_dummies(race, dtype=float).mask(race.isna())
    expected, tree = (FFTreeClassifier(delta=0.123).fit(X, y, None, {"race": s}) for s in (race, P))
    assert (tree.predict(X) == expected.predict(X)).all()
    assert FFTreeClassifier.from_json(tree.to_json()).nodes_[1].groups == expected.nodes_[1].groups


def test_a_bare_table_of_probabilities_is_one_attribute_and_never_a_feature(estimated):
    X, y, P, _ = estimated
    tree = FFTreeClassifier(reference="a").fit(X.assign(p=P["b"]), y, None, P)
    assert [gap.groups for gap in tree.gaps_] == [("a", "b", "c")]
    assert tree.excluded_features_ == ("p",)
    assert FFTreeClassifier.from_json(tree.to_json()).to_json() == tree.to_json()
    curve = search_tradeoff(tree, X, y, sensitive_features={"race": P}, values=[0.02, None])
    assert curve.table["gap"].is_monotonic_increasing


def test_a_group_that_the_probabilities_barely_find_counts_as_small(estimated):
    X, y, P, _ = estimated
    P = (0.95 * P).assign(d=0.05)  # 600 people, but nothing says which.
    tree = FFTreeClassifier(min_group_total=100, delta=None).fit(X, y, None, P)
    assert "d" not in tree.gaps_[0].groups


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda P: {"race": 100 * P}, "sum to 1"),
        (lambda P: {"race": P[["a", "b"]]}, "sum to 1"),
        (lambda P: P["a"].round(2), "seems to hold probabilities"),
        (lambda P: {"race": P[::-1]}, "different places"),
    ],
)
def test_what_is_not_a_table_of_probabilities_is_refused(estimated, change, message):
    X, y, P, _ = estimated
    with pytest.raises(ValueError, match=message):
        FFTreeClassifier().fit(X, y, None, change(P))
