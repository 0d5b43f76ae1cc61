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

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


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


@pytest.mark.parametrize("most_rows", [25_000, 400])
def test_contributions_add_up_to_the_change_in_the_full_counts(tmp_path, monkeypatch, most_rows):
    monkeypatch.setattr(step, "ROWS_PER_PERIOD", most_rows)
    table = simulate(START, 135, 60, events=[TENURE_RULE])
    table["race"] = table["race"].astype(str).mask(table.index % 900 == 0, "Rare")
    causes = loaded(tmp_path, table).explain().causes
    assert sums(causes, "race") == pytest.approx(true_changes(table, "race", "White"), abs=1e-12)
    assert set(causes["cause"]) == {"mix", "rules", "unexplained"}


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
    chosen = explanation.alternatives.frontier.query("is_candidate").iloc[0]
    assert chosen["unfounded_splits"] == 0 and chosen["worst_gap"] > chosen["lender_worst_gap"] / 2
    assert explanation.carried_over
    assert explanation.alternatives.frontier["bad_rate"].between(0.01, 0.2).all()


def test_a_finding_in_the_middle_of_a_period_names_a_penalty_as_unexplained(tmp_path):
    table = simulate(START, 115, 300, events=[Penalty(date(2026, 4, 13), "Hispanic", 0.4)])
    [cause] = loaded(tmp_path, table).explain().finding_causes.itertuples()
    assert cause.cause == "unexplained" and "Hispanic" in cause.sentence


def test_rhode_islands_candidate_halves_the_gaps_at_the_lenders_approval_rate(tmp_path):
    monitor = Monitor.from_toml(write_demo(tmp_path, real=True))
    monitor.ingest()
    explanation = monitor.explain()
    candidate = explanation.alternatives.candidate
    groups = candidate.groups.set_index("group").loc[
        ["Black or African American", "Hispanic or Latino"]
    ]
    assert (groups["gap"].abs() <= groups["lender_gap"].abs() / 2).all()
    assert candidate.approval_rate == pytest.approx(candidate.lender_approval_rate, abs=0.01)
    assert FFTreeClassifier.from_json(candidate.tree_json).get_n_leaves() > 5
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

    findings = monitor.measure().findings
    with open_warehouse(monitor.config) as warehouse:
        step.explain(RunContext.of(warehouse, executor=watching), findings)
    assert set(ends) == {date(2026, 4, 20)}


def test_older_periods_are_covered_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr(step, "LATEST_PERIODS", 2)
    monitor = loaded(tmp_path, simulate(START, 150, 20))
    with open_warehouse(monitor.config) as warehouse:
        context = RunContext.of(warehouse)
        february = Span(date(2026, 2, 10), date(2026, 2, 11))
        found = step.explain(context, measure(context).findings, every_period_in=february)
    assert found.fits["period"].tolist() == ["2026-02-01", "2026-04-01", "2026-05-01"]
    assert found.causes["period"].unique().tolist() == found.fits["period"].tolist()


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


def test_the_target_can_be_the_outcome(tmp_path):
    table = simulate(START, 120, 80)
    table["defaulted"] = (table["dti"] > 38).astype(int)
    outcome = {
        "column": "defaulted",
        "good": [0],
        "bad": [1],
        "matures_after_days": 30,
        "covers_denied": True,
    }
    monitor = loaded(tmp_path, table, outcome=outcome, surrogate={"target": "outcome"})
    alternatives = monitor.explain().alternatives
    loosest = alternatives.frontier.iloc[0]
    assert alternatives.span.last <= date(2026, 3, 31)
    assert loosest["bad_rate"] < 0.01 < 0.08 < loosest["lender_bad_rate"]
    assert loosest["approval_rate"] == pytest.approx(loosest["lender_approval_rate"], abs=0.04)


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
