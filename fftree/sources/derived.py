"""Columns that are worked out while a snapshot is read, and stored in place of their inputs.

Names, ZIP codes and birth dates end here. Nothing that is stored, tallied or hashed sees them.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fftree.config import MonitorConfig
from fftree.config.codes import column_key, is_empty
from fftree.config.data import Sensitive
from fftree.demographics import bayes
from fftree.demographics.packing import pack
from fftree.sources.cells import Labels
from fftree.sources.dates import FIRST_DAY, DateReader
from fftree.sources.table import Batch, as_text

Days = NDArray[np.datetime64]


class Deriver:
    """Works out one snapshot's derived columns, as far as it has their inputs."""

    def __init__(
        self,
        config: MonitorConfig,
        positions: Mapping[str, int],
        whole_column: Callable[[int], Iterable[pa.Array]],
    ) -> None:
        self._config, self._positions = config, positions
        self.keys = {
            column_key(column)
            for column, inputs in config.derived_columns.items()
            if all(column_key(name) in positions for name in inputs)
        }
        dates = {each.days_from: config.source for each in config.measures.values()}
        # A birthday is the same in every time zone.
        local = config.source.model_copy(update={"timezone": None})
        dates |= {each.birth_date: local for each in config.sensitive.values()}
        self._dates = {
            name: _FurtherDates(DateReader(name, source, partial(whole_column, positions[key])))
            for name, source in dates.items()
            if name and (key := column_key(name)) in positions
        }

    def columns(self, batch: Batch, days: Days) -> dict[str, pa.Array]:
        """By `column_key`. `days` are those of the decisions."""
        found = {}
        for measure in self._config.measures.values():
            if (name := measure.days_from) and name in self._dates:
                cells = self._cells(batch, name)
                found[measure.stored_column] = _waits(cells, self._dates[name].read(cells), days)
        for attribute in self._config.sensitive.values():
            if column_key(attribute.derived_column) not in self.keys:
                continue
            if name := attribute.birth_date:
                cells = self._cells(batch, name)
                found[attribute.derived_column] = _ages(cells, self._dates[name].read(cells), days)
            else:
                found |= self._estimate(batch, attribute)
        return {column_key(name): cells for name, cells in found.items()}

    def _estimate(self, batch: Batch, attribute: Sensitive) -> dict[str, pa.Array]:
        inputs = [self._cells(batch, name) for name in attribute.personal_columns]
        estimate = bayes.race(*inputs) if attribute.surname else bayes.sex(*inputs)
        return {
            attribute.derived_column: pa.array(pack(estimate.probabilities), from_pandas=True),
            attribute.match_column: pa.array(estimate.matches),
        }

    def _cells(self, batch: Batch, name: str) -> pa.Array:
        cells = batch.cells[self._positions[column_key(name)]]
        if missing := self._config.columns.missing_of(name):
            return pc.if_else(Labels.of(cells).where(missing.__contains__), None, cells)
        return cells


class _FurtherDates:
    """Reads a column of dates beside the decision's. A lifetime has many, so each is read once."""

    def __init__(self, reader: DateReader) -> None:
        self._reader, self._seen = reader, pa.array([], pa.string())
        self._days = np.array([], "datetime64[D]")

    def read(self, cells: pa.Array) -> Days:
        if pa.types.is_temporal(cells.type):
            return self._reader.read(cells)[0]
        encoded = pc.dictionary_encode(as_text(cells).fill_null(""))
        distinct = encoded.dictionary
        if len(new := distinct.filter(pc.invert(pc.is_in(distinct, self._seen)))):
            self._days = np.concatenate([self._days, self._parse(new)])
            self._seen = pa.concat_arrays([self._seen, new])
        return self._days.take(np.asarray(pc.index_in(distinct, self._seen).take(encoded.indices)))

    def _parse(self, texts: pa.Array) -> Days:
        days, _ = self._reader.read(texts)
        if self._reader.source.date_format and not len(self._seen) and np.isnat(days).mean() > 0.5:
            # The stated format is the decision's, and this column may be written in another.
            unstated = self._reader.source.model_copy(update={"date_format": None})
            reader = replace(self._reader, source=unstated)
            if np.isnat(inferred := reader.read(texts)[0]).sum() < np.isnat(days).sum():
                self._reader, days = reader, inferred
        return days


def _waits(cells: pa.Array, starts: Days, days: Days) -> pa.Array:
    is_true = (starts >= np.datetime64(FIRST_DAY)) & (starts <= days)
    waits = pa.array((days - starts).astype(np.int64), mask=~is_true)
    return _with_faults(waits, cells, ~is_true & ~np.isnat(days))


def _ages(cells: pa.Array, births: Days, days: Days) -> pa.Array:
    """Whole years on the day of the decision, which leave the birthday open."""
    ages = (_as_digits(days) - _as_digits(births)) // 10_000
    is_known = ~np.isnat(births) & ~np.isnat(days)
    if (is_unborn := is_known & (ages < 0)).any():
        # A year of two digits is read as 1969 to 2068.
        has_century = pc.match_substring_regex(as_text(cells.filter(is_unborn)), r"\d{4}")
        ages[is_unborn] += np.where(has_century.to_numpy(zero_copy_only=False), 0, 100)
    is_true = is_known & (ages >= 0)
    return _with_faults(pa.array(ages, mask=~is_true), cells, ~is_true & ~np.isnat(days))


def _as_digits(days: Days) -> NDArray[np.int64]:
    """20260331 for 31 March 2026. Each distinct day is worked out once."""
    encoded = pc.dictionary_encode(pa.array(days, pa.date32(), from_pandas=True).fill_null(0))
    year, month, day = (part(encoded.dictionary).to_numpy() for part in (pc.year, pc.month, pc.day))
    return np.asarray((year * 10_000 + month * 100 + day)[encoded.indices.to_numpy()])


def _with_faults(numbers: pa.Array, cells: pa.Array, is_lacking: NDArray[np.bool_]) -> pa.Array:
    """A word in place of each lacking number whose cell is not empty, so that it is counted."""
    if is_lacking.any():
        is_lacking[is_lacking] = ~Labels.of(cells.filter(is_lacking)).where(is_empty)
    return pc.if_else(is_lacking, "no date", as_text(numbers)) if is_lacking.any() else numbers
