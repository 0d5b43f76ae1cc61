"""Stand-in reports, for tests of where reports go."""

from datetime import UTC, datetime

from fftree.config import parse_config
from fftree.report.site import IndexEntry

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)


def config_in(folder, name="loans", **report):
    table = {
        "name": name,
        "source": {"path": "*.csv"},
        "columns": {"features": ["score"]},
        "decision": {"column": "status", "approved": ["yes"], "denied": ["no"]},
        "sensitive": {"race": {"reference": "White"}},
        "report": report,
    }
    return parse_config(table, folder)


def add(site, as_of, kind="nightly", findings=()):
    name, now = site.free_name(kind, as_of, NOON), datetime.now(UTC).isoformat()
    entry = IndexEntry(
        name, kind, as_of, 1, now, as_of, "ok", "All clear", "No gap.", list(findings)
    )
    files = {
        "index.html": f'<!--notice--><!--/notice--><a href="drift.html">{name}</a>'.encode(),
        "drift.html": b" " * 200_000,
        "metrics.csv": name.encode(),
        "manifest.json": b"{}",
    }
    site.add(entry, files, is_latest=kind == "nightly")
    return name
