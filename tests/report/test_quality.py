"""What loading set aside or doubted reaches the report."""

import json
from datetime import date

import pandas as pd
import pytest
from support import simulated_monitor, write_snapshot

from fftree.simulate import simulate


def published(folder, frame, **changes):
    monitor = simulated_monitor(folder, frame, **changes)
    run = monitor.run()
    return monitor, run.measurement, run.publication


@pytest.mark.slow
def test_stray_values_and_dates_are_named_and_move_nothing(tmp_path):
    clean = simulate(days=40, per_day=60)
    frame = clean.copy()
    frame.loc[[5, 6, 7], "score"] = 9999
    frame.loc[0, "decided_at"] -= pd.DateOffset(years=10)
    frame.loc[1, "decided_at"] += pd.DateOffset(months=5)
    monitor, measured, report = published(tmp_path, frame)
    assert measured.as_of == clean["decided_at"].max().date()
    assert measured.metrics["period"].min() == f"{clean['decided_at'].min():%Y-%m-01}"
    page = report.page.read_text()
    assert "3 in score" in page
    assert "line 2 of decisions.csv, line 3 of decisions.csv." in page
    assert sum("far from all the others" in line for line in monitor.check().warnings) == 2
    assert monitor.measure(date.today()).metrics["period"].max() > measured.metrics["period"].max()


def test_excluded_rows_and_cautions_are_on_the_page(tmp_path):
    frame = simulate(days=40, per_day=60)
    frame["income"] = (frame["status"] == "approved") * 1000.0
    changes = {"decision": {"ignored": [], "excluded": ["withdrawn"]}}
    _, measured, report = published(tmp_path, frame, **changes)
    rows = json.loads(report.manifest.read_text())["rows"]
    assert rows["excluded"] == (frame["status"] == "withdrawn").sum() > 0
    assert rows.pop("rows") == sum(rows.values()) == len(frame)
    (caution,) = measured.cautions
    assert caution.startswith("The feature 'income' gives the decision away.")
    assert "gives the decision away" in report.page.read_text()


def test_rows_that_an_extract_no_longer_lists_are_a_finding_until_the_mode_is_set(tmp_path):
    frame = simulate(days=40, per_day=60)
    monitor = simulated_monitor(tmp_path)
    for name, rows in (("1.csv", frame), ("2.csv", frame.drop(range(500, 550)))):
        write_snapshot(tmp_path, rows, name)
        monitor.ingest()
    (opened,) = monitor.measure().findings.itertuples()
    assert (opened.metric, opened.state) == ("omitted_rows", "open")
    monitor = simulated_monitor(tmp_path, source={"mode": "full"})
    monitor.ingest()
    (closed,) = monitor.measure().findings.itertuples()
    assert (closed.id, closed.state) == (opened.id, "resolved")
