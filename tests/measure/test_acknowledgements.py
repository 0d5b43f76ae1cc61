"""A finding can be justified or put under remedy, until a date or until its gap widens."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from support import PLAIN_TABLE, measure_audit, write_config, write_snapshot

from fftree import ConfigError, Monitor
from fftree.results.failure import FailedStep
from fftree.steps import ledger

SOON = date.today() + timedelta(30)
SKIPPED = {step: FailedStep(step, ValueError()) for step in ("explain", "drift")}


def lending(first, days, **rates):
    """Each day, 20 applicants of each group, of whom exactly its rate are approved."""
    rows = [
        (day, race, "yes" if at < 20 * rate else "no", 600 + at)
        for day in pd.date_range(first, periods=days)
        for race, rate in rates.items()
        for at in range(20)
    ]
    return pd.DataFrame(rows, columns=["day", "race", "status", "score"])


@pytest.fixture
def found(tmp_path):
    """A monitor whose one finding is a standing gap, and that finding's id."""
    write_snapshot(tmp_path, lending("2025-01-01", 59, a=0.8, b=0.5))
    monitor = Monitor.from_toml(write_config(tmp_path, PLAIN_TABLE))
    monitor.ingest()
    measured = monitor.measure()
    assert measured.verdict.status == "review"
    return monitor, measured.findings["id"].item()


def on(monkeypatch, day):
    class Calendar(date):
        today = staticmethod(lambda: day)

    monkeypatch.setattr(ledger, "date", Calendar)


def test_a_justified_gap_needs_no_review_until_its_date_has_passed(found, monkeypatch):
    monitor, key = found
    monitor.acknowledge(key, "Legal", "Business need", as_="justified", until=SOON)
    on(monkeypatch, SOON)
    measured = monitor.measure()
    assert (measured.verdict.status, measured.verdict.label) == ("watch", "Gap justified")
    assert measured.findings["state"].item() == "open"

    on(monkeypatch, SOON + timedelta(1))
    for measured in (monitor.measure(date(2025, 2, 20)), monitor.measure()):
        assert measured.verdict.status == "review"
        assert measured.findings["lapsed_on"].item() == str(SOON + timedelta(1))
        assert "has passed" in measured.findings["lapse_reason"].item()


def test_a_justification_ends_when_the_gap_widens_and_covers_no_other_group(found, tmp_path):
    monitor, key = found
    monitor.acknowledge(key, "Legal", "Business need", as_="justified")
    write_snapshot(tmp_path, lending("2025-03-01", 31, a=0.8, b=0.5, c=0.4), "march.csv")
    monitor.ingest()
    measured = monitor.measure()
    assert measured.verdict.status == "review"
    assert "race c" in measured.verdict.headline and "race b" not in measured.verdict.headline

    write_snapshot(tmp_path, lending("2025-04-01", 30, a=0.8, b=0.1, c=0.4), "april.csv")
    monitor.ingest()
    measured = monitor.measure()
    assert "race b" in measured.verdict.headline
    assert "widened" in measured.findings.set_index("id")["lapse_reason"][key]


def test_the_whole_history_is_published_and_no_private_note(found):
    monitor, key = found
    monitor.acknowledge(key, "Analyst", "Seen", private_note="Privileged: first")
    monitor.acknowledge(key, "Legal", "Business need", as_="justified")
    terms = {"as_": "remediating", "until": SOON, "private_note": "Privileged: second"}
    monitor.acknowledge(key, "Credit", "New cut-off", **terms)
    measured = monitor.measure()
    assert measured.verdict.status == "review"
    report = monitor.publish(None, measured, SKIPPED["explain"], SKIPPED["drift"])

    (finding,) = pd.read_csv(report.folder / "findings.csv").itertuples()
    assert (finding.acknowledged_as, finding.acknowledged_until) == ("remediating", str(SOON))
    first, second = finding.acknowledgement_history.splitlines()
    assert first.startswith("Acknowledged (Analyst") and second.startswith("Justified (Legal")
    assert not measured.findings.map(lambda cell: "Privileged" in str(cell)).any(axis=None)
    for path in report.folder.iterdir():
        assert b"Privileged" not in path.read_bytes()
    kept = monitor.acknowledgements()
    assert kept["private_note"].tolist() == ["Privileged: first", "", "Privileged: second"]
    assert np.array_equal(kept["until"], [None, None, SOON])


def test_terms_that_cannot_hold_are_refused(found):
    monitor, key = found
    for note, terms, cause in (
        ("Seen", {"until": date(2020, 1, 1)}, "2020-01-01 has passed"),
        ("Seen", {"as_": "fine"}, "not 'fine'"),
        (" ", {"as_": "justified"}, "gives the reason"),
    ):
        with pytest.raises(ConfigError, match=cause):
            monitor.acknowledge(key, "Legal", note, **terms)
    assert monitor.acknowledgements().empty


def test_an_audits_findings_have_ids_of_their_own(found):
    monitor, key = found
    starts = date(2024, 12, 1), date(2025, 1, 1), date(2025, 1, 1)
    early, exact, again = (measure_audit(monitor, day).findings["id"].item() for day in starts)
    assert len({key, early, exact}) == 3 and exact == again and exact.startswith("A")
