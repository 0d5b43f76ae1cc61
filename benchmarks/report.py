"""How long publishing takes within a run, and how large the main page is.

python -m benchmarks.report
"""

import tempfile
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table, seconds
from fftree import Monitor
from fftree.config import parse_config
from fftree.demo import write_demo
from fftree.simulate import Penalty, monitor_table, simulate


def five_years(folder: Path, period: str, groups: int) -> Monitor:
    """A simulated lender with five attributes, one of which has `groups` long labels."""
    events = [Penalty(date(2025, 6, 1), "Black", 0.3)]
    frame = simulate(date(2022, 1, 1), days=1826, per_day=250, events=events)
    labels = [f"Community {number} of the region, with no detail given" for number in range(groups)]
    frame["origin"] = np.random.default_rng(0).choice(labels, len(frame))
    folder.mkdir()
    frame.to_parquet(folder / "decisions.parquet")
    table = monitor_table("*.parquet") | {"period": period}
    table["columns"] |= {"segments": ["branch"], "price": "apr"}
    table["sensitive"] |= {
        "origin": {"reference": labels[0]},
        "race_by_sex": {"intersection": ["race", "sex"]},
    }
    return Monitor(parse_config(table, folder))


def measured(name: str, monitor: Monitor) -> tuple[str, ...]:
    results = {}

    def steps() -> None:
        monitor.ingest()
        results["drift"], results["measurement"] = monitor.drift(), monitor.measure()
        results["explanation"] = monitor.explain(None, results["measurement"])
        results["drift"].page()

    before = seconds(steps)
    publishing = seconds(lambda: monitor.publish(**results))
    page = monitor.config.workspace / "reports" / "latest" / "index.html"
    run = before + publishing
    size = page.stat().st_size / 1e6
    return name, f"{run:.1f} s", f"{publishing:.2f} s", f"{publishing / run:.0%}", f"{size:.2f} MB"


def rows(folder: Path) -> Iterator[tuple[str, ...]]:
    yield measured("The demo", Monitor.from_toml(write_demo(folder / "demo")))
    for period, groups in (("month", 4), ("month", 30), ("day", 4)):
        monitor = five_years(folder / f"{period}-{groups}", period, groups)
        yield measured(f"5 years by {period}, 5 attributes, one of {groups} groups", monitor)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        header = ("Monitor", "Run without Prefect", "Publishing", "Share", "Main page")
        print_table(header, rows(Path(scratch)))
