"""Simulated lenders with many business units, and harm planted in some of them."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from fftree import Monitor
from fftree.config import parse_config
from fftree.demographics.simulated import with_identities
from fftree.simulate import Penalty, monitor_table, simulate

START = date(2025, 1, 1)
ONSET = START + timedelta(days=91)
MARKED_UP = ("Black", "Hispanic")


def book(seed: int, days: int, per_day: float, units: int, spread: float = 0, events=()):
    """Sizes are lognormal, with a sigma of `spread`. Units differ in their groups and mark-ups."""
    rng, rows = (
        np.random.default_rng([seed, 1]),
        simulate(START, days, per_day, seed, events, 0, True),
    )
    sizes, unit = rng.lognormal(0, spread, units), np.zeros(len(rows), int)
    for race in rows["race"].cat.categories:
        is_own, chances = rows["race"] == race, sizes * rng.lognormal(0, spread / 2, units)
        unit[is_own] = rng.choice(units, is_own.sum(), p=chances / chances.sum())
    rows["markup"] = (rows["markup"] * rng.lognormal(0, spread / 3, units)[unit]).round(2)
    return rows.assign(unit=pd.Categorical.from_codes(unit, [f"U{at}" for at in range(units)]))


def steady(seed: int, per_day: float, units: int, has_change: bool) -> pd.DataFrame:
    """Two years without harm in any one unit, though a fifth of them override far more.

    With `has_change`, Black applicants lose a fifth of their approvals everywhere after a year.
    """
    events = [Penalty(START + timedelta(days=365), "Black", 0.2)] * has_change
    rows, rng = book(seed, 730, per_day, units, 0.6, events), np.random.default_rng([seed, 2])
    is_lenient = (rows["unit"].cat.codes % 5 == 0) & (rows["system_decision"] == "decline")
    is_lenient &= (rows["status"] == "denied") & (rng.random(len(rows)) < 0.15)
    rows.loc[is_lenient, "status"] = "approved"
    return rows


def favouring_branch(seed: int, days: int, points: int) -> pd.DataFrame:
    """From `ONSET`, U0 approves half of its near-miss White declines, and 2% of its other declines.

    A near miss is within `points` of the score's cut-off, and a sixth as many of the limit on debt.
    """
    rows, rng = book(seed, 91 + days, 330 / 0.95, 10), np.random.default_rng([seed, 2])
    is_near = (rows["score"] >= 640 - points) & (rows["dti"] <= 43 + points / 6)
    chance = np.where(is_near & (rows["race"] == "White"), 0.5, 0.02)
    is_own = (rows["unit"] == "U0") & (rows["decided_at"] >= pd.Timestamp(ONSET))
    is_own &= (rows["system_decision"] == "decline") & (rows["status"] != "withdrawn")
    rows.loc[is_own, "status"] = np.where(rng.random(len(rows)) < chance, "approved", "denied")[
        is_own
    ]
    return rows


def marking_dealers(seed: int, days: int, spread: float, dealers: int = 80) -> pd.DataFrame:
    """From `ONSET`, U0 to U5 mark two groups up by one standard deviation."""
    rows = book(seed, 91 + days, 150 / 0.95, dealers, spread)
    is_hit = (rows["unit"].cat.codes < 6) & rows["race"].isin(MARKED_UP)
    is_hit &= rows["decided_at"] >= pd.Timestamp(ONSET)
    return rows.assign(markup=(rows["markup"] + rows["markup"].std() * is_hit).round(2))


def book_table(is_estimated: bool = False) -> dict:
    """Decisions, overrides, the price and the mark-up are watched, for race, sex and age."""
    table = monitor_table("snapshots/*.parquet")
    table["columns"] |= {"segments": ["unit"], "price": "apr"}
    table["model"] = {"recommendation": "system_decision", "approve": ["approve"]}
    table["measures"] = {"markup": {"unit": "points"}}
    if is_estimated:
        names = {"surname": "last_name", "first_name": "first_name", "zip": "zip"}
        table["sensitive"]["race"] = {"reference": "White", **names}
    return table


def loaded(folder: Path, rows: pd.DataFrame, table: dict) -> Monitor:
    if "surname" in table["sensitive"].get("race", ()):
        rows = with_identities(rows).drop(columns="race")
    (folder / "snapshots").mkdir(exist_ok=True)
    rows.to_parquet(folder / "snapshots" / "decisions.parquet")
    monitor = Monitor(parse_config(table, folder))
    monitor.ingest()
    return monitor
