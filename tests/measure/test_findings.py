"""Findings through `Monitor`: the ledger, acknowledgements and the data checks."""

from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from support import PLAIN_TABLE, measure_audit, merged, write_config, write_snapshot

from fftree import Monitor
from fftree.errors import ConfigError

WITH_ID = {"columns": {"id": "id"}}


def add(monitor, frame, name):
    write_snapshot(monitor.config.workspace.parent, frame, f"{name}.csv")
    assert not monitor.ingest().failures
    return monitor.measure().findings


@pytest.fixture
def dropped(loaded, daily):
    """A monitor whose group b drops on 1 March, and the rows since then."""
    drop = daily("2025-03-01", 20, rate=0.5, seed=1)
    return loaded(pd.concat([daily("2025-01-01", 59), drop]), **WITH_ID), drop


def test_loading_at_once_equals_loading_night_by_night(loaded, daily):
    parts = [
        daily("2025-01-01", 53),
        daily("2025-02-23", 12, 0.4, seed=1),
        daily("2025-03-07", 30, seed=2),
    ]
    frame = pd.concat(parts, ignore_index=True)
    frame["apr"] = 5 + np.random.default_rng(0).normal(size=len(frame))
    frame.loc[(frame["day"] >= "2025-02-01") & (frame["race"] == "b"), "apr"] += 1
    frame.loc[(frame["day"] >= "2025-02-25") & (frame.index % 9 == 0), "race"] = "c"
    changes = {"columns": {"id": "id", "controls": ["score"], "price": "apr"}}
    at_once = loaded(frame, "once", **changes).measure().findings
    nightly = loaded(frame[frame["day"] < "2025-02-23"], **changes)
    cuts = pd.to_datetime([*pd.date_range("2025-02-23", "2025-03-01"), "2025-03-15", "2025-05-01"])
    for first, stop in pairwise(cuts):
        findings = add(
            nightly, frame[(frame["day"] >= first) & (frame["day"] < stop)], first.date()
        )
    assert {"change", "level", "data"} == set(at_once["kind"])
    clocked = ["reported_at", "is_new"]
    pd.testing.assert_frame_equal(findings.drop(columns=clocked), at_once.drop(columns=clocked))


def test_a_finding_keeps_its_id_and_time_and_is_new_once(dropped, daily):
    monitor, _ = dropped
    (first,) = monitor.measure().findings.itertuples()
    assert (first.kind, first.since, first.is_new) == ("change", "2025-03-01", True)
    assert first.summary.startswith("From 1 March 2025 to 20 March 2025, applicants with race b")
    assert monitor.measure().findings["is_new"].item()
    (later,) = add(monitor, daily("2025-03-21", 1, rate=0.5), "next").itertuples()
    assert (later.id, later.reported_at, later.is_new) == (first.id, first.reported_at, False)


def test_late_rows_that_move_the_first_night_keep_the_id(dropped, daily):
    monitor, _ = dropped
    (first,) = monitor.measure().findings.itertuples()
    late = daily("2025-02-26", 3, rate=0.1, per_day=150, seed=5)
    (moved,) = add(monitor, late, "late").itertuples()
    assert moved.first_seen < first.first_seen
    assert (moved.id, moved.is_new) == (first.id, False)


def test_a_finding_that_corrected_data_removes_stays_listed(dropped, daily):
    monitor, drop = dropped
    (first,) = monitor.measure().findings.itertuples()
    (removed,) = add(monitor, daily("2025-03-01", 20, seed=1), "fixed").itertuples()
    assert (removed.id, removed.state) == (first.id, "resolved")
    assert "Corrected data" in removed.resolution
    write_snapshot(monitor.config.workspace.parent, drop.assign(score=drop["score"] + 1), "b.csv")
    assert [failure.snapshot for failure in monitor.ingest().failures] == ["b.csv"]
    assert monitor.confirm("b.csv").loaded == ("b.csv",)
    (back,) = monitor.measure().findings.itertuples()
    assert (back.id, back.state, back.is_new) == (first.id, "open", True)


def test_the_past_and_audits_leave_the_ledger_alone(dropped):
    monitor, _ = dropped
    assert monitor.measure(date(2025, 3, 19)).findings["reported_at"].item() == ""
    recorded = monitor.measure().findings
    assert monitor.measure(date(2025, 2, 15)).findings.empty
    audit = measure_audit(monitor, date(2025, 3, 5))
    assert audit.findings["kind"].tolist() == ["level"]
    assert audit.whole["n"].max() == audit.metrics["n"].max()
    pd.testing.assert_frame_equal(monitor.measure().findings, recorded)


