"""The estimators say when a split finds a group through another column."""

import numpy as np
import pandas as pd
import pytest

from fftree.tree import ConstraintWarning, FFForestClassifier, FFTreeClassifier


@pytest.fixture(scope="module")
def titled():
    random = np.random.default_rng(0)
    sex = pd.Series(random.choice(["f", "m"], 3000), name="sex")
    title = np.where((sex == "f") & (random.random(3000) < 0.7), "Mrs", "Dr")
    X = pd.DataFrame({"score": random.normal(0.5 * (sex == "m")), "title": title})
    return X, X["score"] + random.normal(0, 0.5, 3000) > 0.2, sex


@pytest.mark.parametrize(
    "model", [FFTreeClassifier(), FFForestClassifier(n_estimators=8, random_state=0)], ids=repr
)
def test_a_limit_that_is_met_through_a_stand_in_warns(titled, model):
    X, y, sex = titled
    with pytest.warns(ConstraintWarning, match="'title' for 'sex'"):
        model.set_params(delta=None, max_gap=0.01).fit(X, y, None, sex)
    assert {one.feature for one in model.stand_ins_} == {"title"}


def test_the_flag_is_on_the_split_and_in_its_exports(titled):
    X, y, sex = titled
    tree = FFTreeClassifier(delta=None, max_depth=1, reference="m")
    assert tree.fit(X, y, None, sex).stand_ins_ == ()
    tree = FFTreeClassifier.from_json(tree.fit(X[["title"]], y, None, sex).to_json())
    assert [node.stands_in_for for node in tree.nodes_] == [(("sex", "f"),), (), ()]
    assert all("title stands in for sex" in text for text in (tree.to_text(), tree.to_svg()))
