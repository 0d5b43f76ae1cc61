"""One page for several monitors."""

import os
import re
from datetime import date

import pandas as pd
import pytest
from click.testing import CliRunner
from report.markup import MARKUP
from report.sites import add
from support import PLAIN_TABLE, write_config

from fftree.config import load_config
from fftree.flows.cli import cli
from fftree.report.site import Site
from fftree.report.summary import write_summary
from fftree.results.measurement import FINDINGS

COUNTED = ("was_opened", "was_resolved", "was_left_open", "is_overdue")


def monitor(folder, reports=(), findings=()):
    """Stand-in reports, each "All clear", of which the latest lists `findings`."""
    path = write_config(folder, PLAIN_TABLE | {"name": folder.name})
    site = Site(load_config(path))
    for as_of in reports:
        add(site, as_of)
    if reports:
        blank = dict.fromkeys(FINDINGS, "") | {"state": "open", "summary": MARKUP}
        rows = [blank | {"id": f"F{at}"} | each for at, each in enumerate(findings)]
        FINDINGS.table(rows).astype("str").to_parquet(site.folder / "latest" / "findings.parquet")
    return path


@pytest.fixture
def loans(tmp_path):
    def acknowledged(as_, until):
        return {"acknowledged_by": "Legal", "acknowledged_as": as_, "acknowledged_until": until}

    findings = [
        {"first_seen": "2025-01-10", "state": "resolved", "resolved_on": "2025-03-31"},
        {"first_seen": "2025-03-31", "state": "resolved", "resolved_on": "2025-04-01"},
        {"first_seen": "2025-04-01", "state": "resolved", "resolved_on": "2025-07-01"},
        {"first_seen": "2025-02-01", **acknowledged("remediating", "2025-06-01")},
        {"first_seen": "2025-06-30", **acknowledged("justified", "2999-01-01")},
        {"first_seen": "2025-07-01"},
    ]
    return monitor(tmp_path / "loans", ["2025-05-31", "2025-06-30", "2025-07-15"], findings)


def test_a_quarter_has_its_own_verdict_and_findings(loans):
    summary = write_summary([loans], date(2025, 5, 1))
    (book,) = summary.books
    assert (book.entry.as_of, book.label) == ("2025-06-30", "All clear")
    assert [finding.id for finding in book.findings] == ["F3", "F1", "F2", "F4"]
    assert [book.count(flag) for flag in COUNTED] == [2, 1, 3, 1]
    page = summary.page.read_text()
    assert "Q2 2025" in page and "Justified, until 1 January 2999" in page and MARKUP not in page
    for link in re.findall(r'<a href="([^"#]+)', page):
        assert (summary.page.parent / link).is_file()
    assert write_summary([loans]).quarter.first == date(2025, 7, 1)
    assert write_summary([loans], date(2025, 1, 1)).books[0].label == "No verdict"


def test_no_monitor_passes_on_an_old_or_missing_report(loans, tmp_path):
    old = monitor(tmp_path / "old", ["2024-12-31"])
    new = monitor(tmp_path / "new")
    failed, stopped = (monitor(tmp_path / name, ["2025-07-15"]) for name in ("failed", "stopped"))
    Site(load_config(failed)).mark_failed("2025-07-16T02:00:00+00:00", "The feed is down.")
    week_ago = (pd.Timestamp.now("UTC") - pd.Timedelta(days=7)).timestamp()
    os.utime(tmp_path / "stopped/workspace/reports/latest/index.html", (week_ago, week_ago))

    paths = [loans, old, new, failed, stopped, tmp_path / "gone" / "monitor.toml"]
    arguments = ["summary", *map(str, paths), "--quarter", "2025-Q3", "-o", tmp_path / "all.html"]
    result = CliRunner().invoke(cli, arguments)
    assert result.exit_code == 2 and "gone" in result.stderr
    assert [line.split(".")[0] for line in result.stdout.splitlines()[:-1]] == [
        *("gone: No verdict", "old: Not current", "new: No verdict", "failed: Not current"),
        *("stopped: Not current", "loans: All clear"),
    ]
    assert (tmp_path / "all.html").read_text().count('class="ok"') == 2
    assert CliRunner().invoke(cli, ["summary", str(loans), "--quarter", "Q5"]).exit_code == 2
