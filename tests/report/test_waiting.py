"""From night to night, a group's figures wait for 11 of its people, and stay true as they wait."""

import json
import shutil
from datetime import date
from functools import partial

import numpy as np
import pandas as pd
import pytest
from report.nights import IS_LAST_MONTH, SKIPPED, TABLE, lender, night
from report.reading import section, tables
from report.sums import IS_APPROVED, MONTHS, members
from support import PLAIN_TABLE, simulated_monitor, write_config, write_snapshot

from fftree import Monitor
from fftree.privacy import tens
from fftree.report.site import seal
from fftree.report.tables import to_csv
from fftree.simulate import RuleChange, simulate
from fftree.steps.reproduce import reproduce
from flows.run_log import RunLog

FIGURES = ["n", "value", "low", "high", "p_value", "could_hide"]
NEWCOMER = members(month=MONTHS[1], race="Black", sex="Female", branch="North", status="no")
OTHERS = IS_LAST_MONTH * members(race="White") * np.where(IS_APPROVED, 6, 2)
BOOK = {
    "columns": {"segments": ["branch"], "price": "apr", "reasons": ["denial_reason"]},
    "model": {"score": "score", "recommendation": "system_decision", "approve": ["approve"]},
    "outcome": {"column": "defaulted", "good": [0], "bad": [1], "matures_after_days": 40},
}
ESTIMATED = {"probabilities": {"White": "white", "Other": "other"}, "reference": "White"}
KINDS = {
    "whole book": BOOK,
    "weeks": {"period": "week", "columns": {"segments": ["branch"]}},
    "days": {"period": "day"},
    "quarters": {"period": "quarter"},
    "no ids": {"columns": {"id": None}},
    "full extracts": {"source": {"mode": "full"}},
    "estimated groups": {"sensitive": {"estimate": ESTIMATED}},
}


def read(report, name):
    return pd.read_parquet(report.folder / f"{name}.parquet")


def black(report, name):
    return read(report, name).query("group == 'Black'").reset_index(drop=True)


def assert_each_row_is_true_of_its_day(report, frame, as_of):
    decided = frame[frame["status"] != "withdrawn"]
    overall = read(report, "overall").query("metric == 'approval_rate' and not is_withheld")
    for row in overall.query("attribute == 'race' and group != 'Unknown'").itertuples():
        assert row.last_day == (row.waiting_since or as_of)
        own = decided[decided["decided_at"].between(row.period, row.last_day)]
        is_approved = own.loc[own["race"] == row.group, "status"] == "approved"
        assert row.n == tens(len(is_approved))
        assert row.value == pytest.approx(is_approved.mean(), abs=0.5001 / 10**row.decimals)


def assert_no_news_waits(report, exact):
    for name, places in {"metrics": ["period"], "overall": [], "segments": ["segment"]}.items():
        keys = ["attribute", "group", "metric", *places]
        both = read(report, name).query("not is_withheld").merge(getattr(exact, name), on=keys)
        assert ((both["status_x"] == "review") == (both["status_y"] == "review")).all()
        assert (both.loc[both["status_x"] == "ok", "status_y"] == "ok").all()
        rates = both.query("metric == 'approval_rate'")
        reach = 10.0 ** -rates["decimals"]
        assert rates["value_y"].between(rates["low_x"] - reach, rates["high_x"] + reach).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_nights_across_a_months_end(tmp_path, kind):
    rule = RuleChange(date(2026, 3, 1), "years_in_job", below=2)
    frame = simulate(date(2026, 1, 1), 123, 60, seed=1, events=[rule], whole_book=True)
    frame["white"] = np.where(frame["race"] == "White", 0.9, 0.2)
    frame["other"] = 1 - frame["white"]
    monitor, last, has_waited = simulated_monitor(tmp_path, **KINDS[kind]), "2025", set()
    for as_of in pd.date_range("2026-04-26", "2026-05-03").strftime("%F"):
        first = "2025" if kind == "full extracts" else last
        days = frame["decided_at"].between(first, as_of, inclusive="right")
        write_snapshot(tmp_path, frame[days], f"{as_of}.csv")
        run, last = monitor.run(), as_of
        report = run.publication
        assert not report.failures
        if not report.is_waiting:
            assert_each_row_is_true_of_its_day(report, frame, as_of)
            assert_no_news_waits(report, run.measurement)
            if (read(report, "overall")["waiting_since"] != "").any():
                has_waited.add(as_of)
                carried = report
    assert len(has_waited) > 4 and "2026-04-30" not in has_waited
    assert reproduce(carried.manifest).differences == ()


