"""Reads dates and times in the spellings that exports use, and never guesses day from month."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fftree.config.codes import tidy
from fftree.config.data import Source
from fftree.errors import DataError
from fftree.sources.table import as_text

FIRST_DAY = date(1980, 1, 1)  # no application is older
_PARTS = (
    r"(?i)^\s*(?P<day>.*?)(?:(?:[T:]|,?\s+)(?P<hour>\d{1,2}):(?P<minute>\d\d)"
    r"(?::(?P<second>\d\d(?:\.\d+)?))?\s*(?P<half>[AP]M)?"
    r"\s*(?P<offset>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?\s*$"
)
# The formats for each shape of date, once its punctuation is spaces.
_FORMATS = {
    r"\d{4} \d\d? \d\d?": ["%Y %m %d"],
    r"\d{4}( \d\d?)?": ["%Y", "%Y %m"],
    r"\d{6}": ["%Y%m"],
    r"\d{8}": ["%Y%m%d"],
    r".*[A-Za-z]{3}.*": [
        "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d",
        "%d%b%Y", "%d%b%y", "%b %Y", "%B %Y",
    ],
}  # fmt: skip
_YEAR_LAST = re.compile(r"(\d\d?) (\d\d?) (\d{4}|\d\d)")
_ORDERS = ("%d %m", "%m %d")
_NOISE = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b")
# Dates written as a count: its shape, its start, and its unit in microseconds.
_COUNTS = (
    (r"[1-6]\d{4}( \d+)?", "1899-12-30", 86_400e6),  # a spreadsheet's serial number
    (r"1\d{9}", "1970-01-01", 1e6),
    (r"1\d{12}", "1970-01-01", 1e3),
)
_IN_A_NAME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)(?:([-_./]?)(\d\d)\2(\d\d)(?:\d{4}|\d{6})?|[-_](\d\d))(?!\d)"
)

Instants = NDArray[np.datetime64]


def date_in_name(name: str) -> date | None:
    """The last date in a file's name or folders. A year with a month gives its first day."""
    for year, _, month, day, lone_month in reversed(_IN_A_NAME.findall(name)):
        with suppress(ValueError):
            return date(int(year), int(month or lone_month), int(day or 1))
    return None


@dataclass
class DateReader:
    """Reads one column of one snapshot."""

    column: str
    source: Source
    whole_column: Callable[[], Iterable[pa.Array]]  # read only where a batch fits both orders
    has_days: bool = False  # some cell held more than a bare year
    _order: str | None = None

    def read(self, cells: pa.Array) -> tuple[Instants, Instants]:
        """Each cell's calendar day and its instant in UTC, NaT where there is none."""
        encoded = pc.dictionary_encode(cells, null_encoding="encode")
        is_typed = pa.types.is_temporal(cells.type)
        local, offset = self._split(as_text(encoded.dictionary).fill_null(""), is_typed)
        has_offset = ~np.isnat(offset)
        instants = np.where(has_offset, local - offset, local)
        if zone := self.source.timezone:
            there = pd.DatetimeIndex(instants, tz="UTC").tz_convert(zone).tz_localize(None)
            placed = pd.DatetimeIndex(local).tz_localize(
                zone, ambiguous=np.ones(len(local), bool), nonexistent="shift_forward"
            )
            instants = np.where(has_offset, instants, placed.tz_convert(None).to_numpy())
            local = np.where(has_offset, there.to_numpy(), local)
        index = encoded.indices.to_numpy()
        return local.astype("datetime64[D]")[index], instants.astype("datetime64[us]")[index]

    def _split(self, cells: pa.Array, is_typed: bool) -> tuple[Instants, NDArray[np.timedelta64]]:
        """Each cell's local time, and its offset from UTC or NaT."""
        stated = None if is_typed else self.source.date_format
        if not stated and (iso := _split_iso(cells)):
            self.has_days |= not np.isnat(iso[0]).all()
            return iso
        parts = pc.extract_regex(cells, _PARTS)
        written = pc.dictionary_encode(parts.field("day"))
        texts = list(map(_spaced, written.dictionary.to_pylist()))
        starts = _as_stated(texts, stated) if stated else self._inferred(texts)
        is_year = np.array([len(text) == 4 and text.isdigit() for text in texts], bool)
        self.has_days |= bool((~np.isnat(starts) & ~is_year).any())
        local = starts[written.indices.to_numpy()] + _time_of_day(parts)
        return local, _offsets(parts.field("offset"))

    def _inferred(self, texts: list[str]) -> Instants:
        self._settle_order(texts)
        order = self._order or _ORDERS[0]
        days = np.full(len(texts), "NaT", "datetime64[us]")
        shapes = _FORMATS | {_YEAR_LAST.pattern: [f"{order} %Y", f"{order} %y"]}
        for shape, formats in shapes.items():
            rows = [n for n, text in enumerate(texts) if re.fullmatch(shape, text)]
            days[rows] = _parsed([texts[n] for n in rows], formats)
        for shape, start, unit in _COUNTS:
            rows = [n for n, text in enumerate(texts) if re.fullmatch(shape, text)]
            counts = np.array([float(texts[n].replace(" ", ".")) for n in rows])
            days[rows] = np.datetime64(start) + np.round(counts * unit).astype("timedelta64[us]")
        return days

    def _settle_order(self, texts: list[str]) -> None:
        orders, is_in_doubt = _orders(texts)
        if self._order:
            orders.add(self._order)
        elif is_in_doubt and not orders:
            for cells in self.whole_column():
                days = pc.extract_regex(pc.unique(cells).drop_null(), _PARTS).field("day")
                orders |= _orders(map(_spaced, pc.unique(days).to_pylist()))[0]
        fields = [match.groups() for match in map(_YEAR_LAST.fullmatch, texts) if match]
        year = "%Y" if any(len(each[2]) == 4 for each in fields) else "%y"
        if len(orders) > 1:
            cause = "have both the day first and the month first. Export them in one order"
        elif is_in_doubt and not orders:
            cause = (
                "fit both day-first and month-first order. "
                f'Set source.date_format to "%d/%m/{year}" or "%m/%d/{year}"'
            )
        elif orders == {"%d %m"} and not self._order and _may_start_with_the_year(fields):
            cause = (
                "could start with the day or with the year. "
                'Set source.date_format to "%d/%m/%y" or "%y/%m/%d"'
            )
        else:
            self._order = next(iter(orders), None)
            return
        raise DataError(f"the dates in column {self.column!r} {cause}.")


