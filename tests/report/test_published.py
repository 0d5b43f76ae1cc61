"""The files of real runs."""

import hashlib
import json
import re
import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest
from report.markup import FORMULA, MARKUP
from support import simulated_monitor, write_config, write_snapshot

from fftree import Monitor
from fftree.report.tables import to_csv
from fftree.simulate import Penalty, simulate
from fftree.steps.publish import publish_failure

KEY = ["period", "attribute", "group", "metric"]
FIGURES = ["n", "value", "low", "high"]


def table(run, name):
    return pd.read_parquet(run.publication.folder / f"{name}.parquet")


def assert_hashes_match(folder):
    files = json.loads((folder / "manifest.json").read_bytes())["files"]
    assert files == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest()
        for path in folder.iterdir()
        if path.suffix != ".json"
    }


def first_screen(path):
    return path.read_text().split("</style>")[1].split("<nav")[0]


def test_the_tables_hold_the_monitors_values(demo):
    run = demo[1]
    published = pd.read_csv(run.publication.page.with_name("metrics.csv"))
    assert list(published)[:10] == [
        *("period", "attribute", "group", "reference", "metric"),
        *("n", "value", "low", "high", "status"),
    ]
    assert published["is_withheld"].mean() < 0.1
    both = published[~published["is_withheld"]].merge(run.measurement.metrics, on=KEY)
    assert both["status_x"].equals(both["status_y"])
    assert (both["n_x"] - both["n_y"]).abs().max() == 5
    for row in both[both["metric"] != "shortfall"].dropna(subset="value_y").itertuples():
        assert row.value_x == pytest.approx(round(row.value_y, row.decimals), abs=1.01e-9) or (
            np.isclose(abs(row.value_x - row.value_y), 0.5 / 10**row.decimals)
        )
    np.testing.assert_allclose(published[FIGURES], table(run, "metrics")[FIGURES])


def test_the_manifest_accounts_for_every_row_and_file(demo):
    monitor, run = demo
    manifest = json.loads(run.publication.manifest.read_bytes())
    [snapshot] = (monitor.config.workspace.parent / "snapshots").iterdir()
    assert manifest["inputs"][0]["sha256"] == hashlib.sha256(snapshot.read_bytes()).hexdigest()
    rows = manifest["rows"]
    assert rows.pop("rows") == sum(rows.values()) == len(pd.read_csv(snapshot))
    assert_hashes_match(run.publication.folder)


def test_no_file_holds_an_id_or_a_legal_conclusion(demo, audit):
    for path in audit.publication.index.parent.rglob("*"):
        if path.suffix in (".html", ".csv", ".json"):
            text = path.read_text()
            assert not re.search(r"\bA\d{8}\b", text), path
            if path.name != "drift.html":
                assert not re.search("violat|discriminat|compliant", text), path


def test_an_audit_is_listed_and_leaves_latest_alone(demo, audit):
    assert not audit.publication.is_latest
    nightly = demo[1].publication
    assert nightly.page.read_bytes() == (nightly.folder / "index.html").read_bytes()
    assert "where branch is North or South" in nightly.index.read_text()


def test_drifts_page_says_why_it_has_nothing(real):
    assert "no earlier decisions" in (real.publication.folder / "drift.html").read_text()


def test_no_table_has_a_figure_about_a_few_or_an_exact_count(awkward):
    run = awkward[1]
    published = table(run, "metrics").merge(run.measurement.metrics[[*KEY, "n"]], on=KEY)
    few = published[published["n_y"].between(1, 29)]
    assert len(few) > 100
    assert few[["n_x", "value", "low", "high", "could_hide"]].isna().all(axis=None)
    # A shortfall's threshold is the group's count times the approval gap's.
    assert few["threshold"][few["metric"] == "shortfall"].isna().all()
    assert published["threshold"][published["metric"] == "denial_ratio"].eq(1.5).all()
    for name in ("metrics", "overall", "segments", "findings"):
        assert (table(run, name)["n"].dropna() % 10 == 0).all()


def test_a_formula_stays_text_in_csv_and_unchanged_in_parquet(awkward):
    run = awkward[1]
    groups = set(pd.read_csv(run.publication.folder / "metrics.csv")["group"])
    assert {f"'{FORMULA}", MARKUP} <= groups
    assert FORMULA in set(table(run, "metrics")["group"])


