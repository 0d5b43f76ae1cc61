"""Input that is easy to misread, and probabilities under limits."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import cross_val_score

from fftree.tree import FFForestClassifier, FFTreeClassifier, search_tradeoff


def free(**options):
    return FFTreeClassifier(delta=None, **options)


@pytest.fixture
def assert_everything_predicts(rows_of):
    def check(tree, X, expected):
        for model in (tree, FFTreeClassifier.from_json(tree.to_json())):
            assert model.predict(X).tolist() == expected
            for leaf in model.leaves_:
                assert (rows_of(leaf, X) == (model.apply(X) == leaf.id)).all()
        query = f"SELECT {tree.to_sql()} FROM loans"
        with duckdb.connect() as duck, closing(sqlite3.connect(":memory:")) as lite:
            duck.register("loans", X)
            X.to_sql("loans", lite)
            for database in (duck, lite):
                assert [label for (label,) in database.execute(query).fetchall()] == expected

    return check


@pytest.mark.parametrize("name", ["X", "y", "sample_weight", "sensitive_features"])
def test_one_shuffled_input_is_refused(applicants, name):
    X, y, S = applicants(0)
    data = {"X": X, "y": pd.Series(y), "sample_weight": X["score"], "sensitive_features": S}
    tree = free().fit(**data)
    data[name] = data[name].sample(frac=1, random_state=0)
    for call in (tree.measure_gaps, free().fit, lambda **data: search_tradeoff(free(), **data)):
        with pytest.raises(ValueError, match=f"indexes of .*{name}.* different places"):
            call(**data)


def test_two_different_splits_and_a_reordered_dict_are_refused(applicants):
    X, _, S = applicants(0)
    one, other = (X.sample(300, random_state=seed).index for seed in (0, 1))
    reordered = {"sex": S["sex"], "race": S["race"][::-1]}
    for rows, groups in ((X.loc[one], S.loc[other]), (X, reordered)):
        with pytest.raises(ValueError, match="different places"):
            free().fit(rows, rows["score"].to_numpy() > 690, sensitive_features=groups)


def test_indexes_that_agree_or_only_number_the_rows_are_accepted(applicants):
    X, y, S = applicants(0, 1000)
    rows = X.sample(700, random_state=0).index
    X, y, S = X.loc[rows], pd.Series(y).loc[rows], S.loc[rows]
    tree = FFTreeClassifier(delta=0.3)
    expected = tree.fit(X, y.to_numpy(), None, S.reset_index(drop=True)).to_json()
    by_pair = X.set_index(["score", "dti"], drop=False)
    for same in (X, X.reset_index(drop=True), X.rename(index="id {}".format), by_pair):
        assert tree.fit(same, y, None, S).to_json() == expected
        scores = cross_val_score(tree, same, y, params={"sensitive_features": S}, cv=3)
        assert scores.min() > 0.6


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.coo_array, pd.DataFrame])
def test_the_search_splits_any_container_alike(applicants, form):
    X, y, S = applicants(0)
    X = X[["score", "dti"]]
    expected, table = (
        search_tradeoff(free(), rows, y, sensitive_features=groups, values=[0.3]).table
        for rows, groups in ((X, S), (form(X.to_numpy()), pa.Table.from_pandas(S)))
    )
    assert table.equals(expected)


@pytest.mark.parametrize("respell", [str.upper, str.title, " {} ".format])
def test_a_category_is_known_in_any_letter_case(applicants, assert_everything_predicts, respell):
    X, _, _ = applicants(0)
    y = ((X["score"] >= 650) & X["purpose"].isin(["car", "it's"])).astype(int)
    other = X.assign(purpose=X["purpose"].map(respell, na_action="ignore"))
    for fitted, asked in ((X, other), (other, X)):
        assert_everything_predicts(free(min_samples_leaf=1).fit(fitted, y), asked, y.tolist())
        forest = FFForestClassifier(n_estimators=3, delta=None, random_state=0).fit(fitted, y)
        assert (forest.predict_proba(asked) == forest.predict_proba(fitted)).all()


def test_categories_that_differ_only_in_case_in_training_stay_distinct(assert_everything_predicts):
    X = pd.DataFrame({"grade": np.repeat(["Aa", "AA", "B", "C", "D"], 20)})
    tree = free().fit(X, X["grade"].isin(["Aa", "B"]).astype(int))
    assert_everything_predicts(tree, pd.DataFrame({"grade": ["Aa", "AA", "aa", "b"]}), [1, 0, 0, 1])


@pytest.mark.parametrize("dtype", ["str", object, "string[pyarrow]"])
@pytest.mark.parametrize("words", [[], ["Exempt"], ["n/a", "", "it's unknown"]])
def test_numbers_as_text_are_numbers(assert_everything_predicts, dtype, words):
    scores = np.random.default_rng(0).integers(550, 800, 400).tolist()
    y = [int(score >= 650) for score in scores] + [1] * len(words)
    text = pd.DataFrame({"score": scores + words}, dtype=dtype)
    clean = pd.DataFrame({"score": scores + [np.nan] * len(words)})
    tree = free().fit(text, y)
    assert tree.to_text() == free().fit(clean, y).to_text()
    new = pd.DataFrame({"score": ["450", "601.5", "900", *words]})
    assert_everything_predicts(tree, new, [0, 0, 1] + [1] * len(words))
    with pytest.raises(ValueError, match=r"'score' must hold numbers.*'thin file'"):
        tree.predict(pd.DataFrame({"score": ["thin file"]}))


@pytest.mark.parametrize("cell", ["1,200", "$90", "45%", ">60"])
def test_a_formatted_number_is_refused_and_not_taken_for_missing(cell):
    X = pd.DataFrame({"income": [*map(str, range(100)), cell]})
    with pytest.raises(ValueError, match="'income' must hold numbers"):
        free().fit(X, np.arange(101) % 2)


@pytest.mark.parametrize(
    "codes",
    [
        [f"{code:05}" for code in range(2900, 2960)],
        pd.Categorical(map(str, range(60))),
        [*map(str, range(36, 50)), "<20%", "20%-<30%", "30%-<36%", "50%-60%", ">60%", "Exempt"],
    ],
)
def test_codes_stay_categories(codes):
    X, y = pd.DataFrame({"code": codes}), np.arange(len(codes)) % 2
    tree = free(min_samples_leaf=1, max_depth=1).fit(X, y)
    assert tree.score(X, y) == 1


def test_probabilities_under_a_limit_are_the_leaves_rates(applicants):
    X, y, S = applicants(0, 3000)
    tree = free(max_gap=0.02, approval_rate=0.3).fit(X, y, None, S)
    rates = pd.Series(y).groupby(tree.apply(X)).transform("mean")
    overruled = np.where(tree.predict(X) == 1, rates < 0.5, rates > 0.5)
    assert overruled.mean() > 0.1
    for model in (tree, FFTreeClassifier.from_json(tree.to_json())):
        assert model.predict_proba(X)[:, 1] == pytest.approx(rates.to_numpy(), abs=1e-8)
        marked = {node.id for node in model.nodes_ if node.is_overruled}
        assert marked == set(tree.apply(X)[overruled])
        assert model.to_text().count("overruled") == len(marked)


@pytest.mark.parametrize(
    "model", [free(), FFForestClassifier(n_estimators=5, delta=None, random_state=0)], ids=repr
)
def test_probabilities_under_a_limit_beat_a_constant_on_new_rows(applicants, model):
    model.set_params(max_gap=0.02, approval_rate=0.15)
    X, y, S = applicants(0, 3000)
    new, outcomes, _ = applicants(1, 3000)
    probabilities = model.fit(X, y, None, S).predict_proba(new)[:, 1]
    assert probabilities.mean() == pytest.approx(outcomes.mean(), abs=0.03)
    assert brier_score_loss(outcomes, probabilities) < 0.95 * outcomes.var()
