"""Replays the nights for gaps that are past their threshold, and for their return within it.

Each look is a `ThresholdTest` on several windows, with every z divided by √overdispersion. The
critical values come from `stats.sequential`, which allows for the looks being repeated.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fftree.findings.episode import Episode, Recovery, Size
from fftree.metrics.definition import Disparity
from fftree.metrics.threshold_test import ThresholdTest
from fftree.metrics.window_stats import WindowStats
from fftree.stats.arrays import Flags, Floats, Indices, ignore_fp_errors
from fftree.stats.estimates import Ratio

# A 95% interval is stretched to 3.5 standard errors to be sure that a gap has worsened, since an
# acknowledgement is tested every night.
_STRETCH = 1.8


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

    window: LevelWindow
    other: int
    test: ThresholdTest
    noise: Floats

    @cached_property
    def is_evident(self) -> Flags:
        is_evident = self.test.is_past
        if is_evident.any():
            margin = self.window.z_margin * self.noise
            z = self.test.z_past_threshold(self.window.share)
            is_evident = is_evident & ((margin == 0) | (z >= margin))
        if is_evident.any():
            is_evident = is_evident & (
                self.test.z_past_parity() >= self.window.z_critical * self.noise
            )
        return is_evident

    @cached_property
    def is_within(self) -> Flags:
        test = self.test
        is_within = -test.z_past_threshold() >= self.window.z_recovery * self.noise
        if isinstance(test.estimate, Ratio) and test.metric.worse == "higher":
            is_within |= np.isnan(test.value)  # 0/0: the harm no longer befalls either group
        return is_within & test.estimate.has_enough


@dataclass(frozen=True)
class LevelScan:
    """One group's gaps in one track. `windows` come longest first; `looks` are their last nights.

    `noise` holds, for each group compared with, how far each look's errors exceed a binomial's.
    `onset` finds the night on which a gap began, from the group compared with, the earliest night
    allowed and the night of the alarm; None if it was there all along.
    """

    looks: Indices
    windows: Sequence[LevelWindow]
    metrics: Sequence[Disparity]
    group: int
    noise: dict[int, Floats]
    onset: Callable[[int, int, int], int | None] = lambda *_: None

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
        return [
            _WindowTest(
                window,
                other,
                ThresholdTest(metric, metric.estimate(window.stats, self.group, other)),
                noise,
            )
            for window in self.windows
            for metric in self.metrics
            for other, noise in self.noise.items()
        ]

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
        recovery = self._recovery(views, night)
        is_during = (self.looks >= night) & (self.looks < (recovery.first if recovery else np.inf))
        # The size comes from the latest evidence, so a finding never quotes a gap within limits.
        views += [v for v in self._views if v.other == other and v.test.metric is not metric]
        is_evident = np.array([is_during & v.is_evident & (v.window.first >= floor) for v in views])
        looks = np.flatnonzero(is_evident.any(axis=0))
        latest, onset = int(looks[-1]), self.onset(other, floor, night)
        since = int(opening.window.first[look]) if onset is None else onset
        # A window that reaches back before the start would understate the gap.
        evident = [view for view, is_so in zip(views, is_evident[:, latest], strict=True) if is_so]
        size = self._size(max(evident, key=lambda v: min(v.window.first[latest], since)), latest)
        return Episode(self.group, other, metric, since, night, size, recovery)

    def _recovery(self, views: list[_WindowTest], night: int) -> Recovery | None:
        """The first look at which later data alone is surely within the threshold."""
        found = []
        for view in views:
            is_recovered = view.is_within & (view.window.first > night)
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
        pair = metric.pair(view.window.stats, self.group, view.other)
        affected = metric.estimator.affected(pair, value)
        figures = value, *view.test.estimate.interval(), pair.rows, affected
        first, stop = int(view.window.first[look]), int(self.looks[look]) + 1
        return Size(metric, first, stop, *(float(each[look]) for each in figures))
