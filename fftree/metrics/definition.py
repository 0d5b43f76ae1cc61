"""What a metric is. Each is declared once, and everything else follows from that.

A `GroupMean` says which applications count and what each is worth. A `Disparity` sets one group's
mean against another's and holds that to a threshold. A `Restatement` gives the same gap in another
unit, and takes its status from the disparities beside it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from fftree.metrics.estimators import Estimator, GroupPair, Unit
from fftree.metrics.window_stats import WindowStats
from fftree.rows import Part, Rows
from fftree.stats.arrays import Flags, Floats
from fftree.stats.estimates import Estimate
from fftree.stats.moments import Which

Decision = Literal["approved", "denied", "ignored"]


class DailyRate(NamedTuple):
    """A rate that the table of daily counts gives, so that it can be tested every night."""

    hits: tuple[Decision, ...]
    among: tuple[Decision, ...]


@dataclass(frozen=True, kw_only=True)
class GroupMean:
    """A metric of each group by itself. It needs `daily`, `sample` or both."""

    name: str
    label: str
    definition: str
    unit: Literal["rate", "amount"] = "rate"
    unit_name: str = ""  # of an amount, in the user's words
    daily: DailyRate | None = None
    # From decided rows with `parts`: which of them count, and their values.
    sample: Callable[[Rows], tuple[Flags, Flags | Floats]] | None = None
    parts: tuple[Part, ...] = ()
    controls: tuple[str, ...] | None = None  # of its adjusted gaps: by default `columns.controls`
    no_rows: str = ""  # why a group with decisions may have no rows behind it
    is_configured: bool = True
    is_knowable: bool = True  # otherwise it is listed as not measurable, and asks no question

    @property
    def mean(self) -> "GroupMean":
        return self

    @property
    def awaits_outcomes(self) -> bool:
        """Its 12 months end at the newest decision that has matured."""
        return "outcome" in self.parts


@dataclass(frozen=True)
class Track:
    """Disparities that can show one and the same episode, which is then one finding.

    `name` is stored with findings and is part of their ids. `affected` words a count of people.
    A track that `echoes` others shows their gaps over again, so it is silent meanwhile.
    `tests` is the most separate questions in it: other metrics only restate these.
    """

    name: str
    affected: str
    topic: str = "Decisions"  # the report's heading
    echoes: "tuple[Track, ...]" = ()
    tests: int = 1

    def critical_z(self, z: Floats) -> Floats:
        """What each test must reach for the track as a whole to reach `z` (Bonferroni)."""
        return z if self.tests == 1 else np.asarray(-ndtri(ndtr(-z) / self.tests))


@dataclass(frozen=True, kw_only=True)
class GapMetric:
    name: str
    label: str
    definition: str
    mean: GroupMean
    estimator: Estimator
    worse: Literal["lower", "higher", "either"]

    def __post_init__(self) -> None:
        if (self.mean.unit == "amount") != (self.unit in ("amount", "deviations")):
            raise ValueError(f"{self.name}: its estimator is not one for a mean {self.mean.unit}.")
        if not (self.mean.sample or (self.mean.daily and self.estimator.needs == "moments")):
            raise ValueError(f"{self.name}: its estimator needs a mean that has a `sample`.")
        if (self.unit, self.worse) == ("ratio", "either"):
            raise ValueError(f"{self.name}: a ratio has one threshold. Declare one for each side.")

    @property
    def unit(self) -> Unit:
        return self.estimator.unit

    @property
    def parity(self) -> float:
        """Its value where the groups fare alike."""
        return 1.0 if self.unit == "ratio" else 0.0

    def is_in(self, stats: WindowStats) -> bool:
        return self.mean.name in getattr(stats, self.estimator.needs)

    def pair(self, stats: WindowStats, group: Which, other: Which) -> GroupPair:
        return GroupPair(stats, self.mean.name, group, other)

    def estimate(self, stats: WindowStats, group: Which, other: Which) -> Estimate:
        return self.estimator.estimate(self.pair(stats, group, other))

    def side(self, value: Floats | float) -> Floats:
        """For each value, 1 where higher is worse and -1 where lower is."""
        is_lower = np.less(value, 0) if self.worse == "either" else self.worse == "lower"
        return np.broadcast_to(np.where(is_lower, -1.0, 1.0), np.shape(value))

    def worst_allowed(self, estimate: Estimate) -> Floats:
        """The end of the interval that is worse for the group."""
        low, high = estimate.interval()
        return np.where(-low > high if self.worse == "either" else self.worse == "lower", low, high)


@dataclass(frozen=True, kw_only=True)
class Disparity(GapMetric):
    threshold: float  # a ratio, or the size of a difference
    track: Track
    # A finding's words. They may use {who}, {whom}, {value} and {way}, which is higher or lower.
    sentence: str
    sentence_if_infinite: str = "{who} had such cases while no {whom} had any"
    undefined: str = ""  # why it may have no value although both groups have rows
    # "treatment" where the applicants compared are alike, and "impact" where they may differ.
    concerns: Literal["impact", "treatment"] = "impact"
    judges_reference: bool = False  # it can raise a finding for the reference group too
    change: float | None = None  # the least that is a finding: by default half the way to threshold

    @property
    def least_change(self) -> float:
        return self.change or abs(self.threshold - self.parity) / 2

    @property
    def worse_sides(self) -> list[int]:
        return {"lower": [-1], "higher": [1], "either": [-1, 1]}[self.worse]

    def limit(self, side: Floats | float) -> Floats:
        """The threshold in the metric's own unit, on the worse side of parity."""
        return np.asarray(self.threshold * (np.abs(side) if self.unit == "ratio" else side))

    @property
    def is_nightly(self) -> bool:
        return self.mean.daily is not None and self.estimator.of_counts is not None


@dataclass(frozen=True, kw_only=True)
class Restatement(GapMetric):
    implied_threshold: Callable[[GroupPair], Floats]  # where a disparity beside it passes its own
    restates: tuple[str, ...] = ()  # those disparities: by default the ones made in the same way


Metric = GroupMean | Disparity | Restatement


def literal(text: str) -> str:
    """A user's text, made safe to stand in a `Disparity.sentence`."""
    return text.replace("{", "{{").replace("}", "}}")
