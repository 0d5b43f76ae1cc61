"""How often the planted cause is found: `python -m benchmarks.causes [FIRST_SEED] [LENDERS]`."""

import sys
from collections import Counter
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.lenders import CAUSE, REFERENCES, Lender, as_rows, lender, monitor_table
from benchmarks.timing import print_table
from fftree.config import parse_config
from fftree.explain.attribution import Decomposition, GapChange
from fftree.explain.comparison import compare
from fftree.explain.groups import Group
from fftree.stats.estimates import Z_95
from fftree.steps.explain import ROWS_PER_PERIOD

COLUMNS = {
    "kind": "Largest cause is the planted kind",
    "feature": "Largest row names the planted feature",
    "rule": "A rule change is reported",
    "model": "The sentence blames the model",
    "covered": "Interval holds the planted size",
}


def gap_change(baseline: pd.DataFrame, current: pd.DataFrame) -> GapChange:
    before, after = (
        side.groupby("race")["approved"].agg(["mean", "size", "sem"])
        for side in (baseline, current)
    )
    sizes = [side.loc[race, "size"] for race in "BA" for side in (after, before)]
    gaps = [side.loc["B", "mean"] - side.loc["A", "mean"] for side in (before, after)]
    variance = sum(side.loc[race, "sem"] ** 2 for race in "BA" for side in (after, before))
    return GapChange(Group("race", "B", "A"), *sizes, *gaps, variance**0.5)


def decomposed(found: Lender) -> Decomposition:
    """What the comparison makes of one lender, from as many rows as a nightly run reads."""
    config = parse_config(monitor_table(found.features) | {"model": found.model}, Path())
    is_current = found.decisions["day"] >= "2026"
    sides = found.decisions[~is_current], found.decisions[is_current]
    rows = (as_rows(side[:ROWS_PER_PERIOD], found.features) for side in sides)
    return Decomposition.of(gap_change(*sides), compare(config, *rows, references=REFERENCES))


def trial(seed: int, plant: str) -> dict[str, bool]:
    found = lender(seed, plant)
    split = decomposed(found)
    marks = {
        "rule": any(rule.kind != "unchanged" for rule in split.rules),
        "model": "model" in split.sentence().replace("the model's recommendation", ""),
    }
    if CAUSE[plant]:
        largest = max(split.totals, key=lambda share: abs(share.contribution))
        [own] = [share for share in split.totals if share.cause == CAUSE[plant]]
        marks["kind"] = largest is own
        marks["covered"] = abs(own.contribution - found.planted) <= Z_95 * own.error
    if found.feature:
        row = max(split.contributions, key=lambda share: abs(share.contribution))
        marks["feature"] = row.feature == found.feature
    return marks


def main(first_seed: int = 20_000, lenders: int = 30) -> None:
    def row(plant: str) -> list[object]:
        hits: Counter[str] = Counter()
        for seed in range(first_seed, first_seed + lenders):
            hits.update({name: int(is_hit) for name, is_hit in trial(seed, plant).items()})
        shares = [f"{hits[name] / lenders:.0%}" if name in hits else "" for name in COLUMNS]
        return [plant, lenders, *shares]

    with threadpool_limits(1):
        print_table(["Planted", "Lenders", *COLUMNS.values()], map(row, CAUSE))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
