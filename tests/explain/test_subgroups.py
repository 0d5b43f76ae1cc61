import numpy as np
import pytest
from explain.lending import REFERENCES, START, as_rows, config, decided

from fftree.explain.file_review import pair_files
from fftree.explain.groups import tenth
from fftree.explain.subgroups import worst_subgroups
from fftree.simulate import Penalty


@pytest.mark.parametrize(
    ("inside", "rule"),
    [
        (lambda t: t["branch"] == "East", "branch “East”"),
        (
            lambda t: (t["purpose"] == "debt") & (t["housing"] == "rent"),
            "purpose “debt” and housing “rent”",
        ),
    ],
)
def test_the_subgroup_with_a_planted_gap_is_confirmed_on_held_out_rows(inside, rule):
    table = decided(per_day=400)
    table["approved"] &= ~(inside(table) & (table["race"] == "Black") & (table.index % 3 > 0))
    rows = as_rows(table)
    found = worst_subgroups(config(), rows, REFERENCES).iloc[0]
    assert found["group"] == "Black" and found["is_confirmed"]
    assert sorted(found["rule"].split(" and ")) == sorted(rule.split(" and "))
    held_out = table[table["application_id"].isin(rows.ids[tenth(rows) >= 5])]
    rates = held_out[inside(held_out)].groupby("race")["approved"].mean()
    assert found["gap"] == pytest.approx(rates["Black"] - rates["White"])


@pytest.mark.parametrize("seed", range(5))
def test_no_subgroup_is_confirmed_by_chance(seed):
    table = decided(seed=seed)
    table["approved"] = np.random.default_rng(seed + 50).random(len(table)) < 0.7
    assert not worst_subgroups(config(), as_rows(table), REFERENCES)["is_confirmed"].any()


def test_pairs_are_a_denied_member_and_a_like_approved_reference_applicant():
    table = decided([Penalty(START, "Black", 0.2)])
    pairs, sizes = pair_files(config(), as_rows(table), REFERENCES)
    pairs, by_id = pairs[pairs["group"] == "Black"], table.set_index("application_id")
    denied, approved = by_id.loc[pairs["denied_id"]], by_id.loc[pairs["approved_id"]]
    assert len(pairs) == sizes.set_index("group").loc["Black", "pairs"] == 50
    assert (denied["race"] == "Black").all() and not denied["approved"].any()
    assert (approved["race"] == "White").all() and approved["approved"].all()
    assert approved.index.is_unique and pairs["denied: score"].tolist() == denied["score"].tolist()
    assert ((denied["score"] >= 640) & (denied["dti"] <= 43)).all()
    assert np.median(abs(denied["score"].to_numpy() - approved["score"].to_numpy())) < 5
