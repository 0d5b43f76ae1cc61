"""Drift through Monitor, with the real Evidently."""

import json
import re
from datetime import date
from html import escape

import numpy as np
import psutil
import pytest
from support import simulated_monitor

from fftree.periods import Span
from fftree.simulate import MixShift, simulate

JUNE = date(2025, 6, 1)
MARKUP = "</script><img src=x onerror=alert(1)> ![a](http://127.0.0.1:9/a.png)"


@pytest.fixture(scope="module")
def monitor(tmp_path_factory):
    frame = simulate(days=181, events=[MixShift(JUNE, "Black", "score", -50)])
    is_june = frame["decided_at"] >= str(JUNE)
    frame.loc[is_june, "amount"] *= 2
    frame["housing"] = frame["housing"].cat.rename_categories({"own": MARKUP})
    frame.loc[0, "income"] = 987_654_300
    frame = frame.assign(empty=np.nan, constant=1)
    features = ["score", "income", "amount", "housing", "empty", "constant"]
    monitor = simulated_monitor(
        tmp_path_factory.mktemp("drift"), frame, columns={"features": features}
    )
    monitor.ingest()
    return monitor


@pytest.fixture(scope="module")
def drift(monitor):
    return monitor.drift()


def test_the_latest_period_is_compared_with_those_before_it(drift):
    assert drift.current == Span(JUNE, date(2025, 6, 30))
    assert drift.baseline == Span(date(2025, 1, 1), date(2025, 5, 31))


def test_planted_shifts_are_found_and_nothing_else(drift):
    drifted = drift.table.query("status == 'drift' and column != 'status'")
    assert set(drifted.query("attribute == ''")["column"]) == {"amount"}
    assert drifted.query("column != 'amount'")[["column", "group"]].to_numpy().tolist() == [
        ["score", "Black"]
    ]


@pytest.mark.slow
def test_evidentlys_page_gives_the_same_verdicts(drift):
    page = drift.page().html
    on_page = dict(
        re.findall(r'"column_name": "([^"]+)",(?:(?!"column_name").)*?"data_drift": "(\w)', page)
    )
    overall = drift.table.query("attribute == '' and kind == 'feature' and psi.notna()")
    expected = overall.set_index("column")["status"].map({"drift": "D", "no_drift": "N"}).to_dict()
    assert len(expected) == 5
    assert {name: on_page[name] for name in expected} == expected
    assert "Among all applicants together: drift in 1 of 9 columns" in page
    assert "Dataset Drift" not in page


def test_evidentlys_page_says_what_it_covers_and_links_back(drift):
    header = drift.page().html.split("<header")[1].split("</header>")[0]
    assert "in June 2025 (“current”) against January to May 2025" in header
    assert escape(drift.summary) in header
    assert 'href="index.html#drift"' in header


def test_evidentlys_charts_are_in_order_and_in_percent(drift):
    page = drift.page().html
    rows = json.loads(re.search(r"var metric_\w+ = (.*);", page)[1])["widgets"][0]["widgets"][0]
    [amount] = (row for row in rows["params"]["data"] if row["column_name"] == "amount")
    drawn = drift.shares.query("column == 'amount' and attribute == ''")
    for theirs, ours in (("reference", "baseline"), ("current", "current")):
        assert amount[f"{theirs}_distribution"]["y"] == pytest.approx(list(100 * drawn[ours]))
    assert drawn["current"].iloc[-1] > 3 * drawn["baseline"].iloc[-1]


def test_a_fall_within_one_group_is_drawn_as_a_fall(drift):
    drawn = drift.shares.query("column == 'score' and group == 'Black'")
    assert drawn["bin"].iloc[0].startswith("under")
    assert drawn["current"].iloc[0] > 2 * drawn["baseline"].iloc[0]


def test_the_page_holds_no_markup_and_no_extreme_value(drift):
    page = drift.page().html
    assert "onerror=alert(1)" in page
    assert not re.search(r"<img src=x|!\[a\]|987,?654", page)


def test_the_first_period_has_no_baseline(monitor):
    drift = monitor.drift(date(2025, 1, 31))
    assert drift.baseline is None
    assert "no earlier decisions" in drift.page().reason


@pytest.mark.slow
def test_a_crash_in_evidently_costs_only_that_page(monitor):
    drift = monitor.drift()
    for child in psutil.Process().children():
        if "popen_loky" in " ".join(child.cmdline()):
            child.kill()
    assert drift.page().html is None
    assert "Evidently stopped" in drift.page().reason
    assert "amount" in set(drift.table.query("status == 'drift'")["column"])
    assert monitor.drift().page().html
