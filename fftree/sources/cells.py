"""Turns one configured column's cells into numbers and labels, and tallies what it held."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fftree.config.codes import fold, numeral, tidy
from fftree.errors import DataError
from fftree.sources import hashing, numbers
from fftree.sources.plan import StoredColumn
from fftree.sources.table import as_text

MAX_TALLIED = 1000  # distinct texts per column and snapshot; the rest are tallied as "many"
_PLAIN = r"^-?\d{1,30}(\.\d+)?$"
_MAX_NON_NUMBERS = 50

Numbers = NDArray[np.float64]


@lru_cache(maxsize=100_000)
def _cleaned(text: str) -> tuple[str | None, str]:
    key = fold(text)
    return tidy(text) if key else None, key


@dataclass(frozen=True)
class Labels:
    """A column of text, by its distinct values. The last value is the empty cell."""

    index: NDArray[np.int32]
    texts: list[str | None]
    keys: list[str]

    @classmethod
    def of(cls, cells: pa.Array) -> "Labels":
        encoded = pc.dictionary_encode(as_text(cells))
        cleaned = [*map(_cleaned, encoded.dictionary.to_pylist()), (None, "")]
        index = encoded.indices.fill_null(len(cleaned) - 1).to_numpy()
        return cls(index, [text for text, _ in cleaned], [key for _, key in cleaned])

    def where(self, test: Callable[[str], bool]) -> NDArray[np.bool_]:
        return np.array([test(key) for key in self.keys])[self.index]

    def hashes(self, column: str) -> hashing.Hashes:
        return hashing.of_texts(column, self.keys)[self.index]

    def spread(self, values: list[str | None]) -> pa.Array:
        """Each row's entry of `values`."""
        is_null = np.array([value is None for value in values])[self.index]
        distinct = pa.array([value or "" for value in values], pa.string())
        return pa.DictionaryArray.from_arrays(self.index, distinct, mask=is_null)


