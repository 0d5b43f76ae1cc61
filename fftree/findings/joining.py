"""Makes one finding of episodes that are one gap."""

from dataclasses import replace

from fftree.findings.changes import Change
from fftree.findings.episode import Episode
from fftree.stats.days import YEAR_DAYS, DayIndex

_SAME_SEASON_DAYS = 45  # half a season


def joined(levels: list[Episode], changes: list[Change]) -> list[Episode]:
    """Where a change showed as a level first, both are one episode, open while either is."""
    episodes = []
    for change, window_first in changes:
        level = next(
            (e for e in levels if e.is_open_on(change.first_seen) and e.first_seen >= window_first),
            None,
        )
        if level is None:
            episodes.append(change)
            continue
        levels = [each for each in levels if each is not level]
        if change.recovery and level.is_open_on(change.recovery.night):
            episodes.append(level)
        else:
            since = min(change.since, level.first_seen)
            episodes.append(replace(change, first_seen=level.first_seen, since=since))
    return sorted(episodes + levels, key=lambda episode: episode.first_seen)


def reopened(index: DayIndex, episodes: list[Episode]) -> list[Episode]:
    """A gap that returns within a year reopens its finding, if it is the same gap.

    Any level is, since it has the same threshold. A change is where it starts in the same season.
    """
    kept: list[Episode] = []
    for episode in episodes:
        last = kept[-1] if kept else None
        if last and last.recovery and last.recovery.night <= episode.first_seen:
            pause = index.days[episode.first_seen] - index.days[last.recovery.night]
            apart = index.days[episode.since] - index.days[last.since]
            is_same = (episode.baseline is None and last.baseline is None) or (
                bool(episode.baseline and last.baseline)
                and episode.metric is last.metric
                and abs(apart - YEAR_DAYS) <= _SAME_SEASON_DAYS
            )
            if is_same and pause <= YEAR_DAYS and episode.other == last.other:
                kept[-1] = replace(
                    episode,
                    since=last.since,
                    has_onset=last.has_onset,
                    first_seen=last.first_seen,
                    baseline=last.baseline,
                )
                continue
        kept.append(episode)
    return kept
