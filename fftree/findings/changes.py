"""Replays the looks for gaps that have widened.

At each look, the gap g of every window of recent days is set against that of the two years before:

    z = (g − g_before) / √(φ·(v + v_before) + seasons + wobble²)

on the log scale for a ratio, with v a sampling variance and φ the overdispersion. The largest z
over the windows is a window-limited likelihood-ratio scan (Lai, 1995). A look's test sees no later
look, so a year replayed at once gives what the nights gave one by one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd

from fftree.findings.episode import Baseline, Episode, Recovery, Size
from fftree.findings.watched import BASELINE_DAYS, FAIRLY_SURE, LIKELY, Alarm, Watched
from fftree.metrics.threshold_test import ThresholdTest
from fftree.stats.arrays import Flags, Floats, Indices, ignore_fp_errors
from fftree.stats.days import YEAR_DAYS, DayIndex
from fftree.stats.estimates import Estimate
from fftree.stats.sequential import scale_of, season_share

# Lengths in days, each about 1.4 times the last, so that one fits any change nearly as well as
# its own length would. The rest is judgement, whose effect benchmarks/findings.py measures.
_WINDOWS = np.array([1, 2, 3, 5, 7, 10, 14, 21, 28, 42, 63, 91, 133, 182, 266, 365])
_RECOVERY_WINDOWS = np.array([7, 14, 28, 63, 126, 252, 365, 504, 1008])
_MIN_BASELINE_DAYS = 3
_MIN_HISTORY_DAYS = 14  # to learn how much one day differs from the next
_SETTLED_DAYS = 90  # of a baseline that is trusted to have replaced an open episode's
_FURTHER = 3  # times the least change: what it takes to be news while a change is open

_Places = tuple[Indices, Indices]  # windows, by length and look


class Change(NamedTuple):
    episode: Episode
    alarm_first: int  # the first night of the window that raised it


@dataclass(frozen=True)
class ChangeScan:
    """One group's scan of the looks from `start` on, in the metrics of one track.

    `z_critical` is the z needed at each look. `is_further` says that a change is open already.
    """

    watched: Sequence[Watched]
    z_critical: Floats
    start: int = 0
    is_further: bool = False

    @property
    def index(self) -> DayIndex:
        return self.watched[0].series.index

    def changes(self, floor: int = 0) -> Iterator[Change]:
        """With a `floor`, the looks from there on are another episode's, and must have settled."""
        scan, history = self, (_SETTLED_DAYS if floor else _MIN_BASELINE_DAYS, floor)
        while alarm := scan._alarm(scan._has_history(*history)):
            # A gap that has come back within a year may do so every year.
            is_relapse = (
                scan.start > self.start and self.index.back(alarm.look, YEAR_DAYS) <= scan.start
            )
            scan = scan._stepping_at(alarm.first)
            recovery = scan._recovery(alarm, YEAR_DAYS if is_relapse else 0)
            stop = recovery.first if recovery else len(self.index)
            since = scan.watched[alarm.moved[0]].start(alarm, floor, stop)
            yield scan._describe(alarm, since, recovery, floor)
            yield from scan._further(alarm, recovery)
            if recovery is None:
                return
            # The episode's own looks must not become the next one's baseline.
            floor = recovery.first
            scan = scan._stepping_at(floor)._without(since, floor, recovery.night)

    def _stepping_at(self, look: int) -> "ChangeScan":
        watched = [replace(each, whole=each.whole.stepping_at(look)) for each in self.watched]
        return replace(self, watched=watched)

    def _without(self, first: int, stop: int, start: int) -> "ChangeScan":
        watched = [each.without(first, stop) for each in self.watched]
        return replace(self, watched=watched, start=start)

    @cached_property
    def _looks(self) -> Indices:
        return self.index.all[self.start :]

    @cached_property
    def _firsts(self) -> Indices:
        return self.index.back(self._looks, _WINDOWS[:, None])

    @cached_property
    def _oldest(self) -> Indices:
        return self.index.back(self._looks, _WINDOWS[:, None] + BASELINE_DAYS)

    @cached_property
    def _windows(self) -> list[tuple[Estimate, Estimate]]:
        """For each series, every window and its baseline, by length and look."""
        spans = (self._firsts, self._looks + 1), (self._oldest, self._firsts)
        return [(each.series.over(*spans[0]), each.series.over(*spans[1])) for each in self.watched]

    def _has_history(self, days: int, oldest: int = 0) -> Flags:
        age = self.index.days - self.index.days[oldest]
        has_history: Flags = (age[self._firsts] >= days) & (age[self._looks] >= _MIN_HISTORY_DAYS)
        return has_history

    def _after(self, alarm: Alarm, recovery: Recovery | None) -> "ChangeScan | None":
        """The scan of an episode's own looks, if it lasts long enough to be a baseline."""
        after, last = alarm.look + 1, recovery.night if recovery else len(self.index) - 1
        if self.index.days[last] - self.index.days[alarm.look] <= _SETTLED_DAYS:
            return None
        return self._without(0, after, after)

    def _further(self, alarm: Alarm, recovery: Recovery | None) -> Iterator[Change]:
        """A finding that is open already must not keep a large new change from being announced."""
        if scan := self._after(alarm, recovery):
            watched = [replace(each, least=_FURTHER * each.least) for each in scan.watched]
            end = watched[0].series.stops[recovery.night] - 1 if recovery else np.inf
            changes = replace(scan, watched=watched, is_further=True).changes(scan.start)
            yield from takewhile(lambda change: change.episode.first_seen < end, changes)

    @ignore_fp_errors
    def _alarm(self, is_allowed: Flags) -> Alarm | None:
        moved = np.array(
            [
                each.is_past(recent, each.worsened(each.usual(before), 1)) & before.has_enough
                for each, (recent, before) in zip(self.watched, self._windows, strict=True)
            ]
        )
        # Noise beyond a binomial's only lowers z, so it is worked out only where that may matter.
        lengths, looks = np.nonzero(is_allowed & moved.any(axis=0))
        plain = [self._z(at, (lengths, looks), is_plain=True) for at in range(len(moved))]
        may_pass = np.fmax.reduce(plain) >= self.z_critical[self.start + looks]
        if not may_pass.any():
            return None
        lengths, looks = lengths[may_pass], looks[may_pass]
        places, moved = (lengths, looks), moved[:, lengths, looks]
        z = np.array([self._z(at, places) for at in range(len(moved))])
        passes = moved & (z >= self.z_critical[self.start + looks])
        if (is_known := passes.any(axis=0) & self._is_known(places)).any():
            # A gap that is a finding already must be worse than ever to be news. Until its
            # seasons are known, it must also have widened by every metric.
            knows_seasons = self.index.back(self._firsts[places], YEAR_DAYS) > 0
            passes &= ~is_known | knows_seasons | (np.fmin.reduce(z) >= FAIRLY_SURE)
            for at, own in enumerate(passes):
                among = np.flatnonzero(own & is_known)
                own[among] = self._is_record(at, (lengths[among], looks[among]))
        if not len(passed := np.flatnonzero(passes.any(axis=0))):
            return None
        best = passed[np.lexsort((-np.fmax.reduce(z)[passed], looks[passed]))[0]]
        place = int(lengths[best]), int(looks[best])
        targets = [
            each.target(before.at(place))
            for each, (_, before) in zip(self.watched, self._windows, strict=True)
        ]
        first, oldest = int(self._firsts[place]), int(self._oldest[place])
        return Alarm(
            self.start + place[1], first, oldest, moved[:, best].nonzero()[0].tolist(), targets
        )

    def _z(self, at: int, places: _Places, is_plain: bool = False) -> Floats:
        watched, index, firsts = self.watched[at], self.index, self._firsts[places]
        recent, before = (each.at(places) for each in self._windows[at])
        usual, unsure = watched.usual(before), before.variance_at(before.value)
        if is_plain:
            return watched.z_past(recent, usual, 1, unsure + watched.wobble)
        # What the noise is like is learnt before the window, unless that leaves too few days.
        learnt = np.maximum(firsts, index.back(0, 1 - _MIN_HISTORY_DAYS) - 1)
        days = _WINDOWS[places[0]]
        factor = watched.series.overdispersion[scale_of(days), learnt]
        baseline_days = index.days[firsts] - index.days[self._oldest[places]]
        seasons = (season_share(days) + season_share(baseline_days)) * watched.whole.seasonal[
            firsts
        ]
        return watched.z_past(recent, usual, factor, factor * unsure + seasons + watched.wobble)

    def _is_known(self, places: _Places) -> Flags:
        """Whether the baseline is itself a finding."""
        tests = (
            ThresholdTest(each.series.metric, before.at(places))
            for each, (_, before) in zip(self.watched, self._windows, strict=True)
        )
        is_past = [test.is_past & (test.z_past_threshold() >= LIKELY) for test in tests]
        return np.asarray(np.any(is_past, axis=0) | self.is_further)

    def _is_record(self, at: int, places: _Places) -> Flags:
        """Whether a window is a change even from the worst as long in the two years before."""
        watched, index, (lengths, _) = self.watched[at], self.index, places
        worst = np.empty(len(lengths))
        for length in np.unique(lengths):
            past = watched.whole.over(index.back(index.all, _WINDOWS[length]), index.all + 1)
            values = pd.Series(watched.side * past.value, pd.to_datetime(index.days, unit="D"))
            so_far = values.where(past.has_enough).rolling(f"{BASELINE_DAYS}D").max().to_numpy()
            worst[lengths == length] = so_far[self._firsts[places][lengths == length] - 1]
        line = watched.worsened(watched.side * worst, 1)
        return watched.is_past(self._windows[at][0].at(places), line) | np.isnan(worst)

    @ignore_fp_errors
    def _recovery(self, alarm: Alarm, least_days: int) -> Recovery | None:
        """The first look that shows the gap back at its baseline, for `least_days` or more."""
        index, after = self.index, alarm.look + 1
        looks = index.all[after:]
        firsts = np.maximum(index.back(looks, _RECOVERY_WINDOWS[:, None]), after)
        recent = [each.series.over(firsts, looks + 1) for each in self.watched]
        is_long = index.days[looks] - index.days[firsts - 1] >= least_days
        lengths, places = np.nonzero(is_long & self._is_back(alarm, recent))
        firsts, looks = firsts[lengths, places], looks[places]
        margins = [
            self.watched[at].recovery_margin(alarm, alarm.targets[at], firsts, looks)
            for at in alarm.moved
        ]
        margin, recovery = np.min(margins, axis=0), None
        if len(passed := np.flatnonzero(margin >= 0)):
            best = passed[np.lexsort((-margin[passed], looks[passed]))[0]]
            recovery = Recovery(int(looks[best]), int(firsts[best]))
        return self._relapse(alarm, recovery) or recovery

    def _is_back(self, alarm: Alarm, gaps: list[Estimate]) -> Flags:
        """One metric can come back merely because everyone's rate has moved, so all are asked."""
        is_back = [
            each.is_within(gap, each.worsened(target, 0.5))
            if at in alarm.moved
            else ~each.is_past(gap, each.worsened(target, 1))
            for at, (each, gap, target) in enumerate(
                zip(self.watched, gaps, alarm.targets, strict=True)
            )
        ]
        return np.asarray(np.all(is_back, axis=0))

    @ignore_fp_errors
    def _relapse(self, alarm: Alarm, recovery: Recovery | None) -> Recovery | None:
        """A new change from the old baseline ends the episode too, lest it hide behind it."""
        scan = self._after(alarm, recovery)
        if scan is None:
            return None
        was_back = self._is_back(alarm, [before for _, before in scan._windows])
        again = scan._alarm(was_back & scan._has_history(_SETTLED_DAYS, scan.start))
        if again is None or (recovery and again.look > recovery.night):
            return None
        return Recovery(again.look, scan.start)

    @ignore_fp_errors
    def _describe(self, alarm: Alarm, since: int, recovery: Recovery | None, floor: int) -> Change:
        """By the first metric that bears it out from start to end, or else by the alarm's days."""
        index, first, stop = self.index, since, recovery.first if recovery else len(self.index)
        moved = [self.watched[at] for at in alarm.moved]
        oldest = max(floor, int(index.back(since, 367)))
        if oldest >= since or not moved[0].series.over(oldest, since).has_enough:
            oldest = int(index.back(since, BASELINE_DAYS + YEAR_DAYS))
        lasting = [
            each
            for each in moved
            if each.is_past(
                each.series.over(since, stop),
                each.worsened(each.usual(each.series.over(oldest, since)), 0.75),
            )
        ]
        if not lasting:
            oldest, first, stop = alarm.oldest, alarm.first, alarm.look + 1
        watched = (lasting or moved)[0]
        series, before = watched.series, watched.series.over(oldest, first)
        starts, stops = series.firsts.tolist(), series.stops.tolist()  # from looks to nights
        people = series.people(first, stop, float(watched.usual(before)))
        episode = Episode(
            group=series.group,
            other=series.other,
            metric=series.metric,
            since=starts[first],
            first_seen=stops[alarm.look] - 1,
            size=Size.of(
                series.metric, starts[first], stops[stop - 1], series.over(first, stop), *people
            ),
            recovery=recovery and Recovery(stops[recovery.night] - 1, starts[recovery.first]),
            baseline=Baseline(starts[oldest], starts[first], float(before.value)),
            has_faded=not lasting,
        )
        return Change(episode, starts[alarm.first])
