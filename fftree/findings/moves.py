"""Sharp moves in a nightly series, a share or a volume, judged against the series' own past.

Each night, a few trailing windows are set against the time before each. A move must be large, and
beyond both chance and the series' own swings: t² = min(G², s / s̄). G² is the deviance of the
two-sample binomial or Poisson test, s the window's swing, and s̄ the mean swing of the earlier
windows of that length. For a share s = G², which makes this the quasi-binomial test. The critical
value is Student's, with the budget of false alarms divided among windows and looks by Bonferroni.

A move lasts until the series is back at the level before it, and is then no part of any baseline.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import logit, rel_entr, stdtr

from fftree.privacy import SMALL_CELL
from fftree.stats.arrays import Flags, Floats, Indices, ignore_fp_errors, prefix_sums
from fftree.stats.days import DayIndex
from fftree.stats.estimates import MIN_GROUP, Counts

# By judgement; tests/measure/test_feed.py has the healthy feeds that they must let pass.
SETTLED_DAYS = 90
_SWING_DAYS = 365  # every season once
_PRIOR_WINDOWS = 8  # degrees of freedom before a series has a past: t is then about 1.7 times z
_RECOVERY_DAYS = np.array([[7], [28], [91]])
_RECOVERY_DEVIANCE = 9  # three standard errors away from the move


class Move(NamedTuple):
    """`counts` are those from night `first` to `night`, which showed the move, and those before."""

    first: int
    night: int
    recovered: int | None
    counts: Counts
    size: float  # on the series' scale; negative for a fall


@dataclass(frozen=True)
class Share:
    """Hits among rows. A move doubles or halves the odds, and on a single day does so twice."""

    index: DayIndex
    hits: Floats
    rows: Floats
    windows: ClassVar[Indices] = np.array([[1], [7], [28], [91]])
    baseline_days: ClassVar[int] = 365
    min_history_days: ClassVar[int] = 7
    do_rises_settle: ClassVar[bool] = False  # into the usual level, after SETTLED_DAYS

    def size(self, counts: Counts) -> Floats:
        now, before = counts.hits / counts.n, counts.other_hits / counts.other_n
        return np.where(now == before, 0, logit(now) - logit(before))

    def smallest(self, counts: Counts, is_one_day: Flags | bool) -> Floats:
        """The smallest size that is a move. Weekends bring other applicants, so a day's is more."""
        moved = np.abs(counts.hits - counts.n * counts.other_hits / counts.other_n)
        return np.where(moved < SMALL_CELL, np.inf, np.log(np.where(is_one_day, 4, 2)))

    def has_enough(self, counts: Counts) -> Flags:
        return (counts.n >= MIN_GROUP) & (counts.other_n >= MIN_GROUP)

    def deviance(self, counts: Counts) -> Floats:
        hits, n, other_hits, other_n = counts
        misses = Counts(np.maximum(n - hits, 0), n, np.maximum(other_n - other_hits, 0), other_n)
        return _poisson_deviance(counts) + _poisson_deviance(misses)

    def swing(self, counts: Counts) -> Floats:
        return self.deviance(counts)


@dataclass(frozen=True)
class GroupShare(Share):
    """A group's share, which must also move by 2 points, and by 25 where a day shows it."""

    def smallest(self, counts: Counts, is_one_day: Flags | bool) -> Floats:
        points = np.abs(counts.hits / counts.n - counts.other_hits / counts.other_n)
        is_small = points < np.where(is_one_day, 0.25, 0.02)
        return np.where(is_small, np.inf, super().smallest(counts, is_one_day))


@dataclass(frozen=True)
class MissingShare(Share):
    """A share that matters only where it rises, by `rise` or on a single day by 25 points."""

    rise: float
    min_history_days: ClassVar[int] = 1

    def size(self, counts: Counts) -> Floats:
        return counts.hits / counts.n - counts.other_hits / counts.other_n

    def smallest(self, counts: Counts, is_one_day: Flags | bool) -> Floats:
        is_few = self.size(counts) * counts.n < SMALL_CELL
        return np.where(is_few, np.inf, np.where(is_one_day, 0.25, self.rise))


@dataclass(frozen=True)
class Volume(Share):
    """Applications as hits. `rows` is the time that each night covers, in usual weeks."""

    windows: ClassVar[Indices] = np.array([[1], [3], [7], [28]])
    baseline_days: ClassVar[int] = 35  # short enough to follow seasons and growth
    min_history_days: ClassVar[int] = 14  # from which the weekdays' weights are first learnt
    do_rises_settle: ClassVar[bool] = True

    def size(self, counts: Counts) -> Floats:
        return np.log(counts.hits / counts.n * counts.other_n / counts.other_hits)

    def smallest(self, counts: Counts, is_one_day: Flags | bool) -> Floats:
        weeks = counts.n
        # A rise is of three average days at least. Two quiet days may be holidays unknown here.
        in_part = np.where(
            self.size(counts) > 0,
            3 * np.maximum(1, 1 / (7 * weeks)),
            np.where(weeks > 0.45, 4, np.inf),
        )
        return np.log(np.where(weeks > 0.9, 2, in_part))

    def has_enough(self, counts: Counts) -> Flags:
        return (counts.n > 0) & (counts.other_hits > 0)

    def deviance(self, counts: Counts) -> Floats:
        return _poisson_deviance(counts)

    def swing(self, counts: Counts) -> Floats:
        """Volume swings by factors, so that a fall to a tenth is as rare as a tenfold rise."""
        return self.size(counts) ** 2


