"""A simulated lender, with events planted on request. No row describes a real person."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

FEATURES = ("score", "dti", "income", "amount", "years_in_job", "purpose", "housing")

_RACES = {"White": 0.62, "Black": 0.12, "Hispanic": 0.15, "Asian": 0.08, "Not given": 0.03}
_SEXES = {"Male": 0.53, "Female": 0.47}
_PURPOSES = {"debt": 0.45, "car": 0.25, "home": 0.2, "other": 0.1}
_HOUSING = {"rent": 0.45, "mortgage": 0.4, "own": 0.15}
_BRANCHES = {"North": 0.3, "South": 0.3, "East": 0.2, "West": 0.2}
_WEEKDAY_VOLUMES = np.array([1.2, 1.2, 1.2, 1.2, 1.2, 0.6, 0.4])
_WITHDRAWN_SHARE = 0.05


@dataclass(frozen=True)
class RuleChange:
    """From `start`, applicants whose `feature` is below `below` are denied."""

    start: date
    feature: str
    below: float


@dataclass(frozen=True)
class MixShift:
    """From `start`, `feature` is higher by `by` among one race's applicants."""

    start: date
    race: str
    feature: str
    by: float


@dataclass(frozen=True)
class Penalty:
    """From `start`, a `share` of one race's would-be approvals are denied for no reason."""

    start: date
    race: str
    share: float


Event = RuleChange | MixShift | Penalty


def simulate(
    start: date = date(2025, 1, 1),
    days: int = 730,
    per_day: float = 100,
    seed: int = 0,
    events: Sequence[Event] = (),
    extra_features: int = 0,
    whole_book: bool = False,
) -> pd.DataFrame:
    """One row per application, in date order, with about `per_day` a day and quiet weekends.

    `extra_features` adds columns `x1`, `x2`... that play no part in the decision. `whole_book`
    adds the system's recommendation, the reason for denial, the day of applying and a mark-up.
    """
    rng = np.random.default_rng(seed)
    calendar = pd.date_range(start, periods=days)
    volumes = rng.poisson(per_day * _WEEKDAY_VOLUMES[calendar.dayofweek])
    table = _applicants(calendar.repeat(volumes), rng)
    for event in events:
        if isinstance(event, MixShift):
            table[event.feature] += event.by * (_since(table, event) & _of_race(table, event))
    objections = _objections(table, events)
    _decide(table, objections, events, rng)
    for number in range(1, extra_features + 1):
        table[f"x{number}"] = rng.normal(50, 15, len(table)).round(number % 3)
    if whole_book:
        _add_book(table, objections, rng)
    return table


def monitor_table(path: str, extra_features: int = 0) -> dict[str, Any]:
    """The contents of a monitor.toml that reads `simulate`'s rows from `path`."""
    extras = [f"x{number}" for number in range(1, extra_features + 1)]
    return {
        "name": "simulated-lender",
        "source": {"path": path},
        "columns": {
            "id": "application_id",
            "date": "decided_at",
            "features": [*FEATURES, *extras],
            "controls": ["score", "dti"],
        },
        "decision": {
            "column": "status",
            "approved": ["approved"],
            "denied": ["denied"],
            "ignored": ["withdrawn"],
        },
        "sensitive": {
            "race": {"reference": "White", "unknown": ["Not given"]},
            "sex": {"reference": "Male"},
            "age": {"bands": [25, 62], "reference": "25-61"},
        },
    }


