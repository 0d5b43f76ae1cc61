"""Three public files of dated decisions, as daily counts and as noise for simulated gaps."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from benchmarks.timing import DATA
from fftree.config import parse_config
from fftree.findings.replay import gap_findings
from fftree.metrics.daily import DailyCounts, label_attribute
from fftree.metrics.inputs import MetricInputs
from fftree.metrics.registry import Registry
from fftree.stats.days import DayIndex, as_days


@dataclass(frozen=True)
class Counts:
    """Approvals and decisions by day and group. The reference group is the first."""

    days: np.ndarray
    groups: list[str]
    approved: np.ndarray
    decided: np.ndarray

    @property
    def years(self) -> float:
        return (self.days[-1] - self.days[0]).astype(int) / 365

    def of_two_groups(self, nights: int) -> "Counts":
        parts = (each[:nights, :2] for each in (self.approved, self.decided))
        return Counts(self.days[:nights], self.groups[:2], *parts)

    def findings(self, **thresholds: float) -> list:
        """The product's `level` and `change` findings."""
        table = {
            "name": "benchmark",
            "source": {"path": "none"},
            "columns": {"date": "day", "features": ["score"]},
            "decision": {"column": "status", "approved": [1], "denied": [0]},
            "sensitive": {"group": {"reference": self.groups[0]}},
            "thresholds": thresholds,
        }
        registry, has_rows = Registry(parse_config(table, Path())), self.decided.any(1)
        days, approved, decided = (x[has_rows] for x in (self.days, self.approved, self.decided))
        index, volume = DayIndex(as_days(days)), decided.sum(1).astype(float)
        counts = {
            "day": days.repeat(len(self.groups)),
            "group": self.groups * len(days),
            "approved": approved.ravel(),
            "denied": (decided - approved).ravel(),
            "ignored": 0,
        }
        groups = label_attribute(registry, index, "group", self.groups[0], pd.DataFrame(counts))
        daily = DailyCounts(index, volume, 0 * volume, [groups])
        return gap_findings(MetricInputs(registry, daily))


@dataclass(frozen=True)
class DatedFile:
    name: str
    file: str
    decision: str
    favourable: str
    attribute: str
    reference: str
    main_group: str  # the largest other group, on which gaps are planted
    last_day: str = "2100-01-01"

    @cached_property
    def real(self) -> Counts:
        columns = ["date", self.decision, self.attribute]
        rows = pd.read_csv(DATA / "dated" / self.file, usecols=columns, dtype=str).dropna()
        rows = rows[rows["date"] <= self.last_day]
        is_approved = rows[self.decision] == self.favourable
        cells = is_approved.groupby([rows["date"], rows[self.attribute]]).agg(["sum", "size"])
        first = [self.reference, self.main_group]
        groups = first + sorted(set(rows[self.attribute]) - set(first))
        approved, decided = (cells[each].unstack(fill_value=0)[groups] for each in cells)
        days = approved.index.to_numpy("datetime64[D]")
        return Counts(days, groups, approved.to_numpy(), decided.to_numpy())

    def permuted(self, seed: int) -> Counts:
        """Each day keeps its decisions and its people, who are dealt the decisions at random."""
        rng, real = np.random.default_rng(seed), self.real
        good, rows = real.approved.sum(1), real.decided.sum(1)
        approved = np.zeros_like(real.approved)
        for at, size in enumerate(real.decided.T):
            approved[:, at] = rng.hypergeometric(good, rows - good, size)
            good, rows = good - approved[:, at], rows - size
        return Counts(real.days, real.groups, approved, real.decided)

    def with_step(self, seed: int, night: int, ratio: float) -> Counts:
        """`permuted`, where from `night` on the main group keeps `ratio` of its approvals."""
        counts, rng = self.permuted(seed), np.random.default_rng([seed, 1])
        counts.approved[night:, 1] = rng.binomial(counts.approved[night:, 1], ratio)
        return counts

    def with_lasting_gap(
        self, seed: int, approval: float, per_day: float, onset: int, has_own_swings: bool
    ) -> Counts:
        """A simulated lender with the file's volumes, mix of groups and swings in approvals.

        For five years from day `onset`, the main group is approved 0.75 times as often or denied
        twice as often, whichever is the milder. `has_own_swings` adds the real swings of its gap.
        """
        rng, real, days = np.random.default_rng(seed), self.real, onset + 1826
        nights = (rng.integers(len(real.days)) + np.arange(days)) % len(real.days)
        everyone, gap = self._swings[nights].T
        rates = np.repeat(expit(logit(approval) + everyone)[:, None], 2, axis=1)
        rates[onset:, 1] = np.maximum(0.75 * rates[onset:, 0], 2 * rates[onset:, 0] - 1)
        rates[:, 1] = expit(logit(rates[:, 1]) + has_own_swings * gap)
        volume = real.decided[:, :2] * per_day / real.decided[:, :2].sum(1).mean()
        decided = rng.poisson(volume[nights])
        approved = rng.binomial(decided, rates)
        return Counts(real.days[0] + np.arange(days), real.groups[:2], approved, decided)

    @cached_property
    def _swings(self) -> np.ndarray:
        """How far 8 weeks lie from the year around them, in log odds: everyone's, and the gap's."""

        def log_odds(days: int) -> np.ndarray:
            approved, decided = (
                pd.DataFrame(each[:, :2]).rolling(days, center=True, min_periods=1).sum().to_numpy()
                for each in (self.real.approved, self.real.decided)
            )
            everyone = logit((approved.sum(1) + 0.5) / (decided.sum(1) + 1))
            return np.c_[everyone, np.diff(logit((approved + 0.5) / (decided + 1)))]

        return log_odds(56) - log_odds(365)


KIVA = DatedFile(
    "Kiva", "kiva_2014_2017.csv.gz", "status", "funded", "gender", "female", "male", "2017-05-31"
)
NEW_ORLEANS = DatedFile(
    "New Orleans", "new_orleans_2011_2018.csv.gz", "arrested", "0", "race", "white", "black"
)
NEW_YORK = DatedFile(
    "New York", "nyc_sqf_2014_2016.csv.gz", "frisked", "N", "race", "White", "Black"
)
FILES = KIVA, NEW_ORLEANS, NEW_YORK
