"""Checks on single columns: the decisions, each attribute, and features, controls and segments."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fftree.config.data import UNKNOWN
from fftree.findings.events import Signal, without_habits
from fftree.findings.moves import GroupShare, MissingShare, Share, moves
from fftree.findings.profile import ColumnHistory
from fftree.metrics.window_stats import Attribute
from fftree.privacy import SMALL_CELL
from fftree.stats.arrays import Floats, prefix_sums
from fftree.stats.days import DayIndex
from fftree.stats.estimates import MIN_GROUP
from fftree.stats.moments import Moments
from fftree.wording import applicants, capitalised, day_name, on_nights

# All by judgement: sizes that a reader would call a fault.
_NULL_RISE, _UNKNOWN_RISE = 0.10, 0.05
_MIN_CONSTANT_ROWS = 100
_MIN_ONE_SIDED_ROWS = 500  # a lender that denies 1% starts with so many approvals once in 150
_VARIED_NIGHTS = 28
_MIN_HISTORY_DAYS = 14
_LEARNING_DAYS = 56  # long enough to see a monthly code change once
_RARE_SHARE = 0.025  # categories under this are all alike to a column's habits
_SEASON_DAYS = 91
_ESTABLISHED_DAYS = 90
_FORGOTTEN_DAYS = 365  # until then, a vanished group's old decisions could still earn it a pass


def decision_signals(index: DayIndex, attribute: Attribute, alarms: float) -> Iterator[Signal]:
    """The approval rate of everyone, whom any one attribute's groups add up to."""
    layers = attribute.approvals.nightly.sums
    _, rows, approved, _ = np.rint(layers.reshape(*layers.shape[:2], -1).sum(2)).T
    for word, hits in ("denials", rows - approved), ("approvals", approved):
        # With no past to go by, as in an audit, only a complete lack is a fault.
        first_hit = int(np.searchsorted(hits.cumsum(), 0, side="right"))
        night = index.first_where(rows[:first_hit].cumsum() >= _MIN_ONE_SIDED_ROWS, -1)
        if night is not None:
            summary = f"There were no {word} {on_nights(index, 0, first_hit)}."
            back = index.first_where(hits.cumsum() >= SMALL_CELL, night)
            yield Signal("approval_share", 0, night, back, summary, f"There are {word} now.")
    yield from _moved(Share(index, approved, rows), alarms, "approval_share", "approvals were")


def attribute_signals(index: DayIndex, attribute: Attribute, alarms: float) -> Iterator[Signal]:
    name, nightly = attribute.name, attribute.approvals.nightly
    counts = {group: nightly.rows(at) for at, group in enumerate(attribute.groups)}
    rows = np.rint(sum(counts.values()))
    unknown = np.clip(counts.pop(UNKNOWN, 0 * rows), 0, rows)
    series = MissingShare(index, unknown, rows, _UNKNOWN_RISE)
    yield from _missing(series, alarms, "unknown_share", f"{name} was unknown in", name)
    known, whole = rows - unknown, f"those whose {name} is known"
    groups_so_far = np.maximum(sum(each.cumsum() > 0 for each in counts.values()), 1)
    for group, hits in counts.items():
        share = GroupShare(index, np.minimum(hits, known), known)
        what = f"{applicants(name, group)} were"
        for signal in _moved(share, alarms / groups_so_far, "group_share", what, whole):
            yield replace(signal, column=name, label=group)
    if type(nightly) is Moments:
        yield from _categories(index, name, counts, rows, alarms, _FORGOTTEN_DAYS)


def column_signals(
    index: DayIndex, column: ColumnHistory, should_vary: bool, alarms: float
) -> Iterator[Signal]:
    name, series = column.name, MissingShare(index, column.empty, column.rows, _NULL_RISE)
    signals = list(_missing(series, alarms, "null_rate", f"the column {name} was empty in", name))
    if should_vary:
        signals += _constant(index, column)
    changes = _categories(index, name, column.categories, column.rows, alarms, _ESTABLISHED_DAYS)
    for signal in without_habits(index, list(changes)):
        if index.days[signal.first] - index.days[0] >= _LEARNING_DAYS:
            signals.append(signal)
    return (replace(signal, is_of_feature=True) for signal in signals)


def _moved(
    series: Share, alarms: Floats | float, check: str, what: str, whole: str = "decisions"
) -> Iterator[Signal]:
    index = series.index
    for first, night, recovered, counts, size in moves(series, alarms):
        span = capitalised(on_nights(index, first, night + 1))
        now, before = _percent(*map(float, counts[:2])), _percent(*map(float, counts[2:]))
        summary = f"{span}, {what} {now} of {whole}, against {before} before."
        reason = "The share is back to what it was."
        yield Signal(check, first, night, recovered, summary, reason, size=size)


