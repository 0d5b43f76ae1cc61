"""How a first `measure()` with daily periods grows with their number.

python -m benchmarks.periods
"""

import tempfile
from datetime import date
from pathlib import Path

from benchmarks.timing import print_table, seconds
from fftree import Monitor
from fftree.config import parse_config
from fftree.simulate import monitor_table, simulate

DAYS = (456, 913, 1826, 3652)


def first_measure(days: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        simulate(date(2015, 1, 1), days).to_parquet(Path(folder) / "decisions.parquet")
        table = monitor_table("decisions.parquet") | {"period": "day"}
        monitor = Monitor(parse_config(table, Path(folder)))
        monitor.ingest()
        return seconds(monitor.measure)


def main() -> None:
    first_measure(30)  # pays for the imports
    times = ((days, first_measure(days)) for days in DAYS)
    print_table(
        ["Days", "First `measure()`", "For each day"],
        ([f"{days:,}", f"{time:.1f} s", f"{1000 * time / days:.1f} ms"] for days, time in times),
    )


if __name__ == "__main__":
    main()
