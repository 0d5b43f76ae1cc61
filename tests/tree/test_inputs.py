"""Tables as users have them, and scikit-learn's conventions."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from fftree.tree import FFForestClassifier, FFTreeClassifier

pytestmark = pytest.mark.filterwarnings("ignore::fftree.tree.ConstraintWarning")


def exact(**options):
    return FFTreeClassifier(delta=None, min_samples_leaf=1, **{"max_depth": None, **options})


def decimals(column):
    return [None if pd.isna(value) else Decimal(str(value)) for value in column]


FORMS = {
    "nullable": lambda X: X.convert_dtypes(),
    "arrow-backed": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "arrow table": pa.Table.from_pandas,
    "objects": lambda X: X.astype(object),
    "objects with NA": lambda X: X.convert_dtypes().astype(object),
    "category": lambda X: X.astype(
        {"purpose": pd.CategoricalDtype(["z", "other", "it's", "home", "car"])}
    ),
    "dictionary": lambda X: X.assign(
        purpose=pd.arrays.ArrowExtensionArray(pa.array(X["purpose"]).dictionary_encode())
    ),
    "small types": lambda X: X.astype({"score": "uint16", "years": "float32"}),
    "decimals": lambda X: X.assign(years=decimals(X["years"])),
    "arrow decimals": lambda X: X.assign(
        years=pd.arrays.ArrowExtensionArray(pa.array(decimals(X["years"])))
    ),
    "odd index": lambda X: X.set_axis([7] * len(X)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_of_a_table_gives_the_same_tree_and_predictions(applicants, form):
    X, y, S = applicants(0, 1500)
    expected = FFTreeClassifier(delta=0.2).fit(X, y, sensitive_features=S)
    tree = FFTreeClassifier(delta=0.2).fit(form(X), y, sensitive_features=S.convert_dtypes())
    assert tree.to_json() == expected.to_json()
    assert (expected.apply(form(X)) == expected.apply(X)).all()


def test_columns_are_matched_by_name_and_arrays_by_position(applicants):
    X, y, _ = applicants(0)
    tree = exact(max_depth=5).fit(X, y)
    for other in (X.iloc[:, ::-1].assign(extra=1), X.to_numpy(), X.to_numpy().tolist()):
        assert (tree.apply(other) == tree.apply(X)).all()
    with pytest.raises(ValueError, match=r"lacks the columns \['dti'\]"):
        tree.predict(X.drop(columns="dti"))
    with pytest.raises(ValueError, match="'score' must hold numbers"):
        tree.predict(X.assign(score="n/a"))


@settings(max_examples=60)
@given(values=st.lists(st.floats(allow_subnormal=False), min_size=2, max_size=30, unique=True))
def test_any_floats_can_be_told_apart(values):
    x = np.unique(values)
    x = x[x != np.finfo(float).max]  # No finite threshold parts it from infinity.
    y = np.arange(len(x)) % 2
    tree = exact().fit(x[:, None], y)
    assert (FFTreeClassifier.from_json(tree.to_json()).predict(x[:, None]) == y).all()


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint64"])
def test_rows_land_where_training_counted_them_on_awkward_numbers(dtype):
    random, n = np.random.default_rng(0), 40_000
    X = np.c_[
        random.lognormal(10, 4, n).clip(max=9e18),
        random.lognormal(5, 1, n) * (random.random(n) < 0.03),
        2.0**62 + 1024 * random.integers(5000, size=n),
        random.geometric(0.05, n),
    ].astype(dtype)
    y = (np.median(X, axis=0) < X).sum(axis=1) + random.normal(size=n) > 1.5
    if dtype.startswith("float"):
        X[::50], X[1::50], X[2::50, 0] = np.inf, -np.inf, np.nan
    tree = exact(max_depth=8).fit(X, y)
    counts = np.bincount(tree.apply(X), minlength=len(tree.nodes_))
    assert counts.tolist() == [node.n * node.is_leaf for node in tree.nodes_]
    assert tree.get_n_leaves() > 50


def test_a_value_too_rare_for_the_binning_sample_gets_its_threshold():
    x = np.arange(300_000) % 10 * 2
    x[[5, 77]] = 7
    assert (exact().fit(x[:, None], x == 7).predict([[6], [7], [8]]) == [0, 1, 0]).all()


@pytest.mark.parametrize(
    ("draw", "cut"),
    [
        (lambda random: random.integers(300, 851, 20_000), "660"),
        (lambda random: random.normal(690, 60, 20_000).round(), "620"),
        (lambda random: random.uniform(0, 1, 20_000), "0.43"),
        (lambda random: random.lognormal(11, 0.6, 20_000), "50000"),
        (lambda random: random.integers(0, 40, 500), "2"),
    ],
)
def test_a_round_cut_off_is_found_as_it_was_written(draw, cut):
    x = draw(np.random.default_rng(0))
    tree = exact().fit(pd.DataFrame({"x": x}), x >= float(cut))
    assert [leaf.text for leaf in tree.leaves_] == [f"x < {cut}", f"x >= {cut}"]


def test_unseen_and_missing_values_follow_the_larger_side():
    for labels in ([0, 1, 1], [1, 0, 0]):
        y = np.repeat(labels, 10)
        words = exact().fit(pd.DataFrame({"x": np.repeat(list("abc"), 10)}), y)
        assert words.predict(pd.DataFrame({"x": ["a", "new", None]})).tolist() == labels
        counts = exact().fit(np.repeat([[1], [2], [3]], 10, axis=0), y)
        assert counts.predict([[1], [9], [np.nan]]).tolist() == labels


def test_many_categories_are_split_as_sets_and_the_rarest_are_pooled():
    codes = np.r_[np.repeat(np.arange(200), 5), np.arange(200, 600)]
    X, y = pd.DataFrame({"zip": pd.Categorical(codes)}), (codes % 3 == 0) | (codes >= 200)
    tree = exact().fit(X, y)
    assert tree.get_n_leaves() == 2
    for same in (X, X.astype(float), X.astype(str)):
        assert (tree.predict(same) == y).all()


def test_huge_integers_stay_distinct_as_groups_and_categories():
    ids = np.tile([2**62, 2**62 + 1], 20)
    tree = exact().fit(pd.DataFrame({"x": pd.Categorical(ids)}), ids % 2, None, ids[::-1])
    assert tree.gaps_[0].groups == (2**62, 2**62 + 1)
    assert tree.gaps_[0].value == 1
    for numbers in (ids, pd.array(ids, dtype="Int64"), ids.astype(object)):
        with pytest.raises(ValueError, match="too large to tell apart"):
            exact().fit(pd.DataFrame({"x": numbers}), ids % 2)


def test_sensitive_columns_are_never_split_on(applicants):
    X, _, S = applicants(0)
    y = (S["sex"] == "f") | (S["race"] == "c")
    tree = exact().fit(X.assign(sex=S["sex"] == "f", origin=S["race"]), y, sensitive_features=S)
    assert tree.excluded_features_ == ("sex", "origin")
    assert (tree.predict(X) == exact().fit(X, y).predict(X)).all()
    array = np.c_[X["score"], y]
    assert exact().fit(array, y, sensitive_features=array[:, 1]).feature_importances_[1] == 0
    assert exact().fit(S, y, sensitive_features=S).get_n_leaves() == 1
    numbered = exact().fit(pd.DataFrame(X.to_numpy()), y, None, pd.DataFrame(S.to_numpy()))
    assert numbered.excluded_features_ == ()


@pytest.mark.parametrize("dtype", [object, "str", "category", "string[pyarrow]"])
def test_empty_groups_are_unknown(dtype):
    groups = pd.Series(["a", "a", "b", None, "", "Unknown"], dtype=dtype, name="race")
    root = exact().fit(np.zeros((6, 1)), [0, 1, 1, 0, 1, 1], None, groups).nodes_[0]
    assert root.groups == {"race": {"Unknown": (1, 2), "a": (1, 1), "b": (0, 1)}}


@pytest.mark.parametrize("options", [{"delta": 0.2}, {"delta": None, "max_gap": 0.05}])
def test_rows_of_no_weight_might_as_well_be_absent(applicants, options):
    X, y, S = applicants(0, 900)
    weights = np.tile([0, 1, 2.5], 300)
    X.loc[::3, "score"], X.loc[::3, "purpose"], S.loc[::3, "race"] = 655, "boat", "z"
    kept = weights > 0
    with_zeros = FFTreeClassifier(**options).fit(X, y, weights, S)
    without = FFTreeClassifier(**options).fit(X[kept], y[kept], weights[kept], S[kept])
    assert with_zeros.to_json() == without.to_json()


def test_any_two_labels_give_the_same_decisions(applicants):
    X, y, S = applicants(0)
    options = {"criteria": "equal_opportunity", "delta": 0.2}
    expected = FFTreeClassifier(**options).fit(X, y, None, S)
    for pair in (["denied", "approved"], [False, True], [3, 1]):
        labels = np.array(pair)
        tree = FFTreeClassifier(**options, pos_label=pair[1]).fit(X, labels[y], None, S)
        for model in (tree, FFTreeClassifier.from_json(tree.to_json())):
            assert (model.predict(X) == labels[expected.predict(X)]).all()
            assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == model.predict(X)).all()
    with pytest.raises(ValueError, match="pos_label"):
        FFTreeClassifier(**options).fit(X, np.where(y, "approved", "denied"), None, S)


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"criteria": ["parity"]}, {}, "Name one or more of"),
        ({"delta": -0.1}, {}, "'delta' parameter"),
        ({"max_gap": np.nan}, {}, "'max_gap' parameter is nan"),
        ({"max_depth": 2.5}, {}, "'max_depth' parameter is 2.5. Use a whole number from 1 or None"),
        ({"min_samples_leaf": None}, {}, "'min_samples_leaf' parameter"),
        ({"approval_rate": "same"}, {}, "'approval_rate' parameter .* or 'match'"),
        ({"criteria": None}, {}, "'criteria' parameter"),
        ({"delta": {"sex": 0.1}}, {}, "no entry for .'race'"),
        ({"delta": {"sexx": 0.1}}, {}, "has the key 'sexx'"),
        ({"criteria": "sufficiency", "max_gap": 0.1}, {}, "cannot limit 'sufficiency'"),
        ({"reference": {"race": "z"}}, {}, "reference 'z' of 'race'"),
        ({"exempt_groups": {"age": [1]}}, {}, "names 'age'"),
        ({"max_gap": 0.1}, {"sensitive_features": None}, "Pass sensitive_features"),
        ({}, {"sensitive_features": ["sex"]}, "one row for each"),
        ({}, {"sensitive_features": np.arange(1200)}, "1200 groups"),
        ({"max_gap": 0.1}, {"sensitive_features": np.arange(1200) % 99}, "Name a reference"),
        ({}, {"sample_weight": -np.ones(1200)}, "negative"),
        ({}, {"y": [None, "a", "b"] * 400}, "missing labels"),
        ({}, {"X": pd.DataFrame({"day": pd.date_range("2020", periods=1200)})}, "'day' holds"),
        ({}, {"X": pd.DataFrame(np.zeros((1200, 2)), columns=["a", "a"])}, "named 'a'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(applicants, options, change, message):
    X, y, S = applicants(0, 1200)
    with pytest.raises(ValueError, match=message):
        FFTreeClassifier(**options).fit(**{"X": X, "y": y, "sensitive_features": S, **change})


@pytest.mark.parametrize("name", FFForestClassifier().get_params())
def test_no_parameter_takes_just_anything(applicants, name):
    X, y, S = applicants(0)
    with pytest.raises(ValueError, match=f"{name}|seed"):
        FFForestClassifier(**{name: {"age": 1}}).fit(X, y, None, S)


@parametrize_with_checks([FFTreeClassifier(), FFForestClassifier(n_estimators=5)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_pipelines_and_searches_route_the_groups(applicants):
    X, y, S = applicants(0, 1000)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(FunctionTransformer(), FFTreeClassifier())
        search = GridSearchCV(pipeline, {"fftreeclassifier__delta": [0.1, 0.2]}, cv=2)
        routed = search.fit(X, y, sensitive_features=S).best_estimator_[-1]
    search = GridSearchCV(FFTreeClassifier(), {"delta": [0.1, 0.2]}, cv=2)
    passed = search.fit(X, y, sensitive_features=S).best_estimator_
    expected = FFTreeClassifier(delta=routed.delta).fit(X, y, sensitive_features=S).to_json()
    assert routed.to_json() == pickle.loads(pickle.dumps(passed)).to_json() == expected


@pytest.mark.parametrize(
    "model",
    [
        FFTreeClassifier(),
        FFTreeClassifier(delta=None, max_gap=0.02),
        FFForestClassifier(n_estimators=3, max_gap=0.02, max_depth=3, random_state=0),
    ],
    ids=repr,
)
def test_the_model_is_the_same_on_any_number_of_threads(applicants, model):
    X, y, S = applicants(0, 70_000)
    X["twin"] = X["score"]  # Ties must fall the same way.
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))

    def fit(n_jobs):
        fitted = sklearn.clone(model).set_params(n_jobs=n_jobs).fit(X, y, weights, S)
        return fitted.predict_proba(X).tobytes(), fitted.feature_importances_.tobytes()

    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(fit, [1, 2, 3]))) == 1


def test_it_imports_and_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    only_an_unusable_folder = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
    }
    code = "import numpy, fftree.tree.binning as b; print(b.count_codes(numpy.array([0, 0]), 1))"
    environment = os.environ | only_an_unusable_folder
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.stdout.strip() == b"[2 0]", done.stderr
