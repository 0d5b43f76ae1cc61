"""A stretch of nights in which one group's gap stood out."""

from dataclasses import dataclass
from typing import NamedTuple

# The metrics in which one episode may show.
TRACKS = {
    "decisions": ("adverse_impact_ratio", "denial_ratio"),
    "left_out": ("left_out_difference",),
    "adjusted": ("adjusted_denial_odds_ratio", "within_segment_denial_odds_ratio"),
    "separation": ("true_positive_rate_difference", "false_positive_rate_difference"),
    "sufficiency": ("bad_rate_difference",),
    "price": ("standardised_price_difference", "adjusted_standardised_price_difference"),
}
# These show a gap in decisions over again, so they raise nothing while that one is open.
ECHOES = ("adjusted", "separation")


class Size(NamedTuple):
    """A gap as measured on the nights from `first` up to `stop`."""

    metric: str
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
    metric: str
    since: int
    first_seen: int
    size: Size
    recovery: Recovery | None
    baseline: Baseline | None = None

    def is_open_on(self, night: int) -> bool:
        return self.first_seen <= night and (self.recovery is None or night < self.recovery.night)
