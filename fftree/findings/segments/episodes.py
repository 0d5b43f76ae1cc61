"""Makes one episode of each harm, however many nights, groups, metrics and columns it shows in."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fftree.findings.segments.alarms import WINDOWS, Alarm
from fftree.findings.segments.series import Column, SegmentSeries
from fftree.metrics.decisions import DECISIONS, OVERRIDES
from fftree.stats.arrays import ignore_fp_errors
from fftree.stats.days import YEAR_DAYS

_SURE = 3.0  # a value of z
_LUCK = 2.0  # standard errors by which a gap that raised an alarm is taken to be overstated
_LONG_DAYS = 60
_RELATED = {DECISIONS, OVERRIDES}

_Alike = dict[tuple[Column, str, str], SegmentSeries]  # by column, attribute and metric


class Recovery(NamedTuple):
    night: int  # on which it was evident
    first: int  # the steps that showed it
    stop: int


@dataclass
class SegmentEpisode:
    """`echoes` are the first alarms of other metrics and segments that are this same harm."""

    alarm: Alarm
    floor: int  # its segment's first step since any earlier recovery
    recovery: Recovery | None
    earlier: "SegmentEpisode | None" = None  # the one that this reopens
    echoes: dict[tuple[SegmentSeries, int], Alarm] = field(default_factory=dict)

    def touches(self, alarm: Alarm) -> bool:
        """Whether it is open on the alarm's night, or about any of the alarm's days."""
        if self.recovery is None or alarm.night <= self.recovery.night:
            return True
        ended = self.alarm.series.column.first_days[self.recovery.first]
        return bool(alarm.series.column.first_days[alarm.first] < ended)


@ignore_fp_errors
def episodes(alarms: Iterable[Alarm], series: Iterable[SegmentSeries]) -> list[SegmentEpisode]:
    """`alarms` come in the order of their nights."""
    found: list[SegmentEpisode] = []
    alike = {(each.column, each.attribute.name, each.metrics[0].name): each for each in series}
    latest: dict[tuple[object, ...], SegmentEpisode] = {}
    explained: dict[tuple[SegmentSeries, int], tuple[SegmentEpisode, float]] = {}
    for alarm in alarms:
        own, place = alarm.series, (alarm.series, alarm.segment)
        subject = own.column, alarm.segment, own.attribute.name, own.metrics[0].track.name
        last, (cause, z) = latest.get(subject), explained.get(place, (None, 0))
        if last and last.touches(alarm):
            if own is not last.alarm.series:
                last.echoes.setdefault(place, alarm)
        elif cause and cause.touches(alarm) and alarm.z < z + 1:  # asked again once it has grown
            continue
        elif cause := _explanation(alarm, found, alike):
            cause.echoes.setdefault(place, alarm)
            explained[place] = cause, alarm.z
        else:
            episode = latest[subject] = _opened(alarm, last)
            found = [each for each in found if each is not episode.earlier] + [episode]
    return found


def _opened(alarm: Alarm, last: SegmentEpisode | None) -> SegmentEpisode:
    """A gap that returns within a year reopens its finding."""
    column = alarm.series.column
    if not (last and last.recovery):
        return SegmentEpisode(alarm, int(column.known(alarm.segment)[0]), _recovery(alarm))
    pause = column.index.days[alarm.night] - column.index.days[last.recovery.night]
    earlier = last if pause <= YEAR_DAYS else None
    return SegmentEpisode(alarm, last.recovery.first, _recovery(alarm), earlier)


def _explanation(alarm: Alarm, found: list[SegmentEpisode], alike: _Alike) -> SegmentEpisode | None:
    """The episode that accounts for most of an alarm, where those found leave little of it.

    A segment accounts for its own excess gap on the alarm's days, times the share of the alarm's
    decisions that it has. So an officer may account for a branch, but not for a whole product.
    """
    series, column = alarm.series, alarm.series.column
    parts: list[tuple[float, SegmentEpisode]] = []
    for each in found:
        theirs, segment = each.alarm.series.column, each.alarm.segment
        if theirs is column and segment != alarm.segment:
            continue
        if not (_may_explain(each, alarm) and each.touches(alarm)):
            continue
        if theirs is column:
            return each
        if share := column.shares(alarm.first, alarm.stop, theirs)[segment]:
            same = alike[theirs, series.attribute.name, series.metrics[0].name]
            stop = theirs.known(segment, alarm.night)[-1] + 1
            first = min(int(theirs.after(segment, column.first_days[alarm.first] - 1)), stop - 1)
            excess = np.nan_to_num(same.over(alarm.group, first, stop).excess, posinf=0)
            parts.append((share * max(float(excess), 0), each))
    if not parts:
        return None
    gap = series.over(alarm.group, alarm.first, alarm.stop)
    rest = gap.excess - sum(part for part, _ in parts)
    is_explained = rest <= max(gap.excess / 2, min(_SURE * gap.error, 0.75 * gap.excess))
    return max(parts, key=lambda each: each[0])[1] if is_explained else None


def _may_explain(episode: SegmentEpisode, alarm: Alarm) -> bool:
    """Overrides show in approvals, but a known gap in approvals must not hide that they begin."""
    known, series = episode.alarm.series, alarm.series
    tracks = known.metrics[0].track, series.metrics[0].track
    if known.attribute is not series.attribute:
        return False
    if tracks != (DECISIONS, OVERRIDES):
        return tracks[0] == tracks[1] or set(tracks) == _RELATED
    began = series.column.first_days[alarm.first]
    was_known = series.column.index.days[episode.alarm.night] < began
    return not was_known or (series, alarm.segment) in episode.echoes


def _recovery(alarm: Alarm) -> Recovery | None:
    """The first night on which later steps alone are no finding, and surely better than before."""
    series, column = alarm.series, alarm.series.column
    raised = series.over(alarm.group, alarm.first, alarm.stop)
    lasts = column.known(alarm.segment)
    lasts = lasts[column.nights[lasts] > alarm.night]
    if not len(lasts):
        return None
    firsts = np.maximum(column.back(lasts, WINDOWS[:, None]), lasts[0])
    gap = series.over(alarm.group, firsts, lasts + 1)
    z = (np.maximum(raised.margin - _LUCK * raised.error, 0) - gap.margin) / gap.error
    z -= 0.5 * (WINDOWS[:, None] < _LONG_DAYS)  # they get many more chances to look well by luck
    z = np.where(gap.has_enough & (gap.margin < 0), z, -np.inf)
    # A long window can average away a gap that the latest days show to be back.
    is_back = np.logical_or.accumulate(gap.has_enough & (gap.margin > 0) & (gap.z >= _SURE))
    z[is_back] = -np.inf
    if not len(passed := np.flatnonzero((z >= _SURE).any(axis=0))):
        return None
    last = int(lasts[passed[0]])
    return Recovery(
        int(column.nights[last]), int(firsts[z[:, passed[0]].argmax(), passed[0]]), last + 1
    )
