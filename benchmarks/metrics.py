"""Metrics on loaded rows, against Fairlearn's MetricFrame on the same rows in memory.

Fairlearn gives each month's approval rates and counts. fftree's rate metrics come with gaps,
intervals and statuses; its `measure()` adds the adjusted, segment, outcome and price metrics and
every finding. The rows are simulated: 24 months, 3 attributes and 20 features.

    python -m benchmarks.metrics [ROWS...]
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from fairlearn.metrics import MetricFrame, count, selection_rate

from benchmarks.timing import best_of, print_table, seconds
from fftree import Monitor
from fftree.config import parse_config
from fftree.metrics.inputs import MetricInputs
from fftree.metrics.registry import Registry
from fftree.metrics.table import metric_table
from fftree.metrics.windows import Window
from fftree.simulate import monitor_table, simulate
from fftree.steps.context import RunContext
from fftree.steps.daily_counts import daily_counts
from fftree.warehouse import open_warehouse

EXTRA_FEATURES = 13


def fairlearn_rates(rows: pd.DataFrame) -> None:
    decided = rows[rows["status"] != "withdrawn"]
    decided = decided.assign(age=pd.cut(decided["age"], [0, 24, 61, 200]))
    for _, month in decided.groupby(decided["decided_at"].dt.to_period("M")):
        approved = (month["status"] == "approved").to_numpy(int)
        for attribute in ("race", "sex", "age"):
            MetricFrame(
                metrics={"approval_rate": selection_rate, "n": count},
                y_true=approved,
                y_pred=approved,
                sensitive_features=month[attribute],
            )


def rate_metrics(monitor: Monitor) -> pd.DataFrame:
    """From opening the warehouse to the finished table."""
    registry = Registry(monitor.config)
    with open_warehouse(monitor.config) as warehouse:
        context = RunContext.of(warehouse)
        daily, periods = daily_counts(context, context.history, registry), context.history.periods()
    stats = MetricInputs(registry, daily).over(
        [Window(*daily.index.within(each)) for each in periods]
    )
    return metric_table(registry, stats, [str(period.first) for period in periods])


def loaded_monitor(rows: pd.DataFrame, folder: Path, **measures: dict) -> Monitor:
    rows.to_parquet(folder / "decisions.parquet")
    table = monitor_table("decisions.parquet", EXTRA_FEATURES)
    table["columns"] |= {"price": "apr", "segments": ["branch"]}
    table["outcome"] = {"column": "defaulted", "good": [0], "bad": [1], "matures_after_days": 0}
    monitor = Monitor(parse_config(table | {"measures": measures}, folder))
    monitor.ingest()
    return monitor


def lines(size: int) -> Iterator[list[str]]:
    rows = simulate(per_day=size / 730, extra_features=EXTRA_FEATURES)
    with tempfile.TemporaryDirectory() as folder:
        monitor = loaded_monitor(rows, Path(folder))
        times = {
            "First `measure()`": seconds(monitor.measure),
            "`measure()` again": best_of(3, monitor.measure),
            "Rate metrics with intervals": best_of(3, lambda: rate_metrics(monitor)),
        }
    peer = seconds(lambda: fairlearn_rates(rows))
    for name, time in times.items():
        yield [f"{size:,}", name, f"{time:.2f} s", f"{peer:.1f} s", f"{peer / time:.1f}×"]


def second_measure(size: int) -> list[str]:
    """What a mark-up adds beside the price. Each first `measure()` is of a fresh copy."""
    rows = simulate(per_day=size / 730, extra_features=EXTRA_FEATURES, whole_book=True)
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as two:
        monitors = loaded_monitor(rows, Path(one)), loaded_monitor(rows, Path(two), markup={})
        paths = [each.config.workspace / "warehouse.duckdb" for each in monitors]
        loaded, first = [path.read_bytes() for path in paths], [[], []]
        for _ in range(3):
            for monitor, path, fresh, times in zip(monitors, paths, loaded, first, strict=True):
                path.write_bytes(fresh)
                times.append(seconds(monitor.measure))
        again = [best_of(5, monitor.measure) for monitor in monitors]
    added = (f"{two / one - 1:+.0%}" for one, two in (map(min, first), again))
    return [f"{size:,}", *added]


def main(sizes: list[int]) -> None:
    header = ["Rows", "Step", "fftree", "Fairlearn's rates", "Times as fast"]
    print_table(header, (line for size in sizes for line in lines(size)))
    header = ["Rows", "A second measure adds: first `measure()`", "Again"]
    print_table(header, map(second_measure, sizes))


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [20_000, 1_000_000])