def _percent(hits: float, rows: float) -> str:
    """A share too coarse to give a count away, and only a bound where under 11 are on one side."""
    share = max(min(hits, rows - hits), SMALL_CELL) / rows
    step = 5 if share >= 0.2 else 10 ** min(math.floor(math.log10(100 * share)), 0)
    is_bound = min(hits, rows - hits) < SMALL_CELL
    percent = step * (math.ceil if is_bound else round)(100 * share / step)
    if 2 * hits > rows:
        return f"{'over' if is_bound else 'about'} {100 - percent:.8g}%"
    return f"{'under' if is_bound else 'about'} {percent:.8g}%"


def _missing(
    series: MissingShare, alarms: float, check: str, what: str, name: str
) -> Iterator[Signal]:
    """Rises in the share of missing values, and values that have been missing from the start."""
    index, filled = series.index, (series.rows - series.hits).cumsum()
    night = index.first_where((filled <= 0) & (series.rows.cumsum() >= MIN_GROUP), -1)
    if night is not None:
        last = int(np.searchsorted(filled, 0, side="right"))
        span = capitalised(on_nights(index, 0, last))
        is_filled = (2 * series.hits < series.rows) & (filled >= MIN_GROUP)
        back, summary = index.first_where(is_filled, night), f"{span}, {what} every decision."
        yield Signal(check, 0, night, back, summary, "The values are filled in.", name)
    if series.hits.any():
        yield from (replace(each, column=name) for each in _moved(series, alarms, check, what))


def _constant(index: DayIndex, column: ColumnHistory) -> Iterator[Signal]:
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
        span = on_nights(index, seen[first], seen[stop - 1] + 1)
        yield Signal(
            "constant_column",
            int(seen[first]),
            int(seen[enough]),
            int(seen[stop]) if stop < len(seen) else None,
            f"The column {column.name} had one value {span}.",
            "The column varies again.",
            column.name,
        )


def _categories(
    index: DayIndex,
    name: str,
    categories: Mapping[str, Floats],
    rows: Floats,
    alarms: float,
    absent_days: int,
) -> Iterator[Signal]:
    """Categories that come or go. Chance brings none of m expected rows once in exp(m) looks."""
    all_rows = prefix_sums(rows)
    so_far = np.maximum(sum(each.cumsum() > 0 for each in categories.values()) + 0 * rows, 1)
    surprise = np.log(365 * so_far / alarms)
    for label, counts in categories.items():
        if counts.sum() < SMALL_CELL:
            continue
        arrival = _appearance(index, counts, all_rows, surprise)
        if arrival:
            first, night, share = arrival
            day = day_name(index.date(first), index.has_days)
            summary = (
                f"The category “{label}” first appeared in {name} "
                f"{'on' if index.has_days else 'in'} {day}."
            )
            size = max(share, _RARE_SHARE)
            signal = Signal("new_category", first, night, None, summary, "", name, label, size)
            yield signal.settled_after(index, _ESTABLISHED_DAYS)
        for first, night, back, share in _absences(index, counts, all_rows, surprise):
            if arrival and index.days[first] - index.days[arrival[0]] < 365:
                continue  # a passing category is news once, as when a recoding is undone
            span = on_nights(index, first, back or len(index))
            summary = f"The category “{label}” was absent from {name} {span}."
            reason, size = "The category is back.", max(share, _RARE_SHARE)
            signal = Signal(
                "vanished_category", first, night, back, summary, reason, name, label, size
            )
            yield signal.settled_after(index, absent_days)


def _appearance(
    index: DayIndex, counts: Floats, all_rows: Floats, surprise: Floats
) -> tuple[int, int, float] | None:
    """A new category's first night, the night that showed it to be new, and its share."""
    first = int(counts.nonzero()[0][0])
    if index.days[first] - index.days[0] < _MIN_HISTORY_DAYS:
        return None
    seen = counts.cumsum()
    share = seen / np.maximum(all_rows[1:] - all_rows[first], 1)
    is_evident = (seen >= SMALL_CELL) & (share * all_rows[first] >= surprise)
    is_evident &= index.days < index.days[first] + _SEASON_DAYS
    night = index.first_where(is_evident, first - 1)
    return None if night is None else (first, night, share[night])


def _absences(
    index: DayIndex, counts: Floats, all_rows: Floats, surprise: Floats
) -> Iterator[tuple[int, int, int | None, float]]:
    """Each absence's first night, the night that showed it, the return, and the share before."""
    present = counts.nonzero()[0]
    returns = np.append(present[1:], len(index))
    all_counts, oldest = prefix_sums(counts), index.back(present, _SEASON_DAYS)
    seen = all_counts[present + 1] - all_counts[oldest]
    share = seen / (all_rows[present + 1] - all_rows[oldest])
    # A share that is itself known from few rows needs a longer silence.
    needed = all_rows[present + 1] + 2 * surprise[present] / share
    evident = np.maximum(np.searchsorted(all_rows, needed) - 1, index.back(present, -6))
    for at in np.flatnonzero((evident < returns) & (seen >= SMALL_CELL)):
        back = int(returns[at]) if returns[at] < len(index) else None
        yield int(present[at]) + 1, int(evident[at]), back, share[at]
