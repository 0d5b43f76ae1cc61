"""Findings a year where there is no gap, through `Monitor`, with every kind of test switched on.

The simulated lenders have 100 branches, a model, overrides and a price. In the public files, groups
are dealt out again within each day, so their seasons, rule changes and faults are real, and only
their gaps are gone. Their data findings are true, and are not counted.

    python -m benchmarks.false_alarms [FIRST_SEED] [LENDERS]
"""

import sys
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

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
    rows = pd.read_csv(DATA / "dated" / file.file, usecols=columns, dtype={file.decision: str})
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


def line(name: str, lenders: Iterable[Book], counted: list[str]) -> list[str]:
    found, years = Counter[str](), 0.0
    for lender in lenders:
        with loaded(lender) as monitor:
            findings = monitor.measure().findings
        found.update(findings["kind"].mask(findings["segment"] != "", "segment"))
        years += np.ptp(pd.to_datetime(lender.decisions["day"])).days / 365
    rates = [f"{found[kind] / years:.2f}" if kind in counted else "" for kind in KINDS]
    return [name, f"{years:.0f}", *rates, f"{sum(found[kind] for kind in counted) / years:.2f}"]


def lines(seeds: range) -> Iterable[list[str]]:
    for per_day in (30, 330):
        lenders = (simulated(seed, per_day) for seed in seeds)
        yield line(f"Simulated, {per_day} a day", lenders, KINDS)
    for file in FILES:
        lenders = (public(file, seed) for seed in seeds[: len(seeds) // 2])
        yield line(f"{file.name}, permuted", lenders, KINDS[:-1])


def main(first_seed: int = 7000, lenders: int = 8) -> None:
    print_table(["Lender", "Years", *KINDS, "All"], lines(range(first_seed, first_seed + lenders)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