def _applicants(days: pd.DatetimeIndex, rng: np.random.Generator) -> pd.DataFrame:
    n = len(days)
    race = _draw(_RACES, n, rng)
    # Groups differ a little in score, and one differs a lot in time in the job: harmless
    # until a rule starts to use it.
    score = rng.normal(700, 55, n) - 6 * race.isin(["Black", "Hispanic"])
    is_new_in_job = rng.random(n) < np.where(race == "Black", 0.36, 0.1)
    income = rng.lognormal(11, 0.45, n)
    return pd.DataFrame(
        {
            "application_id": "A" + pd.Series(np.arange(1, n + 1)).astype("str").str.zfill(8),
            "decided_at": days,
            "race": race,
            "sex": _draw(_SEXES, n, rng),
            "age": (19 + rng.gamma(3, 8, n)).clip(max=90).astype(int),
            "branch": _draw(_BRANCHES, n, rng),
            "score": score.clip(300, 850).round().astype(int),
            "dti": rng.normal(31, 9, n).clip(1, 70).round(1),
            "income": income.round(-2).astype(int),
            "amount": (income * rng.uniform(0.05, 0.45, n)).round(-2).astype(int),
            "years_in_job": np.where(
                is_new_in_job, rng.integers(0, 2, n), 1 + rng.geometric(0.2, n)
            ),
            "purpose": _draw(_PURPOSES, n, rng),
            "housing": _draw(_HOUSING, n, rng),
        }
    )


def _objections(table: pd.DataFrame, events: Sequence[Event]) -> dict[str, NDArray[np.bool_]]:
    """Whom each of the lender's rules would deny, under the reason that it gives."""
    found = {
        "Credit score": table["score"].to_numpy() < 640,
        "Debt-to-income ratio": table["dti"].to_numpy() > 43,
    }
    for event in events:
        if isinstance(event, RuleChange):
            reason = event.feature.replace("_", " ").capitalize()
            is_below = _since(table, event) & (table[event.feature].to_numpy() < event.below)
            found[reason] = found.get(reason, False) | is_below
    return found


def _decide(
    table: pd.DataFrame,
    objections: dict[str, NDArray[np.bool_]],
    events: Sequence[Event],
    rng: np.random.Generator,
) -> None:
    """Add the decision, and the price and outcome of the loans that were made."""
    n = len(table)
    score, dti = table["score"].to_numpy(), table["dti"].to_numpy()
    low_score, high_debt, *knock_outs = objections.values()
    meets_policy = ~(low_score | high_debt)
    is_approved = rng.random(n) < np.where(meets_policy, 0.96, 0.05)  # underwriters override a few
    for is_knocked_out in knock_outs:
        is_approved &= ~is_knocked_out
    for event in events:
        if isinstance(event, Penalty):
            is_hit = _since(table, event) & _of_race(table, event) & (rng.random(n) < event.share)
            is_approved &= ~is_hit
    is_withdrawn = rng.random(n) < _WITHDRAWN_SHARE
    is_booked = is_approved & ~is_withdrawn
    table["status"] = pd.Categorical.from_codes(
        np.where(is_withdrawn, 2, is_approved), pd.Index(["denied", "approved", "withdrawn"])
    )
    apr = 9 + (760 - score) / 25 + rng.normal(0, 0.6, n)
    table["apr"] = np.where(is_booked, apr.round(2), np.nan)
    has_defaulted = rng.random(n) < expit(-2.7 - (score - 700) / 60 + (dti - 31) / 25)
    table["defaulted"] = pd.Series(has_defaulted, dtype="Int8").where(is_booked)


def _add_book(
    table: pd.DataFrame, objections: dict[str, NDArray[np.bool_]], rng: np.random.Generator
) -> None:
    n, reason = len(table), np.select(list(objections.values()), list(objections), "")
    table["system_decision"] = np.where(reason == "", "approve", "decline")
    table["denial_reason"] = pd.Series(np.where(reason == "", "Other", reason)).where(
        table["status"] == "denied"
    )
    table["applied_at"] = table["decided_at"] - pd.to_timedelta(rng.poisson(4, n), unit="D")
    table["markup"] = pd.Series(rng.gamma(4, 0.25, n).round(2)).where(table["apr"].notna())


def _draw(shares: dict[str, float], n: int, rng: np.random.Generator) -> "pd.Categorical[str]":
    codes = rng.choice(len(shares), n, p=list(shares.values()))
    return pd.Categorical.from_codes(codes, pd.Index(list(shares)))


def _since(table: pd.DataFrame, event: Event) -> NDArray[np.bool_]:
    return (table["decided_at"] >= pd.Timestamp(event.start)).to_numpy()


def _of_race(table: pd.DataFrame, event: MixShift | Penalty) -> NDArray[np.bool_]:
    return (table["race"] == event.race).to_numpy()
