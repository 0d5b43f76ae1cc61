"""Each column's empty values, range and categories by day: stored in pieces, then lined up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

from fftree.config import MonitorConfig
from fftree.jobs import StoredArray
from fftree.rows import Part, Rows
from fftree.stats.arrays import Floats
from fftree.stats.days import DayIndex

PROFILE_PARTS: tuple[Part, ...] = ("features", "controls", "segments")
PROFILE_ROWS = 50_000  # a month: enough to show any fault that is worth a finding
_MAX_CATEGORIES = 100  # with more, values come and go all the time


@dataclass(frozen=True)
class ColumnProfile:
    """By day. `least` and `most` are equal where there was one value, and NaN where none."""

    empty: StoredArray
    least: StoredArray
    most: StoredArray
    categories: dict[str, StoredArray] | None  # None where there are too many


@dataclass(frozen=True)
class Profile:
    days: list[int]
    rows: StoredArray
    columns: dict[str, ColumnProfile]


class ColumnHistory(NamedTuple):
    """A column's profiles over every night."""

    name: str
    rows: Floats
    empty: Floats
    least: Floats
    most: Floats
    categories: dict[str, Floats]


def profile(config: MonitorConfig, rows: Rows) -> Profile:
    numbers = rows.day.astype(np.int64)
    order = np.argsort(numbers, kind="stable")
    days, starts, sizes = np.unique(numbers[order], return_index=True, return_counts=True)
    day_codes = np.repeat(np.arange(len(days)), sizes)
    columns = {}
    for name, column in {**rows.features, **rows.controls, **rows.segments}.items():
        categories: dict[str, Floats] | None = {}
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, labels = pd.factorize(column.iloc[order])
            # A number for each label, the same in every month, lets text have a range too.
            values = np.array([*(crc32(str(each).encode()) for each in labels), np.nan])[codes]
            categories = None
            if len(labels) <= _MAX_CATEGORIES:
                cells = (codes + 1) * len(days) + day_codes
                counts = np.bincount(cells, minlength=(len(labels) + 1) * len(days))
                table = counts.reshape(-1, len(days))[1:]
                categories = dict(zip(map(str, labels), table, strict=True))
        else:
            values = column.to_numpy(np.float64)[order]
        columns[name] = ColumnProfile(
            np.add.reduceat(np.isnan(values), starts, dtype=np.int64),
            np.fmin.reduceat(values, starts),
            np.fmax.reduceat(values, starts),
            categories,
        )
    return Profile(days.tolist(), sizes.astype(np.float64), columns)


def line_up(profiles: Sequence[Profile], index: DayIndex) -> Iterator[ColumnHistory]:
    places = [index.nights_of(each.days) for each in profiles]

    def by_night(pieces: Sequence[Floats], otherwise: float) -> Floats:
        values = np.full(len(index), otherwise, np.float64)
        values[np.concatenate(places)] = np.concatenate(pieces)
        return values

    rows = by_night([each.rows for each in profiles], 0)
    for name in profiles[0].columns:
        pieces = [each.columns[name] for each in profiles]
        categories: dict[str, Floats] = {}
        if all(piece.categories is not None for piece in pieces):
            for place, piece in zip(places, pieces, strict=True):
                for label, counts in (piece.categories or {}).items():
                    categories.setdefault(label, np.zeros(len(index)))[place] = counts
        yield ColumnHistory(
            name,
            rows,
            by_night([piece.empty for piece in pieces], 0),
            by_night([piece.least for piece in pieces], np.nan),
            by_night([piece.most for piece in pieces], np.nan),
            dict(sorted(categories.items())),
        )
