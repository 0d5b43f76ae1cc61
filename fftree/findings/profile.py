"""Each column's empty values, range and categories by day: stored in pieces, then lined up."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

from fftree.config import MonitorConfig
from fftree.rows import Part, Rows
from fftree.stats.days import DayIndex
from fftree.stats.estimates import Floats

PROFILE_PARTS: tuple[Part, ...] = ("features", "controls", "segments")
PROFILE_ROWS = 50_000  # a month: enough to show any fault that is worth a finding
_MAX_CATEGORIES = 100  # with more, values come and go all the time

Profile = dict[str, Any]


class Column(NamedTuple):
    """By night. `least` and `most` are equal where there was one value, and NaN where none."""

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
        categories: dict[str, list[int]] | None = {}
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, labels = pd.factorize(column.iloc[order])
            # A number for each label, the same in every month, lets text have a range too.
            values = np.array([*(crc32(str(each).encode()) for each in labels), np.nan])[codes]
            categories = None
            if len(labels) <= _MAX_CATEGORIES:
                cells = (codes + 1) * len(days) + day_codes
                counts = np.bincount(cells, minlength=(len(labels) + 1) * len(days))
                table = counts.reshape(-1, len(days))[1:].tolist()
                categories = dict(zip(map(str, labels), table, strict=True))
        else:
            values = column.to_numpy(np.float64)[order]
        columns[name] = {
            "empty": np.add.reduceat(np.isnan(values), starts, dtype=np.int64).tolist(),
            "least": np.fmin.reduceat(values, starts).tolist(),
            "most": np.fmax.reduceat(values, starts).tolist(),
            "categories": categories,
        }
    return {"days": days.tolist(), "rows": sizes.tolist(), "columns": columns}


def line_up(profiles: Sequence[Profile], nights: DayIndex) -> Iterator[Column]:
    places = [np.searchsorted(nights.days, each["days"]) for each in profiles]

    def by_night(months: Sequence[list[float]], otherwise: float) -> Floats:
        values = np.full(len(nights), otherwise, np.float64)
        values[np.concatenate(places)] = np.concatenate(months)
        return values

    rows = by_night([each["rows"] for each in profiles], 0)
    for name in profiles[0]["columns"]:
        months = [each["columns"][name] for each in profiles]
        categories: dict[str, Floats] = {}
        if all(month["categories"] is not None for month in months):
            for place, month in zip(places, months, strict=True):
                for label, counts in month["categories"].items():
                    categories.setdefault(label, np.zeros(len(nights)))[place] = counts
        empty = by_night([month["empty"] for month in months], 0)
        least, most = (by_night([m[end] for m in months], np.nan) for end in ("least", "most"))
        yield Column(name, rows, empty, least, most, dict(sorted(categories.items())))
