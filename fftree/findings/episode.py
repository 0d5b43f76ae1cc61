"""A run of nights in which one group's gap stood out."""

from dataclasses import dataclass
from typing import NamedTuple

from fftree.metrics.definition import Disparity
from fftree.stats.estimates import Estimate


class Size(NamedTuple):
    """A gap as measured on the nights from `first` up to `stop`."""

    metric: Disparity
    first: int
    stop: int
    value: float
    low: float
    high: float
    rows: float
    affected: float
    z: float  # against parity

    @classmethod
    def of(
        cls, metric: Disparity, first: int, stop: int, gap: Estimate, rows: float, affected: float
    ) -> "Size":
        low, high = map(float, gap.interval())
        z = float(gap.z(metric.parity))
        return cls(metric, first, stop, float(gap.value), low, high, rows, affected, z)


class Baseline(NamedTuple):
    first: int
    stop: int
    value: float


class Recovery(NamedTuple):
    night: int  # on which it was evident
    first: int  # of the nights that showed it


@dataclass(frozen=True)
class Episode:
    """A `change` if it has a baseline, otherwise a `level`. Numbers are positions of nights.

    `metric` is the one that raised it. Its size may be in another, if that has newer evidence.
    """

    group: int
    other: int
    metric: Disparity
    since: int
    first_seen: int
    size: Size
    recovery: Recovery | None
    baseline: Baseline | None = None
    has_faded: bool = False  # a change that the nights after its alarm do not bear out
    has_onset: bool = True  # otherwise `since` is only the first of the nights that showed it

    def touches(self, first: int, last: int) -> bool:
        """Whether it was known by night `last`, and is about any night from `first` on."""
        return self.first_seen <= last and (
            self.is_open_on(last) or (self.recovery is not None and self.recovery.first > first)
        )

    def is_open_on(self, night: int) -> bool:
        return self.first_seen <= night and (self.recovery is None or night < self.recovery.night)
