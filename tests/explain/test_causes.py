from datetime import date

import numpy as np
import pandas as pd
import pytest
from explain.lending import CHANGE, changed, compared, decided, is_later
from scipy.special import expit

from fftree.explain.attribution import Decomposition
from fftree.simulate import FEATURES, MixShift, Penalty, RuleChange

TENURE_RULE = RuleChange(CHANGE, "years_in_job", below=2)


def redecided(chance, seed=0):
    table = decided(seed=seed)
    return table.assign(approved=np.random.default_rng(9).random(len(table)) < chance(table))


@pytest.mark.parametrize(
    ("event", "cause", "feature"),
    [
        (TENURE_RULE, "rules", "years_in_job"),
        (MixShift(CHANGE, "Black", "score", -45), "mix", "score"),
        (MixShift(CHANGE, "Black", "dti", 8), "mix", "dti"),
        (Penalty(CHANGE, "Black", 0.25), "unexplained", ""),
    ],
)
@pytest.mark.parametrize("seed", range(5))
def test_the_planted_cause_is_the_main_one(event, cause, feature, seed):
    comparison, split = compared(decided([event], seed, per_day=250))
    assert (split.main.cause, split.main.feature) == (cause, feature)
    assert split.main.contribution / split.gap.change > 0.7
    assert sum(row["contribution"] for row in split.causes()) == pytest.approx(
        split.gap.change, abs=1e-12
    )
    assert bool(changed(comparison)) == (cause == "rules")


def test_contributions_match_the_true_chances_averaged_over_both_orders():
    table = decided([TENURE_RULE, MixShift(CHANGE, "Black", "score", -40)], per_day=600)
    old = np.where((table["score"] >= 640) & (table["dti"] <= 43), 0.96, 0.05)
    new = old * (table["years_in_job"] >= 2)

    def gap(chance, rows):
        means = pd.Series(chance)[rows].groupby(table["race"]).mean()
        return means["Black"] - means["White"]

    sides = ~is_later(table), is_later(table)
    rules = np.mean([gap(new, rows) - gap(old, rows) for rows in sides])
    mix = np.mean([gap(chance, sides[1]) - gap(chance, sides[0]) for chance in (old, new)])
    totals = [share.contribution for share in compared(table)[1].totals]
    assert totals == pytest.approx([mix, rules, 0], abs=0.012)


@pytest.mark.parametrize("seed", range(8))
def test_nothing_planted_changes_no_rule_and_lists_the_standing_ones(seed):
    comparison, _ = compared(decided(seed=seed, per_day=100))
    assert not changed(comparison)
    assert {rule.clause.split(" are ")[0] for rule in comparison.rules} == {
        "applicants with score under 640",
        "applicants with dti over 43",
    }


@pytest.mark.parametrize(("old", "new"), [(620, 660), (660, 620)])
@pytest.mark.parametrize("shape", ["knock-out", "with a scorecard", "blurred"])
@pytest.mark.parametrize("seed", range(3))
def test_a_moved_cut_off_is_reported_as_that(shape, old, new, seed):
    def chance(table):
        margin = table["score"] - np.where(is_later(table), new, old)
        if shape == "blurred":
            return expit((margin + 0.5) / 3) * 0.9
        if shape == "knock-out":
            return np.where(margin >= 0, 0.9, 0.02)
        return (margin >= 0) * expit(1.5 + (table["score"] - 700) / 80 - (table["dti"] - 31) / 8)

    table = redecided(chance, seed)
    [rule] = changed(compared(table)[0])
    assert rule.kind == "moved"
    if shape == "blurred":  # by 3 points, and it is found no more exactly than that
        assert (rule.before, rule.after) == pytest.approx((old, new), abs=3)
        return
    assert rule.clause == f"the cut-off on score has moved from {old} to {new}"
    assert rule.people == (is_later(table) & table["score"].between(620, 659)).sum()
    assert np.sign(rule.flipped) == np.sign(old - new)


def test_a_ceiling_moves_too():
    table = redecided(lambda t: 0.9 * (t["dti"] <= np.where(is_later(t), 38, 43)))
    [rule] = changed(compared(table)[0])
    assert rule.clause == "the cut-off on dti has moved from 43 to 38"


