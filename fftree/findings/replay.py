"""Level and change findings from the whole record, under one budget of false alarms."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fftree.findings import sentences as wording
from fftree.findings.changes import ChangeScan
from fftree.findings.episode import ECHOES, TRACKS, Episode
from fftree.findings.finding import Finding
from fftree.findings.levels import LevelScan, LevelWindow, Severity
from fftree.metrics.inputs import Look, MetricInputs
from fftree.metrics.maturity import matured_looks
from fftree.metrics.registry import METRICS, OUTCOME_METRICS, threshold_of
from fftree.metrics.threshold_test import review_bar
from fftree.metrics.window_stats import Attribute, WindowStats, count_comparisons, rate_behind
from fftree.stats.estimates import Z_95, Floats, Indices
from fftree.stats.sequential import (
    CHANGE_SHARE,
    LEVEL_SHARE,
    Dispersion,
    onset,
    repeated_bar,
    scan_bar,
)

# The tracks that daily counts answer, and the way in which their rate is worse.
_NIGHTLY_TRACKS = {"decisions": -1, "left_out": 1}
# The user chose whom to compare with, so only the plainest gap against the reference is a finding.
_REFERENCE_TRACKS = {"decisions": ["adverse_impact_ratio"]}
_FEWEST_SHARES = 8  # a false finding is slow to resolve, so a few groups do not spend all they may
_SHORT_WINDOWS = (182, 91, 28)
_LATEST_DAYS = 7  # too noisy to open or resolve on; it tells whether a gap has worsened

# Looked at every night, an estimate near its threshold would cross it sooner or later by chance.
# So it must be surely past most of the way there. With enough rows, that asks nothing more.
_NIGHTLY_MARGIN, _MOST_OF_THE_WAY = 2.6, 0.75
_LONG_RECOVERY, _SHORT_RECOVERY = 2.5, 3.5


def gap_findings(record: MetricInputs, looks: Sequence[Look] = ()) -> list[Finding]:
    """`looks` are the stretches on which the metrics that need rows are tested."""
    matured = matured_looks(record, looks)
    return list(_Replay(record, _Looks(record, looks), _Looks(record, matured)).findings())


@dataclass(frozen=True)
class _Looks:
    record: MetricInputs
    stretches: Sequence[Look]

    @cached_property
    def nights(self) -> Indices:
        return np.array([year.stop - 1 for year, _ in self.stretches], np.intp)

    @cached_property
    def spans(self) -> list[tuple[Indices, list[WindowStats]]]:
        """For the 12 months and for the month: each look's first night, and the evidence."""
        return [
            (np.array([stretch.first for stretch in each]), self.record.evidence(each))
            for each in zip(*self.stretches, strict=True)
        ]


