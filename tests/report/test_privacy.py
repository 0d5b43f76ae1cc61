"""Nothing published gives a few people away, by itself or set against another night's report."""

import json
import os
from datetime import date

import numpy as np
import pandas as pd
import pytest
from report.nights import IS_LAST_MONTH, SKIPPED, lender, night
from report.sums import (
    CELLS,
    IS_APPROVED,
    MONTHS,
    bounds,
    members,
    recovered,
)
from support import PLAIN_TABLE, simulated_monitor, write_config, write_snapshot

from fftree import Monitor
from fftree.privacy import coarse, decimals, rounded, tens
from fftree.report.site import seal
from fftree.report.tables import to_csv
from fftree.simulate import simulate
from fftree.steps.reproduce import reproduce


def small_cells(people):
    places = [{}, *({"month": each} for each in MONTHS), {"branch": "North"}, {"branch": "South"}]
    groups = [{name: group} for name in ("race", "both") for group in CELLS[name].unique()]
    cells = (members(**place, **group) for place in places for group in groups)
    return [cell for cell in cells if 0 < cell @ people < 11]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3 * int(os.environ.get("FFTREE_SEEDS", "1"))))
def test_no_small_cell_can_be_solved_for_from_reports_in_a_row(tmp_path, seed):
    """One night, then 11 to 39 applicants more, and then the rest of the month."""
    rng = np.random.default_rng(seed)
    monitor, people, expected = lender(tmp_path, rng, [100, 400, 2000][seed % 3])
    month = IS_LAST_MONTH * expected
    nights = [
        people,
        rng.multinomial(rng.integers(11, 40), month / month.sum()),
        rng.poisson(month),
    ]
    days = ["2025-02-01", "2025-02-02", "2025-02-28"]
    folders = [night(monitor, *each, **SKIPPED).folder for each in zip(nights, days, strict=True)]
    assert len(small_cells(people)) > 5 and len(small_cells(nights[1])) > 5

    for reports in (1, 2, 3):
        small = [
            np.kron(np.arange(reports) == at, cell)
            for at in range(reports)
            for cell in small_cells(nights[at])
        ]
        truth = np.concatenate(nights[:reports])
        assert not recovered(bounds(folders[:reports], nights), small, truth), reports


def test_the_solver_recovers_a_withheld_cell_from_exact_ones():
    people = np.random.default_rng(0).poisson(np.where(CELLS["race"] == "Pacific", 0.3, 20))
    shown = [members(minority="Minority"), members(race="Black"), members(race="Asian")]
    sums = np.array([cell * side for cell in shown for side in (IS_APPROVED, ~IS_APPROVED)])
    assert recovered((sums, sums @ people, sums @ people), [members(race="Pacific")], people)


def test_the_solver_recovers_what_only_whole_numbers_give_away():
    """Of 1 to 4 people, a third were approved: any size would do, if people could be divided."""
    cell = members(month=MONTHS[0], race="Pacific", sex="Male", branch="North")
    people = cell * np.where(IS_APPROVED, 1, 2)
    known = np.array([cell, cell * (3 * IS_APPROVED - 1)]), np.array([1, 0]), np.array([4, 0])
    assert recovered(known, [cell], people)


def test_a_report_from_before_the_rounding_is_reproduced_by_its_exact_rows(tmp_path):
    monitor, people, _ = lender(tmp_path, np.random.default_rng(1), 100)
    report, exact = night(monitor, people, **SKIPPED), monitor.measure().metrics
    record = json.loads(report.manifest.read_bytes()) | {"files": {}}
    del record["waiting"]
    table = exact.assign(value=exact["value"].where(exact["n"] > 10), is_withheld=exact["n"] <= 10)
    table.loc[0, "low"] += 0.001
    (report.folder / "metrics.csv").write_bytes(to_csv(table))
    report.manifest.write_bytes(seal(record, {"metrics.csv": to_csv(table)}))
    (difference,) = reproduce(report.manifest).differences
    assert difference.startswith("metrics.csv differs in low: 1 of")


def test_one_persons_decision_and_presence_show_in_no_row(tmp_path):
    frame = simulate(date(2026, 1, 1), days=120, per_day=40).astype({"race": str, "branch": str})
    frame.loc[:19, "race"] = "Pacific"  # enough to be named, in January
    month = frame["decided_at"].dt.month
    for at, status in ((2, "denied"), (3, "approved")):
        frame.loc[frame.index[(month == at) & (frame["status"] == status)][0], "race"] = "Pacific"
    frame.loc[30, "branch"] = "Dealer 7"
    frame.loc[31, "race"] = "someone@example.com"
    monitor = simulated_monitor(tmp_path, frame, columns={"price": "apr", "segments": ["branch"]})
    write_snapshot(tmp_path, frame[:2].assign(status=["call 555-0100", "denied"]), "notes.csv")
    run = monitor.run()

    rows = pd.read_csv(run.publication.folder / "metrics.csv").query("group == 'Pacific'")
    denied, approved, nobody = (
        rows[rows["period"] == f"2026-0{at}-01"].drop(columns="period").to_csv(index=False)
        for at in (2, 3, 4)
    )
    assert denied == approved == nobody and "mean_price" in nobody
    assert "555-0100" in run.ingest.failures[0].cause
    assert "has a value for the decision that is in none of" in run.publication.page.read_text()
    for path in run.publication.index.parent.rglob("*.*"):
        content = pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_text()
        for text in ("Dealer 7", "someone@", "555-0100"):
            assert text not in content, path


def test_a_residue_of_rounded_probabilities_withholds_no_large_group(tmp_path):
    rng = np.random.default_rng(0)
    share = rng.beta(0.3, 0.6, 30_000)
    frame = pd.DataFrame({"a": np.floor(1e4 * (1 - share)) / 1e4, "b": np.floor(1e4 * share) / 1e4})
    status = rng.choice(["yes", "no"], len(frame))
    write_snapshot(tmp_path, frame.assign(day="2025-01-31", score=600, status=status))
    race = {"probabilities": {"a": "a", "b": "b"}, "reference": "a"}
    monitor = Monitor.from_toml(write_config(tmp_path, PLAIN_TABLE | {"sensitive": {"race": race}}))
    monitor.ingest()
    assert monitor.measure().metrics.query("group == 'Unknown'")["n"].le(10).all()
    published = pd.read_csv(monitor.publish(**SKIPPED).folder / "metrics.csv")
    assert set(published["group"]) == {"a", "b"} and published["value"].notna().all()


def test_the_rounding():
    assert coarse([885, 25]).tolist() == tens([885, 25]).tolist()
    assert tens([0, 11, 14.9, 15, 25, 10_508]).tolist() == [0, 10, 10, 20, 30, 10_510]
    assert coarse([14, 96, 1234, -250, 98_765]).tolist() == [10, 100, 1200, -250, 99_000]
    assert decimals([30, 99, 100, 9999, 10_000, np.inf]).tolist() == [1, 1, 2, 2, 3, 3]
    assert rounded([0.7679, -0.001, 25_140.0], [2, 2, -2]).tolist() == [0.77, 0, 25_100]
