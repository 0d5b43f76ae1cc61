"""A disparity held against its threshold.

    review   past the threshold, and beyond parity by z > Φ⁻¹(1 − 0.025 / m)     Bonferroni
    ok       the whole 95% interval is within the threshold

where m counts the groups compared times the questions asked of each.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from fftree.metrics.definition import Disparity
from fftree.metrics.registry import Registry
from fftree.stats.arrays import Flags, Floats
from fftree.stats.estimates import MIN_GROUP, Estimate

# A status's label and meaning, worst first.
STATUSES = {
    "review": (
        "Review",
        "The estimate is past the threshold, and the gap is unlikely to be chance. Its interval "
        "may still reach back inside the threshold.",
    ),
    "watch": (
        "Watch",
        "Inconclusive: the interval reaches past the threshold, but either the estimate does not "
        "or the gap may be chance.",
    ),
    "too_few": ("Too few", f"Under {MIN_GROUP} people in the group or in the reference group."),
    "not_measurable": ("Not measurable", "The data cannot answer this question."),
    "ok": ("OK", "The whole 95% interval is within the threshold. This is the only pass."),
}
Statuses = NDArray[np.intp]  # positions in STATUSES, so the least is the worst
REVIEW, WATCH, TOO_FEW, NOT_MEASURABLE, OK = range(len(STATUSES))


def bonferroni_z(groups: Floats, registry: Registry) -> Floats:
    """A track is one question, and one more if it is also asked within segments."""
    questions = sum(
        len({metric.estimator.needs == "segments" for metric in metrics})
        for metrics in registry.tracks.values()
    )
    return np.asarray(-ndtri(0.025 / (groups * questions)))


@dataclass(frozen=True)
class ThresholdTest:
    """Its z values are turned so that more is always worse for the group."""

    metric: Disparity
    estimate: Estimate

    @cached_property
    def value(self) -> Floats:
        return self.estimate.value

    @cached_property
    def side(self) -> Floats:
        return self.metric.side(self.value)

    @cached_property
    def is_past(self) -> Flags:
        """Whether the estimate is past the threshold. A ratio of exactly 0.8 is not."""
        beyond = self.side * (self.value - self.metric.limit(self.side))
        return self.estimate.has_enough & (beyond > 1e-12)

    def z_past_parity(self) -> Floats:
        return self.side * self.estimate.z(self.metric.parity)

    def z_past_threshold(self, share: float = 1) -> Floats:
        """With a `share`, past the point that lies so far along from parity to the threshold."""
        parity, sides = self.metric.parity, self.metric.worse_sides
        points = (parity + share * (float(self.metric.limit(side)) - parity) for side in sides)
        each = [side * self.estimate.z(point) for side, point in zip(sides, points, strict=True)]
        return np.asarray(np.max(each, axis=0))

    def status(self, z_critical: Floats) -> Statuses:
        worst = self.metric.worst_allowed(self.estimate)
        side = self.metric.side(worst)
        return np.select(
            [
                ~self.estimate.has_enough,
                self.is_past & (self.z_past_parity() >= self.metric.track.critical_z(z_critical)),
                ~np.isfinite(self.value),
                side * (worst - self.metric.limit(side)) <= 0,
            ],
            [TOO_FEW, REVIEW, NOT_MEASURABLE, OK],
            WATCH,
        )
