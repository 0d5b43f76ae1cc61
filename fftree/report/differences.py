"""How a table that was made again differs from the one that a report recorded."""

import hashlib
import io
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from fftree.report.cells import ids
from fftree.wording import listing

_SUBJECT = ("segment_column", "segment", "attribute", "group", "metric", "basis")
_BY_PERIOD = ("metrics.csv", "causes.csv")
_ROW_KEY = [*_SUBJECT, "period", "cause", "feature"]


def table_differences(
    kept: Path, sha256: str, redone: bytes | None, earlier: Iterable[bytes]
) -> list[str]:
    """The recorded table may lie at `kept`, and have rows from the `earlier` runs' tables."""
    name = kept.name
    recorded = kept.read_bytes() if kept.is_file() else None
    if recorded is not None and hashlib.sha256(recorded).hexdigest() != sha256:
        return [f"{name} has been changed since it was written."]
    if redone is not None and hashlib.sha256(redone).hexdigest() == sha256:
        return []
    if recorded is None or redone is None:
        return [f"{name} comes out differently."]
    then, now = parsed(recorded), parsed(redone)
    if name == "standing.csv" and now.empty:  # it once had rows where there is no gap to divide
        return []
    if "is_withheld" in then and "is_withheld" not in now:
        then, now = _exact_rows(then, now)
    then, now = _uncarried_rows(
        name, then.drop(columns="waiting_since", errors="ignore"), now, earlier
    )
    if len(then) != len(now):
        return [f"{name} had {len(then):,} rows and now has {len(now):,}."]
    # Another machine may differ in the last digits, and a later version may add columns.
    is_same = pd.DataFrame({column: _same(then[column], now.get(column)) for column in then})
    if is_same.all(axis=None):
        return []
    columns = listing([str(column) for column in is_same if not is_same[column].all()])
    rows = np.flatnonzero(~is_same.all(axis="columns"))
    return [
        f"{name} differs in {columns}: {len(rows):,} of {len(then):,} rows, "
        f"from line {then.index[rows[0]] + 2}."
    ]


def _exact_rows(then: pd.DataFrame, now: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Of a report from before all figures were rounded: its exact rows, and the same rows now."""
    flags = then.filter(["is_withheld", "is_rounded"])
    then = then.drop(columns=flags.columns)[(flags != "true").all(axis=1)]
    return then, then.filter(_ROW_KEY).merge(now, how="left").set_axis(then.index)


def _uncarried_rows(
    name: str, then: pd.DataFrame, now: pd.DataFrame, earlier: Iterable[bytes]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables, without the subjects for which `then` has an earlier run's figures."""
    keys = [key for key in _SUBJECT if key in then] + ["period"] * (name in _BY_PERIOD)
    if not keys or not set(then) <= set(now):
        return then, now

    def by_subject(table: pd.DataFrame, columns: list[str]) -> "pd.Series[int]":
        return pd.Series(ids(table[columns])).groupby(ids(table[keys])).sum()

    def is_in(table: pd.DataFrame, columns: list[str]) -> "pd.Series[bool]":
        own = by_subject(then, columns)
        return own == by_subject(table, columns).reindex(own.index, fill_value=0)

    is_own = is_in(now, list(then.columns))
    is_found, tables = is_own.copy(), iter(earlier)
    # A carried row that was a pass takes the newest status.
    figures = [column for column in then.columns if column not in ("status", "reason")]
    while not is_found.all() and (table := next(tables, None)):
        is_found |= is_in(parsed(table), figures)
    carried = is_own.index[is_found & ~is_own]
    then, now = (table[~np.isin(ids(table[keys]), carried)] for table in (then, now))
    return then, now.set_axis(then.index) if len(now) == len(then) else now


def parsed(table: bytes) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(table), dtype="str", keep_default_na=False)


def _same(then: "pd.Series[str]", now: "pd.Series[str] | None") -> "pd.Series[bool]":
    if now is None:
        return pd.Series(False, then.index)
    old, new = (
        pd.to_numeric(column, errors="coerce").to_numpy(np.float64) for column in (then, now)
    )
    return (then == now) | np.isclose(old, new, rtol=1e-9, atol=1e-7)
