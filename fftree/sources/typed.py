"""Formats whose columns have types: Parquet, Feather, Stata and SAS."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Self
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fftree.errors import DataError
from fftree.sources.table import (
    BATCH_ROWS,
    EXACT_BELOW,
    MAX_LINE_BYTES,
    Batch,
    FileLayout,
    refuse_too_wide,
)


@dataclass
class TypedTable:
    header: list[str]
    layout: FileLayout
    read: Callable[[list[str]], Iterable[pa.RecordBatch]]  # the rows of the named columns

    def __post_init__(self) -> None:
        refuse_too_wide(self.header)

    @classmethod
    def of_parquet(cls, content: pa.NativeFile | io.BytesIO) -> Self:
        import pyarrow.parquet

        file = pyarrow.parquet.ParquetFile(content)
        return cls(
            file.schema_arrow.names,
            FileLayout("parquet"),
            lambda names: file.iter_batches(BATCH_ROWS, columns=names),
        )

    @classmethod
    def of(cls, kind: str, content: io.BytesIO, encoding: str | None) -> Self:
        import pyarrow.feather

        if kind == "parquet":
            return cls.of_parquet(content)
        if kind == "feather":
            table = pyarrow.feather.read_table(content)
        else:
            frame = _statistical_file(kind, content, encoding)
            table = pa.table({str(name): _series(cells) for name, cells in frame.items()})
        return cls(
            table.column_names,
            FileLayout(kind),
            lambda names: table.select(names).to_batches(BATCH_ROWS),
        )

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        names, done = {n: self.header[n] for n in positions}, 0
        for batch in self.read(list(names.values())):
            cells = {n: _plain(name, batch.column(name)) for n, name in names.items()}
            yield Batch(cells, done + 1 + np.arange(len(batch)))
            done += len(batch)


def _statistical_file(kind: str, content: io.BytesIO, encoding: str | None) -> pd.DataFrame:
    """Stata's values come as their labels, where they have any."""
    import pyreadstat

    try:
        if kind == "stata":
            return pd.read_stata(content)
        # Not pandas, which reads a transport file's zeros as 5e-79 and its dates as numbers.
        is_transport = content.getvalue().startswith(b"HEADER RECORD")
        if is_transport and content.getbuffer().nbytes % 80:
            raise EOFError  # It does not state its number of rows, but its records have 80 bytes.
        read = pyreadstat.read_xport if is_transport else pyreadstat.read_sas7bdat
        return pd.DataFrame(read(content, encoding=encoding)[0])
    except Exception:  # These readers raise whatever the damage happens to cause.
        raise DataError(
            "it is damaged or half-written, or in a form that cannot be read. "
            "Deliver the whole file again, or export it as CSV."
        ) from None


def _series(cells: pd.Series) -> pa.Array:
    if cells.dtype.kind != "O":
        return pa.array(cells)
    return column_of(str(cells.name), [None if pd.isna(each) else each for each in cells])


def _plain(name: str, cells: pa.Array) -> pa.Array:
    """Numbers, dates or text. Arrow has several layouts for text; the readers know one."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if isinstance(cells, pa.ExtensionArray):
        cells = cells.storage
    kind = cells.type
    if pa.types.is_nested(kind):
        raise _nested(name)
    if kind == pa.binary(16):
        return pa.array([each and str(UUID(bytes=each)) for each in cells.to_pylist()], pa.string())
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return cells
    try:
        cells = cells.cast(pa.string())
    except pa.ArrowInvalid:
        raise DataError(f"column {name!r} holds raw bytes. Export it as text.") from None
    if (pc.max(pc.binary_length(cells)).as_py() or 0) > MAX_LINE_BYTES:
        raise DataError(
            f"a cell in column {name!r} is past the limit of {MAX_LINE_BYTES:,} bytes. Correct it."
        )
    return cells


def column_of(name: str, values: list[Any]) -> pa.Array:
    """Cells of mixed types, as numbers if all are."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, dict}:
        raise _nested(name)
    if kinds == {str, float} and not any(type(value) is str and value for value in values):
        values, kinds = [None if value == "" else value for value in values], {float}
    if kinds <= {int, float} or kinds == {str}:
        with suppress(OverflowError, pa.ArrowInvalid):  # An id can be too long for a number.
            return pa.array(values)
    return pa.array(map(cell_text, values), pa.string())


def cell_text(value: Any) -> str:
    if isinstance(value, float):
        if abs(value) >= EXACT_BELOW:
            return f"{value:.16e}"  # which shows that an id has been rounded
        if value.is_integer():
            return str(int(value))
        # A fourth decimal keeps a true number from reading as one with a thousands mark.
        return f"{value:.4f}" if round(value, 3) == value != round(value, 2) else str(value)
    if isinstance(value, date | datetime):
        return value.isoformat()
    return "" if value is None else str(value)


def _nested(column: str) -> DataError:
    return DataError(f"column {column!r} holds lists or objects. Export it as plain values.")
