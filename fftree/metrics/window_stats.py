"""One attribute's sums: by night, and over the windows in which metrics are estimated."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fftree.config.data import UNKNOWN
from fftree.stats.arrays import Floats, Indices
from fftree.stats.estimates import MIN_GROUP
from fftree.stats.moments import CumulativeMoments, Moments

APPROVAL_RATE = "approval_rate"  # the one mean that every monitor has

# Labels that mix groups, so the reference cannot be said to fare worse than they do. In mortgage
# data "Joint" is two applicants of different groups, who bring two incomes.
MIXED_GROUPS = {UNKNOWN.casefold(), "joint"}


@dataclass(frozen=True)
class Attribute:
    """An attribute's groups, and by name the moments of each mean that daily counts give."""

    name: str
    groups: tuple[str, ...]
    reference: int
    daily: Mapping[str, CumulativeMoments]

    @property
    def approvals(self) -> CumulativeMoments:
        return self.daily[APPROVAL_RATE]

    @property
    def every_group(self) -> Indices:
        return np.arange(len(self.groups))

    def others(self, group: int) -> list[int]:
        """Whom a group is compared with. The reference may itself be the one treated worse."""
        if group != self.reference:
            return [self.reference]
        labels = enumerate(self.groups)
        return [at for at, label in labels if at != group and label.casefold() not in MIXED_GROUPS]

    def over(self, first: Indices, stop: Indices) -> "WindowStats":
        return WindowStats(
            self, {mean: sums.over(first, stop) for mean, sums in self.daily.items()}
        )


@dataclass(frozen=True)
class WindowStats:
    """All that is known of each mean, by its name. The first axis of every array is the window.

    `fits` are its regressions on the controls, by group, as estimate, error and the misses beyond
    those of like reference applicants. `segments` are its moments for each segment column, with
    the segment as second axis.
    """

    attribute: Attribute
    moments: Mapping[str, Moments]
    fits: Mapping[str, Floats] = field(default_factory=dict)
    segments: Mapping[str, Mapping[str, Moments]] = field(default_factory=dict)

    @property
    def decided(self) -> Moments:
        return self.moments[APPROVAL_RATE]


def count_comparisons(stats: list[WindowStats], least: int = 1) -> Floats:
    """For each window, the groups over all attributes that are large enough to be compared."""
    total = np.zeros(1)
    for each in stats:
        groups = np.delete(each.attribute.every_group, each.attribute.reference)
        total = total + (each.decided.effective_rows(groups) >= MIN_GROUP).sum(-1)
    return np.maximum(total, least)
