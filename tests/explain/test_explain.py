from datetime import date

import numpy as np
import pandas as pd
import pytest
from support import simulated_monitor, write_snapshot

from fftree import Monitor
from fftree.demo import write_demo
from fftree.jobs import run_locally
from fftree.periods import Span
from fftree.simulate import FEATURES, Penalty, RuleChange, simulate
from fftree.steps import explain as step
from fftree.steps.context import RunContext
from fftree.steps.measure import measure
from fftree.tree import FFTreeClassifier
from fftree.warehouse import open_warehouse

START = date(2026, 1, 1)
TENURE_RULE = RuleChange(date(2026, 4, 13), "years_in_job", below=2)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def loaded(folder, table, **changes):
    monitor = simulated_monitor(folder, table, **changes)
    monitor.ingest()
    return monitor


def true_changes(table, attribute, reference):
    """Each month's gaps less those of all the months before it, straight from the rows."""
    table = table[table["status"] != "withdrawn"]
    month = table["decided_at"].dt.strftime("%Y-%m-01")

    def gaps(rows):
        rates = (table["status"] == "approved")[rows].groupby(table[attribute].astype(str)).mean()
        return (rates - rates[reference]).drop(reference).rename({"Not given": "Unknown"})

    return {
        (period, group): change
        for period in month.unique()[1:]
        for group, change in (gaps(month == period) - gaps(month < period)).dropna().items()
    }


def sums(causes, attribute):
    own = causes[causes["attribute"] == attribute]
    return own.groupby(["period", "group"])["contribution"].sum().to_dict()


@pytest.mark.slow
@pytest.mark.parametrize("most_rows", [25_000, 400])
def test_contributions_add_up_to_the_change_in_the_full_counts(tmp_path, monkeypatch, most_rows):
    monkeypatch.setattr(step, "ROWS_PER_PERIOD", most_rows)
    table = simulate(START, 135, 60, events=[TENURE_RULE])
    table["race"] = table["race"].astype(str).mask(table.index % 900 == 0, "Rare")
    causes = loaded(tmp_path, table).explain().causes
    assert sums(causes, "race") == pytest.approx(true_changes(table, "race", "White"), abs=1e-12)
    assert set(causes["cause"]) == {"mix", "rules", "unexplained"}


@pytest.mark.slow
def test_the_demos_finding_tells_its_story(tmp_path):
    monitor = Monitor.from_toml(write_demo(tmp_path))
    monitor.ingest()
    measurement = monitor.measure()
    explanation = monitor.explain(measurement=measurement)
    [finding] = measurement.findings.query("kind == 'change' and state == 'open'")["id"]
    cause = explanation.finding_causes.set_index("id").loc[finding]
    assert cause["sentence"].startswith(
        "Since 3 September 2026, applicants with under 2 years in their job are denied. "
        "That explains"
    )
    assert cause["contribution"] / cause["change"] > 0.85
    assert not explanation.reasons and len(explanation.fits) == 24
    [change] = [rule for rule in explanation.comparison.rule_changes if rule.kind != "unchanged"]
    flipped = change.groups.set_index("group")["flipped_share"]
    assert flipped["Black"] < 3 * flipped["White"] < 0
    assert explanation.candidate.change.startswith(
        "Drop the rule that denies applicants with under 2 years in their job, and raise the "
        "cut-off on score from 640 to 66"
    )
    chosen = explanation.alternatives.frontier.query("is_candidate").iloc[0]
    assert chosen["worst_gap"] > chosen["lender_worst_gap"] / 2
    assert explanation.carried_over
    assert explanation.alternatives.frontier["bad_rate"].between(0.01, 0.2).all()


def test_a_finding_in_the_middle_of_a_period_names_a_penalty_as_unexplained(tmp_path):
    table = simulate(START, 115, 300, events=[Penalty(date(2026, 4, 13), "Hispanic", 0.4)])
    [cause] = loaded(tmp_path, table).explain().finding_causes.itertuples()
    assert cause.cause == "unexplained" and "Hispanic" in cause.sentence


def test_rhode_islands_trees_keep_its_knock_outs(tmp_path):
    monitor = Monitor.from_toml(write_demo(tmp_path, real=True))
    monitor.ingest()
    explanation = monitor.explain()
    as_filed = pd.read_csv(next((tmp_path / "snapshots").iterdir()))
    approves = explanation.fair.predict(as_filed)
    assert not approves[as_filed["debt_to_income_ratio"] == ">60%"].any()
    assert approves.mean() == pytest.approx(1 - as_filed["denied"].mean(), abs=0.015)
    assert FFTreeClassifier.from_json(explanation.fair.tree_json).get_n_leaves() > 2
    assert explanation.causes.empty and "baseline" in explanation.reasons["comparison"]


def test_a_later_night_redoes_only_its_own_period(tmp_path):
    table = simulate(START, 110, 60)
    is_last = table["decided_at"] == table["decided_at"].max()
    monitor = loaded(tmp_path, table[~is_last])
    monitor.explain()
    write_snapshot(tmp_path, table[is_last], "later.csv")
    monitor.ingest()
    ends = []

    def watching(config, work):
        for job, rows in work:
            ends.append(job.spans[-1].last)
            yield from run_locally(config, [(job, rows)])

    measurement = monitor.measure()
    with open_warehouse(monitor.config) as warehouse:
        step.explain(RunContext.of(warehouse, executor=watching), measurement)
    assert set(ends) == {date(2026, 4, 20)}


