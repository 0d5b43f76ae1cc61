"""What an all-clear needs of the data, and the habits of a feed that must raise nothing."""

from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import PLAIN_TABLE, merged, write_config, write_snapshot

from fftree import Monitor
from fftree.config import parse_config
from fftree.findings.data import data_findings
from fftree.findings.finding import data_finding
from fftree.findings.ledger import Acknowledgement, LedgerEntry, Recording, reconcile
from fftree.findings.profile import ColumnHistory
from fftree.metrics.daily import DailyCounts, label_attribute
from fftree.metrics.registry import Registry
from fftree.stats.days import DayIndex, as_days
from fftree.steps.context import RunContext
from fftree.steps.measure import measure
from fftree.warehouse import open_warehouse

DAY = np.arange(730)
FAULT = 430  # 6 March 2024
TONIGHT = Recording("tonight", "2025-01-01T00:00:00+00:00", date(2025, 1, 1))


def on(day):
    return date(2023, 1, 1) + timedelta(int(day))


def step(before, after, first=FAULT, days=9999):
    return np.where((first <= DAY) & (first + days > DAY), after, before)


def found(volume=200, approval=0.7, share_of_b=0.3, empty=(), codes=None, days=730, budget=1):
    """The data findings of a simulated feed's first `days`. Each rate may be given by day.

    `empty` has each column's empty share, and `codes` the code that a tenth of the rows carry.
    """
    rng = np.random.default_rng(0)
    rows = rng.poisson(volume * np.ones(len(DAY)))
    of_b = rng.binomial(rows, share_of_b)
    people = np.stack([rows - of_b, of_b])
    approved, coded = rng.binomial(people, approval), rng.binomial(rows, 0.1)
    blanks = [rng.binomial(rows, share) for share in empty]
    kept = (rows > 0) & (days > DAY)
    dates = np.datetime64(on(0)) + DAY[kept]
    counts = pd.DataFrame(
        {
            "day": np.tile(dates, 2),
            "group": np.repeat(["a", "b"], len(dates)),
            "approved": approved[:, kept].ravel(),
            "denied": (people - approved)[:, kept].ravel(),
            "ignored": 0,
        }
    )
    table = merged(PLAIN_TABLE, {"thresholds": {"false_alarms_per_year": budget}})
    config, index, rows = parse_config(table, Path()), DayIndex(as_days(dates)), 1.0 * rows[kept]
    columns = [
        ColumnHistory(f"x{at}", rows, 1.0 * each[kept], 0 * rows, rows, {})
        for at, each in enumerate(blanks)
    ]
    if codes is not None:
        labels = {f"code {each}": 1.0 * (coded * (codes == each))[kept] for each in set(codes)}
        columns.append(ColumnHistory("promotion", rows, 0 * rows, 0 * rows, rows, labels))
    race = label_attribute(Registry(config), index, "race", "a", counts)
    return data_findings(config, DailyCounts(index, rows, 0 * rows, [race]), columns)


