import numpy as np
import pandas as pd
import pytest

from benchmarks.alternatives import (
    FEATURES,
    RULES,
    applications,
    as_rows,
    candidate,
    is_removal,
    lender,
    settings,
)
from fftree.errors import DataError
from fftree.explain import assembly
from fftree.explain.alternatives import find_alternatives
from fftree.explain.fair import todays_policy
from fftree.explain.trees import Applicants

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

REFERENCES = {"race": "White"}
BETTER = {"score": 1, "dti": -1, "income": 1, "tenure": 1, "inquiries": -1, "bankrupt": -1}


def search(table, **changes):
    return find_alternatives(settings(**changes), as_rows(table), references=REFERENCES)


def inferred(table, **changes):
    return todays_policy(settings(**changes), Applicants.of(as_rows(table), REFERENCES))


def graded_lender(seed, lower_incomes=0.7):
    """No one rule makes its gap: it weighs income, which is lower in one group."""
    rng = np.random.default_rng(seed)
    table = applications(rng, 8000, "none")
    table["income"] = (
        table["income"] * np.exp(-lower_incomes * (table["race"] == "Black"))
    ).round()
    merit = (
        (table["score"] - 650) / 25 - (table["dti"] - 32) / 8 + 2 * np.log(table["income"] / 6e4)
    )
    return table.assign(approved=(merit + rng.logistic(size=8000) > 0) & (table["bankrupt"] == 0))


def reversals(approves, table, seed=0):
    """Pairs in which the better applicant is denied and the worse approved, on any values."""
    rng = np.random.default_rng(seed)
    worse = table[FEATURES].apply(lambda column: rng.permutation(column.to_numpy()))
    worse = worse.astype(table[FEATURES].dtypes).astype({"housing": "category"})
    worse["dti"] *= rng.choice([1, 1, -1, 5], len(worse))
    worse["income"] = worse["income"].mask(rng.random(len(worse)) < 0.1)
    before, count = approves(worse), 0
    for name, direction in BETTER.items():
        step = rng.exponential(table[name].std(), len(worse)) * rng.choice(
            [0.01, 1, 10], len(worse)
        )
        count += (before & ~approves(worse.assign(**{name: worse[name] + direction * step}))).sum()
    assert 0.1 < before.mean() < 0.9
    return count


@pytest.mark.parametrize(("rule", "seed"), list(zip(2 * list(RULES)[:-1], range(8), strict=True)))
def test_the_candidate_removes_the_planted_rule_and_is_monotone(rule, seed):
    table = lender(seed + 3, rule, 5000)
    found = candidate(table)
    assert is_removal(found, table, rule)
    assert found.predict(table).mean() == pytest.approx(table["approved"].mean(), abs=0.015)
    assert reversals(found.predict, table, seed) == 0


def test_every_alternative_is_monotone_and_denies_every_bankrupt():
    table = graded_lender(0)
    found = search(table, columns={"features": FEATURES, "controls": ["income"]})
    assert sum(each.kind == "tree" for each in found.frontier) >= 3
    features = as_rows(table).features
    for each in found.frontier:
        assert reversals(each.scores.policy.approves, table) == 0
        assert not each.scores.policy.approves(features.assign(bankrupt=1.0)).any()


def test_a_tree_is_put_forward_only_where_no_edit_will_do():
    table = graded_lender(0)
    assert candidate(table).change.startswith("Take income out of the scorecard")
    tree = candidate(table, settings(columns={"features": FEATURES, "controls": ["income"]}))
    assert tree.change.startswith("Decide those who pass the knock-outs by a tree")
    assert reversals(tree.predict, table) == 0


@pytest.mark.parametrize(("name", "worse"), [("bankrupt", 1.0), ("score", 560.0), ("dti", 60.0)])
def test_a_rule_on_a_credit_factor_is_never_dropped(name, worse):
    table = lender(0, "none", 5000)
    is_hit = (table["race"] == "Black") & (table.index % 3 == 0)
    table = table.assign(**{name: table[name].mask(is_hit, worse)})
    found = search(table.assign(approved=table["approved"] & ~is_hit))
    features = as_rows(table[is_hit]).features
    assert not any(each.scores.policy.approves(features).any() for each in found.frontier)
    assert not any(each.is_candidate for each in found.frontier)
    assert "knock-outs" in found.why_none


def test_a_gap_that_the_features_do_not_carry_is_put_down_to_exceptions():
    table = lender(0, "none", 5000)
    is_hit = (table["race"] == "Black") & (table.index % 4 == 0)
    found = candidate(table.assign(approved=table["approved"] & ~is_hit))
    assert found.change.startswith("Follow today's rules without exceptions")


def test_nothing_is_put_forward_where_the_features_say_little():
    table = lender(0, "none", 5000)
    chance = np.where(table["race"] == "Black", 0.5, 0.75) + (table["score"] - 700) / 1000
    found = search(table.assign(approved=np.random.default_rng(0).random(5000) < chance))
    assert "say too little" in found.why_none


def test_directions_are_inferred_unless_they_are_given():
    table = lender(1, "none", 8000)
    assert inferred(table).directions == {"score": 1, "dti": -1, "income": 1, "bankrupt": -1}
    policy = inferred(table, surrogate={"monotone": {"income": -1, "amount": 0}})
    assert (policy.directions["income"], policy.directions["amount"]) == (-1, 0)
    assert "income" not in {term.feature for term in policy.scorecard}


def test_a_score_may_run_the_other_way():
    table = lender(0, "low tail", 5000)
    found = candidate(table.assign(score=1000 - table["score"]))
    assert "lower the cut-off on score from" in found.change


def test_the_headline_names_the_group_furthest_behind_however_small():
    table = lender(0, "low tail", 5000)
    is_few = table.index % 35 == 0
    table = table.assign(race=table["race"].mask(is_few, "Pacific"))
    table = table.assign(dti=table["dti"].mask(is_few & (table.index % 2 == 0), 70))
    table["approved"] &= table["dti"] < 70
    found = assembly.alternatives(settings(), search(table), None, None)
    assert found.candidate.groups.sort_values("gap")["group"].iloc[0] == "Pacific"
    assert "the widest gap left is for Pacific applicants" in found.summary


def test_applications_are_read_as_a_snapshot_is():
    table = lender(0, "low tail", 5000)
    table["approved"] &= table["housing"] != "shared"
    found = candidate(table)
    typed = pd.DataFrame(
        {
            "SCORE": table["score"].astype(int).astype(str),
            "dti": table["dti"].map("{}%".format),
            "housing": " " + table["housing"].str.upper(),
            "bankrupt": table["bankrupt"] > 0,
        }
    ).set_axis(table.index[::-1])
    assert (found.predict(typed) == found.predict(table)).all()
    assert not found.predict(table.assign(score=np.nan)).any()
    assert found.predict(table[:0]).tolist() == []
    with pytest.raises(DataError, match="no column 'dti'"):
        found.predict(table.drop(columns="dti"))
