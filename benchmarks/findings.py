"""False alarms and delays of findings on simulated lenders, beside three simple rules.

Each lender has 8 comparisons, all at a true adverse impact ratio of 0.92. For a delay, the ratio of
a group with 12% of the applicants drops after a year. The first table goes through `Monitor`; the
second replays the same lenders' daily counts directly, which allows many more years.

    python -m benchmarks.findings [SCALE]      # SCALE multiplies the number of lenders
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import print_table
from fftree import Monitor
from fftree.config import MonitorConfig, parse_config
from fftree.findings.data import data_findings
from fftree.findings.replay import gap_findings
from fftree.metrics.daily import DailyCounts, label_attribute
from fftree.metrics.inputs import MetricInputs
from fftree.metrics.registry import Registry
from fftree.stats.days import DayIndex, as_days

START = date(2021, 1, 1)
DROP_DAY = 365
# Each attribute's reference comes first.
SHARES = {
    "race": {"A": 0.55, "B": 0.12, "C": 0.15, "D": 0.08, "E": 0.07, "F": 0.03},
    "sex": {"M": 0.55, "W": 0.45},
    "age": {"middle": 0.7, "young": 0.12, "old": 0.18},
}
CELLS = pd.DataFrame(product(*SHARES.values()), columns=list(SHARES))
CELL_SHARES = np.prod([CELLS[name].map(shares) for name, shares in SHARES.items()], axis=0)
RATIO = 0.92


@dataclass(frozen=True)
class Lender:
    per_day: float = 1000
    days: int = 730
    approval: float = 0.76  # of applicants in every reference group; about 0.70 for each alone
    usual: float = RATIO  # every group's true ratio
    has_seasons: bool = False
    campaigns: float = 0  # the standard deviation of swings in each group's own approval rate
    falls_to: float = 1  # every group's approval rate is multiplied by this after a year
    ratio: Callable[[np.ndarray], np.ndarray] | None = None  # group B's, by day

    def dropping_to(self, ratio: float, days: int) -> "Lender":
        return replace(self, days=days, ratio=lambda day: np.where(day < DROP_DAY, RATIO, ratio))

    def draw(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Approvals and denials by day and cell."""
        rng, day = np.random.default_rng(seed), np.arange(self.days)
        volume, level = np.full(self.days, float(self.per_day)), np.full(self.days, self.approval)
        level[DROP_DAY:] *= self.falls_to
        if self.has_seasons:
            season, is_weekend = np.sin(2 * np.pi * day / 365), day % 7 >= 5
            volume *= np.where(is_weekend, 0.4, 1.24) * (1 + 0.3 * season)
            volume *= rng.lognormal(0, 0.1, self.days)
            level *= np.where(is_weekend, 0.9, 1) * (1 + 0.05 * season)
        chance = np.repeat(level[:, None], len(CELLS), axis=1)
        for name, shares in SHARES.items():
            for group in list(shares)[1:]:
                ratio = (
                    self.ratio(day)
                    if self.ratio and group == "B"
                    else np.full(self.days, self.usual)
                )
                # Half of a swing lasts a day and half a fortnight.
                swings = rng.normal(0, self.campaigns / 2**0.5, (2, self.days + 14))
                ratio = ratio + swings[0, day] + swings[1, (day + rng.integers(14)) // 14]
                chance[:, CELLS[name] == group] *= ratio[:, None]
        applicants = rng.poisson(volume[:, None] * CELL_SHARES)
        approved = rng.binomial(applicants, chance.clip(0, 1))
        return approved, applicants - approved


def config_in(folder: Path, **thresholds: float) -> MonitorConfig:
    table = {
        "name": "benchmark",
        "source": {"path": "decisions.parquet", "stale_after_days": 36500},
        "columns": {"date": "day", "features": ["score"]},
        "decision": {"column": "status", "approved": [1], "denied": [0]},
        "sensitive": {name: {"reference": next(iter(groups))} for name, groups in SHARES.items()},
        "thresholds": thresholds,
    }
    return parse_config(table, folder)


def by_group(counts: np.ndarray, name: str) -> np.ndarray:
    return counts @ (CELLS[name].to_numpy()[:, None] == np.array(list(SHARES[name]), dtype=object))


def as_rows(approved: np.ndarray, denied: np.ndarray) -> pd.DataFrame:
    counts = np.stack([denied, approved], axis=-1)
    day, cell, status = np.unravel_index(
        np.repeat(np.arange(counts.size), counts.ravel()), counts.shape
    )
    rows = CELLS.astype("category").iloc[cell].reset_index(drop=True)
    score = np.random.default_rng(0).integers(300, 850, len(rows))
    return rows.assign(day=np.datetime64(START) + day, status=status, score=score)


def through_monitor(approved: np.ndarray, denied: np.ndarray) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        as_rows(approved, denied).to_parquet(Path(folder) / "decisions.parquet")
        monitor = Monitor(config_in(Path(folder)))
        monitor.ingest()
        return _alarms(monitor.measure().findings)


def replay_counts(approved: np.ndarray, denied: np.ndarray, **thresholds: float) -> list:
    volume = (approved + denied).sum(1)
    days = (np.datetime64(START) + np.arange(len(volume)))[volume > 0]
    index, attributes = DayIndex(as_days(days)), []
    registry = Registry(config_in(Path(), **thresholds))
    for name, shares in SHARES.items():
        counts = pd.DataFrame(
            {
                "day": days.repeat(len(shares)),
                "group": list(shares) * len(days),
                "approved": by_group(approved[volume > 0], name).ravel(),
                "denied": by_group(denied[volume > 0], name).ravel(),
                "ignored": 0,
            }
        )
        attributes.append(label_attribute(registry, index, name, next(iter(shares)), counts))
    volume = volume[volume > 0].astype(float)
    daily = DailyCounts(index, volume, 0 * volume, attributes)
    return [*gap_findings(MetricInputs(registry, daily)), *data_findings(registry.config, daily)]


def from_counts(approved: np.ndarray, denied: np.ndarray) -> pd.DataFrame:
    # Where everyone's approvals move, to say so is no false alarm.
    found = (each for each in replay_counts(approved, denied) if each.metric != "approval_share")
    findings = [(each.group, each.first_seen) for each in found]
    return _alarms(pd.DataFrame(findings, columns=["group", "first_seen"]))


def _alarms(findings: pd.DataFrame) -> pd.DataFrame:
    """The group and the day of each alarm."""
    day = (pd.to_datetime(findings["first_seen"]) - pd.Timestamp(START)).dt.days
    return pd.DataFrame({"group": findings["group"], "day": day})


def simple_rule(window: int, is_alarm: Callable) -> Callable:
    """A rule that is checked every night. Alarms on one group within 30 days count as one."""

    def alarms(approved: np.ndarray, denied: np.ndarray) -> pd.DataFrame:
        found = []
        for name, shares in SHARES.items():
            hits, n = (
                pd.DataFrame(by_group(counts, name)).rolling(window).sum().to_numpy()
                for counts in (approved, approved + denied)
            )
            is_on = is_alarm(hits[:, 1:] / n[:, 1:], n[:, 1:], hits[:, :1] / n[:, :1], n[:, :1])
            for group, flags in zip(list(shares)[1:], is_on.T, strict=True):
                days = np.flatnonzero(flags)
                is_new = (np.diff(days, prepend=-99) > 30) | (
                    days == days[days >= DROP_DAY][:1].sum()
                )
                found += [(group, day) for day in days[is_new]]
        return pd.DataFrame(found, columns=["group", "day"])

    return alarms


def under_four_fifths(rate, n, other_rate, other_n):
    return rate < 0.8 * other_rate


def under_usual(rate, n, other_rate, other_n):
    """A one-sided z-test at 5% against the true ratio, which the rule is given for free."""
    variance = rate * (1 - rate) / n + RATIO**2 * other_rate * (1 - other_rate) / other_n
    return (rate - RATIO * other_rate) / np.sqrt(variance) < -1.645


def false_alarms(rule: Callable, lender: Lender, lenders: int) -> float:
    return (
        sum(len(rule(*lender.draw(seed))) for seed in range(lenders)) / lenders / lender.days * 365
    )


def median_delay(rule: Callable, lender: Lender, lenders: int) -> str:
    """Days of decisions after the drop, the first one included."""
    delays = []
    for seed in range(lenders):
        alarms = rule(*lender.draw(1000 + seed))
        days = alarms["day"][(alarms["group"] == "B") & (alarms["day"] >= DROP_DAY)]
        delays.append(days.min() - DROP_DAY + 1 if len(days) else np.inf)
    median = np.median(delays)
    return f"{median:g}" if np.isfinite(median) else f"over {lender.days - DROP_DAY}"


def line(name: str, rule: Callable, lenders: int) -> list[object]:
    delays = (median_delay(rule, Lender().dropping_to(to, 425), lenders) for to in (0.75, 0.84))
    return [name, 2 * lenders, f"{false_alarms(rule, Lender(), lenders):.2f}", *delays]


def by_volume(per_day: int, lenders: int) -> list[object]:
    steady = Lender(per_day, days=1095)
    kinds = [
        steady,
        replace(steady, has_seasons=True),
        replace(steady, has_seasons=True, campaigns=0.015),
        replace(steady, falls_to=0.75),
        replace(steady, usual=0.85, days=365),  # few rows make the first year the hardest
    ]
    days = DROP_DAY + (60 if per_day >= 1000 else 730)
    return [
        f"{per_day:,}",
        *(f"{false_alarms(from_counts, kind, lenders):.2f}" for kind in kinds),
        *(median_delay(from_counts, steady.dropping_to(to, days), lenders) for to in (0.75, 0.84)),
    ]


def main(scale: float = 1) -> None:
    few, many = round(15 * scale), round(30 * scale)
    rules = [
        ("Ratio under 0.8, last night", simple_rule(1, under_four_fifths), many),
        ("Ratio under 0.8, last 30 days", simple_rule(30, under_four_fifths), many),
        ("z-test at 5%, last 30 days", simple_rule(30, under_usual), many),
        ("fftree, through Monitor", through_monitor, few),
    ]
    delays = ["Median days to see 0.75", "To see 0.84"]
    print_table(
        ["Rule, at 1,000 a day", "Years", "False alarms a year", *delays],
        (line(*rule) for rule in rules),
    )
    print(f"\nFalse alarms a year over {3 * many} years each, from daily counts:\n")
    print_table(
        [
            "Decisions a day",
            "Steady",
            "Weekends and seasons",
            "And campaigns",
            "All fall",
            f"Ratios of 0.85, {many} first years",
            *delays,
        ],
        (by_volume(per_day, many) for per_day in (3, 30, 1000, 30_000)),
    )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
