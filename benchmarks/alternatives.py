"""How often a planted rule is removed: `python -m benchmarks.alternatives [SEED] [N]`."""

import sys
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from benchmarks.timing import print_table
from fftree.config import MonitorConfig, parse_config
from fftree.explain import assembly
from fftree.explain.alternatives import AlternativeSearch, find_alternatives
from fftree.periods import Span
from fftree.results.explanation import FairPolicy
from fftree.rows import Rows
from fftree.simulate import monitor_table

SHAPES = ("cut-offs", "scorecard", "both")
# Each planted rule's features, and whom it denies.
RULES = {
    "low tail": (["tenure"], lambda t: t["tenure"] < 2),
    "high tail": (["inquiries"], lambda t: t["inquiries"] > 4),
    "category": (["housing"], lambda t: t["housing"] == "shared"),
    "pair": (["tenure", "housing"], lambda t: (t["tenure"] < 3) & (t["housing"] == "rent")),
    "none": ([], lambda t: t["score"] < 0),
}
FEATURES = ["score", "dti", "income", "tenure", "inquiries", "housing", "bankrupt", "amount"]


def applications(rng: np.random.Generator, n: int, rule: str) -> pd.DataFrame:
    """Groups are alike, but in the features of `rule`."""
    share = rng.uniform(0.1, 0.3)
    race = rng.choice(["White", "Black", "Asian"], n, p=[0.9 - share, share, 0.1])
    is_hit = (race == "Black") & (rng.random(n) < rng.uniform(0.2, 0.4))
    common = rng.normal(size=n)
    z = 0.5 * common + 0.87 * rng.normal(size=(5, n))
    table = pd.DataFrame(
        {
            "race": race,
            "score": (695 + 55 * z[0]).clip(300, 850).round(),
            "dti": (32 - 9 * z[1]).round(1),
            "income": np.exp(11 + 0.5 * z[2]).round(-2),
            "tenure": np.floor(np.exp(1.7 + 0.8 * z[3])),
            "inquiries": rng.poisson(np.exp(0.6 - 0.3 * z[4])).astype(float),
            "housing": rng.choice(["own", "rent", "shared"], n, p=[0.55, 0.38, 0.07]),
            "bankrupt": (rng.random(n) < 0.03).astype(float),
            "amount": rng.lognormal(9.5, 0.6, n).round(-2),
        }
    )
    hit = {"tenure": rng.integers(0, 2, n), "inquiries": rng.integers(5, 9, n)}
    hit["housing"] = np.full(n, "rent" if rule == "pair" else "shared")
    return table.assign(**{name: table[name].mask(is_hit, hit[name]) for name in RULES[rule][0]})


def lender(seed: int, rule: str, n: int | None = None) -> pd.DataFrame:
    """The decisions of a simulated lender, who also denies everyone with a bankruptcy."""
    rng, shape = np.random.default_rng(seed), SHAPES[seed % len(SHAPES)]
    n = n or int(np.exp(rng.uniform(np.log(2000), np.log(20_000))))
    table = applications(rng, n, rule)
    score, dti, overrides = table["score"], table["dti"], rng.uniform(0, 0.08)
    logit = 2 + (score - 695) / 25 - (dti - 32) / 8 + np.log(table["income"] / 60_000)
    meets_cutoffs = (score >= rng.choice([600, 620, 640])) & (dti <= rng.choice([43, 45, 50]))
    chance = {
        "cut-offs": np.where(meets_cutoffs, 1 - overrides, overrides),
        "scorecard": expit(logit),
        "both": expit(logit + 1) * meets_cutoffs,
    }[shape]
    is_denied = RULES[rule][1](table) | (table["bankrupt"] > 0)
    return table.assign(approved=(rng.random(n) < chance) & ~is_denied)


def settings(**changes: object) -> MonitorConfig:
    table = monitor_table("*.csv") | {"sensitive": {"race": {"reference": "White"}}}
    return parse_config(table | {"columns": {"features": FEATURES}} | changes, Path())


def as_rows(table: pd.DataFrame) -> Rows:
    keys = np.sort(np.random.default_rng(0).integers(0, 2**63, len(table), dtype=np.uint64))
    table = table.astype({"housing": "category", "race": "category"})
    names = {name: f"features:{name}" for name in FEATURES} | {"race": "groups:race"}
    return Rows(table.rename(columns=names).assign(key=keys))


def candidate(table: pd.DataFrame, config: MonitorConfig | None = None) -> FairPolicy | None:
    config = config or settings()
    search = find_alternatives(config, as_rows(table), references={"race": "White"})
    assert isinstance(search, AlternativeSearch)
    span = Span(date.min, date.max)
    return assembly.alternatives(config, search, span, None).candidate


def is_removal(found: FairPolicy | None, table: pd.DataFrame, rule: str) -> bool:
    """It drops that rule alone and moves one cut-off, and still denies every bankrupt."""
    if found is None or found.nodes or len(found.rules.dropped) != 1:
        return False
    approves = found.predict(table)
    spared = table.assign(tenure=10.0, inquiries=0.0, housing="own")
    is_alike = (approves == found.predict(spared))[RULES[rule][1](table)].mean() > 0.95
    is_single = found.change.count(", ") <= 1
    return bool(is_alike and is_single and not approves[table["bankrupt"] > 0].any())


def main(first_seed: int = 1000, lenders: int = 30) -> None:
    def row(rule: str) -> list[str]:
        right: dict[str, list[bool]] = {shape: [] for shape in SHAPES}
        for seed in range(first_seed, first_seed + lenders):
            found = candidate(table := lender(seed, rule))
            is_right = found is None if rule == "none" else is_removal(found, table, rule)
            right[SHAPES[seed % len(SHAPES)]].append(is_right)
        return [rule, *(f"{sum(each)} of {len(each)}" for each in right.values())]

    print_table(["Planted rule", *SHAPES], map(row, RULES))


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))
