"""Scans every segment's recent windows, under one budget of false alarms for them all.

Each test gets an equal share of the budget, by the number of tests in the last 91 days. Half of the
budget is kept for the windows in which a segment stands out whatever people's groups: a branch that
overrides a lot, or a dealer with high mark-ups. They are few, so their tests need less. That costs
no false alarms, since a gap is tested given the overall mean (Bourgon, Gentleman and Huber, 2010).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fftree.findings.segments.series import Column, SegmentSeries
from fftree.stats.arrays import Flags, Floats, Indices, ignore_fp_errors, prefix_sums
from fftree.stats.days import YEAR_DAYS, DayIndex
from fftree.stats.estimates import MIN_GROUP

# Lengths in days, each about 1.5 times the last, as for changes in the whole book.
WINDOWS = np.array([1, 3, 7, 10, 14, 21, 28, 42, 63, 91, 133, 182, 266, 365, 547, 730])
_SHARE = 0.3  # of `false_alarms_per_year`
# A window is tested again once a twelfth of it is new. One chance alarm then passes about this
# many tests, of nearby nights, lengths and groups. benchmarks/segments.py measures what it gives.
_RENEWAL, _TESTS_PER_ALARM = 12, 3
_STANDS_OUT = 3  # standard errors between a segment's mean and the others'
_LEAST_Z = 3.5  # however few the tests
_MEMORY_DAYS, _LONGEST_GAP = 91, 30  # a look after a long gap gets a month's allowance at most


class Alarm(NamedTuple):
    night: int
    series: SegmentSeries
    group: int
    first: int
    stop: int
    z: float

    @property
    def segment(self) -> int:
        return int(self.series.column.segments[self.first])


class _Tests(NamedTuple):
    """Of one series and group: the windows that could pass."""

    series: SegmentSeries
    group: int
    firsts: Indices
    stops: Indices
    stands_out: Flags
    z: Floats


@ignore_fp_errors
def alarms(index: DayIndex, series: Sequence[SegmentSeries], budget: float) -> list[Alarm]:
    """By night, and the surest first. A night's bar depends on no later night."""
    windows = {column: _windows(column) for column in {each.column for each in series}}
    counts, candidates = np.zeros(2 * len(index)), []
    for each in series:
        for group, firsts, stops, stands_out in _testable(each, *windows[each.column]):
            places = each.column.nights[stops - 1] + len(index) * stands_out
            counts += np.bincount(places, minlength=len(counts))
            candidates.append(_tested(each, group, firsts, stops, stands_out))
    bars, found = np.array([_bar(index, each, budget) for each in counts.reshape(2, -1)]), []
    for each, group, firsts, stops, stands_out, z in candidates:
        nights = each.column.nights[stops - 1]
        passes = z >= bars[stands_out.astype(np.intp), nights]
        lines = zip(*(part[passes].tolist() for part in (nights, firsts, stops, z)), strict=True)
        found += [Alarm(night, each, group, *rest) for night, *rest in lines]
    return sorted(found, key=lambda alarm: (alarm.night, -round(alarm.z, 6)))


def _windows(column: Column) -> tuple[Indices, Indices]:
    """The first step and the stop of each window that is due, and has decisions enough."""
    lasts = np.flatnonzero(column.nights < len(column.index))
    firsts = column.back(lasts, WINDOWS[:, None])
    place = lasts - np.searchsorted(column.segments, column.segments[lasts])
    is_due = place % np.maximum((lasts + 1 - firsts) // _RENEWAL, 1) == 0
    is_due[1:] &= firsts[1:] != firsts[:-1]
    decisions = prefix_sums(column.sizes)
    is_due &= decisions[lasts + 1] - decisions[firsts] >= 2 * MIN_GROUP
    return firsts.T[is_due.T], np.repeat(lasts + 1, is_due.sum(axis=0))


def _testable(
    series: SegmentSeries, firsts: Indices, stops: Indices
) -> Iterator[tuple[int, Indices, Indices, Flags]]:
    """For each group, the windows with 30 of it and 30 of the reference, and which stand out."""
    is_large = series.rows(series.attribute.reference, firsts, stops) >= MIN_GROUP
    firsts, stops = firsts[is_large], stops[is_large]
    here, elsewhere = series.everyone(firsts, stops)
    chance = np.maximum(here.variance, elsewhere.variance) / here.rows
    stands_out = (here.mean - elsewhere.mean) ** 2 > _STANDS_OUT**2 * chance
    has_others = elsewhere.rows > 1e-3
    largest = np.zeros(len(firsts))
    for group in series.groups:
        rows = series.rows(group, firsts, stops)
        is_large = has_others & (rows >= MIN_GROUP)
        if group == series.together:  # no further test, where one group is nearly all of it
            is_large &= 0.9 * rows >= largest
        elif group in series.parts:
            largest = np.maximum(largest, rows)
        if is_large.any():
            yield group, firsts[is_large], stops[is_large], stands_out[is_large]


def _tested(
    series: SegmentSeries, group: int, firsts: Indices, stops: Indices, stands_out: Flags
) -> _Tests:
    is_near = np.flatnonzero(series.rough_z(group, firsts, stops) >= _LEAST_Z)
    gap = series.over(group, firsts[is_near], stops[is_near])
    is_past = gap.has_enough & (gap.margin > 0) & (gap.z >= _LEAST_Z)
    kept = is_near[is_past]
    return _Tests(series, group, firsts[kept], stops[kept], stands_out[kept], gap.z[is_past])


def _bar(index: DayIndex, tests: Floats, budget: float) -> Floats:
    """By night, the z that spends half of the segments' budget on so many tests."""
    elapsed = np.minimum(index.gaps, _LONGEST_GAP).cumsum()
    oldest = np.searchsorted(elapsed, elapsed - _MEMORY_DAYS, side="right")
    days, made = elapsed - np.r_[0, elapsed][oldest], prefix_sums(tests)
    allowed = _TESTS_PER_ALARM * _SHARE / 2 * budget * days / YEAR_DAYS
    each = allowed / np.maximum(made[1:] - made[oldest], 1)
    return np.asarray(-ndtri(np.minimum(each, 0.5)))