def test_csv_guards_formulas_and_leaves_numbers():
    frame = pd.DataFrame({"=a,b": ["@x", " +x", "-1", "a\nb", "é"], "n": [-1.5, np.nan, 2, 0, 0]})
    assert to_csv(frame).decode() == '"\'=a,b",n\n"\'@x",-1.5\n"\' +x",\n"-1",2\n"a\nb",0\n"é",0\n'


def test_the_national_sample_shows_its_known_values(tmp_path, shared_data):
    path = shared_data / "hmda" / "us_2014_2017.csv.gz"
    approved = ["Loan originated", "Application approved but not accepted"]
    denied = ["Application denied by financial institution"]
    actions = pd.read_csv(path, usecols=["action_taken"])["action_taken"].unique()
    settings = {
        "name": "us",
        "period": "year",
        "source": {"path": str(path)},
        "columns": {"date": "as_of_year", "features": ["loan_purpose"]},
        "decision": {"column": "action_taken", "approved": approved, "denied": denied}
        | {"ignored": [action for action in actions if action not in approved + denied]},
        "sensitive": {"race": {"column": "applicant_race_1", "reference": "White"}},
    }
    run = Monitor.from_toml(write_config(tmp_path, settings)).run()

    metrics = table(run, "metrics").set_index(["group", "metric"]).sort_index()
    black = metrics.loc["Black or African American", "adverse_impact_ratio"]
    assert black["value"].tolist() == [0.77, 0.78, 0.77, 0.83]
    assert black["n"].iloc[[0, -1]].tolist() == [980, 1070]
    assert metrics.loc["White", "approval_rate"]["n"].iloc[[0, -1]].tolist() == [10_510, 9870]
    page = run.publication.page.read_text()
    assert "1 January 201" not in page


@pytest.mark.slow
def test_latest_through_a_monitors_life(tmp_path):
    events = [Penalty(date(2026, 1, 20), "Black", 0.6)]
    frame = simulate(date(2026, 1, 1), days=31, per_day=150, events=events)
    is_early = frame["decided_at"] < "2026-01-20"
    report = {"publish_to": "share", "base_url": "https://reports.example/loans/"}
    monitor = simulated_monitor(tmp_path / "first", frame[is_early], report=report)
    publish_failure(monitor.config, "There is no report to mark yet.")
    latest = monitor.run().publication.page
    assert "This is the first report" in first_screen(latest)

    # Measuring records the finding, but the reader has still not been told of it.
    write_snapshot(tmp_path / "first", frame[~is_early], "late.csv")
    monitor.ingest()
    finding = monitor.measure().findings.query("group == 'Black'")["id"].iloc[0]
    links = monitor.publish().finding_links
    assert re.search(r"\d new finding", first_screen(latest))
    assert links[finding] == f"https://reports.example/loans/latest/index.html#finding-{finding}"

    before = latest.read_bytes()
    assert not monitor.publish(date(2026, 1, 10)).is_latest
    assert latest.read_bytes() == before

    publish_failure(monitor.config, "The feed is down.")
    assert "The feed is down." in first_screen(tmp_path / "first/share/latest/index.html")
    assert_hashes_match(latest.parent)

    # A workspace that has been moved goes on, and a withdrawal takes the date back.
    shutil.move(tmp_path / "first", tmp_path / "second")
    monitor = Monitor.from_toml(tmp_path / "second" / "monitor.toml")
    monitor.withdraw("late.csv")
    publication = monitor.publish()
    assert publication.is_latest
    assert "Decisions up to 19 January 2026" in first_screen(publication.page)
    assert "The feed is down." not in publication.page.read_text()
    assert f'id="finding-{finding}"' in publication.page.read_text()


def test_a_handful_of_decisions_gives_a_report_that_tells_of_nobody(tmp_path):
    frame = simulate(date(2026, 1, 31), days=1, per_day=12)
    assert len(frame) < 11
    frame[["race", "sex", "age"]] = "White", "Male", 40
    run = simulated_monitor(tmp_path, frame).run()

    assert table(run, "metrics")[FIGURES].isna().all(axis=None)
    assert "verdict not_measurable" in first_screen(run.publication.page)
    assert not re.search(r"\d\.\d%", run.publication.page.read_text().split("</style>")[1])
