"""Inputs that fairness tools tend to get wrong."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from support import write_snapshot


def test_an_empty_group_is_unknown_and_counts_add_up(loaded, decisions):
    frame = decisions(a=(1, 1), b=(1, 0), c=(0, 1)).replace({"race": {"c": None}})
    metrics = loaded(frame).measure().metrics
    rates = metrics[metrics["metric"] == "approval_rate"]
    assert dict(zip(rates["group"], rates["n"], strict=True)) == {"a": 2, "b": 1, "Unknown": 1}
    assert set(metrics["reference"]) == {"a"}


def test_the_coding_of_decisions_and_groups_changes_no_value(loaded, decisions):
    frame = decisions(a=(50, 50), b=(41, 59))
    coded = frame.assign(status=1 * (frame["status"] == "yes"), race=1 + (frame["race"] == "b"))
    changes = {
        "decision": {"approved": [1], "denied": [0]},
        "sensitive": {"race": {"reference": 1}},
    }
    columns = ["metric", "n", "value", "low", "high", "status"]
    pd.testing.assert_frame_equal(
        loaded(frame).measure().metrics[columns],
        loaded(coded, "coded", **changes).measure().metrics[columns],
    )


def test_one_group_has_no_comparison_and_no_pass(loaded, decisions):
    result = loaded(decisions(a=(700, 300))).measure()
    assert result.metrics[["metric", "status"]].values.tolist() == [
        ["approval_rate", "not_measurable"]
    ]
    assert result.verdict.status == "not_measurable"


def test_with_everyone_denied_the_ratio_is_undefined(loaded, decisions, row):
    result = loaded(decisions(a=(0, 100), b=(0, 100))).measure()
    assert row(result.metrics, "b", "approval_rate_difference").value == 0
    ratio = row(result.metrics, "b", "adverse_impact_ratio")
    assert np.isnan([ratio.value, ratio.low, ratio.high]).all()
    assert ratio.status == "not_measurable"
    assert "Nobody in the reference group was approved" in ratio.reason
    assert result.verdict.status != "ok"


def test_denials_in_one_group_only_need_review_although_the_ratio_is_infinite(
    loaded, decisions, row
):
    result = loaded(decisions(a=(1000, 0), b=(180, 20))).measure()
    ratio = row(result.metrics, "b", "denial_ratio")
    assert (ratio.status, np.isnan(ratio.value), ratio.low > 1.5) == ("review", True, True)
    assert "were denied while no" in result.findings["summary"].item()


@pytest.mark.parametrize(("reference", "group", "ratio"), [("a", "b", 0.82), ("b", "a", 1 / 0.82)])
def test_the_ratio_is_group_over_reference(loaded, decisions, row, reference, group, ratio):
    monitor = loaded(
        decisions(a=(50, 50), b=(41, 59)), sensitive={"race": {"reference": reference}}
    )
    assert row(monitor.measure().metrics, group, "adverse_impact_ratio").value == pytest.approx(
        ratio
    )


def test_a_favoured_group_passes_and_the_reference_is_flagged(loaded, decisions, row):
    result = loaded(decisions(a=(500, 500), b=(900, 100))).measure()
    assert set(result.metrics["status"][result.metrics["group"] == "b"]) == {"ok"}
    assert row(result.metrics, "a", "approval_rate").status == "review"
    assert result.findings[["group", "reference"]].values.tolist() == [["a", "b"]]


def test_joint_applications_are_no_standard_for_the_reference(loaded, decisions, row):
    result = loaded(decisions(a=(500, 500), b=(500, 500), Joint=(900, 100))).measure()
    assert row(result.metrics, "a", "approval_rate").status == "ok"
    assert row(result.metrics, "Joint", "adverse_impact_ratio").value == pytest.approx(1.8)
    assert result.findings.empty


def test_tiny_groups_and_a_last_period_of_one_row(loaded, decisions):
    frame = pd.concat([decisions(a=(3, 2), b=(2, 2), c=(1, 1)), decisions("2025-04-01", a=(1, 0))])
    metrics = loaded(frame).measure().metrics
    assert set(metrics["status"]) == {"too_few"}
    partial = metrics.groupby("period")["is_partial"].all().to_dict()
    assert partial == {"2025-03-01": False, "2025-04-01": True}


def test_a_group_or_a_period_without_rows_has_no_value(loaded, decisions):
    months = [decisions("2025-01-31", a=(40, 9), b=(40, 9)), decisions("2025-03-31", a=(40, 9))]
    metrics = loaded(pd.concat(months)).measure().metrics
    assert set(zip(metrics["period"], metrics["group"], strict=True)) == {
        ("2025-01-01", "a"),
        ("2025-01-01", "b"),
        ("2025-03-01", "a"),
    }


def test_an_empty_and_a_constant_feature_are_findings_and_lose_no_row(loaded, decisions, row):
    frame = decisions(a=(70, 30), b=(70, 30)).assign(blank=None, same=5, word="x")
    result = loaded(frame, columns={"features": ["score", "blank", "same", "word"]}).measure()
    assert set(zip(result.findings["attribute"], result.findings["metric"], strict=True)) == {
        ("blank", "null_rate"),
        ("same", "constant_column"),
        ("word", "constant_column"),
    }
    assert row(result.metrics, "b", "adverse_impact_ratio").n == 100


def test_a_stopped_feed_is_stale_until_it_resumes(loaded, daily):
    today = date.today()
    first = daily(today - timedelta(days=47), 40, rate=0.7).drop(columns="id")
    monitor = loaded(first, source={"stale_after_days": None})
    result = monitor.measure()
    assert result.findings[["kind", "metric", "state"]].values.tolist() == [
        ["data", "stale_feed", "open"]
    ]
    assert result.verdict.status == "not_measurable"
    rest = daily(today - timedelta(days=7), 7, rate=0.7, seed=1).drop(columns="id")
    write_snapshot(monitor.config.workspace.parent, rest, "rest.csv")
    monitor.ingest()
    after = monitor.measure().findings
    assert after[["id", "state"]].values.tolist() == [[result.findings["id"].item(), "resolved"]]


def test_the_same_question_has_one_answer(loaded, decisions):
    frame = decisions(a=(900, 100), b=(820, 180), c=(890, 110), d=(35, 5), e=(1, 1))
    result = loaded(frame, columns={"date": None}).measure()
    metrics = result.metrics[result.metrics["group"] != "a"]
    status = metrics.pivot(index="group", columns="metric", values="status")
    expected = {"b": "review", "c": "ok", "d": "watch", "e": "too_few"}
    for metric in ("denial_ratio", "approval_rate", "approval_rate_difference", "shortfall"):
        assert status[metric].to_dict() == expected
    assert result.trailing["status"].tolist() == result.metrics["status"].tolist()
    assert result.findings["group"].tolist() == ["b"]
    is_compared = metrics["metric"] != "approval_rate"
    assert metrics["threshold"].notna().equals(is_compared)


def test_all_clear_needs_a_finished_period_and_every_snapshot(loaded, daily):
    monitor = loaded(daily("2025-01-01", 59, rate=0.7).drop(columns="id"))
    assert monitor.measure().verdict.status == "ok"
    assert monitor.measure(date(2025, 2, 20)).verdict.status == "watch"
    write_snapshot(monitor.config.workspace.parent, pd.DataFrame({"other": [1]}), "bad.csv")
    assert monitor.ingest().failures
    result = monitor.measure()
    assert result.verdict.status == "not_measurable"
    assert result.findings["metric"].tolist() == ["set_aside"]
