"""Outcomes over the latest 12 months that have matured."""

from datetime import date

import numpy as np
import pytest
from support import measure_audit, write_snapshot

OUTCOME = {"column": "bad", "good": [0], "bad": [1], "matures_after_days": 365}


@pytest.fixture
def loans(daily):
    """Makes decisions from 2022 on. Group a goes bad at 0.08, and b at `chance`."""

    def make(days, chance=0.08):
        frame = daily("2022-01-01", days, rate=0.7, per_day=60)
        draws = np.random.default_rng(1).random(len(frame))
        return frame.assign(bad=1 * (draws < np.where(frame["race"] == "b", chance, 0.08)))

    return make


@pytest.mark.slow
@pytest.mark.parametrize("period", ["week", "month", "quarter"])
def test_outcomes_cover_the_latest_matured_year(loaded, loans, row, period):
    frame = loans(927, chance=0.25)
    outcome = OUTCOME | {"covers_denied": True}
    result = loaded(frame, outcome=outcome, period=period).measure()
    assert result.trailing_span == (date(2023, 8, 1), date(2024, 7, 15))
    assert result.outcome_span == (date(2022, 8, 1), date(2023, 7, 16))

    matured = frame.query("race == 'b' and '2022-08-01' <= day <= '2023-07-16'")
    is_approved, is_bad = matured["status"] == "yes", matured["bad"] == 1
    for metric, values in {
        "bad_rate": is_bad[is_approved],
        "true_positive_rate": is_approved[~is_bad],
        "false_positive_rate": is_approved[is_bad],
    }.items():
        found = row(result.trailing, "b", metric)
        assert (found.period, found.last_day) == ("2022-08-01", "2023-07-16")
        assert (found.n, found.value) == (len(values), pytest.approx(values.mean()))
    found = row(result.trailing, "b", "approval_rate")
    assert (found.period, found.last_day) == ("2023-08-01", "2024-07-15")

    (finding,) = result.findings.query("state == 'open'").itertuples()
    gap = row(result.trailing, "b", "bad_rate_difference")
    assert (finding.n, finding.value) == (gap.n, pytest.approx(gap.value))
    assert finding.summary.startswith("From 1 August 2022 to 16 July 2023")
    assert (gap.status, result.verdict.status) == ("review", "review")


def test_loans_that_take_a_year_to_mature_allow_an_all_clear(loaded, loans):
    assert loaded(loans(730), outcome=OUTCOME).measure().verdict.label == "All clear"


def test_with_nothing_matured_there_is_no_all_clear(loaded, loans):
    result = loaded(loans(365), outcome=OUTCOME).measure()
    assert (result.outcome_span, result.verdict.status) == (None, "watch")


def test_outcomes_that_stopped_arriving_are_no_all_clear(loaded, loans):
    frame = loans(1096)
    frame["bad"] = frame["bad"].astype("Int64").where(frame["day"] < "2023-01-01")
    verdict = loaded(frame, outcome=OUTCOME).measure().verdict
    assert verdict.status == "not_measurable"
    assert "Outcomes are overdue: no decision since December 2022 has one." in verdict.reasons


def test_an_audit_keeps_to_its_own_dates(loaded, loans, row):
    frame = loans(927)
    result = measure_audit(loaded(frame, outcome=OUTCOME), date(2022, 3, 10))
    found = row(result.overall, "b", "bad_rate")
    assert (found.period, found.last_day) == ("2022-03-10", "2023-07-16")
    matured = frame.query("race == 'b' and status == 'yes' and '2022-03-10' <= day <= '2023-07-16'")
    assert found.n == len(matured)


@pytest.mark.slow
def test_an_outcome_finding_stays_one_as_more_loans_mature(loaded, loans, tmp_path):
    frame, seen = loans(440, chance=0.3), []
    monitor = loaded(frame[frame["day"] <= "2023-01-12"], outcome=OUTCOME, columns={"id": "id"})
    for last in ("2023-01-20", "2023-02-02", "2023-03-15"):
        write_snapshot(tmp_path / "monitor", frame[frame["day"] <= last], f"{last}.csv")
        monitor.ingest()
        seen += monitor.measure().findings[["id", "metric", "state"]].itertuples(index=False)
    assert [each[1:] for each in seen] == [("bad_rate_difference", "open")] * 3
    assert len(set(seen)) == 1