@pytest.mark.parametrize(
    ("feed", "check", "delay"),
    [
        ({"approval": step(0.7, 1)}, "approval_share", 0),
        ({"approval": step(0.7, 0)}, "approval_share", 0),
        ({"approval": step(0.7, 0.45)}, "approval_share", 7),
        ({"approval": step(0.98, 1)}, "approval_share", 14),
        ({"approval": step(0.7, 1), "volume": 3}, "approval_share", 60),
        ({"share_of_b": step(0.3, 0.1)}, "group_share", 7),
        ({"volume": step(16, 1)}, "volume", 7),
        ({"volume": step(3, 0.3)}, "volume", 28),
        ({"volume": step(30_000, 10_000)}, "volume", 7),
        ({"empty": [step(0.02, 0.2)]}, "null_rate", 7),
    ],
)
def test_a_lasting_fault_is_one_finding_that_stays_open(feed, check, delay):
    (finding,) = found(**feed)
    assert finding.metric == check
    assert on(FAULT) <= finding.first_seen <= on(FAULT + delay)
    assert abs((finding.since - on(FAULT)).days) <= max(delay // 2, 1)
    assert finding.resolved_on is None


def test_denials_that_vanish_are_told_without_a_count():
    (finding,) = found(approval=step(0.7, 1))
    assert finding.summary == (
        "In the decisions dated 6 March 2024, approvals were over 94% of decisions, "
        "against about 70% before."
    )


def test_a_feed_that_never_had_a_denial_is_a_finding():
    (finding,) = found(approval=1, days=30)
    assert finding.summary == "There were no denials from 1 January 2023 to 30 January 2023."


@pytest.mark.parametrize(("name", "usual", "faulty"), [("approval", 0.7, 1), ("volume", 200, 20)])
def test_the_end_of_a_long_fault_is_no_new_finding(name, usual, faulty):
    (finding,) = found(**{name: step(usual, faulty, 100, days=400)})
    assert on(500) < finding.resolved_on <= on(510)


def test_a_fault_that_returns_is_found_each_time():
    is_faulty = (DAY >= 200) & (DAY % 100 < 3)
    findings = found(approval=np.where(is_faulty, 1, 0.7))
    assert [each.since for each in findings] == [on(day) for day in range(200, 730, 100)]


def test_an_open_fall_hides_no_further_fall():
    findings = found(volume=step(1000, 300, 200) * step(1, 0.2))
    assert [(each.since, each.resolved_on) for each in findings] == [
        (on(200), None),
        (on(FAULT), None),
    ]


@pytest.mark.parametrize("falls_to", [100, 10])
def test_a_rise_settles_and_hides_no_later_fall(falls_to):
    rise, fall = found(volume=step(step(10, 1000, 100), falls_to))
    assert (rise.since, rise.resolved_on) == (on(100), on(190))
    assert (fall.since, fall.resolved_on) == (on(FAULT), None)


def test_a_fault_in_a_historys_second_week_is_found_at_once():
    (finding,) = found(approval=step(0.7, 1, 10))
    assert finding.first_seen == on(10)


def test_short_dips_that_are_a_habit_excuse_no_lasting_fall():
    dips = np.where((DAY > 60) & (DAY % 120 < 4), 0.1, 1)
    first, last = found(volume=200 * dips * step(1, 0.1))
    assert (first.since, last.since, last.resolved_on) == (on(120), on(FAULT), None)


def test_lumpy_volume_and_monthly_codes_are_learnt():
    is_lump = np.random.default_rng(1).random(len(DAY)) < 0.03
    assert len(found(volume=np.where(is_lump, 400, 100))) <= 1  # the first has no precedent
    assert found(codes=DAY // 30) == []
    assert len(found(codes=step(0, 1))) == 1


def test_the_budget_sets_how_much_evidence_is_needed():
    nights = [found(10, step(0.7, 0.4), budget=each)[0].first_seen for each in (100, 1, 0.001)]
    assert nights == sorted(set(nights))


def test_columns_that_join_an_event_keep_its_id_and_end_its_acknowledgement():
    empty = [step(0, 0.15), step(0, 0.9), step(0, 0.9, FAULT + 3), step(0, 0.9, FAULT + 60)]
    (first,) = reconcile(found(empty=empty, days=FAULT + 1), [], TONIGHT)
    noted = Acknowledgement("Compliance", TONIGHT.clock, "", "", first.finding.severity)
    findings = found(empty=empty)
    event, other = reconcile(findings, [replace(first, acknowledgement=noted)], TONIGHT)
    assert [part[1] for part in event.finding.parts] == ["x1", "x2", "x0"]
    assert event.id == first.id == reconcile(findings, [], TONIGHT)[0].id
    assert event.acknowledgement.lapsed_on == TONIGHT.as_of
    assert other.finding.attribute == "x3"


def test_findings_on_record_for_each_column_become_one():
    ledger = [
        LedgerEntry(name, data_finding("null_rate", on(FAULT), on(FAULT), "", attribute=name))
        for name in ("x0", "x1")
    ]
    kept, closed = reconcile(found(empty=[step(0, 0.9)] * 2), ledger, TONIGHT)
    assert (kept.id, kept.finding.resolved_on) == ("x0", None)
    assert closed.finding.resolution == "It is now part of finding x0."


def test_no_night_sees_a_later_one():
    feed = {
        "volume": step(40, 4, 100, days=50) * step(1, 5, 300, days=1) * step(1, 0.3, 600),
        "approval": step(0.7, 0.9, 200, days=200),
        "share_of_b": step(0.3, 0, 500),
        "empty": [step(0, 0.2, 203), step(0, 1, 350, days=20)],
        "codes": np.maximum(DAY // 100, 3),
    }
    whole = found(**feed)
    assert len(whole) >= 6
    nights = [day for each in whole for day in (each.first_seen, each.resolved_on) if day]
    for last in [day - timedelta(back) for day in nights for back in (0, 1)]:
        so_far = found(**feed, days=(last - on(0)).days + 1)
        assert [(each.parts[0], each.first_seen) for each in so_far] == [
            (each.parts[0], each.first_seen) for each in whole if each.first_seen <= last
        ]


def delivered(folder, files, **changes):
    for name, frame in files.items():
        write_snapshot(folder, frame, f"{name}.csv")
    monitor = Monitor.from_toml(write_config(folder, merged(PLAIN_TABLE, changes)))
    monitor.ingest()
    return monitor


def test_a_feed_without_denials_is_no_all_clear(loaded, daily):
    frame = daily("2025-01-01", 181, rate=0.7, per_day=60)
    frame = frame[(frame["day"] < "2025-04-01") | (frame["status"] == "yes")]
    result = loaded(frame).measure()
    assert result.findings[["metric", "state"]].values.tolist() == [["approval_share", "open"]]
    assert result.verdict.label == "Check the data"


@pytest.mark.parametrize(("days_a_file", "age", "is_stale"), [(365, 60, True), (30, 25, False)])
def test_a_history_in_yearly_files_is_no_leave_to_be_silent(
    tmp_path, daily, days_a_file, age, is_stale
):
    firsts = [date.today() - timedelta(age + files * days_a_file) for files in (1, 2, 3)]
    files = {first: daily(first, days_a_file, rate=0.7, per_day=5) for first in firsts}
    result = delivered(tmp_path, files, source={"stale_after_days": None}).measure()
    assert ("stale_feed" in set(result.findings["metric"])) == is_stale


def test_bad_dates_in_a_repeated_extract_stay_a_fault(tmp_path, daily):
    frame = daily("2025-01-01", 59, rate=0.7, per_day=40).astype({"day": str})
    frame.loc[frame.index % 33 == 0, "day"] = "soon"
    for night in range(1, 6):
        extract = {f"2025-03-0{night}": frame.assign(night=night)}
        monitor = delivered(tmp_path, extract, columns={"id": "id"}, source={"mode": "full"})
    verdict = monitor.measure().verdict
    assert verdict.label == "Check the data"
    assert "About 70 rows were rejected" in verdict.reasons[0]


def test_an_audit_is_told_only_of_the_files_that_may_belong_to_it(tmp_path, daily):
    def january(monitor):
        with open_warehouse(monitor.config) as warehouse:
            span = {"since": date(2025, 1, 1), "as_of": date(2025, 1, 31)}
            return measure(RunContext.of(warehouse, "audit", **span))

    damaged = pd.DataFrame({"other": [1]})
    files = {f"2025-0{month}": daily(f"2025-0{month}-01", 28, 0.7, 40) for month in (1, 2)}
    monitor = delivered(tmp_path, files | {"2026-01-05": damaged})
    assert monitor.measure().verdict.label == "Check the data"
    assert january(monitor).verdict.label != "Check the data"
    result = january(delivered(tmp_path, {"2025-01-31": damaged + 1, "fix": damaged + 2}))
    assert set(result.findings["attribute"]) == {"2025-01-31.csv", "fix.csv"}
    assert result.verdict.label == "Check the data"
