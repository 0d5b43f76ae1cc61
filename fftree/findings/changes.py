"""Replays the nights for falls in a group's adverse impact ratio.

Each night, the ratio r of every window of recent days is set against that of the two years before:

    z = (log r_before − log r) / √(φ·(v + v_before) + floor²)

with v the variance of a log ratio and φ the overdispersion. The largest z over the windows is a
window-limited likelihood-ratio scan (Lai, 1995). A night's test sees no later night, so a year
replayed at once gives what the nights gave one by one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from fftree.findings.episode import Baseline, Episode, Recovery, Size
from fftree.metrics.definition import Disparity
from fftree.stats.arrays import Flags, Floats, Indices, ignore_fp_errors
from fftree.stats.change_points import change_point
from fftree.stats.days import DayIndex
from fftree.stats.estimates import Counts, Ratio
from fftree.stats.moments import CumulativeMoments
from fftree.stats.sequential import Dispersion, scale_of

# Lengths in days, each about 1.4 times the last, so that one fits any change nearly as well as
# its own length would. The rest is judgement, whose effect benchmarks/findings.py measures.
_WINDOWS = np.array([1, 2, 3, 5, 7, 10, 14, 21, 28, 42, 63, 91, 133, 182, 266, 365])
_BASELINE_DAYS = 730
_MIN_BASELINE_DAYS = 14
_SETTLED_DAYS = 90  # of a baseline that is trusted to have replaced an open episode's
_REFINING_DAYS = 60
_FURTHER = 0.1  # the fall that it takes to be news while a finding is open

_RECOVERY_WINDOWS = np.array([7, 14, 28, 63, 126, 252, 504, 1008])
# Values of z. Short windows get many more chances to look recovered by luck.
_SURE, _FAIRLY_SURE, _LONG_DAYS = 4.0, 3.0, 60
_LIKELY = 1.645
_LATELY_DAYS = 28

_Counter = Callable[[Indices | int, Indices | int], Counts]


class _Alarm(NamedTuple):
    night: int
    first: int  # of the window that raised it
    target: float  # the ratio to get back to


@dataclass(frozen=True)
class ChangeScan:
    """One attribute's scan of the nights from `start` on.

    `z_critical` is the z needed on each night, `least` the smallest fall that counts.
    """

    metric: Disparity
    index: DayIndex
    cumulative: CumulativeMoments
    reference: int
    z_critical: Floats
    least: float
    start: int = 0

    def episodes(self, group: int, floor: int = 0) -> Iterator[tuple[Episode, int]]:
        """Each episode, and the first night of the window that raised it.

        With a `floor`, the nights from there on are another episode's, and must have settled.
        """
        scan, history = self, (_SETTLED_DAYS if floor else _MIN_BASELINE_DAYS, floor)
        while alarm := scan._alarm(group, scan._has_history(*history)):
            recovery = scan._recovery(group, alarm)
            episode = scan._describe(group, alarm, recovery, floor)
            yield episode, alarm.first
            yield from scan._further_falls(group, alarm, recovery)
            if recovery is None:
                return
            # The episode's own nights must not become the next one's baseline.
            cumulative, floor = (
                scan.cumulative.without(episode.since, recovery.first),
                recovery.first,
            )
            scan = replace(self, cumulative=cumulative, start=recovery.night)

    @cached_property
    def dispersion(self) -> Dispersion:
        return Dispersion(self.index, self.cumulative)

    @cached_property
    def _firsts(self) -> Indices:
        return self.index.back(self.index.all[self.start :], _WINDOWS[:, None])

    @cached_property
    def _counters(self) -> list[Callable[[int, int], Counts]]:
        """Each window and its baseline, by length and night."""
        looks = self.index.all[self.start :]
        oldest = self.index.back(looks, _WINDOWS[:, None] + _BASELINE_DAYS)
        spans = (self._firsts, looks + 1), (oldest, self._firsts)
        return [self.cumulative.counter(*span) for span in spans]

    def _has_history(self, days: int, oldest: int = 0) -> Flags:
        has_history: Flags = self.index.days[self._firsts] - self.index.days[oldest] >= days
        return has_history

    def _after(self, alarm: _Alarm, recovery: Recovery | None) -> "ChangeScan | None":
        """The scan of an episode's own nights, if it lasts long enough to be a baseline."""
        after, last = alarm.night + 1, recovery.night if recovery else len(self.index) - 1
        if self.index.days[last] - self.index.days[alarm.night] <= _SETTLED_DAYS:
            return None
        return replace(self, cumulative=self.cumulative.without(0, after), start=after)

    def _further_falls(
        self, group: int, alarm: _Alarm, recovery: Recovery | None
    ) -> Iterator[tuple[Episode, int]]:
        """A finding that is open already must not keep a large new fall from being announced."""
        if scan := self._after(alarm, recovery):
            end = recovery.night if recovery else len(self.index)
            falls = replace(scan, least=max(self.least, _FURTHER)).episodes(group, scan.start)
            yield from takewhile(lambda fall: fall[0].first_seen < end, falls)

    @ignore_fp_errors
    def _alarm(self, group: int, is_allowed: Flags) -> _Alarm | None:
        recent, before = (Ratio(counts(group, self.reference)) for counts in self._counters)
        # Losing an advantage is no harm: a fall counts from parity at most.
        usual = np.minimum(before.value, 1)
        has_fallen = is_allowed & (recent.value <= usual - self.least)
        has_fallen &= recent.has_enough & before.has_enough
        lengths, looks = np.nonzero(has_fallen)
        if not len(looks):
            return None
        firsts, at = self._firsts[lengths, looks], (lengths, looks)
        factor = self.dispersion.of(group, self.reference)[scale_of(_WINDOWS)[lengths], firsts]
        z = _fall(recent.counts.at(at), before.counts.at(at), usual[at], factor, self.least / 4)
        passed = np.flatnonzero(z >= self.z_critical[self.start + looks])
        if not len(passed):
            return None
        best = passed[np.lexsort((-z[passed], looks[passed]))[0]]
        error = np.sqrt(Ratio(before.counts.at((lengths[best], looks[best]))).log_variance())
        # A baseline that helped to raise an alarm is, if anything, too high.
        target = usual[at][best] * (1 - error)
        return _Alarm(self.start + int(looks[best]), int(firsts[best]), float(target))

    @ignore_fp_errors
    def _recovery(self, group: int, alarm: _Alarm) -> Recovery | None:
        """The first night that shows the ratio back at its baseline."""
        after = alarm.night + 1
        looks = self.index.all[after:]
        firsts = np.maximum(self.index.back(looks, _RECOVERY_WINDOWS[:, None]), after)
        recent = Ratio(self.cumulative.counter(firsts, looks + 1)(group, self.reference))
        is_back = recent.has_enough & (recent.value >= alarm.target - self.least / 2)
        lengths, places = np.nonzero(is_back)
        firsts, counts = firsts[is_back], recent.counts.at(is_back)
        noise = self.dispersion.of(group, self.reference)[scale_of(_RECOVERY_WINDOWS), alarm.first]
        factor = noise[lengths]
        # Either it is surely near the baseline, or likely so and has surely just risen. A rise
        # from an older low will not do: after a partial recovery, any lucky week would show one.
        lately = self.index.back(firsts, np.maximum(_RECOVERY_WINDOWS[lengths], _LATELY_DAYS))
        low = Ratio(
            self.cumulative.counter(np.maximum(lately, after), firsts)(group, self.reference)
        )
        rise = -_fall(counts, low.counts, low.value, factor, self.least / 4)
        near = Ratio(counts).z(max(alarm.target - self.least, 1e-6)) / np.sqrt(factor)
        is_short = self.index.days[looks[places]] - self.index.days[firsts - 1] < _LONG_DAYS
        margin = np.fmax(
            near - np.where(is_short, _SURE, _FAIRLY_SURE),
            np.where(low.has_enough & (near >= _LIKELY), rise - _SURE, np.nan),
        )
        passed = np.flatnonzero(margin >= 0)
        recovery = None
        if len(passed):
            best = passed[np.lexsort((-margin[passed], places[passed]))[0]]
            recovery = Recovery(int(looks[places[best]]), int(firsts[best]))
        return self._relapse(group, alarm, recovery) or recovery

    @ignore_fp_errors
    def _relapse(self, group: int, alarm: _Alarm, recovery: Recovery | None) -> Recovery | None:
        """A new fall from the old baseline ends the episode too, lest it hide behind it."""
        scan = self._after(alarm, recovery)
        if scan is None:
            return None
        before = Ratio(scan._counters[1](group, self.reference))
        was_back = before.value >= alarm.target - self.least / 2
        again = scan._alarm(group, was_back & scan._has_history(_SETTLED_DAYS, scan.start))
        if again is None or (recovery and again.night > recovery.night):
            return None
        return Recovery(again.night, scan.start)

    @ignore_fp_errors
    def _describe(
        self, group: int, alarm: _Alarm, recovery: Recovery | None, floor: int
    ) -> Episode:
        index, stop = self.index, recovery.first if recovery else len(self.index)

        def counts(first: Indices | int, end: Indices | int) -> Counts:
            return self.cumulative.counter(first, end)(group, self.reference)

        since = self._start(counts, alarm, floor, stop)
        oldest = max(floor, int(index.back(since, 367)))
        if oldest >= since or not Ratio(counts(oldest, since)).has_enough:
            oldest = int(index.back(since, _BASELINE_DAYS + _WINDOWS[-1]))
        baseline = Baseline(oldest, since, float(Ratio(counts(oldest, since)).value))
        first = max(since, int(index.trailing[stop - 1]))
        if not Ratio(counts(first, stop)).has_enough:
            first = since
        gap = Ratio(counts(first, stop))
        hits, n, other_hits, other_n = gap.counts
        rows = float(self.cumulative.over(first, stop).rows(group))
        affected = rows * (min(baseline.value, 1) * other_hits / other_n - hits / n)
        low, high = gap.interval()
        metric, value = self.metric, float(gap.value)
        size = Size(metric, first, stop, value, float(low), float(high), rows, float(affected))
        return Episode(group, self.reference, metric, since, alarm.night, size, recovery, baseline)

    @ignore_fp_errors
    def _start(self, counts: _Counter, alarm: _Alarm, floor: int, stop: int) -> int:
        """The weeks after an alarm pin its start down far better than the alarm's own window."""
        index = self.index
        end = min(stop, int(index.back(alarm.night, -_REFINING_DAYS)))
        oldest = max(floor, int(index.back(alarm.night, _WINDOWS[-1])))
        starts = np.arange(min(oldest, alarm.first), alarm.night + 1)
        before = Ratio(counts(index.back(starts, _BASELINE_DAYS + 1), starts))
        after = Ratio(counts(starts, end))
        z = _fall(after.counts, before.counts, before.value, 1, 0)
        is_valid = before.has_enough & after.has_enough & np.isfinite(z)
        if not is_valid.any():
            return alarm.first
        best = np.where(is_valid, z, -np.inf).argmax()
        nightly = Ratio(counts(starts, starts + 1))
        gain = nightly.z(before.value[best]) ** 2 - nightly.z(after.value[best]) ** 2
        fit = np.where(is_valid, np.nan_to_num(gain / 2)[::-1].cumsum()[::-1], -np.inf)
        return int(starts[change_point(fit)])


@ignore_fp_errors
def _fall(
    recent: Counts, before: Counts, usual: Floats, dispersion: Floats | float, variance_floor: float
) -> Floats:
    """By how many standard errors the recent ratio lies below the usual one.

    `variance_floor` is a movement of the ratio that no volume averages away. Without it, a large
    lender would be told of every season.
    """
    expected = np.minimum(usual * recent.other_hits / recent.other_n, 1) * recent.n
    own = Ratio(recent._replace(hits=expected)).log_variance()
    total = dispersion * (own + Ratio(before).log_variance()) + variance_floor**2
    return -Ratio(recent).z(usual) * np.sqrt(own / total)
