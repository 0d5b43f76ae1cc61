"""Replays the nights for gaps that are past their threshold, and for their return within it.

Each look is a `ThresholdTest` on several windows, with every z divided by √overdispersion. The
critical values come from `stats.sequential`, which allows for the looks being repeated. A recovery
must also be more than the seasons that the gap has shown could give.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fftree.findings.episode import Episode, Recovery, Size
from fftree.findings.series import GapSeries, RateSeries
from fftree.metrics.definition import Disparity
from fftree.metrics.threshold_test import ThresholdTest
from fftree.metrics.window_stats import WindowStats
from fftree.stats.arrays import Flags, Floats, Indices, ignore_fp_errors
from fftree.stats.change_points import change_point, gap_step_z
from fftree.stats.days import YEAR_DAYS, DayIndex, Days
from fftree.stats.estimates import Difference, Ratio
from fftree.stats.sequential import season_share

# A 95% interval is stretched to 3.5 standard errors to be sure that a gap has worsened, since an
# acknowledgement is tested every night.
_STRETCH = 1.8
_CLEAR_STEP_Z = 4  # by judgement: a lesser step leaves the start at that of the window
_TRAILING_DAYS = 335  # the least that the trailing 12 months cover


class LevelWindow(NamedTuple):
    """One length of window at every look, and the z that it takes to act on it.

    To open a finding, a gap must be past its threshold, `z_critical` from parity, and `z_margin`
    past `share` of the way to the threshold. To resolve one, it must be `z_recovery` within it.
    """

    first: Indices
    stats: WindowStats
    z_critical: Floats
    z_margin: Floats
    z_recovery: Floats
    share: float = 1


class Severity(NamedTuple):
    """A gap tonight, turned so that more is worse."""

    estimate: float
    at_least: float


@dataclass(frozen=True)
class _WindowTest:
    """One metric in one window, against one other group."""

    scan: "LevelScan"
    window: LevelWindow
    series: GapSeries

    @property
    def other(self) -> int:
        return self.series.other

    @cached_property
    def test(self) -> ThresholdTest:
        metric, stats = self.series.metric, self.window.stats
        return ThresholdTest(metric, metric.estimate(stats, self.series.group, self.other))

    @cached_property
    def days(self) -> Days:
        index, first = self.scan.index, self.window.first
        return index.days[self.scan.looks] - index.days[first] + index.gaps[first]

    @cached_property
    def noise(self) -> Floats:
        """How far each look's errors exceed a binomial's. A batch has no days to tell that by."""
        index, looks = self.scan.index, self.scan.looks
        if not self.series.metric.is_nightly:
            return np.ones(len(looks))
        return np.where(index.is_batch[looks], 1, np.sqrt(self.series.overdispersion[-1, looks]))

    @cached_property
    def is_evident(self) -> Flags:
        is_evident = self.test.is_past
        if is_evident.any():
            margin = self.window.z_margin * self.noise
            z = self.test.z_past_threshold(self.window.share)
            is_evident = is_evident & ((margin == 0) | (z >= margin))
        if is_evident.any():
            z_critical = self.test.metric.track.critical_z(self.window.z_critical)
            is_evident = is_evident & (self.test.z_past_parity() >= z_critical * self.noise)
        return is_evident

    @ignore_fp_errors
    def is_within(self, steps: Sequence[int]) -> Flags:
        """`steps` are the nights on which the gap is known to have stepped."""
        test, stops = self.test, self.series.stops
        series = self.series.stepping_at(*np.searchsorted(stops, steps, "right").tolist())
        pieces = np.searchsorted(stops, self.window.first, "right").clip(max=len(stops) - 1)
        seasons = season_share(self.days) * series.seasonal[pieces]
        chance = test.estimate.variance_at(test.metric.limit(test.side))
        noise = np.sqrt(self.noise**2 + np.nan_to_num(seasons / chance))
        is_within = -test.z_past_threshold() >= self.window.z_recovery * noise
        if isinstance(test.estimate, Ratio) and test.metric.worse == "higher":
            # 0/0: for a whole year, the harm has befallen neither group.
            is_within |= np.isnan(test.value) & (self.days >= _TRAILING_DAYS)
        return np.asarray(is_within & test.estimate.has_enough)


@dataclass(frozen=True)
class LevelScan:
    """One group's gaps in one track, with a series for each metric and group compared with.

    `windows` come longest first, and `looks` are their last nights.
    """

    index: DayIndex
    looks: Indices
    windows: Sequence[LevelWindow]
    series: Sequence[GapSeries]

    def episodes(self, known: Sequence[Episode] = ()) -> Iterator[Episode]:
        """None opens during a `known` episode, or on the nights that such an episode is about."""
        is_free, floors = np.ones(len(self.looks), np.bool_), np.zeros_like(self.looks)
        for episode in known:
            self._exclude(episode, is_free, floors)
        while self._views:
            is_evident = np.array(
                [is_free & view.is_evident & (view.window.first >= floors) for view in self._views]
            )
            if not is_evident.any():
                return
            look = int(is_evident.any(axis=0).argmax())
            view = self._views[is_evident[:, look].argmax()]
            episode = self._follow(view, look, int(floors[look]))
            yield episode
            is_free[: look + 1] = False
            self._exclude(episode, is_free, floors)

    @ignore_fp_errors
    def severity(self, episode: Episode) -> Severity:
        """From the latest window that is surest of a wide gap, or from the episode's own size."""
        side = float(episode.metric.side(episode.size.value))
        surest = Severity(-np.inf, -np.inf)
        for view in self._alike(episode.metric, episode.other):
            value, (low, high) = view.test.value[-1], view.test.estimate.interval()
            mild = (low if side > 0 else high)[-1]
            at_least = side * (value + _STRETCH * view.noise[-1] * (mild - value))
            if view.test.estimate.has_enough[-1] and at_least > surest.at_least:
                surest = Severity(side * value, at_least)
        size = side * episode.size.value if episode.size.metric is episode.metric else -np.inf
        return Severity(float(max(surest.estimate, size)), float(surest.at_least))

    @cached_property
    def _views(self) -> list[_WindowTest]:
        return [_WindowTest(self, window, each) for window in self.windows for each in self.series]

    def _alike(self, metric: Disparity, other: int) -> list[_WindowTest]:
        return [v for v in self._views if v.test.metric is metric and v.other == other]

    def _exclude(self, episode: Episode, is_free: Flags, floors: Indices) -> None:
        last = episode.recovery.night if episode.recovery else np.inf
        is_free &= (self.looks < episode.first_seen) | (self.looks >= last)
        if episode.recovery:
            np.maximum(floors, episode.recovery.first, out=floors, where=self.looks >= last)

    def _follow(self, opening: _WindowTest, look: int, floor: int) -> Episode:
        metric, other, night = opening.test.metric, opening.other, int(self.looks[look])
        views = self._alike(metric, other)
        # A gap that has come back within a year may do so every year.
        is_relapse = 0 < floor >= self.index.back(night, YEAR_DAYS)
        onset = self._onset(opening.series, floor, night)
        since = int(opening.window.first[look]) if onset is None else onset
        recovery = self._recovery(views, night, (floor, since), _TRAILING_DAYS * bool(is_relapse))
        is_during = (self.looks >= night) & (self.looks < (recovery.first if recovery else np.inf))
        # An old gap's size is its latest evidence, so a finding never quotes a gap within limits.
        views += [v for v in self._views if v.other == other and v.test.metric is not metric]
        is_evident = np.array([is_during & v.is_evident & (v.window.first >= floor) for v in views])
        looks = np.flatnonzero(is_evident.any(axis=0))
        latest = int(looks[-1])
        # A window that reaches back before the start would understate the gap.
        evident = [view for view, is_so in zip(views, is_evident[:, latest], strict=True) if is_so]
        size = self._size(max(evident, key=lambda v: min(v.window.first[latest], since)), latest)
        if recovery or since >= self.index.trailing[-1]:
            stop = recovery.first if recovery else len(self.index)
            size = _whole(opening.series, since, stop) or size
        group, has_onset = opening.series.group, onset is not None
        return Episode(group, other, metric, since, night, size, recovery, has_onset=has_onset)

    @ignore_fp_errors
    def _onset(self, series: GapSeries, floor: int, night: int) -> int | None:
        """The night, in the year up to `night`, on which a gap clearly stepped for the worse."""
        metric = series.metric
        if not (isinstance(series, RateSeries) and metric.is_nightly):
            return None
        oldest = max(floor, int(self.index.trailing[night]))
        starts, pair = np.arange(oldest + 1, night + 1), (series.group, series.other)
        before = series.dispersion.cumulative.counts(oldest, starts, *pair)
        after = series.dispersion.cumulative.counts(starts, night + 1, *pair)
        step = gap_step_z(after, before) * (-1 if metric.estimator.is_of_misses else 1)
        is_valid = Difference(before).has_enough & Difference(after).has_enough
        z = np.where(is_valid, np.maximum(metric.side(step) * step, 0), 0)
        return int(starts[change_point(z**2 / 2)]) if (z >= _CLEAR_STEP_Z).any() else None

    def _recovery(
        self, views: list[_WindowTest], night: int, steps: Sequence[int], least_days: int
    ) -> Recovery | None:
        """The first look at which later data alone is surely within the threshold."""
        found = []
        for view in views:
            is_recovered = (
                view.is_within(steps) & (view.window.first > night) & (view.days >= least_days)
            )
            for each in self._views:
                if each.window is view.window and each.other == view.other:
                    is_recovered &= ~each.test.is_past
            # A long window can average a gap away that the latest weeks show to be back.
            for each in views:
                is_recovered &= ~(each.is_evident & (each.window.first >= view.window.first))
            if is_recovered.any():
                look = is_recovered.argmax()
                found.append(Recovery(int(self.looks[look]), int(view.window.first[look])))
        return min(found, default=None)

    @ignore_fp_errors
    def _size(self, view: _WindowTest, look: int) -> Size:
        metric, value = view.test.metric, view.test.value
        pair = metric.pair(view.window.stats, view.series.group, view.other)
        people = float(pair.rows[look]), float(metric.estimator.affected(pair, value)[look])
        first, stop = int(view.window.first[look]), int(self.looks[look]) + 1
        return Size.of(metric, first, stop, view.test.estimate.at(look), *people)


def _whole(series: GapSeries, first: int, stop: int) -> Size | None:
    """The gap over all of an episode's nights, where daily counts give it and it is as bad."""
    metric = series.metric
    if not metric.is_nightly or not ThresholdTest(metric, gap := series.over(first, stop)).is_past:
        return None
    return Size.of(metric, first, stop, gap, *series.people(first, stop, metric.parity))
