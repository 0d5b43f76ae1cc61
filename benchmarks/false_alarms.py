"""Findings a year where there is no gap, through `Monitor`, with every kind of test switched on.

The simulated lenders have 100 segments, overrides and a price or a mark-up. In the public files,
groups are dealt out again within each day, so their seasons, rule changes and faults are real, and
only their gaps are gone. Their data findings are true, and are not counted.

    python -m benchmarks.false_alarms [FIRST_SEED] [LENDERS]
"""

import sys
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from benchmarks import segment_lenders, segments
from benchmarks.books import Book, book
from benchmarks.dated import FILES, DatedFile
from benchmarks.early_warning import loaded
from benchmarks.timing import DATA, print_table

# Features, and the column of segments.
COLUMNS = {
    "Kiva": (["loan_amount", "sector", "term_in_months", "repayment_interval"], "country"),
    "New Orleans": (["age", "hour"], "zone"),
    "New York": (["hour", "age", "inout", "radio", "perobs", "cs_furtv", "cs_bulge"], "pct"),
}
KINDS = ["level", "change", "rule", "segment", "data"]


def simulated(seed: int, per_day: int) -> Book:
    lender = book(seed, "model", "nothing", per_day, days_after=345, segments=100)
    rng, rows = np.random.default_rng(seed), lender.decisions
    rows["race"] = rng.permutation(rows["race"])
    rows["apr"] = (25 - rows["model_score"] / 50 + rng.normal(0, 0.5, len(rows))).round(2)
    lender.table["columns"] |= {"price": "apr", "controls": ["bureau", "dti"]}
    return lender


def public(file: DatedFile, seed: int | None) -> Book:
    """Without a seed, the groups are left as they are."""
    features, segment = COLUMNS[file.name]
    columns = ["row_id", "date", file.decision, file.attribute, segment, *features]
    rows = pd.read_csv(DATA / "dated" / file.file, usecols=columns, dtype=str)
    rows = rows[rows["date"] <= file.last_day].sort_values("date")
    if seed is not None:
        order = np.lexsort((np.random.default_rng(seed).random(len(rows)), rows["date"]))
        rows[file.attribute] = rows[file.attribute].to_numpy()[order]
    table = {
        "name": file.name,
        "source": {"path": "decisions.parquet", "stale_after_days": 36500},
        "columns": {"id": "row_id", "date": "date", "features": features, "segments": [segment]},
        "decision": {"column": "approved", "approved": [True], "denied": [False]},
        "sensitive": {file.attribute: {"reference": file.reference}},
    }
    rows = rows.assign(day=rows["date"], approved=rows[file.decision] == file.favourable)
    return Book(rows, table, "", 0)


def line(name: str, found: Iterable[tuple[pd.DataFrame, float]], counted: list[str]) -> list[str]:
    """`found` has each history's findings and its length in days."""
    tables, days = zip(*found, strict=True)
    findings, years = pd.concat(tables), sum(days) / 365
    kinds = Counter(findings["kind"].mask(findings["segment"] != "", "segment"))
    rates = [f"{kinds[kind] / years:.2f}" if kind in counted else "" for kind in KINDS]
    return [name, f"{years:.0f}", *rates, f"{sum(kinds[kind] for kind in counted) / years:.2f}"]


def measured(lender: Book) -> tuple[pd.DataFrame, float]:
    with loaded(lender) as monitor:
        return monitor.measure().findings, np.ptp(pd.to_datetime(lender.decisions["day"])).days


def lines(seeds: range) -> Iterable[list[str]]:
    lenders = (simulated(seed, per_day=30) for seed in seeds)
    yield line("Simulated, 30 a day", map(measured, lenders), KINDS)
    for name, is_estimated, has_change, counted in (
        ("Simulated, 150 a day, unlike segments", False, False, KINDS),
        ("The same, groups estimated", True, False, KINDS),
        ("The same, with a change in the whole book", False, True, ["segment"]),
    ):
        table = segment_lenders.book_table(is_estimated)
        books = (segment_lenders.steady(seed, 150, 100, has_change) for seed in seeds)
        yield line(name, ((segments.findings(rows, table), 730) for rows in books), counted)
    for file in FILES:
        lenders = (public(file, seed) for seed in seeds[: len(seeds) // 3])
        yield line(f"{file.name}, permuted", map(measured, lenders), KINDS[:-1])


def main(first_seed: int = 7000, lenders: int = 6) -> None:
    print_table(["Lender", "Years", *KINDS, "All"], lines(range(first_seed, first_seed + lenders)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
