"""Level and change findings from the whole history, under one budget of false alarms.

The budget is divided as Bonferroni would: between changes and levels, among the groups, and for
levels among the tracks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fftree.findings import sentences
from fftree.findings.changes import ChangeScan
from fftree.findings.episode import Episode
from fftree.findings.finding import Finding
from fftree.findings.levels import LevelScan, LevelWindow, Severity
from fftree.metrics.definition import Disparity, Track
from fftree.metrics.inputs import MetricInputs
from fftree.metrics.registry import DECISIONS
from fftree.metrics.threshold_test import bonferroni_z
from fftree.metrics.window_stats import Attribute, WindowStats, count_comparisons
from fftree.metrics.windows import InterimAnalysis
from fftree.stats.arrays import Floats, Indices, ignore_fp_errors
from fftree.stats.change_points import change_point, gap_step_z
from fftree.stats.days import DayIndex
from fftree.stats.estimates import Z_95, Difference
from fftree.stats.moments import CumulativeMoments
from fftree.stats.sequential import Dispersion, repeated_critical_z, scan_critical_z

# All by judgement; benchmarks/findings.py measures the false alarms and delays that they give.
_CHANGE_SHARE, _LEVEL_SHARE = 0.5, 0.4  # of the budget; the rest is for the data checks
_FEWEST_SHARES = 8  # a false finding is slow to resolve, so a few groups do not spend all they may
_SHORT_WINDOWS = (182, 91, 28)
_LATEST_DAYS = 7  # too noisy to open or resolve on; it tells whether a gap has worsened
# Looked at every night, an estimate near its threshold would cross it sooner or later by chance.
# So it must be surely past most of the way there. With enough rows, that asks nothing more.
_NIGHTLY_MARGIN, _MOST_OF_THE_WAY = 2.6, 0.75
_LONG_RECOVERY, _SHORT_RECOVERY = 2.5, 3.5
_CLEAR_STEP_Z = 4

_Looks = tuple[Indices, list[LevelWindow]]  # the nights of the looks, and their windows


def gap_findings(inputs: MetricInputs, analyses: Sequence[InterimAnalysis] = ()) -> list[Finding]:
    """`analyses` are the windows on which the metrics that need rows are tested."""
    return list(_Replay(inputs, analyses).findings())


@dataclass(frozen=True)
class _Replay:
    inputs: MetricInputs
    analyses: Sequence[InterimAnalysis]

    @property
    def index(self) -> DayIndex:
        return self.inputs.daily.index

    def findings(self) -> Iterator[Finding]:
        registry, attributes = self.inputs.registry, self.inputs.daily.attributes
        changed = registry.disparities["adverse_impact_ratio"]
        z_critical = scan_critical_z(_CHANGE_SHARE * self._allowance, self.index.gaps)
        schedules = self._interim(self.analyses), self._interim(self._matured())
        for attribute, trailing, *interim in zip(
            attributes, self._trailing, *schedules, strict=True
        ):
            changes = ChangeScan(
                changed,
                self.index,
                attribute.approvals,
                attribute.reference,
                z_critical,
                self._least,
            )
            scans = _LevelScans(self.index, attribute, self._nightly(trailing), *interim)
            for group in range(len(attribute.groups)):
                found: dict[Track | None, list[Episode]] = {}
                for track, scan in scans.of(group, self._tracks):
                    falls = []
                    if track == DECISIONS and group != attribute.reference:
                        falls = list(changes.episodes(group))
                    known = [*(fall for fall, _ in falls), *found.get(track.echoes, ())]
                    found[track] = _joined(list(scan.episodes(known)), falls)
                    for episode in found[track]:
                        yield self._finding(attribute, episode, scan.severity(episode))

    @property
    def _least(self) -> float:
        return self.inputs.registry.config.thresholds.adverse_impact_ratio_change

    @cached_property
    def _trailing(self) -> list[WindowStats]:
        first, stop = self.index.trailing, self.index.all + 1
        return [attribute.over(first, stop) for attribute in self.inputs.daily.attributes]

    @cached_property
    def _comparisons(self) -> Floats:
        return count_comparisons(self._trailing)

    @cached_property
    def _allowance(self) -> Floats:
        """By night, the false alarms a year for each group that is large enough to test."""
        groups = np.maximum(self._comparisons + len(self._trailing), _FEWEST_SHARES)
        return self.inputs.registry.config.thresholds.false_alarms_per_year / groups

    @cached_property
    def _tracks(self) -> dict[Track, list[Disparity]]:
        [known, *_] = self.inputs.over([each.year for each in self.analyses[:1]])
        tracks = self.inputs.registry.tracks.items()
        measured = {track: [each for each in own if each.is_in(known)] for track, own in tracks}
        return {track: metrics for track, metrics in measured.items() if metrics}

    def _matured(self) -> list[InterimAnalysis]:
        """The analyses that bring new outcomes. A later one would only lose the oldest."""
        if self.inputs.matured is None:
            return []
        end = self.inputs.matured + 1
        by_stop = {
            min(each.year.stop, end): each for each in self.analyses if each.month.first < end
        }
        return [
            InterimAnalysis(year._replace(stop=stop), month._replace(stop=stop))
            for stop, (year, month) in by_stop.items()
        ]

    def _nightly(self, trailing: WindowStats) -> _Looks:
        index = self.index
        firsts = (index.back(index.all, days) for days in (*_SHORT_WINDOWS, _LATEST_DAYS))
        shorter = [(first, trailing.attribute.over(first, index.all + 1)) for first in firsts]
        *windows, latest = self._windows(index.all, [(index.trailing, trailing), *shorter])
        never = np.full(len(index), np.inf)
        return index.all, [*windows, latest._replace(z_margin=never, z_recovery=never)]

    def _interim(self, analyses: Sequence[InterimAnalysis]) -> list[_Looks]:
        """For each attribute."""
        looks = np.array([each.year.stop - 1 for each in analyses], np.intp)
        lengths = [
            (np.array([window.first for window in windows]), self.inputs.over(windows))
            for windows in zip(*analyses, strict=True)
        ]
        return [
            (looks, self._windows(looks, [(first, stats[at]) for first, stats in lengths]))
            for at in range(len(self._trailing))
        ]

    def _windows(
        self, looks: Indices, lengths: list[tuple[Indices, WindowStats]]
    ) -> list[LevelWindow]:
        """The trailing 12 months come first. A lone batch is judged just as its status is."""
        is_batch = self.index.is_batch[looks]
        allowance = _LEVEL_SHARE * self._allowance[looks] / len(self._tracks)
        one_look = bonferroni_z(self._comparisons[looks], self.inputs.registry)
        repeated = np.maximum(
            repeated_critical_z(allowance, 365 / self.index.gaps[looks]), one_look
        )
        long = (
            np.where(is_batch, one_look, repeated),
            np.where(is_batch, 0, _NIGHTLY_MARGIN),
            np.where(is_batch, Z_95, _LONG_RECOVERY),
            _MOST_OF_THE_WAY,
        )
        short = repeated, repeated, np.full(len(looks), _SHORT_RECOVERY), 1.0
        return [
            LevelWindow(first, stats, *(short if at else long))
            for at, (first, stats) in enumerate(lengths)
        ]

    def _finding(self, attribute: Attribute, episode: Episode, severity: Severity) -> Finding:
        index, size, baseline, recovery = (
            self.index,
            episode.size,
            episode.baseline,
            episode.recovery,
        )
        kept = index.span(baseline.first, baseline.stop) if baseline else None
        trivial_step = abs(episode.metric.threshold - episode.metric.parity) / 10
        return Finding(
            kind="change" if baseline else "level",
            track=episode.metric.track.name,
            attribute=attribute.name,
            group=attribute.groups[episode.group],
            metric=size.metric.name,
            first_seen=index.date(episode.first_seen),
            since=index.date(episode.since),
            summary=sentences.summary(index, attribute, episode, self._least),
            resolved_on=index.date(recovery.night) if recovery else None,
            until=index.date(recovery.first - 1) if recovery else None,
            resolution=sentences.resolution(index, episode),
            reference=attribute.groups[episode.other],
            value=size.value if np.isfinite(size.value) else np.nan,
            low=size.low,
            high=size.high if np.isfinite(size.high) else np.nan,
            threshold=float(size.metric.limit(size.metric.side(size.value))),
            baseline_value=baseline.value if baseline else np.nan,
            baseline_first=kept.first if kept else None,
            baseline_last=kept.last if kept else None,
            n=float(np.rint(size.rows)),
            affected=float(np.rint(max(size.affected, 0))),
            severity_metric=episode.metric.name,
            severity=severity.estimate,
            sure_severity=severity.at_least - trivial_step,
        )


@dataclass(frozen=True)
class _LevelScans:
    """One attribute's scans. A track is looked at as often as all its metrics can be."""

    index: DayIndex
    attribute: Attribute
    nightly: _Looks
    monthly: _Looks
    matured: _Looks

    def of(
        self, group: int, tracks: dict[Track, list[Disparity]]
    ) -> Iterator[tuple[Track, LevelScan]]:
        others = self.attribute.others(group)
        for track, metrics in tracks.items():
            # The user chose whom to compare with, so not every gap against them is a finding.
            if group == self.attribute.reference:
                metrics = [metric for metric in metrics if metric.judges_reference]
            if not metrics:
                continue
            if all(metric.is_nightly for metric in metrics):
                dispersion = self._dispersions[metrics[0].mean.name]
                noise = {
                    other: np.where(
                        self.index.is_batch, 1, np.sqrt(dispersion.of(group, other)[-1])
                    )
                    for other in others
                }
                onset = partial(_onset, self.index, dispersion.cumulative, metrics[0], group)
                yield track, LevelScan(*self.nightly, metrics, group, noise, onset)
            else:
                looks, windows = self.matured if metrics[0].mean.awaits_outcomes else self.monthly
                noise = dict.fromkeys(others, np.ones(len(looks)))
                yield track, LevelScan(looks, windows, metrics, group, noise)

    @cached_property
    def _dispersions(self) -> dict[str, Dispersion]:
        return {mean: Dispersion(self.index, each) for mean, each in self.attribute.daily.items()}


