"""A run of nights in which one group's gap stood out."""

from dataclasses import dataclass
from typing import NamedTuple

from fftree.metrics.definition import Disparity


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

    def is_open_on(self, night: int) -> bool:
        return self.first_seen <= night and (self.recovery is None or night < self.recovery.night)