def test_a_newcomer_among_many_others_moves_no_figure_of_their_groups(tmp_path):
    monitor, people, _ = lender(tmp_path, np.random.default_rng(2), 2000)
    first = night(monitor, people, **SKIPPED)
    second = night(monitor, NEWCOMER + OTHERS, "2025-02-02", **SKIPPED)
    for name in ("metrics", "overall", "segments"):
        pd.testing.assert_frame_equal(black(second, name)[FIGURES], black(first, name)[FIGURES])
    dates = read(second, "overall").groupby("group")["waiting_since"].max()
    assert (dates["Black"], dates["White"]) == (MONTHS[1], "")
    [grid, *_] = tables(section(second.page.read_text(), "groups"), "grid")
    assert {"Black as of 1 February 2025", "White"} <= {row[0] for row in grid}

    third = night(monitor, NEWCOMER * 10 + OTHERS, "2025-02-03", **SKIPPED)
    rate = black(third, "overall").iloc[0]
    assert (rate["n"], rate["waiting_since"]) == (tens(members(race="Black") @ people + 11), "")


@pytest.mark.slow
def test_a_late_applicant_moves_no_figure_until_ten_more_have_come(tmp_path):
    monitor, people, _ = lender(tmp_path, np.random.default_rng(1), 400)
    late = members(month=MONTHS[0], race="Black", sex="Female", branch="North", status="no")
    night_of = partial(night, monitor, drift=SKIPPED["drift"])
    first = night_of(people)

    alone = night_of(late)
    assert alone.is_waiting and alone.folder == first.folder
    assert "Fewer than 11 applications have changed" in alone.page.read_text()

    def january(report):
        return read(report, "metrics").query("period == @MONTHS[0]")[FIGURES]

    for day in ("2025-02-02", "2025-02-28"):
        among_others = night_of(OTHERS, day)
        assert not among_others.is_waiting
        pd.testing.assert_frame_equal(january(among_others), january(first))
        assert first.folder.name in json.loads(among_others.manifest.read_bytes())["waiting"]
    assert reproduce(among_others.manifest).differences == ()

    rows = black(night_of(10 * late), "metrics").query("period == @MONTHS[0]")
    assert set(rows["n"]) == {tens(members(month=MONTHS[0], race="Black") @ people + 11).item()}


def test_a_corrected_decision_or_group_waits_as_a_newcomer_does(tmp_path):
    monitor, people, _ = lender(tmp_path, np.random.default_rng(2), 2000)
    first = night(monitor, people, **SKIPPED)
    rows = pd.read_csv(tmp_path / "snapshots/0.csv").query("status == 'yes' and day == @MONTHS[1]")
    denied = rows.query("race == 'Black'")[:3].assign(status="no")
    moved = rows.query("race == 'Asian'")[:1].assign(race="White")
    write_snapshot(tmp_path, pd.concat([denied, moved]), "1.csv")
    second = night(monitor, OTHERS, "2025-02-02", **SKIPPED)
    then, now = (
        read(each, "overall").query("group in ('Black', 'Asian')").set_index(["group", "metric"])
        for each in (first, second)
    )
    pd.testing.assert_frame_equal(now[FIGURES], then[FIGURES], check_like=True)
    assert set(now["waiting_since"]) == {MONTHS[1]}