@ignore_fp_errors
def _onset(
    index: DayIndex,
    cumulative: CumulativeMoments,
    metric: Disparity,
    group: int,
    other: int,
    floor: int,
    night: int,
) -> int | None:
    """The night, in the year up to `night`, on which a gap clearly stepped for the worse."""
    oldest = max(floor, int(index.trailing[night]))
    starts = np.arange(oldest + 1, night + 1)
    before = cumulative.counter(oldest, starts)(group, other)
    after = cumulative.counter(starts, night + 1)(group, other)
    step = gap_step_z(after, before) * (-1 if metric.estimator.is_of_misses else 1)
    is_valid = Difference(before).has_enough & Difference(after).has_enough
    z = np.where(is_valid, np.maximum(metric.side(step) * step, 0), 0)
    return int(starts[change_point(z**2 / 2)]) if (z >= _CLEAR_STEP_Z).any() else None


def _joined(levels: list[Episode], falls: list[tuple[Episode, int]]) -> list[Episode]:
    """Where a fall showed as a level first, both are one episode, open while either is."""
    episodes = []
    for fall, window_first in falls:
        level = next(
            (e for e in levels if e.is_open_on(fall.first_seen) and e.first_seen >= window_first),
            None,
        )
        if level is None:
            episodes.append(fall)
            continue
        levels = [each for each in levels if each is not level]
        if fall.recovery and level.is_open_on(fall.recovery.night):
            episodes.append(level)
        else:
            since = min(fall.since, level.first_seen)
            episodes.append(replace(fall, first_seen=level.first_seen, since=since))
    return sorted(episodes + levels, key=lambda episode: episode.first_seen)