def test_an_acknowledgement_stands_until_the_gap_worsens(dropped, daily):
    monitor, _ = dropped
    key = monitor.measure().findings["id"].item()
    monitor.acknowledge(key, "Compliance", "Under review")
    (same,) = add(monitor, daily("2025-03-21", 30, rate=0.5, seed=2), "same").itertuples()
    assert (same.acknowledged_by, same.acknowledgement) == ("Compliance", "Under review")
    assert same.lapsed_on == ""
    (worse,) = add(monitor, daily("2025-04-20", 10, rate=0.3, seed=3), "worse").itertuples()
    assert (worse.id, worse.lapsed_on) == (key, "2025-04-29")
    monitor.acknowledge(key, "Compliance", "Seen again")
    assert monitor.measure().findings["lapsed_on"].item() == ""
    with pytest.raises(ConfigError, match=f"Did you mean {key}"):
        monitor.acknowledge(key[:-1], "Compliance", "")


def test_a_recovered_gap_needs_no_review_although_the_year_still_shows_it(dropped, daily):
    monitor, _ = dropped
    add(monitor, daily("2025-03-21", 200, rate=0.3, seed=2), "worse")
    assert (
        add(monitor, daily("2025-10-07", 55, rate=0.68, seed=3), "mended")["state"].item()
        == "resolved"
    )
    result = monitor.measure()
    assert "review" in set(result.trailing["status"])
    assert result.verdict.status == "watch"
    assert "has since closed" in result.verdict.reasons[0]


def test_bare_years_raise_levels_and_no_missing_days(loaded, decisions):
    years = [decisions(year, a=(800, 200), b=(120, 80)) for year in (2021, 2022, 2023)]
    result = loaded(pd.concat(years), period="year").measure()
    assert result.findings[["kind", "first_seen"]].values.tolist() == [["level", "2021-01-01"]]
    assert result.findings["summary"].item().startswith("In 2023, ")
    assert result.findings["summary"].item().endswith(" The gap shows from 2021 to 2023.")
    assert not result.metrics["is_partial"].any()
    assert result.trailing_span == (date(2023, 1, 1), date(2023, 12, 31))


def test_each_fault_in_the_data_is_one_finding_that_names_it(loaded, daily):
    frame = daily("2025-01-01", 120, rate=0.7).assign(income=lambda rows: rows["score"] * 70)
    frame = pd.concat([frame, daily("2025-04-10", 1, 0.7, 700).assign(income=1)], ignore_index=True)
    day, is_some = frame["day"], frame.index % 3 == 0
    frame.loc[(day >= "2025-03-01") & is_some, "score"] = np.nan
    frame.loc[(day >= "2025-03-10") & (frame["purpose"] == "car"), "purpose"] = "boat"
    frame.loc[(day >= "2025-04-01") & is_some, "race"] = None
    frame.loc[day >= "2025-04-20", "income"] = 0
    frame = frame[~day.between("2025-02-10", "2025-02-13")]
    monitor = loaded(frame, columns={"features": ["score", "purpose", "income"]})
    findings = monitor.measure().findings
    assert sorted(findings[["metric", "attribute", "group", "since", "state"]].values.tolist()) == [
        ["constant_column", "income", "", "2025-04-20", "open"],
        ["missing_days", "", "", "2025-02-10", "resolved"],
        ["new_category", "purpose", "boat", "2025-03-10", "open"],
        ["null_rate", "score", "", "2025-03-01", "open"],
        ["unknown_share", "race", "", "2025-04-01", "open"],
        ["volume", "", "", "2025-04-10", "resolved"],
    ]
    assert findings.query("attribute == 'purpose'")["summary"].item() == (
        "The category “boat” first appeared in purpose on 10 March 2025. "
        "The category “car” was absent from purpose from 10 March 2025 to 30 April 2025."
    )


def test_weekends_and_holidays_are_not_missing_days(loaded, daily):
    frame = daily("2024-11-01", 92, rate=0.7, per_day=60)
    holidays = pd.to_datetime(["2024-11-28", "2024-12-25", "2024-12-26", "2025-01-01"])
    is_open = (frame["day"].dt.dayofweek < 5) & ~frame["day"].isin(holidays)
    assert loaded(frame[is_open]).measure().findings.empty


