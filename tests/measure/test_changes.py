"""Changes in the metrics other than approvals, through `Monitor`."""

import numpy as np
import pytest

SINCE = "2025-09-01"


@pytest.fixture
def year(daily):
    """A year without a change, which of its rows may be harmed, and a random number for each."""
    frame = daily("2025-01-01", 365, rate=0.7, per_day=300)
    rng = np.random.default_rng(1)
    frame["apr"] = 6 + rng.normal(size=len(frame))
    return frame, (frame["day"] >= SINCE) & (frame["race"] == "b"), rng.random(len(frame))


def the_change(monitor):
    (finding,) = monitor.measure().findings.itertuples()
    assert (finding.kind, finding.group, finding.state) == ("change", "b", "open")
    return finding


def test_a_rise_in_prices_that_stays_within_the_threshold(loaded, year):
    frame, is_harmed, _ = year
    frame.loc[is_harmed, "apr"] += 0.17
    finding = the_change(loaded(frame, columns={"price": "apr"}))
    assert (finding.metric, finding.since) == ("standardised_price_difference", SINCE)
    assert (finding.baseline_value, finding.value) == pytest.approx((0, 0.17), abs=0.04)


def test_a_rise_in_withdrawals_that_stays_within_the_threshold(loaded, year):
    frame, is_harmed, luck = year
    frame.loc[luck < np.where(is_harmed, 0.09, 0.05), "status"] = "gone"
    finding = the_change(loaded(frame, decision={"ignored": ["gone"]}))
    assert finding.metric == "left_out_difference"
    assert finding.value == pytest.approx(0.04, abs=0.01)
    assert finding.affected == pytest.approx(0.04 * is_harmed.sum(), rel=0.25)
    assert "points higher for" in finding.summary


def test_a_fall_in_bad_loans_that_suggests_a_higher_bar(loaded, year):
    frame, is_harmed, luck = year
    frame["bad"] = np.where(luck < np.where(is_harmed, 0.06, 0.1), "yes", "no")
    outcome = {"column": "bad", "good": ["no"], "bad": ["yes"], "matures_after_days": 0}
    finding = the_change(loaded(frame, outcome=outcome))
    assert (finding.metric, finding.since) == ("bad_rate_difference", SINCE)
    assert finding.value == pytest.approx(-0.04, abs=0.012)


def test_a_steady_year_raises_nothing_in_any_metric(loaded, year):
    columns = {"price": "apr", "controls": ["score"], "segments": ["purpose"]}
    assert loaded(year[0], columns=columns).measure().findings.empty


def test_denials_that_stop_arriving_are_a_data_finding_and_no_change(loaded, year):
    frame, is_harmed, luck = year
    frame.loc[is_harmed & (luck < 0.5), "status"] = "no"
    frame.loc[frame.index % 10 == 0, "status"] = "gone"
    frame = frame[(frame["day"] < SINCE) | (frame["status"] != "no")]
    findings = loaded(frame, decision={"ignored": ["gone"]}).measure().findings
    assert "approval_share" in set(findings["metric"])
    assert "change" not in set(findings["kind"])
