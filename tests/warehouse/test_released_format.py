"""A warehouse of schema 1, as that release wrote it, opens whole. Never regenerate the file.

It holds simulated decisions, a correction of 20 of them, a file of outcomes, a withdrawn snapshot
and an acknowledged finding. The expected counts came from pandas, on the rows that were loaded.
"""

import gzip
import shutil
from pathlib import Path

import pytest
from support import write_snapshot

from fftree import Monitor
from fftree.simulate import simulate
from fftree.warehouse import open_warehouse

FROZEN = Path(__file__).with_name("format_1")


@pytest.fixture
def monitor(tmp_path):
    (tmp_path / "workspace").mkdir()
    warehouse = gzip.decompress((FROZEN / "warehouse.duckdb.gz").read_bytes())
    (tmp_path / "workspace" / "warehouse.duckdb").write_bytes(warehouse)
    return Monitor.from_toml(shutil.copy(FROZEN / "monitor.toml", tmp_path))


def counts(result, metric):
    rows = result.trailing.query("attribute == 'race' and metric == @metric")
    return {row.group: (round(row.value * row.n), row.n) for row in rows.itertuples()}


def test_decisions_outcomes_and_findings_are_as_they_were(monitor):
    result = monitor.measure()
    assert counts(result, "approval_rate") == {
        "White": (397, 541),
        "Black": (23, 101),
        "Hispanic": (108, 153),
        "Asian": (39, 57),
        "Unknown": (13, 20),
    }
    assert counts(result, "bad_rate")["White"] == (25, 397)
    finding = result.findings.set_index("id").loc["F2b6de4f18"]
    assert (finding["group"], finding["state"]) == ("Black", "open")
    assert finding["reported_at"] == "2027-01-02T07:01:00+00:00"
    assert finding["acknowledgement"] == "File review under way"


def test_a_later_snapshot_still_corrects_a_stored_row(monitor, tmp_path):
    first = simulate(days=1)[:1].assign(decided_at="2026-01-01", race="Other", status="denied")
    write_snapshot(tmp_path, first, "corrections-2026-04-01.csv")
    monitor.ingest()
    people = {group: n for group, (_, n) in counts(monitor.measure(), "approval_rate").items()}
    assert (people["Other"], sum(people.values())) == (1, 872)


def test_rows_are_excluded_from_now_on_and_past_changes_keep_them(monitor):
    def totals(config, **options):
        with open_warehouse(config) as warehouse:
            history = warehouse.history(**options)
            fates = history.quality().snapshots[["decided", "ignored", "excluded"]].sum().tolist()
            assert history.daily_totals()["ignored"].sum() == fates[1]
            return history.known_at, fates

    known_at, (decided, ignored, _) = totals(monitor.config)
    decision = monitor.config.decision.model_copy(
        update={"ignored": (), "excluded": ("withdrawn",)}
    )
    excluding = monitor.config.model_copy(update={"decision": decision})
    Monitor(excluding).ingest()
    assert (decided, ignored > 0) == (872, True)
    assert totals(excluding)[1] == [decided, 0, ignored]
    assert totals(monitor.config, known_at=known_at)[1] == [decided, ignored, 0]