def test_a_level_quotes_its_newest_evidence_in_any_metric(loaded, decisions):
    years = [
        decisions(2022, a=(800, 200), b=(300, 200)),
        decisions(2023, a=(800, 200), b=(335, 165)),
    ]
    (finding,) = loaded(pd.concat(years), period="year").measure().findings.itertuples()
    assert (finding.first_seen, finding.metric) == ("2022-01-01", "denial_ratio")
    assert finding.value == pytest.approx(1.65)


def test_a_price_finding_resolves_on_later_months_at_its_earlier_level(loaded, daily):
    frame = daily("2025-01-01", 120, rate=0.7)
    is_dearer = (frame["race"] == "b") & (frame["day"].dt.month == 2)
    frame["apr"] = 5 + is_dearer + np.random.default_rng(0).normal(size=len(frame))
    findings = loaded(frame, columns={"price": "apr"}).measure().findings
    assert findings[["first_seen", "until", "resolved_on"]].values.tolist() == [
        ["2025-02-28", "2025-02-28", "2025-04-30"]
    ]


def test_a_drop_is_found_through_probability_columns(loaded):
    rng, days = np.random.default_rng(0), pd.date_range("2025-01-01", periods=90).repeat(300)
    chance = rng.beta(0.3, 1, len(days)).round(3)
    is_harmed = (rng.random(len(days)) < chance) & (days >= "2025-03-01")
    status = np.where(rng.random(len(days)) < np.where(is_harmed, 0.45, 0.7), "yes", "no")
    frame = pd.DataFrame({"day": days, "p_a": 1 - chance, "p_b": chance, "status": status})
    changes = {"sensitive": {"race": {"probabilities": {"a": "p_a", "b": "p_b"}}}}
    (finding,) = loaded(frame.assign(score=frame.index), **changes).measure().findings.itertuples()
    assert (finding.kind, finding.group) == ("change", "b")
    assert "2025-02-25" <= finding.since <= "2025-03-05"
    assert finding.low < 0.45 / 0.7 < finding.high


def test_days_as_periods_each_have_their_own_rates(loaded, daily):
    frame = pd.concat([daily("2025-01-01", 59), daily("2025-03-01", 20, rate=0.5, seed=1)])
    monitor = loaded(frame, period="day")
    result = monitor.measure()
    rates = result.metrics.query("metric == 'approval_rate'")
    expected = (frame["status"] == "yes").groupby([frame["day"], frame["race"]]).mean()
    assert rates["value"].tolist() == pytest.approx(expected.tolist())
    assert result.findings[["kind", "since"]].values.tolist() == [["change", "2025-03-01"]]
    assert monitor.explain(None, result).causes["period"].nunique() == 36


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"sensitive": {"race": {"groups": {"Group B": ["b"]}}}},
        {"sensitive": {"race": {"reference": "b"}}},
        {"sensitive": {"race": None, "origin": {"column": "race", "reference": "a"}}},
        {
            "thresholds": {
                "adverse_impact_ratio": 0.5,
                "adverse_impact_ratio_change": 0.5,
                "denial_ratio": 9,
            }
        },
    ],
    ids=["relabelled", "new reference", "renamed", "looser"],
)
def test_a_configuration_edited_under_an_open_finding_still_runs(dropped, changes):
    monitor, _ = dropped
    key = monitor.measure().findings["id"].item()
    table = merged(merged(PLAIN_TABLE, WITH_ID), changes)
    run = Monitor.from_toml(write_config(monitor.config.workspace.parent, table)).run()
    old = run.measurement.findings.set_index("id").loc[key]
    assert "changed configuration" in old["resolution"]
    assert f'id="finding-{key}"' in run.publication.page.read_text()


def test_days_yet_to_come_do_not_make_a_feed_stale(loaded, daily):
    today = date.today()
    frame = daily(today - timedelta(days=40), 40, rate=0.7)
    monitor = loaded(frame, source={"stale_after_days": None})
    assert monitor.measure(today + timedelta(days=90)).findings.empty
    assert not monitor.audit(
        today - timedelta(30), today + timedelta(90)
    ).measurement.freshness.is_stale
