"""The tables in data/, and how a name or a ZIP code finds its row.

Surnames are cleaned as in the CFPB's method (cfpb/proxy-methodology). Most cells are in a table as
they stand, so only the others are cleaned.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

NO_ROW = -1

# Letters that have no accent to take off, as US records spell them.
_LETTERS = {"Ø": "O", "Ł": "L", "Đ": "D", "Æ": "AE", "Œ": "OE", "ẞ": "SS"}
_DROPPED = r"[\p{Mn}\p{Cf}\d'’‘ʼʻ`.]"
_NO_NAMES = r"\b(JR|SR|II|III|IV|DDS|MD|PHD|[A-CE-NP-Z])\b"  # O and D start O'Brien and D'Angelo
_ZIP = r"^[\s\p{Z}']*(?P<digits>\d{3,5}|\d{7,9})(?:[-\s–]\d{0,4}|[.,]0*)?[\s\p{Z}]*$"
_ZIP_CODES = 100_000

RowNumbers = NDArray[np.int32]
Readings = Callable[[pa.Array], Iterator[pa.Array]]


@dataclass(frozen=True)
class CensusTable:
    keys: pa.Array
    shares: NDArray[np.float32]  # keys by groups, then a row of NaN for NO_ROW
    people: NDArray[np.int32]  # empty where the table does not count them

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        groups = [name for name in table.column_names if name not in ("key", "people")]
        shares = np.full((len(table) + 1, len(groups)), np.nan, np.float32)
        for position, group in enumerate(groups):
            shares[:-1, position] = table[group].to_numpy()
        people = table["people"] if "people" in table.column_names else []
        return cls(table["key"].combine_chunks(), shares, np.asarray(people, np.int32))

    def rows_of_surnames(self, names: pa.Array) -> RowNumbers:
        return self._rows(names, _surname_readings)

    def rows_of_first_names(self, names: pa.Array) -> RowNumbers:
        return self._rows(names, _first_name_readings)

    def rows_of_zips(self, zips: pa.Array) -> RowNumbers:
        """With or without the four further digits, and the zeros that a spreadsheet drops."""
        if pa.types.is_integer(zips.type) or pa.types.is_floating(zips.type):
            is_code = pc.and_(pc.greater(zips, 0), pc.less(zips, 10**9))
            numbers = pc.cast(pc.if_else(is_code, zips, None), pa.int32(), safe=False)
        else:
            numbers = _zip_numbers(pc.cast(zips, pa.string()))
        codes = numbers.fill_null(0).to_numpy()
        rows = np.full(_ZIP_CODES, NO_ROW, np.int32)
        rows[self.keys.to_numpy()] = np.arange(len(self.keys))
        return np.asarray(rows.take(np.where(codes < _ZIP_CODES, codes, codes // 10_000)))

    def _rows(self, names: pa.Array, readings: Readings) -> RowNumbers:
        names = pc.ascii_upper(pc.cast(names, pa.string()))
        rows = self._exactly(names)
        missed = np.flatnonzero(rows == NO_ROW)
        # A name of plain letters is clean already.
        is_plain = pc.ascii_is_alpha(names.take(missed)).fill_null(True)
        if len(unclean := missed[~is_plain.to_numpy(zero_copy_only=False)]):
            distinct = pc.dictionary_encode(names.take(unclean))
            tried = pa.concat_arrays(readings(_cleaned(distinct.dictionary)))
            found = self._exactly(tried).reshape(-1, len(distinct.dictionary))
            first = found[(found != NO_ROW).argmax(axis=0), np.arange(found.shape[1])]
            rows[unclean] = first[distinct.indices.to_numpy()]
        return rows

    def _exactly(self, names: pa.Array) -> RowNumbers:
        return np.array(pc.index_in(names, self.keys).fill_null(NO_ROW), np.int32)


@cache
def table(name: str) -> CensusTable:
    content = (files("fftree.demographics") / "data" / f"{name}.parquet").read_bytes()
    return CensusTable.of(pq.ParquetFile(pa.BufferReader(content)).read())


def _cleaned(names: pa.Array) -> pa.Array:
    """Capital letters, spaces and hyphens, without accents, suffixes or initials."""
    names = pc.utf8_upper(pc.utf8_normalize(names, "NFKD"))
    for letter, plain in _LETTERS.items():
        names = pc.replace_substring(names, letter, plain)
    for pattern, replacement in (
        (_DROPPED, ""),
        (r"\p{Pd}", "-"),
        (r"[^\pL-]", " "),
        (_NO_NAMES, ""),
    ):
        names = pc.replace_substring_regex(names, pattern, replacement)
    return names


def _surname_readings(names: pa.Array) -> Iterator[pa.Array]:
    """Each side of a hyphen, without its spaces."""
    parts = pc.extract_regex(pc.replace_substring(names, " ", ""), "^(?P<a>[^-]*)-*(?P<b>[^-]*)")
    yield from (parts.field(0), parts.field(1))


def _first_name_readings(names: pa.Array) -> Iterator[pa.Array]:
    """Mary Ann as one name, and then Mary, since the cell may hold a middle name too."""
    yield pc.replace_substring_regex(names, "[ -]", "")
    yield pc.extract_regex(names, "^[ -]*(?P<a>[^ -]*)").field(0)


def _zip_numbers(zips: pa.Array) -> pa.Array:
    is_plain = pc.and_(pc.ascii_is_decimal(zips), pc.less(pc.binary_length(zips), 10))
    if is_plain.false_count:
        is_other = pc.invert(is_plain).fill_null(False)
        digits = pc.struct_field(pc.extract_regex(zips.filter(is_other), _ZIP), "digits")
        zips = pc.replace_with_mask(zips, is_other, digits)
    return pc.cast(zips, pa.int32())
