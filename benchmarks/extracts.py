"""What 200 nightly full extracts cost: night 200 against night 5, and the size against one's.

Usage: python -m benchmarks.extracts [DECISIONS_A_DAY]

Simulated decisions. The first extract holds a year. Each night adds a day, corrects 5 rows and
deletes 1. The two nights are timed in turn on copies of their workspaces, and the best counts.
"""

import shutil
import sys
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import print_table, seconds
from fftree import Monitor
from fftree.config import parse_config
from fftree.simulate import monitor_table, simulate

NIGHTS, EARLY, REPEATS = 200, 5, 7
START = date(2024, 1, 1)


def deliver(folder: Path, extract: pd.DataFrame) -> None:
    shutil.rmtree(folder / "snapshots", ignore_errors=True)
    (folder / "snapshots").mkdir(parents=True)
    extract.to_parquet(folder / "snapshots" / f"{extract['decided_at'].max():%Y-%m-%d}.parquet")


def load(folder: Path, has_ids: bool) -> None:
    table = monitor_table("snapshots/*")
    if not has_ids:
        del table["columns"]["id"]
        table["source"]["mode"] = "full"
    ingest = Monitor(parse_config(table, folder)).ingest()
    assert ingest.loaded
    assert not ingest.failures


def timed_on_a_copy(folder: Path, has_ids: bool) -> float:
    with tempfile.TemporaryDirectory() as name:
        copy = shutil.copytree(folder, Path(name, "copy"))
        return seconds(lambda: load(copy, has_ids))


def costs(root: Path, per_day: int, has_ids: bool) -> list[str]:
    book, rng = simulate(START, 365 + NIGHTS, per_day), np.random.default_rng(0)
    for night in range(1, NIGHTS + 1):
        is_due = book["decided_at"] < pd.Timestamp(START) + pd.Timedelta(days=365 + night)
        deleted, *corrected = rng.choice(book.index[is_due], 6, replace=False)
        book.loc[corrected, "income"] += 1
        extract, book = book[is_due].drop(deleted), book.drop(deleted)
        deliver(root / "nightly", extract)
        if night in (EARLY, NIGHTS):
            shutil.copytree(root / "nightly", root / str(night))
        load(root / "nightly", has_ids)
    deliver(root / "single", extract)
    load(root / "single", has_ids)
    early, last = np.min(
        [
            [timed_on_a_copy(root / str(night), has_ids) for night in (EARLY, NIGHTS)]
            for _ in range(REPEATS)
        ],
        axis=0,
    )
    one, all_nights = (
        (root / name / "workspace" / "warehouse.duckdb").stat().st_size / 1e6
        for name in ("single", "nightly")
    )
    return [
        "With an id" if has_ids else 'No id, `mode = "full"`',
        f"{len(extract):,}",
        *(f"{early:.2f} s", f"{last:.2f} s", f"{last / early:.2f}×"),
        *(f"{one:.1f} MB", f"{all_nights:.1f} MB", f"{all_nights / one:.2f}×"),
    ]


def main(per_day: int) -> None:
    times = [f"Night {EARLY}", f"Night {NIGHTS}", "Ratio"]
    with tempfile.TemporaryDirectory() as name:
        print_table(
            ["Extracts", "Rows in the last", *times, "The last alone", "All nights", "Ratio"],
            (costs(Path(name, str(has_ids)), per_day, has_ids) for has_ids in (True, False)),
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 30)
