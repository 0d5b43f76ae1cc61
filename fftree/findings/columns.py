"""Replays the nights for faults in single columns: empty, stuck, or with categories that change.

A share has risen where a recent window's is both well above the year's before it and beyond chance
by a score test. A category has come or gone where its count would be a Poisson's e⁻¹⁵ event.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fftree.config.data import UNKNOWN
from fftree.findings.finding import Finding, data_finding
from fftree.findings.profile import ColumnHistory
from fftree.metrics.window_stats import Attribute
from fftree.privacy import SMALL_CELL
from fftree.stats.arrays import Floats, ignore_fp_errors, prefix_sums
from fftree.stats.days import DayIndex
from fftree.stats.estimates import MIN_GROUP, Counts, Difference
from fftree.stats.moments import Moments
from fftree.wording import day_name

# All by judgement: sizes that a reader would call a fault, and evidence that chance never gives.
_SHARE_WINDOWS = np.array([1, 7, 28, 91])
_NULL_RISE, _UNKNOWN_RISE = 0.10, 0.05
_ONE_DAY_RISE = 0.25  # weekends bring other applicants, so a single day must stand out further
_SHARE_Z = 5

_MIN_CONSTANT_ROWS = 100
_VARIED_NIGHTS = 28
_MIN_HISTORY_DAYS = 14
_ESTABLISHED_DAYS = 90
_FORGOTTEN_DAYS = 365  # until then, a vanished group's old decisions could still earn it a pass
_SURPRISE = 15  # rows that chance would have brought, where none came


class _Rise(NamedTuple):
    night: int
    first: int
    recovered: int | None
    share: float
    before: float  # NaN where the share has been total from the start


def column_findings(index: DayIndex, column: ColumnHistory, should_vary: bool) -> Iterator[Finding]:
    for rise in _rises(index, column.empty, column.rows, _NULL_RISE):
        yield _share_finding(
            index, "null_rate", column.name, f"The column {column.name} is empty", rise
        )
    if should_vary:
        yield from _constant(index, column)
    yield from _categories(index, column.name, column.categories, column.rows, _ESTABLISHED_DAYS)


def attribute_findings(index: DayIndex, attribute: Attribute) -> Iterator[Finding]:
    nightly = attribute.approvals.nightly
    counts = {group: nightly.rows(at) for at, group in enumerate(attribute.groups)}
    rows = np.rint(sum(counts.values()))
    if UNKNOWN in counts:
        for rise in _rises(index, counts.pop(UNKNOWN), rows, _UNKNOWN_RISE):
            what = f"The applicant's {attribute.name} is unknown"
            yield _share_finding(index, "unknown_share", attribute.name, what, rise)
    if type(nightly) is Moments:
        yield from _categories(index, attribute.name, counts, rows, _FORGOTTEN_DAYS)


@ignore_fp_errors
def _rises(index: DayIndex, hits: Floats, rows: Floats, least: float) -> Iterator[_Rise]:
    if not hits.any():
        return
    all_hits, all_rows = prefix_sums(hits), prefix_sums(rows)
    firsts = index.back(index.all, _SHARE_WINDOWS[:, None])
    oldest = index.back(index.all, _SHARE_WINDOWS[:, None] + 366)
    counts = Counts(
        all_hits[1:] - all_hits[firsts],
        all_rows[1:] - all_rows[firsts],
        all_hits[firsts] - all_hits[oldest],
        all_rows[firsts] - all_rows[oldest],
    )
    gap = Difference(counts)
    needed = np.where((_SHARE_WINDOWS[:, None] == 1) & ~index.is_batch, _ONE_DAY_RISE, least)
    is_up = gap.has_enough & (gap.value >= needed) & (counts.hits >= SMALL_CELL)
    is_up[is_up] = Difference(counts.at(is_up)).z(0) >= _SHARE_Z
    is_total = (all_hits[1:] >= all_rows[1:]) & (all_rows[1:] >= MIN_GROUP)
    shares = counts.hits / np.maximum(counts.n, 1)
    night, floor = index.first_where(is_up.any(0) | is_total, -1), 0
    while night is not None:
        rise = _Rise(night, 0, None, 1.0, np.nan)
        if not is_total[night]:
            window = (is_up[:, night] & (firsts[:, night] >= floor)).argmax()
            before = counts.other_hits[window, night] / counts.other_n[window, night]
            rise = _Rise(night, int(firsts[window, night]), None, shares[window, night], before)
        usual = 0.5 if np.isnan(rise.before) else rise.before + least / 2
        is_back = ((shares <= usual) & (counts.n >= MIN_GROUP) & (firsts > night))[1:]
        recovered = index.first_where(np.logical_or.reduce(is_back), night)
        yield rise._replace(recovered=recovered)
        if recovered is None:
            return
        floor = recovered
        night = index.first_where(np.logical_or.reduce(is_up & (firsts >= floor)), recovered)


def _share_finding(index: DayIndex, check: str, name: str, what: str, rise: _Rise) -> Finding:
    since = index.date(rise.first)
    summary = f"{what} in every decision from {day_name(since, index.has_days)} on."
    if not np.isnan(rise.before):
        summary = (
            f"{what} more often since {day_name(since, index.has_days)}: "
            f"{_share(rise.share)} of the time at first, against {_share(rise.before)} before."
        )
    return data_finding(
        check,
        index.date(rise.night),
        since,
        summary,
        attribute=name,
        resolved_on=index.date_of(rise.recovered),
        resolution="The values are filled in again.",
    )


def _share(share: float) -> str:
    """To five points, so that no small count can be worked out."""
    return "under 5%" if share < 0.05 else f"about {5 * round(20 * share)}%"


def _constant(index: DayIndex, column: ColumnHistory) -> Iterator[Finding]:
    """A column that has only ever had one value, or that varied every night and then stopped."""
    seen = np.flatnonzero(~np.isnan(column.least))
    least, most = column.least[seen], column.most[seen]
    is_single = least == most
    continues = np.concatenate(
        [[False], is_single[1:] & is_single[:-1] & (least[1:] == least[:-1])]
    )
    breaks = np.append(np.flatnonzero(~continues[: len(seen)]), len(seen))
    filled = prefix_sums((column.rows - column.empty)[seen])
    is_long = filled[breaks[1:]] - filled[breaks[:-1]] >= _MIN_CONSTANT_ROWS
    for run in np.flatnonzero(is_long & is_single[breaks[:-1]]):
        first, stop = breaks[run], breaks[run + 1]
        enough = int(np.searchsorted(filled, filled[first] + _MIN_CONSTANT_ROWS)) - 1
        if first > 0:
            # A rare flag is often absent for a day, so a column must have varied steadily.
            is_batch = index.is_batch[seen[first]]
            enough = enough if is_batch else max(enough, first + 2)
            is_early = first < _VARIED_NIGHTS and not is_batch
            if (
                enough >= stop
                or is_early
                or is_single[max(first - _VARIED_NIGHTS, 0) : first].any()
            ):
                continue
        since = index.date(seen[first])
        yield data_finding(
            "constant_column",
            index.date(seen[enough]),
            since,
            f"The column {column.name} has had one value since {day_name(since, index.has_days)}.",
            attribute=column.name,
            resolved_on=index.date(seen[stop]) if stop < len(seen) else None,
            resolution="The column varies again.",
        )


def _categories(
    index: DayIndex, name: str, categories: Mapping[str, Floats], rows: Floats, absent_days: int
) -> Iterator[Finding]:
    all_rows = prefix_sums(rows)
    for label, counts in categories.items():
        if counts.sum() >= SMALL_CELL:
            for check, first, night, ends in (
                *_appearance(index, counts, all_rows),
                *_absences(index, counts, all_rows),
            ):
                is_new, day = check == "new_category", day_name(index.date(first), index.has_days)
                wait = _ESTABLISHED_DAYS if is_new else absent_days
                settles = index.first_where(index.days >= index.days[night] + wait, night)
                is_back = ends is not None and (settles is None or ends <= settles)
                yield data_finding(
                    check,
                    index.date(night),
                    index.date(first),
                    f"{name} has had a new category, “{label}”, since {day}."
                    if is_new
                    else f"The category “{label}” has been absent from {name} since {day}.",
                    attribute=name,
                    group=label,
                    resolved_on=index.date_of(ends if is_back else settles),
                    resolution="The category is back."
                    if is_back
                    else f"After {wait} days, this is part of the usual data.",
                )


# A check's name, the first night concerned, the night of the evidence, and the night it ended.
_Event = tuple[str, int, int, int | None]


def _appearance(index: DayIndex, counts: Floats, all_rows: Floats) -> Iterator[_Event]:
    first = int(counts.nonzero()[0][0])
    if index.days[first] - index.days[0] < _MIN_HISTORY_DAYS:
        return
    seen = counts.cumsum()
    share = seen / np.maximum(all_rows[1:] - all_rows[first], 1)
    is_evident = (seen >= SMALL_CELL) & (share * all_rows[first] >= _SURPRISE)
    night = index.first_where(is_evident, first - 1)
    if night is not None:
        yield "new_category", first, night, None


def _absences(index: DayIndex, counts: Floats, all_rows: Floats) -> Iterator[_Event]:
    present = counts.nonzero()[0]
    returns = np.append(present[1:], len(index))
    all_counts, oldest = prefix_sums(counts), index.back(present, 91)
    seen = all_counts[present + 1] - all_counts[oldest]
    share = seen / (all_rows[present + 1] - all_rows[oldest])
    # A share that is itself known from few rows needs a longer silence.
    needed = all_rows[present + 1] + 2 * _SURPRISE / share
    evident = np.maximum(np.searchsorted(all_rows, needed) - 1, index.back(present, -6))
    for at in np.flatnonzero((evident < returns) & (seen >= SMALL_CELL)):
        back = int(returns[at]) if returns[at] < len(index) else None
        yield "vanished_category", int(present[at]) + 1, int(evident[at]), back