def test_a_pass_is_withdrawn_on_the_night_that_it_is_lost(tmp_path):
    """A few denials a night take the group from a pass to review."""
    monitor = Monitor.from_toml(write_config(tmp_path, TABLE))
    everyone = members(race="White") * 4 + members(race="Black")
    night(monitor, everyone * np.where(IS_APPROVED, 18, 6), **SKIPPED)
    seen = []
    for day in range(2, 10):
        report = night(monitor, NEWCOMER * 8 + OTHERS, f"2025-02-{day:02}", **SKIPPED)
        assert_no_news_waits(report, monitor.measure())
        seen += list(black(report, "overall").query("metric == 'denial_ratio'")["status"])
    assert list(dict.fromkeys(seen)) == ["ok", "watch", "review"]


def test_an_acknowledgement_does_not_wait(tmp_path):
    monitor = Monitor.from_toml(write_config(tmp_path, TABLE))
    people = members(race="White") * np.where(IS_APPROVED, 40, 10) + members(race="Black") * 20
    night(monitor, people, **SKIPPED)
    monitor.acknowledge(monitor.measure().findings["id"].iloc[0], "Legal", "Seen")
    late = members(month=MONTHS[1], race="White", sex="Male", branch="North", status="no")
    report = night(monitor, late, **SKIPPED)
    assert not report.is_waiting and "Legal" in report.page.read_text()


def test_without_what_was_kept_a_report_is_whole(tmp_path):
    monitor, people, _ = lender(tmp_path, np.random.default_rng(2), 400)
    night(monitor, people, **SKIPPED)
    assert (monitor.config.workspace / "waiting").stat().st_mode & 0o077 == 0
    shutil.rmtree(monitor.config.workspace / "waiting")
    whole = night(monitor, NEWCOMER + OTHERS, "2025-02-02", **SKIPPED)
    assert set(read(whole, "overall")["waiting_since"]) == {""}
    after = night(monitor, NEWCOMER + OTHERS, "2025-02-03", **SKIPPED)
    assert set(black(after, "overall")["waiting_since"]) == {"2025-02-02"}


def test_a_table_that_was_missing_is_never_given_an_earlier_date(tmp_path):
    monitor, people, _ = lender(tmp_path, np.random.default_rng(2), 400)
    night(monitor, people, **SKIPPED)
    for day in ("2025-02-02", "2025-02-03"):
        report = night(monitor, NEWCOMER + OTHERS, day, drift=SKIPPED["drift"])
    assert set(black(report, "overall")["waiting_since"]) == {MONTHS[1]}
    assert set(black(report, "causes")["waiting_since"]) == {""}
    assert reproduce(report.manifest).differences == ()


def test_a_carried_figure_that_no_run_gave_is_not_reproduced(tmp_path):
    monitor, people, _ = lender(tmp_path, np.random.default_rng(2), 400)
    night(monitor, people, **SKIPPED)
    report = night(monitor, NEWCOMER + OTHERS, "2025-02-02", **SKIPPED)
    table = read(report, "overall")
    table.loc[(table["waiting_since"] != "").idxmax(), "value"] += 0.01
    files = {"overall.csv": to_csv(table)}
    (report.folder / "overall.csv").write_bytes(files["overall.csv"])
    report.manifest.write_bytes(seal(json.loads(report.manifest.read_bytes()), files))
    (difference,) = reproduce(report.manifest).differences
    assert difference.startswith("overall.csv differs in") and "value" in difference


def test_a_reference_groups_finding_waits_for_the_group_that_it_is_set_against(tmp_path):
    monitor = Monitor.from_toml(write_config(tmp_path, TABLE))
    favoured = members(race="Black") * np.where(IS_APPROVED, 18, 2)
    first = night(monitor, members(race="White") * 40 + favoured, **SKIPPED)
    second = night(monitor, NEWCOMER * 5 + OTHERS, "2025-02-02", **SKIPPED)
    then, now = (
        read(each, "findings").query("group == 'White' and attribute == 'race'").iloc[0]
        for each in (first, second)
    )
    assert (then["reference"], now["waiting_since"]) == ("Black", MONTHS[1])
    assert (now["summary"], now["reference_mean"]) == (then["summary"], then["reference_mean"])