def moves(series: Share, alarms_per_year: Floats | float) -> Iterator[Move]:
    return _moves(series, alarms_per_year, 0, len(series.index))


def _moves(series: Share, alarms_per_year: Floats | float, after: int, stop: int) -> Iterator[Move]:
    """Those that show between two nights."""
    index = series.index
    while move := _first_move(series, alarms_per_year, after, stop):
        settled = len(index)
        if series.do_rises_settle and move.size > 0:
            settled = int(np.searchsorted(index.days, index.days[move.night] + SETTLED_DAYS))
        if (move.recovered or 0) > settled:
            move = move._replace(recovered=None)
        yield move
        after = move.recovered or stop
        # An open move must not hide a further one, which is judged against the new level.
        inside = _only(series, index.all >= move.first)
        for further in _moves(inside, alarms_per_year, move.night, min(after, stop)):
            if further.night >= settled or not _is_return(series, further, move):
                ends = filter(None, (further.recovered, move.recovered))
                yield further._replace(recovered=min(ends, default=None))
        series = _only(series, (index.all < move.first) | (index.all > after))


@ignore_fp_errors
def _is_return(series: Share, further: Move, move: Move) -> bool:
    """Whether `further` goes back so far that what is left of `move` would be no move."""
    left = series.size(Counts(*further.counts[:2], *move.counts[2:])) * np.sign(move.size)
    return bool(further.size * move.size < 0 and left < series.smallest(move.counts, False))


def _only(series: Share, is_kept: Flags) -> Share:
    return replace(series, hits=series.hits * is_kept, rows=series.rows * is_kept)


@ignore_fp_errors
def _first_move(
    series: Share, alarms_per_year: Floats | float, after: int, stop: int
) -> Move | None:
    index, windows = series.index, series.windows
    if after + 1 >= stop:
        return None
    firsts = index.back(index.all, windows)
    counts = _against_before(series, firsts, index.all + 1)
    size, start = series.size(counts), (series.rows > 0).argmax()
    is_testable = series.has_enough(counts)
    is_move = is_testable & (index.days[firsts] - index.days[start] >= series.min_history_days)
    is_move &= (index.all > after) & (index.all < stop)
    is_move &= np.abs(size) >= series.smallest(counts, (windows == 1) & (index.gaps < 7))
    if not is_move.any():
        return None

    swing = np.where(is_testable, series.swing(counts), 0)
    window, night = is_move.nonzero()
    first = firsts[is_move]
    total, looks = (
        sums[first, window] - sums[index.back(first, _SWING_DAYS), window]
        for sums in (prefix_sums(swing.T), prefix_sums(is_testable.T.astype(float)))
    )
    t_squared = np.fmin(series.deviance(counts.at(is_move)), swing[is_move] * looks / total)
    chance = 2 * stdtr(_PRIOR_WINDOWS + looks / (night + 1 - first), -np.sqrt(t_squared))
    # Overlapping windows are much alike: one of four days or more counts as four looks.
    days_per_look = np.maximum(np.minimum(index.gaps[night], 30), windows[window, 0] / 4)
    allowed = np.broadcast_to(alarms_per_year, len(index))[night] / len(windows)
    is_sure = chance < allowed * days_per_look / 365
    if not is_sure.any():
        return None
    at = np.flatnonzero(is_sure)[night[is_sure].argmin()]
    return _described(series, int(first[at]), int(night[at]))


def _described(series: Share, first: int, night: int) -> Move:
    """The move that the window from `first` showed, with its likeliest start and its end."""
    index = series.index
    shown = _against_before(series, np.array(first), night + 1)
    sign, smallest = np.sign(series.size(shown)), series.smallest(shown, False)
    starts = np.arange(max(2 * first - night - 1, 1), night + 1)
    counts = _against_before(series, starts, night + 1)
    is_fit = series.has_enough(counts) & (sign * series.size(counts) > 0)
    is_fit &= np.isfinite(series.smallest(counts, False))
    best = np.where(is_fit & (series.rows[starts] > 0), series.deviance(counts), -1).argmax()
    found = Counts(*(each[best] for each in counts))

    firsts = index.back(index.all, _RECOVERY_DAYS)
    later = _against_before(series, firsts, index.all + 1)[:2]
    to_before, to_move = Counts(*later, *found[2:]), Counts(*later, *found[:2])
    is_back = (firsts > night) & series.has_enough(to_before)
    is_back &= sign * series.size(to_before) < min(smallest, abs(series.size(found))) / 2
    is_back &= series.deviance(to_move) >= _RECOVERY_DEVIANCE
    recovered = index.first_where(np.logical_or.reduce(is_back), night)
    return Move(int(starts[best]), night, recovered, found, float(series.size(found)))


def _against_before(series: Share, firsts: Indices, stops: Indices | int) -> Counts:
    hits, rows = prefix_sums(series.hits), prefix_sums(series.rows)
    # The baseline is so many days of the nights that count, and three of them at least.
    days = prefix_sums(np.where(series.rows > 0, series.index.gaps, 0.0))
    oldest = np.searchsorted(days, days - series.baseline_days)
    oldest = np.minimum(oldest, np.maximum(np.arange(len(days)) - 3, 0))[firsts]
    return Counts(
        hits[stops] - hits[firsts],
        rows[stops] - rows[firsts],
        hits[firsts] - hits[oldest],
        rows[firsts] - rows[oldest],
    )


def _poisson_deviance(counts: Counts) -> Floats:
    hits, n, other_hits, other_n = counts
    rate = (hits + other_hits) / (n + other_n)
    return np.asarray(2 * (rel_entr(hits, rate * n) + rel_entr(other_hits, rate * other_n)))