@dataclass
class CellReader:
    """Reads one column of one snapshot."""

    key: str
    column: StoredColumn
    percent_scale: float
    mark: str | None  # the decimal mark; None while nothing in the file shows it
    # How many cells of each (kind, text) there were, and the newest day of each.
    tally: Counter[tuple[str, str]] = field(default_factory=Counter)
    last_days: dict[tuple[str, str], int] = field(default_factory=dict)
    _non_numbers: list[str] = field(default_factory=list)

    def read(
        self, cells: pa.Array, days: NDArray[np.int64]
    ) -> tuple[dict[str, pa.Array], hashing.Hashes]:
        """The columns to store, and each cell's hash."""
        stored: dict[str, pa.Array] = {}
        hashes = np.zeros(len(cells), np.uint64)
        if cells.null_count == len(cells):
            return stored, hashes
        labels = Labels.of(cells) if self.column.needs_text else None
        is_text = np.ones(len(cells), bool)
        if self.column.needs_numbers or self.column.is_sensitive:
            if not pa.types.is_string(cells.type):
                self.mark = "."
            if labels:
                values = self._parse(pa.array(labels.texts, pa.string()))[labels.index]
            else:
                values = self.numbers(cells)
            is_text = np.isnan(values)
            if count := len(values) - np.count_nonzero(is_text):
                stored[f"number:{self.key}"] = pa.array(values, mask=is_text)
                hashes = hashing.of_numbers(self.key, values)
                self.tally["number", ""] += int(count)
                self._note_fractions(values[:1000])
            if not labels and count + cells.null_count < len(cells):
                labels = Labels.of(pc.if_else(is_text, as_text(cells), None))
        if labels:
            stored[f"text:{self.key}"] = labels.spread(labels.texts)
            hashes = np.where(is_text, labels.hashes(self.key), hashes)
            self._tally(labels, is_text, days)
        return stored, hashes

    def lookalikes(self) -> dict[str, list[str]]:
        """Labels that are equal as numbers but stand side by side, as 1.1 and 1.10 or 1 and 01."""
        spellings = defaultdict(set)
        for _, text in self.tally if self.column.needs_text else ():
            if re.match(_PLAIN, fold(text)):
                spellings[fold(text)].add(numeral(text))
        return {key: sorted(each) for key, each in spellings.items() if len(each) > 1}

    def numbers(self, cells: pa.Array) -> Numbers:
        """NaN where a cell holds none."""
        if pa.types.is_integer(cells.type) or pa.types.is_float64(cells.type):
            return _finite(pc.cast(cells, pa.float64(), safe=False))
        cells = as_text(cells)
        if len(self._non_numbers) <= _MAX_NON_NUMBERS:
            with suppress(pa.ArrowInvalid):
                self._cast(cells[:32])  # A cast that fails is slow on a whole batch.
                return _finite(self._cast(cells))
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
        values = self._parse(encoded.dictionary)
        words = encoded.dictionary.filter(np.isnan(values)).drop_null()[: _MAX_NON_NUMBERS + 1]
        self._non_numbers = list({*self._non_numbers, *words.to_pylist()})[: _MAX_NON_NUMBERS + 1]
        return np.asarray(values[encoded.indices.to_numpy()])

    def _cast(self, cells: pa.Array) -> pa.Array:
        """The quick way, for bare numbers and the words seen before. It fails on anything else."""
        if self._non_numbers:
            cells = pc.if_else(pc.is_in(cells, pa.array(self._non_numbers)), None, cells)
        if self.mark != ".":
            cells = pc.replace_substring(cells, ".", "?")
        if self.mark == ",":
            cells = pc.replace_substring(cells, ",", ".")
        return pc.cast(cells, pa.float64())

    def _parse(self, distinct: pa.Array) -> Numbers:
        values = np.full(len(distinct), np.nan)
        has_digits = pc.match_substring_regex(distinct, r"\p{Nd}").fill_null(False)
        if not has_digits.true_count:
            return values
        distinct = distinct.filter(has_digits)
        is_plain = pc.match_substring_regex(distinct, _PLAIN).false_count == 0
        cells = distinct if is_plain else numbers.bare(distinct)
        if self.mark is None and self.column.needs_numbers and numbers.needs_mark(cells):
            raise DataError(
                f"the numbers in column {self.column.name!r} could have a decimal point or a "
                'decimal comma, as in 1.234. Set source.decimal to "." or ",".'
            )
        parsed = numbers.parse(cells, self.mark or ".")
        is_percent = pc.match_substring(distinct, "%").to_numpy(zero_copy_only=False)
        if (is_percent := is_percent & ~np.isnan(parsed)).any():
            self._note_fractions(parsed[~is_percent])
            self.tally["percent", ""] = 1
            parsed = np.where(is_percent, parsed / self.percent_scale, parsed)
        values[has_digits.to_numpy(zero_copy_only=False)] = parsed
        return values

    def _note_fractions(self, values: Numbers) -> None:
        """Shares written as 0.45 cannot stand beside ones written as 45% without a key."""
        if ("percent", "") not in self.tally and ("fraction", "") not in self.tally:
            sizes = np.abs(values[~np.isnan(values) & (values != 0)])
            if np.count_nonzero(sizes < 1) > len(sizes) / 2:
                self.tally["fraction", ""] = 1

    def _tally(self, labels: Labels, is_text: NDArray[np.bool_], days: NDArray[np.int64]) -> None:
        size = len(labels.texts)
        counts = np.bincount(labels.index, minlength=size)
        as_number = np.bincount(labels.index[~is_text], minlength=size)
        last_days = np.zeros(size, np.int64)
        np.maximum.at(last_days, labels.index, days)
        for text, count, is_number, day in zip(
            labels.texts, counts.tolist(), as_number.tolist(), last_days.tolist(), strict=True
        ):
            entry = ("numeral" if is_number else "text", text or "")
            if entry not in self.tally and len(self.tally) >= MAX_TALLIED:
                entry = ("numeral" if is_number else "many", "")
            if text:
                self.tally[entry] += count
                self.last_days[entry] = max(day, self.last_days.get(entry, 0))


def _finite(cells: pa.Array) -> Numbers:
    values: Numbers = cells.to_numpy(zero_copy_only=False)
    is_infinite = np.isinf(values)
    return np.where(is_infinite, np.nan, values) if is_infinite.any() else values