def test_no_figure_is_of_a_day_that_has_been_withdrawn(tmp_path):
    monitor, people, _ = lender(tmp_path, np.random.default_rng(2), 400)
    first = night(monitor, people, **SKIPPED)
    night(monitor, NEWCOMER + OTHERS, "2025-02-28", **SKIPPED)
    monitor.withdraw("1.csv")
    again = monitor.publish(**SKIPPED)
    pd.testing.assert_frame_equal(read(again, "overall"), read(first, "overall"))


@pytest.mark.parametrize("others", [0, 1], ids=["the report stands", "the group waits"])
def test_prefect_is_told_of_a_finding_in_the_reports_words(tmp_path, others):
    path = write_config(tmp_path, TABLE)
    monitor = Monitor.from_toml(path)
    people = members(race="White") * np.where(IS_APPROVED, 40, 10) + members(race="Black") * 20

    def told(report):
        log, measurement = RunLog(path), monitor.measure()
        log.published(measurement, report)
        finding = measurement.findings.query("kind == 'level'").iloc[0]
        [line] = (each for each in log.public_summary() if finding["id"] in each)
        return line, finding["summary"]

    then, exact = told(night(monitor, people, drift=SKIPPED["drift"]))
    assert exact in then
    report = night(monitor, NEWCOMER * 5 + OTHERS * others, "2025-02-02", drift=SKIPPED["drift"])
    now, exact = told(report)
    assert report.is_waiting == (not others)
    assert now == then and exact not in now


def test_the_pages_own_tables_of_a_whole_group_wait_too(tmp_path):
    frame = simulate(date(2026, 1, 1), 115, 100, seed=1, whole_book=True)
    monitor, pages = simulated_monitor(tmp_path, **BOOK), []
    for day in ("2026-04-24", "2026-04-25"):  # whole extracts, so that a day's loans mature
        write_snapshot(tmp_path, frame[frame["decided_at"] <= day], f"{day}.csv")
        pages.append(monitor.run().publication.page.read_text())

    for title, kind in (("fair tree hold up?", "grid"), ("foretells bad loans", "wide")):
        then, now = (tables(page.split(title)[1], kind)[0] for page in pages)
        then = {row[0]: row[1:] for row in then}
        waiting = {row[0].split(" as of ")[0]: row[1:] for row in now if " as of 24 Apr" in row[0]}
        assert "62+ (age)" in waiting
        for group, figures in waiting.items():
            assert figures[:3] == then[group][:3]


def test_a_finding_waits_though_its_group_is_too_small_for_the_overall_figures(tmp_path):
    """The group has mostly been denied for two years, and has dwindled to one applicant a month."""
    months = pd.date_range("2021-01-05", periods=48, freq="MS")
    days = pd.date_range(months[0], "2025-01-10")
    others = pd.DataFrame({"day": days.repeat(20), "race": "White"})
    others["status"] = np.where(others.index % 10, "yes", "no")
    few = pd.DataFrame({"day": months.repeat([20] * 36 + [1] * 12), "race": "Black"})
    few["status"] = np.where((few["day"] < "2023") == (few.index % 10 > 0), "yes", "no")
    table = PLAIN_TABLE | {"sensitive": {"race": {"reference": "White"}}}
    monitor, found = Monitor.from_toml(write_config(tmp_path, table)), []
    newcomer = pd.DataFrame({"day": days[-1:], "race": "Black", "status": "yes"})
    frame = pd.concat([others, few, newcomer]).assign(score=600)
    for is_last, rows in frame.groupby(frame["day"] == days[-1]):
        write_snapshot(tmp_path, rows, f"{is_last}.csv")
        monitor.ingest()
        report = monitor.publish(**SKIPPED)
        assert not report.is_waiting and black(report, "overall")["is_withheld"].all()
        found.append(black(report, "findings").query("state == 'open' and kind != 'data'").iloc[0])
    then, now = found
    assert then["n"] >= 30 and now["waiting_since"] == "2025-01-09"
    assert (now["summary"], now["value"]) == (then["summary"], then["value"])
    assert reproduce(report.manifest).differences == ()