def _spaced(text: str) -> str:
    """A date or a format without the punctuation, which spreadsheets change at will."""
    text = re.sub(r"^(\d{4,})[.,]0+$", r"\1", _NOISE.sub("", tidy(text)))
    return re.sub(r"[-/., ]+", " ", text).strip()


def _parsed(texts: Sequence[str], formats: Iterable[str]) -> Instants:
    """Each text by the first format that fits it."""
    cells, days = np.array(texts, object), np.full(len(texts), "NaT", "datetime64[us]")
    cells[np.isin(cells, ["now", "today"])] = ""  # pandas reads these whatever the format
    for pattern in formats:
        if (is_left := np.isnat(days)).any():
            found = pd.to_datetime(cells[is_left], format=pattern, errors="coerce", utc=True)
            days[is_left] = found.tz_localize(None).to_numpy()
    return days


def _as_stated(texts: list[str], stated: str) -> Instants:
    """Only the stated fields in the stated order, with or without the time; or ISO 8601.

    One format serves both date columns, and a workbook's own date cells come as ISO text.
    """
    whole = _spaced(re.sub("^%[aA]", "", stated.replace("%-", "%")))
    day = re.sub(r"[T :]+%[HI]:%M(?!.*%[dmbByY]).*", "", whole)
    iso = [] if day.startswith("%Y %d") else ["%Y %m %d"]
    return _parsed(texts, [day, whole, *iso])


def _orders(texts: Iterable[str]) -> tuple[set[str], bool]:
    """The orders that some date proves, and whether any date reads two ways."""
    orders, is_in_doubt = set(), False
    for match in filter(None, map(_YEAR_LAST.fullmatch, texts)):
        low, high = sorted((int(match[1]), int(match[2])))
        if 1 <= low <= 12 < high <= 31:
            orders.add(_ORDERS[int(match[1]) == low])
        is_in_doubt |= 1 <= low < high <= 12
    return orders, is_in_doubt


def _may_start_with_the_year(fields: Sequence[Sequence[str]]) -> bool:
    """As in 26-01-15, where the last field has two digits and varies no less than the first."""
    firsts, lasts = ({each[n] for each in fields} for n in (0, 2))
    is_short = all(len(last) == 2 and 1 <= int(last) <= 31 for last in lasts)
    return is_short and len(firsts) <= len(lasts)


def _split_iso(cells: pa.Array) -> tuple[Instants, NDArray[np.timedelta64]] | None:
    """Local times and offsets, if every cell is an ISO timestamp. Much quicker than a pattern."""
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            pc.cast(cells[:32], pa.timestamp("us", zone))  # A cast that fails is slow on all.
            instants = pc.cast(cells, pa.timestamp("us", zone)).to_numpy(zero_copy_only=False)
            if zone is None:
                return instants, np.full(len(cells), "NaT", "timedelta64[m]")
            clock = pc.cast(pc.utf8_slice_codeunits(cells, 0, 16), pa.timestamp("us"))
            offsets = clock.to_numpy(zero_copy_only=False) - instants.astype("datetime64[m]")
            return instants + offsets, offsets
    return None


def _time_of_day(parts: pa.StructArray) -> NDArray[np.timedelta64]:
    hour, minute, second = (
        pc.cast(pc.utf8_lpad(parts.field(name), 1, "0"), pa.float64()).to_numpy()
        for name in ("hour", "minute", "second")
    )
    half = pc.utf8_upper(parts.field("half"))
    is_am, is_pm = (pc.equal(half, word).to_numpy(zero_copy_only=False) for word in ("AM", "PM"))
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    microseconds = np.round(((hour * 60 + minute) * 60 + second) * 1e6)
    return np.asarray(microseconds.astype("timedelta64[us]"))


def _offsets(cells: pa.Array) -> NDArray[np.timedelta64]:
    def minutes(text: str) -> int | None:
        if not text[1:2].isdigit():
            return 0 if text else None
        size = int(text[1:3]) * 60 + int(text[3:].lstrip(":") or 0)
        return -size if text[0] == "-" else size

    encoded = pc.dictionary_encode(cells)
    distinct = np.array(list(map(minutes, encoded.dictionary.to_pylist())), "timedelta64[m]")
    return np.asarray(distinct[encoded.indices.to_numpy()])
