"""A gap held against its threshold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from fftree.config import MonitorConfig
from fftree.config.thresholds import Thresholds
from fftree.metrics.registry import METRICS, STATUSES, threshold_of
from fftree.stats.estimates import Flags, Floats, Gap

Statuses = NDArray[np.intp]  # positions in STATUSES, so the least is the worst

REVIEW, WATCH, TOO_FEW, NOT_MEASURABLE, OK = range(len(STATUSES))


def review_bar(groups: Floats, config: MonitorConfig) -> Floats:
    """The z that chance passes in one span of 20, either way, over all groups and questions."""
    columns, outcome = config.columns, config.outcome
    asked = (config.decision.ignored, columns.controls, columns.segments, columns.price, outcome)
    questions = 1 + sum(map(bool, asked)) + bool(outcome and outcome.covers_denied)
    bar: Floats = -ndtri(0.025 / (groups * questions))
    return bar


@dataclass(frozen=True)
class ThresholdTest:
    """Turns a metric so that more is always worse for the group."""

    metric: str
    gap: Gap
    thresholds: Thresholds

    @cached_property
    def value(self) -> Floats:
        return self.gap.value

    @cached_property
    def side(self) -> Floats:
        """1 where higher is worse, -1 where lower is."""
        worse = METRICS[self.metric].worse
        is_lower = self.value < 0 if worse == "either" else worse == "lower"
        return np.broadcast_to(np.where(is_lower, -1.0, 1.0), self.value.shape)

    @property
    def threshold(self) -> Floats:
        limit = threshold_of(self.metric, self.thresholds)
        is_two_sided = METRICS[self.metric].worse == "either"
        return limit * self.side if is_two_sided else np.full(self.value.shape, limit)

    @cached_property
    def is_past(self) -> Flags:
        """Whether the estimate is past the threshold. A ratio of exactly 0.8 is not."""
        return self.gap.has_enough & (self.side * (self.value - self.threshold) > 1e-12)

    def z_past_parity(self) -> Floats:
        return self.side * self.gap.z(METRICS[self.metric].parity)

    def z_past_threshold(self, share: float = 1) -> Floats:
        """With a `share`, past the point that lies so far along from parity to the threshold."""
        parity = METRICS[self.metric].parity
        limit = parity + share * (threshold_of(self.metric, self.thresholds) - parity)
        if METRICS[self.metric].worse == "either":
            return np.maximum(self.gap.z(limit), -self.gap.z(-limit))
        return self.side * self.gap.z(limit)

    def worst_allowed(self) -> Floats:
        """The end of the interval that is worse for the group."""
        low, high = self.gap.interval()
        if METRICS[self.metric].worse == "either":
            return np.where(-low > high, low, high)
        return np.where(self.side > 0, high, low)

    def status(self, bar: Floats) -> Statuses:
        worst = self.worst_allowed()
        if METRICS[self.metric].worse == "either":
            is_within = np.abs(worst) <= np.abs(self.threshold)
        else:
            is_within = self.side * (worst - self.threshold) <= 0
        return np.select(
            [
                ~self.gap.has_enough,
                self.is_past & (self.z_past_parity() >= bar),
                ~np.isfinite(self.value),
                is_within,
            ],
            [TOO_FEW, REVIEW, NOT_MEASURABLE, OK],
            WATCH,
        )
