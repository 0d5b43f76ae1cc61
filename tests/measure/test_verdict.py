"""The verdict, the findings and their sentences tell one story."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from support import measure_audit


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.4, 0.5, 0.55, 0.6])
def test_a_night_needs_review_exactly_when_a_gap_finding_is_open(loaded, daily, rate):
    monitor = loaded(daily("2025-01-01", 80, rate, per_day=8))
    for day in pd.date_range("2025-01-20", periods=3, freq="30D").date:
        result = monitor.measure(day)
        assert (result.verdict.status == "review") == ("open" in set(result.findings["state"]))


def test_a_gap_that_is_no_finding_yet_leads_the_verdict_and_an_audit_reviews_it(loaded, decisions):
    monitor = loaded(decisions(a=(700, 300), b=(54, 46)))
    result = monitor.measure()
    assert "review" in set(result.trailing["status"])
    assert (result.verdict.status, len(result.findings)) == ("watch", 0)
    assert result.verdict.label == "Gap past threshold"
    assert result.verdict.headline.startswith("A gap for applicants with race b is past")
    assert "It is not yet a finding, which takes more evidence" in result.verdict.unconfirmed[0]
    assert measure_audit(monitor, date(2025, 3, 1)).verdict.status == "review"


def test_a_precise_gap_just_past_its_threshold_is_a_finding(loaded, decisions):
    result = loaded(decisions(a=(6000, 4000), b=(1431, 1569))).measure()
    assert result.findings["value"].tolist() == pytest.approx([0.795])


def test_a_reference_that_is_denied_twice_as_often_is_a_finding(loaded, decisions, row):
    result = loaded(decisions(a=(750, 250), b=(880, 120))).measure()
    assert row(result.metrics, "a", "approval_rate").status == "review"
    (finding,) = result.findings.itertuples()
    assert (finding.group, finding.reference, finding.metric) == ("a", "b", "denial_ratio")
    assert finding.value == pytest.approx(250 / 120)


def test_an_acknowledged_fall_in_volume_allows_an_all_clear_that_mentions_it(loaded, daily):
    frame = pd.concat([daily("2025-01-01", 151, 0.7, 800), daily("2025-06-01", 30, 0.7, seed=1)])
    monitor = loaded(frame)
    result = monitor.measure()
    assert result.verdict.label == "Check the data"
    monitor.acknowledge(result.findings["id"].item(), "Ops", "We closed a channel.")
    verdict = monitor.measure().verdict
    assert (verdict.label, verdict.reasons) == (
        "All clear",
        ("1 data finding is open, and acknowledged.",),
    )


def test_steering_is_dated_and_sized_from_its_start(loaded, daily):
    frame = daily("2025-01-01", 240, rate=0.7, per_day=100)
    is_steered = (frame["day"] >= "2025-06-01") & (frame["race"] == "b") & (frame.index % 10 < 3)
    frame.loc[is_steered | (frame.index % 19 == 0), "status"] = "gone"
    (finding,) = loaded(frame, decision={"ignored": ["gone"]}).measure().findings.itertuples()
    assert finding.metric == "left_out_difference"
    assert "2025-05-30" <= finding.since <= "2025-06-03"
    assert finding.value == pytest.approx(0.3 * 18 / 19, abs=0.03)


def test_a_gap_in_the_newest_month_alone_leads_the_verdict(loaded, daily, decisions):
    last = decisions("2025-07-01", a=(70, 30), b=(18, 22))
    result = loaded(pd.concat([daily("2025-01-01", 181, rate=0.7), last])[last.columns]).measure()
    assert result.findings.empty
    assert "review" not in set(result.trailing["status"])
    assert result.verdict.label == "Gap past threshold"
    assert result.verdict.reasons[0].startswith("In July 2025 alone")


def test_a_new_monitor_does_not_wait_for_the_months_end(loaded, daily):
    frame = daily("2025-01-01", 10, rate=0.7, per_day=60)
    frame["apr"] = 5 + (frame["race"] == "b") + np.random.default_rng(0).normal(size=len(frame))
    findings = loaded(frame, columns={"price": "apr"}).measure().findings
    assert findings["first_seen"].tolist() == ["2025-01-07"]


def test_a_vanished_group_is_no_all_clear_on_its_old_decisions(loaded, daily):
    frame = daily("2025-01-01", 273, rate=0.7, per_day=100)
    result = loaded(frame[(frame["race"] == "a") | (frame["day"] < "2025-04-01")]).measure()
    assert result.findings[["metric", "state"]].values.tolist() == [["vanished_category", "open"]]
    assert result.verdict.status == "not_measurable"


def test_a_fall_in_volume_is_dated_to_the_year_that_fell(loaded, decisions):
    years = {2023: 1000, 2024: 1000, 2025: 100}
    frame = pd.concat(decisions(year, a=(n, n), b=(n, n)) for year, n in years.items())
    (summary,) = loaded(frame, period="year").measure().findings["summary"]
    assert summary == "The number of applications in 2025 was 10% of the usual."


def test_a_closed_gap_that_the_year_still_shows_is_named(loaded, daily):
    frames = daily("2025-01-01", 120, rate=0.35), daily("2025-05-01", 61, rate=0.7, seed=1)
    result = loaded(pd.concat(frames)).measure()
    assert set(result.findings["state"]) == {"resolved"}
    assert "review" in set(result.trailing["status"])
    assert result.verdict.label == "No open finding"
    assert result.verdict.headline.startswith("A gap for applicants with race b has closed")


def test_groups_are_named_worst_first(loaded, decisions):
    alike = dict.fromkeys("bcdef", (43, 17))
    verdict = loaded(decisions(a=(700, 300), **alike, z=(75, 45))).measure().verdict
    assert verdict.reasons[0].startswith(
        "The data cannot rule out a gap for applicants with race z"
    )


def test_a_file_without_dates_is_not_dated_by_the_day_of_the_run(loaded, decisions):
    frame = decisions(a=(700, 300), b=(400, 600)).drop(columns="day")
    result = loaded(frame, columns={"date": None}).measure()
    assert result.findings["summary"].item().startswith("Applicants with race b were approved")
    assert [reason[:28] for reason in result.verdict.reasons] == ["The decisions have no dates."]
    assert not result.is_partial


def test_an_audit_covers_no_years_before_the_data(loaded, decisions):
    monitor = loaded(decisions("2025-03-31", a=(700, 300), b=(400, 600)))
    result = measure_audit(monitor, date(2019, 1, 1))
    assert result.overall_span == (date(2025, 3, 31), date(2025, 3, 31))
    assert result.findings["since_basis"].tolist() == ["window"]


def test_a_resolved_gap_is_told_with_all_of_its_years(loaded, decisions):
    years = {2014: 1.0, 2015: 1.0, 2016: 1.0, 2017: 0.0}
    frame = pd.concat(
        decisions(year, a=(1400, 600), b=(700, 300)).assign(gap=gap) for year, gap in years.items()
    )
    noise = np.random.default_rng(0).normal(size=len(frame))
    frame["apr"] = 5 + frame["gap"] * (frame["race"] == "b") + noise
    findings = loaded(frame, period="year", columns={"price": "apr"}).measure().findings
    (finding,) = findings.itertuples()
    assert (finding.state, finding.first_seen[:4]) == ("resolved", "2014")
    assert finding.summary.endswith("The gap shows from 2014 to 2016.")
    assert (finding.mean, finding.reference_mean) == pytest.approx((6, 5), abs=0.15)


def test_a_findings_p_value_is_that_of_its_own_counts(loaded, decisions):
    (finding,) = loaded(decisions(a=(700, 300), b=(90, 110))).measure().findings.itertuples()
    counts = [[700, 300], [90, 110]]
    expected = chi2_contingency(counts, correction=False, lambda_="log-likelihood").pvalue
    assert finding.p_value == pytest.approx(expected, rel=1e-3, abs=0)


def test_a_hidden_gap_that_is_a_finding_is_not_also_called_no_finding_yet(loaded, decisions):
    north, south = decisions(a=(950, 50), b=(2700, 300)), decisions(a=(1500, 1500), b=(70, 130))
    frame = pd.concat([north.assign(branch="North"), south.assign(branch="South")])
    result = loaded(frame, columns={"segments": ["branch"]}).measure()
    assert result.pooling["is_hidden"].item()
    assert "within_segment_denial_odds_ratio" in set(
        result.findings.query("group == 'b'")["metric"]
    )
    assert not any("hidden" in reason for reason in result.verdict.reasons)


def test_a_gap_past_its_threshold_is_named_before_a_smaller_change(loaded, daily):
    frame = pd.concat([daily("2025-01-01", 90, 0.7, 400), daily("2025-04-01", 30, 0.6, 400, 1)])
    lasting = daily("2025-01-01", 120, 0.4, 100, 2).query("race == 'b'").assign(race="c")
    result = loaded(pd.concat([frame, lasting])).measure()
    assert result.findings[["group", "kind"]].values.tolist() == [["c", "level"], ["b", "change"]]
