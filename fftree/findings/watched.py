"""One series that is watched for a change for the worse: when it began, and whether it is over."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fftree.findings.series import GapSeries
from fftree.stats.arrays import Flags, Floats, Indices, ignore_fp_errors
from fftree.stats.change_points import change_point
from fftree.stats.days import YEAR_DAYS
from fftree.stats.estimates import Estimate
from fftree.stats.sequential import scale_of, season_share

# All by judgement; benchmarks/findings.py and benchmarks/real_noise.py measure their effect.
BASELINE_DAYS = 730  # two of each season
_REFINING_DAYS = 60
_WOBBLE = 0.25  # of the least change. Without it, a large lender would be told of every tremor
# Values of z. Short windows get many more chances to look recovered by luck.
LIKELY, FAIRLY_SURE, _SURE = 1.645, 3.0, 4.0
_LONG_DAYS, _LATELY_DAYS = 60, 28


class Alarm(NamedTuple):
    look: int
    first: int  # of the window that raised it
    oldest: int  # the first look of that window's baseline
    moved: list[int]  # the positions of the series that had changed enough
    targets: list[float]  # for each series, the value to get back to


@dataclass(frozen=True)
class Watched:
    """A series, and which way it must not move: `side` is 1 where higher is worse, or −1."""

    series: GapSeries
    side: float
    least: float
    whole: GapSeries  # with the looks of past episodes, which tell of its seasons too

    def without(self, first: int, stop: int) -> Self:
        return replace(self, series=self.series.without(first, stop))

    def usual(self, before: Estimate) -> Floats:
        """Losing an advantage is no harm, so a change counts from parity at most."""
        parity = self.series.metric.parity
        return np.asarray(self.side * np.maximum(self.side * before.value, self.side * parity))

    def target(self, before: Estimate) -> float:
        """A baseline that helped to raise an alarm is too good, by about a standard error."""
        usual, error = self.usual(before), np.sqrt(before.variance_at(before.value))
        return float(usual + self.side * error * (usual if self.series.metric.parity else 1))

    @property
    def wobble(self) -> float:
        return (_WOBBLE * self.least) ** 2

    def worsened(self, value: Floats | float, steps: float) -> Floats:
        """`value` after so many least changes. Above 1, a ratio moves in proportion."""
        scale = np.maximum(value, 1) if self.series.metric.unit == "ratio" else 1
        return np.asarray(value + self.side * steps * self.least * scale)

    def is_past(self, gap: Estimate, line: Floats | float) -> Flags:
        return gap.has_enough & (self.side * (gap.value - line) >= 0)

    def is_within(self, gap: Estimate, line: Floats | float) -> Flags:
        return gap.has_enough & (self.side * (gap.value - line) <= 0)

    @ignore_fp_errors
    def z_past(
        self, gap: Estimate, line: Floats | float, factor: Floats | float, added: Floats | float
    ) -> Floats:
        """How surely `gap` is worse than `line`, with a variance of `factor`·v + `added`."""
        own = gap.variance_at(line)
        return np.asarray(self.side * gap.z(line) * np.sqrt(own / (factor * own + added)))

    @ignore_fp_errors
    def recovery_margin(
        self, alarm: Alarm, target: float, firsts: Indices, looks: Indices
    ) -> Floats:
        """For windows after an alarm, by how much z the evidence of a recovery passes its bar."""
        series, index, recent = self.series, self.series.index, self.series.over(firsts, looks + 1)
        days = index.days[looks] - index.days[firsts - 1]
        factor = series.overdispersion[scale_of(days), alarm.first]
        seasons = season_share(days) * self.whole.seasonal[firsts]
        # Either it is surely near the baseline, or likely so and has surely just improved. A gain
        # on older days will not do: after a partial recovery, any lucky week would show one.
        near = -self.z_past(recent, self.worsened(target, 1), factor, seasons)
        lately = index.back(firsts, np.maximum(days, _LATELY_DAYS))
        worst = series.over(np.maximum(lately, alarm.look + 1), firsts)
        added = factor * worst.variance_at(worst.value) + 2 * seasons + self.wobble
        gain = -self.z_past(recent, worst.value, factor, added)
        return np.fmax(
            near - np.where(days < _LONG_DAYS, _SURE, FAIRLY_SURE),
            np.where(worst.has_enough & (near >= LIKELY), gain - _SURE, np.nan),
        )

    @ignore_fp_errors
    def start(self, alarm: Alarm, floor: int, stop: int) -> int:
        """The weeks after an alarm pin its start down far better than the alarm's own window."""
        series, index = self.series, self.series.index
        end = min(stop, int(index.back(alarm.look, -_REFINING_DAYS)))
        oldest = max(floor, int(index.back(alarm.look, YEAR_DAYS)))
        starts = np.arange(min(oldest, alarm.first), alarm.look + 1)
        before = series.over(index.back(starts, BASELINE_DAYS + 1), starts)
        after, each = series.over(starts, end), series.over(starts, starts + 1)
        z = self.z_past(after, before.value, 1, before.variance_at(before.value))
        is_valid = before.has_enough & after.has_enough & np.isfinite(z)
        if not is_valid.any():
            return alarm.first
        best = np.where(is_valid, z, -np.inf).argmax()
        gain = each.z(before.value[best]) ** 2 - each.z(after.value[best]) ** 2
        fit = np.where(is_valid, np.nan_to_num(gain / 2)[::-1].cumsum()[::-1], -np.inf)
        return int(starts[change_point(fit)])