@dataclass(frozen=True)
class _Replay:
    record: MetricInputs
    row_looks: _Looks
    outcome_looks: _Looks

    def findings(self) -> Iterator[Finding]:
        nights, limits = self.record.nights, self.record.config.thresholds
        bar = scan_bar(CHANGE_SHARE * self._allowance, nights.gaps)
        for place, attribute in enumerate(self.record.attributes):
            tally = attribute.tallies["approval_rate"]
            least = limits.adverse_impact_ratio_change
            changes = ChangeScan(nights, tally, attribute.reference, bar, least)
            scans = self._level_scans(place, attribute)
            for group in range(len(attribute.groups)):
                decisions: list[Episode] = []
                for track, scan in scans(group):
                    if track == "decisions":
                        is_reference = group == attribute.reference
                        falls = [] if is_reference else list(changes.episodes(group))
                        levels = list(scan.episodes([episode for episode, _ in falls]))
                        episodes = decisions = _joined(levels, falls)
                    else:
                        episodes = list(scan.episodes(decisions if track in ECHOES else ()))
                    for episode in episodes:
                        yield self._finding(attribute, track, episode, scan.severity(episode))

    @cached_property
    def _trailing(self) -> list[WindowStats]:
        nights = self.record.nights
        return [each.over(nights.trailing, nights.all + 1) for each in self.record.attributes]

    @cached_property
    def _comparisons(self) -> Floats:
        return count_comparisons(self._trailing)

    @cached_property
    def _allowance(self) -> Floats:
        """By night, the false alarms a year for each group that is large enough to test."""
        groups = np.maximum(self._comparisons + len(self.record.attributes), _FEWEST_SHARES)
        return self.record.config.thresholds.false_alarms_per_year / groups

    @cached_property
    def _tracks(self) -> dict[str, list[str]]:
        spans = self.row_looks.spans
        known = spans[0][1][0] if spans else self._trailing[0]
        tracks = {track: list(filter(known.has, metrics)) for track, metrics in TRACKS.items()}
        outcome = self.record.config.outcome
        if not (outcome and outcome.covers_denied):
            del tracks["separation"]
        return {track: metrics for track, metrics in tracks.items() if metrics}

    def _level_scans(
        self, place: int, attribute: Attribute
    ) -> Callable[[int], Iterator[tuple[str, LevelScan]]]:
        nights = self.record.nights
        firsts = [nights.back(nights.all, days) for days in (*_SHORT_WINDOWS, _LATEST_DAYS)]
        nightly = self._windows(
            nights.all,
            [(nights.trailing, self._trailing[place])]
            + [(first, attribute.over(first, nights.all + 1)) for first in firsts],
        )
        never = np.full(len(nights), np.inf)
        nightly[-1] = nightly[-1]._replace(margin=never, recovery=never)
        monthly, matured = (
            (
                looks.nights,
                self._windows(looks.nights, [(first, each[place]) for first, each in looks.spans]),
            )
            for looks in (self.row_looks, self.outcome_looks)
        )
        dispersions = {rate: Dispersion(nights, each) for rate, each in attribute.tallies.items()}

        def scans(group: int) -> Iterator[tuple[str, LevelScan]]:
            limits, others = self.record.config.thresholds, attribute.others(group)
            tracks = _REFERENCE_TRACKS if group == attribute.reference else self._tracks
            for track, metrics in tracks.items():
                if side := _NIGHTLY_TRACKS.get(track):
                    dispersion = dispersions[rate_behind(metrics[0])]
                    noise = {
                        other: np.where(
                            nights.is_batch, 1, np.sqrt(dispersion.of(group, other)[-1])
                        )
                        for other in others
                    }
                    began = partial(onset, nights, dispersion.tally, side, group)
                    yield (
                        track,
                        LevelScan(nights.all, nightly, metrics, group, noise, limits, began),
                    )
                else:
                    looks, windows = matured if metrics[0] in OUTCOME_METRICS else monthly
                    noise = dict.fromkeys(others, np.ones(len(looks)))
                    yield track, LevelScan(looks, windows, metrics, group, noise, limits)

        return scans

    def _windows(
        self, looks: Indices, spans: list[tuple[Indices, WindowStats]]
    ) -> list[LevelWindow]:
        """The trailing 12 months come first. A lone batch is judged just as its status is."""
        nights = self.record.nights
        is_batch = nights.is_batch[looks]
        allowance = LEVEL_SHARE * self._allowance[looks] / len(self._tracks)
        one_look = review_bar(self._comparisons[looks], self.record.config)
        bar = np.maximum(repeated_bar(allowance, 365 / nights.gaps[looks]), one_look)
        margin = np.where(is_batch, 0, _NIGHTLY_MARGIN)
        recovery = np.where(is_batch, Z_95, _LONG_RECOVERY)
        long = partial(
            LevelWindow,
            bar=np.where(is_batch, one_look, bar),
            margin=margin,
            recovery=recovery,
            share=_MOST_OF_THE_WAY,
        )
        short = partial(
            LevelWindow, bar=bar, margin=bar, recovery=np.full(len(looks), _SHORT_RECOVERY)
        )
        return [(short if at else long)(*span) for at, span in enumerate(spans)]

    def _finding(
        self, attribute: Attribute, track: str, episode: Episode, severity: Severity
    ) -> Finding:
        nights, size, baseline = self.record.nights, episode.size, episode.baseline
        limits, recovery = self.record.config.thresholds, episode.recovery
        threshold = threshold_of(size.metric, limits)
        if METRICS[size.metric].worse == "either":
            threshold = float(np.copysign(threshold, size.value))
        step = abs(threshold_of(episode.metric, limits) - METRICS[episode.metric].parity) / 10
        group, other = attribute.groups[episode.group], attribute.groups[episode.other]
        kept = nights.span(baseline.first, baseline.stop) if baseline else None
        return Finding(
            kind="change" if baseline else "level",
            track=track,
            attribute=attribute.name,
            group=group,
            metric=size.metric,
            first_seen=nights.date(episode.first_seen),
            since=nights.date(episode.since),
            summary=wording.summary(
                nights,
                attribute.name,
                group,
                other,
                episode,
                threshold,
                limits.adverse_impact_ratio_change,
            ),
            resolved_on=nights.date(recovery.night) if recovery else None,
            until=nights.date(recovery.first - 1) if recovery else None,
            resolution=wording.resolution(nights, episode),
            reference=other,
            value=size.value if np.isfinite(size.value) else np.nan,
            low=size.low,
            high=size.high if np.isfinite(size.high) else np.nan,
            threshold=threshold,
            baseline_value=baseline.value if baseline else np.nan,
            baseline_first=kept.first if kept else None,
            baseline_last=kept.last if kept else None,
            n=float(np.rint(size.rows)),
            affected=float(np.rint(max(size.affected, 0))),
            severity_metric=episode.metric,
            severity=severity.estimate,
            sure_severity=severity.at_least - step,
        )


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