def test_older_periods_are_covered_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr(step, "LATEST_PERIODS", 2)
    monitor = loaded(tmp_path, simulate(START, 150, 20))
    with open_warehouse(monitor.config) as warehouse:
        context = RunContext.of(warehouse)
        february = Span(date(2026, 2, 10), date(2026, 2, 11))
        found = step.explain(context, measure(context), every_period_in=february)
    assert found.fits["period"].tolist() == ["2026-02-01", "2026-04-01", "2026-05-01"]
    assert found.causes["period"].unique().tolist() == found.fits["period"].tolist()


@pytest.mark.slow
def test_groups_given_as_probabilities_add_up_to_the_metric(tmp_path):
    table = simulate(START, 59, 400, events=[RuleChange(date(2026, 2, 1), "years_in_job", 2)])
    is_black = table["race"] == "Black"
    signal = 2.5 * is_black + np.random.default_rng(0).normal(size=len(table))
    table["p_black"] = 1 / (
        1 + (1 - is_black.mean()) / is_black.mean() * np.exp(3.125 - 2.5 * signal)
    )
    table["p_other"] = 1 - table["p_black"]
    race = {"reference": "Other", "unknown": None}
    race["probabilities"] = {"Black": "p_black", "Other": "p_other"}
    monitor = loaded(tmp_path, table, sensitive={"race": race})
    explanation = monitor.explain()
    gaps = monitor.measure().metrics.query(
        "metric == 'approval_rate_difference' and group == 'Black'"
    )
    assert sums(explanation.causes, "race")["2026-02-01", "Black"] == pytest.approx(
        gaps["value"].diff().iloc[-1], abs=1e-9
    )
    main = explanation.comparison.gaps.set_index("group").loc["Black"]
    assert (main["main_cause"], main["main_feature"]) == ("rules", "years_in_job")
    fair = explanation.fair.groups.set_index("group").loc["Black"]
    assert fair["gap"] > fair["lender_gap"] + 0.07


@pytest.mark.slow
@pytest.mark.parametrize("covers_denied", [True, False])
def test_the_target_can_be_the_outcome(tmp_path, covers_denied):
    table = simulate(START, 70, 100).assign(defaulted=lambda t: (t["amount"] > 25_000).astype(int))
    table["status"] = table["status"].mask(table.index % 4 == 0, "denied")
    outcome = {"column": "defaulted", "good": [0], "bad": [1], "matures_after_days": 30}
    outcome["covers_denied"] = covers_denied
    monitor = loaded(tmp_path, table, outcome=outcome, surrogate={"target": "outcome"})
    alternatives = monitor.explain().alternatives
    loosest = alternatives.frontier.iloc[0]
    assert alternatives.span.last <= date(2026, 2, 9)
    assert loosest["bad_rate"] < 0.01 < 0.08 < loosest["lender_bad_rate"]
    assert loosest["approval_rate"] == pytest.approx(loosest["lender_approval_rate"], abs=0.05)
    assert ("booked loans alone" in alternatives.caution) != covers_denied


def test_loans_that_matured_after_the_last_decision_give_bad_rates(tmp_path):
    table = simulate(START, 30, 100).assign(changed_at="2026-12-01")
    outcome = {"column": "defaulted", "good": [0], "bad": [1], "matures_after_days": 180}
    monitor = loaded(tmp_path, table, outcome=outcome, columns={"updated_at": "changed_at"})
    today = monitor.explain().alternatives.frontier.iloc[0]
    assert today["lender_bad_rate"] == pytest.approx(table["defaulted"].mean())
    assert today["bad_rate_low"] < today["bad_rate"] < today["bad_rate_high"]
    assert 0.5 < today["auc_low"] < today["auc"] < today["auc_high"] < 0.9


def test_a_rule_that_began_within_the_period_is_one_of_todays(tmp_path):
    table = simulate(date(2026, 3, 1), 60, 200, events=[TENURE_RULE])
    explanation = loaded(tmp_path, table).explain()
    assert explanation.candidate.rules.dropped == ("years in job under 2",)
    assert explanation.candidate.span.first > date(2026, 4, 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "missing"),
    [
        (
            lambda t: t[t["race"] == "White"].query("sex == 'Male' and 25 <= age < 62")[:1],
            "faithful",
        ),
        (lambda t: t[::40], "faithful"),
        (lambda t: t.assign(status="denied"), "fair"),
        (lambda t: t.assign(**dict.fromkeys(FEATURES, np.nan)), "comparison"),
        (lambda t: t.assign(race="White", sex="Male", age=40), "alternatives"),
        (
            lambda t: t.assign(status=t["status"].mask(t["decided_at"] >= "2026-02", "withdrawn")),
            "comparison",
        ),
        (lambda t: pd.concat([t[t["decided_at"] < "2026-03"], t[-1:]]), "carried_over"),
    ],
)
def test_degenerate_monitors_complete_and_say_what_is_missing(tmp_path, spoil, missing):
    explanation = loaded(tmp_path, spoil(simulate(START, 70, 40))).explain()
    assert getattr(explanation, missing) is None and explanation.reasons[missing].endswith(".")
    assert explanation.causes["contribution"].notna().all()