@pytest.mark.parametrize(
    ("is_denied", "kind", "clause"),
    [
        (lambda t: is_later(t) & (t["purpose"] == "car"), "added", "purpose “car” are denied"),
        (
            lambda t: ~is_later(t) & (t["housing"] == "rent"),
            "removed",
            "housing “rent” are no longer denied",
        ),
        (lambda t: is_later(t) & t["income"].isna(), "added", "income not reported are denied"),
        (
            lambda t: is_later(t) & (t["housing"] == "rent") & (t["years_in_job"] < 3),
            "added",
            "years in job under 3 and housing “rent” are denied",
        ),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_rules_are_put_in_words(is_denied, kind, clause, seed):
    table = decided(seed=seed)
    table["income"] = table["income"].mask(table.index % 9 == 0)
    flipped = (is_denied(table) & table["approved"]).sum()
    table["approved"] &= ~is_denied(table)
    [rule] = changed(compared(table)[0])
    assert rule.kind == kind
    words = rule.clause.removeprefix("applicants with ")
    assert sorted(words.split()) == sorted(clause.split())
    if kind == "added":
        assert rule.flipped == pytest.approx(-flipped, rel=0.12)


@pytest.mark.parametrize("seed", range(3))
def test_a_rule_is_not_blamed_on_a_feature_that_travels_with_it(seed):
    table = decided([RuleChange(CHANGE, "income", below=45_000)], seed)
    table["savings"] = table["income"] * np.random.default_rng(0).lognormal(0, 0.15, len(table))
    [rule] = changed(compared(table, ("savings", *FEATURES))[0])
    assert rule.clause == "applicants with income under 45,000 are denied"


def test_a_stricter_standard_for_everyone_names_no_feature():
    def chance(t):
        points = (t["score"] - 700) / 55 - (t["dti"] - 31) / 9 + np.log(t["income"] / 6e4) / 0.45
        return expit(1.5 + points - 1.2 * is_later(t))

    rule = changed(compared(redecided(chance))[0])[0]
    assert rule.features == () and "less often across the board" in rule.clause


@pytest.mark.parametrize("seed", range(3))
def test_a_penalty_stays_unexplained_beside_a_close_stand_in_for_the_group(seed):
    table = decided([Penalty(CHANGE, "Black", 0.3)], seed)
    table["area"] = 2.5 * (table["race"] == "Black") + np.random.default_rng(0).normal(
        size=len(table)
    )
    comparison, split = compared(table, ("area", *FEATURES))
    assert split.main.cause == "unexplained" and not changed(comparison)
    assert "approved less often, other things being equal" in split.sentence()


def test_the_sentence_dates_the_rule_itself_and_uses_the_lenders_words():
    table = decided([RuleChange(date(2026, 3, 9), "years_in_job", below=2)], per_day=300)
    words = {"words": {"years_in_job": "{} years in their job"}}
    sentence = compared(table, surrogate=words)[1].sentence(since=CHANGE)
    assert sentence.startswith(
        "Since 9 March 2026, applicants with under 2 years in their job are denied. That explains "
    )


def test_sampling_error_is_shared_out_and_not_called_unexplained():
    comparison, split = compared(decided([TENURE_RULE]))
    fuller = Decomposition.of(split.gap._replace(gap_after=split.gap.gap_after - 0.04), comparison)
    assert sum(share.contribution for share in fuller.contributions) == pytest.approx(
        fuller.gap.change, abs=1e-12
    )
    assert abs(fuller.contributions[-1].contribution - split.contributions[-1].contribution) < 0.015


def test_the_waterfall_runs_from_the_old_gap_to_the_new():
    split = compared(decided([TENURE_RULE]))[1]
    bars = pd.DataFrame(split.bars())
    assert bars["start"].iloc[0] == split.gap.gap_before
    assert bars["end"].iloc[-1] == pytest.approx(split.gap.gap_after)
    assert (bars["end"] - bars["start"]).tolist() == pytest.approx(bars["contribution"].tolist())


def test_chance_gets_no_cause():
    split = compared(decided())[1]
    assert split.main is None and split.sentence().startswith("No clear cause")


def test_a_feature_that_the_baseline_lacks_hides_no_rule():
    table = decided([TENURE_RULE])
    table["amount"] = table["amount"].where(is_later(table))
    table["market_rate"] = 5.0 + is_later(table)
    assert compared(table, ("market_rate", *FEATURES))[1].main.feature == "years_in_job"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda t: t.assign(approved=True),
        lambda t: t.assign(approved=~is_later(t)),
        lambda t: t.assign(score=np.nan, purpose=None, dti=1.0),
        lambda t: t.assign(score=t["score"] * 1e300, dti=t["dti"] * 1e-300),
        lambda t: t.assign(purpose=t["application_id"]),
        lambda t: t.assign(**dict.fromkeys(FEATURES, np.nan)),
        lambda t: t[t.index % 120 == 0],
    ],
)
@pytest.mark.filterwarnings("error")
def test_degenerate_rows_still_add_up(spoil):
    split = compared(spoil(decided()))[1]
    assert sum(row["contribution"] for row in split.causes()) == pytest.approx(
        split.gap.change, abs=1e-12
    )
    assert {row["cause"] for row in split.causes()} == {"mix", "rules", "unexplained"}
