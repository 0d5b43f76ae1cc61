import numpy as np
import pytest
from explain.lending import START, as_rows, config, decided, stored
from fairlearn.metrics import MetricFrame, selection_rate
from sklearn.metrics import roc_auc_score

from fftree.explain import assembly
from fftree.explain.alternatives import find_alternatives
from fftree.explain.fair import retrain
from fftree.explain.faithful import describe_lender
from fftree.explain.groups import tenth
from fftree.results.explanation import Unavailable
from fftree.rows import Rows
from fftree.simulate import FEATURES, RuleChange
from fftree.tree import FFTreeClassifier

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def table():
    return decided([RuleChange(START, "years_in_job", below=2)], per_day=220)


@pytest.fixture(scope="module")
def lender(table):
    return stored(describe_lender, config(), as_rows(table))


def candidate(found):
    return next((tree for tree in found.frontier if tree.is_candidate), None)


def test_figures_come_from_held_out_rows_and_equal_fairlearns(table):
    rows = as_rows(table)
    fair = stored(retrain, config(), rows).fair
    held_out = rows.where(tenth(rows) >= 7)
    predicted = fair.policy.approves(held_out.features)
    rates = MetricFrame(
        metrics=selection_rate,
        y_true=held_out.approved,
        y_pred=predicted,
        sensitive_features=held_out.groups["race"],
    ).by_group
    groups = fair.groups.query("attribute == 'race'").set_index("group")
    assert groups["ratio"].to_dict() == pytest.approx((rates / rates["White"]).to_dict())
    assert fair.agreement == (predicted == held_out.approved).mean()
    assert (groups["gains"] - groups["loses"]).sum() == predicted.sum() - held_out.approved.sum()


def test_held_out_rows_decide_nothing(table):
    rows = as_rows(table)
    flipped = Rows(rows.frame.assign(approved=rows.approved ^ (tenth(rows) >= 7)))
    one, other = (stored(find_alternatives, config(), each) for each in (rows, flipped))
    assert candidate(one).scores.policy == candidate(other).scores.policy
    assert candidate(one).scores.agreement == pytest.approx(1 - candidate(other).scores.agreement)


def test_the_rule_behind_a_gap_ranks_first(lender):
    ranked = lender.tree.ranked_rules.query("group == 'Black'")
    assert ranked["rule"].iloc[0] == "years in job under 2"
    assert ranked["share_of_gap"].iloc[0] > 0.8
    groups = lender.scores.groups.set_index("group")
    assert ranked["contribution"].sum() == pytest.approx(groups.loc["Black", "gap"], abs=0.005)
    assert lender.scores.agreement > 0.95 > 0.7 > lender.scores.guess_agreement


def test_nodes_share_out_their_people(lender):
    nodes = lender.tree.nodes
    for node in (node for node in nodes if node.children):
        assert node.people == sum(nodes[child].people for child in node.children)
    by_node = lender.tree.node_groups.query("attribute == 'sex'").groupby("node")
    assert by_node["people"].sum().tolist() == [node.people for node in nodes]


def test_a_proxy_both_reveals_and_drives(table):
    noise = np.random.default_rng(0).normal(size=len(table))
    table = table.assign(unused=(table["race"] == "Black") + noise / 2)
    found = stored(describe_lender, config(), as_rows(table, (*FEATURES, "unused")))
    [proxy] = found.proxies.to_dict("records")
    assert (proxy["group"], proxy["feature"]) == ("Black", "years_in_job")
    both = table[table["race"].isin(["Black", "White"])]
    area = roc_auc_score(both["race"] == "Black", both["years_in_job"] < 2)
    assert proxy["reveals"] == pytest.approx(area, abs=0.02)


def test_a_pair_can_reveal_what_neither_feature_does(table):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, len(table)))
    b = np.where(table["race"] == "Black", np.sign(a) * abs(b), b)
    table = table.assign(a=a, b=b, approved=a + b + rng.normal(size=len(table)) > 0)
    found = stored(describe_lender, config(), as_rows(table, ("a", "b", "dti")))
    [proxy] = found.proxies.to_dict("records")
    assert {proxy["feature"], proxy["second_feature"]} == {"a", "b"}


def test_no_gap_needs_no_candidate():
    found = stored(find_alternatives, config(), as_rows(decided()))
    assert candidate(found) is None and "clearly approved less often" in found.why_none


@pytest.mark.parametrize(
    "criteria", [["equalized_odds"], ["sufficiency"], ["demographic_parity", "predictive_parity"]]
)
def test_the_criteria_and_limits_come_from_the_configuration(table, criteria):
    settings = {"criteria": criteria, "delta": 0.15, "max_depth": 4, "max_gap": 0.1}
    fair = stored(retrain, config(surrogate=settings), as_rows(table)).fair
    tree = FFTreeClassifier.from_json(fair.policy.tree_json)
    gaps = [gap for node in tree.nodes_ for gap in node.gaps if gap.criterion in criteria]
    assert {gap.criterion for gap in gaps} == set(criteria) and tree.get_depth() <= 4
    assert not any(gap.value > 0.15 for gap in gaps)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda t: t[:100], "needs 150 applications"),
        (lambda t: t.assign(approved=False), "same result"),
        (lambda t: t.assign(approved=t.index % 3 > 0), "say too little"),
        (lambda t: t.assign(**dict.fromkeys(FEATURES, np.nan)), "say too little"),
    ],
)
def test_a_tree_that_cannot_explain_says_why(table, spoil, reason):
    rows = as_rows(spoil(table[:4000]))
    assert reason in assembly.why_not_faithful(stored(retrain, config(), rows).faithful)
    found = stored(find_alternatives, config(), rows)
    assert isinstance(found, Unavailable) or candidate(found) is None
