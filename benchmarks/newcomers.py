"""How often a few newcomers move their group's published figures, and how long figures wait.

    python -m benchmarks.newcomers [DECISIONS_A_DAY...]

A simulated lender with branches reports every night for two months. A step is one cell of
metrics.csv, overall.csv or segments.csv in two reports in a row, with figures in both, and with
1 to 10 of its group decided since its figures were given. The newcomers are counted from the rows.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import date
from itertools import pairwise
from pathlib import Path

import pandas as pd
import tomli_w

from benchmarks.timing import print_table
from fftree import Monitor
from fftree.simulate import RuleChange, monitor_table, simulate

START, NIGHTS = date(2025, 1, 1), pd.date_range("2025-09-30", "2025-11-30")
CELL = ["table", "period", "segment", "attribute", "group"]
FIGURES = ["n", "value", "low", "high", "p_value"]


def reports(decisions: pd.DataFrame, folder: Path) -> Iterator[pd.DataFrame]:
    table = monitor_table("*.csv")
    table["columns"]["segments"] = ["branch"]
    del table["sensitive"]["age"], table["sensitive"]["race"]["unknown"]
    (folder / "monitor.toml").write_text(tomli_w.dumps(table))
    monitor = Monitor.from_toml(folder / "monitor.toml")
    nights = decisions["decided_at"].clip(lower=NIGHTS[0])
    for night, rows in decisions.groupby(nights):
        rows.to_csv(folder / f"{night:%F}.csv", index=False)
        report = monitor.run().publication
        if not report.is_waiting:
            rows = pd.concat(
                pd.read_parquet(report.folder / f"{name}.parquet").assign(table=name)
                for name in ("metrics", "overall", "segments")
            )
            rows = rows[~rows["is_withheld"]].fillna({"segment": ""})
            since = pd.to_datetime(rows["waiting_since"]).fillna(night)
            yield rows.assign(night=night, since=since)


def steps(decided: pd.DataFrame, then: pd.DataFrame, now: pd.DataFrame) -> Iterator[str]:
    """For each step: when its figures moved, or else whether its status did."""
    both = then.merge(now, on=[*CELL, "metric"], suffixes=("_then", ""))
    both = both[both["table"].ne("metrics") | (both["period"] >= f"{NIGHTS[0]:%Y-%m}")]
    for (table, period, segment, attribute, group), rows in both.groupby(CELL):
        since, night = rows["since_then"].min(), rows["night"].iloc[0]
        new = decided[decided["decided_at"].between(since, night, inclusive="right")]
        new = new[(new[attribute] == group) & ((new["branch"] == segment) | (not segment))]
        if table == "metrics":
            new = new[new["decided_at"].dt.strftime("%Y-%m-01") == period]
        if not 0 < len(new) < 11:
            continue
        if all(rows[name].equals(rows[f"{name}_then"]) for name in FIGURES):
            yield "still" if rows["status"].equals(rows["status_then"]) else "status"
        else:
            days = pd.date_range(rows["night_then"].iloc[0], night)[1:]
            yield "end" if days.is_month_end.any() else "within"


def measure(per_day: int) -> list[object]:
    rule = RuleChange(date(2025, 7, 1), "years_in_job", below=2)
    decisions = simulate(START, (NIGHTS[-1].date() - START).days + 1, per_day, 11, [rule])
    with tempfile.TemporaryDirectory() as name:
        published = list(reports(decisions, Path(name)))
    decided = decisions[decisions["status"].ne("withdrawn") & decisions["decided_at"].gt(NIGHTS[0])]
    found = Counter(kind for pair in pairwise(published) for kind in steps(decided, *pair))
    groups = pd.concat(published).query("table == 'overall' and metric == 'approval_rate'")
    days = (groups["night"] - groups["since"]).dt.days
    waits = f"{days.median():.0f}, {days.max()}"
    return [per_day, found.total(), found["within"], found["end"], found["status"], waits]


if __name__ == "__main__":
    moved = ["Moved within a month", "At its end", "Status alone"]
    print_table(
        ["Decisions a day", "Steps", *moved, "Days waited: median, most"],
        map(measure, [int(each) for each in sys.argv[1:]] or [15, 60, 250]),
    )
