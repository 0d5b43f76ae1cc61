"""Opens a file as a table, by its format."""

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import from_json

from fftree.config.data import Source
from fftree.errors import DataError, TransientError
from fftree.sources.delimited import MAX_LINE_BYTES, DelimitedTable
from fftree.sources.files import File
from fftree.sources.table import (
    BATCH_ROWS,
    HEADER_WITHIN,
    Batch,
    FileLayout,
    SourceTable,
    header_score,
    refuse_too_wide,
)

_FORMATS = {
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "xlsx"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}


def open_table(file: File, source: Source, wanted: Collection[str]) -> SourceTable:
    """`wanted` are the names that tell the header from a title, and the right sheet."""
    if not file.size:
        raise DataError("the file is empty. Export it again, or remove it.")
    match source.format or _FORMATS.get(file.suffix):
        case "parquet":
            return ParquetTable(file)
        case "xlsx":
            return SheetTable(file, source, wanted)
        case "jsonl":
            return JsonTable(file, source)
    return DelimitedTable(file, source, wanted)


@contextmanager
def reading_faults() -> Iterator[None]:
    """Turn what a library says of a damaged file into a cause and a fix."""
    try:
        yield
    except (PermissionError, FileNotFoundError):
        raise DataError("it cannot be opened. Give this user access to it.") from None
    except (OSError, pa.ArrowInvalid) as error:
        if "NETWORK_CONNECTION" in str(error):
            raise TransientError("The connection to S3 dropped. Run again.") from None
        if "ACCESS_DENIED" in str(error):
            raise DataError("S3 denies access to it. Check the AWS_* variables.") from None
        raise DataError("it is damaged or half-written. Deliver the whole file again.") from None


class ParquetTable:
    layout = FileLayout("parquet")

    def __init__(self, file: File) -> None:
        import pyarrow.parquet

        self._parquet = pyarrow.parquet.ParquetFile(file.filesystem.open_input_file(file.path))
        self.header: list[str] = self._parquet.schema_arrow.names
        refuse_too_wide(self.header)

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        names = [self.header[position] for position in positions]
        done = 0
        for batch in self._parquet.iter_batches(BATCH_ROWS, columns=names):
            for name in names:
                if pa.types.is_nested(batch.column(name).type):
                    raise _nested(name)
            cells = {n: _plain(batch.column(self.header[n])) for n in positions}
            yield Batch(cells, done + 1 + np.arange(len(batch)))
            done += len(batch)


class SheetTable:
    def __init__(self, file: File, source: Source, wanted: Collection[str]) -> None:
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            with file.stream() as stream:
                book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
            if source.sheet and source.sheet not in book.sheet_names:
                raise DataError(
                    f"it has no sheet {source.sheet!r}. "
                    f"Set source.sheet to one of {book.sheet_names}."
                )
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )[source.skip_rows :]
                for name in ([source.sheet] if source.sheet else book.sheet_names)
            }
        except CalamineError:
            raise DataError(
                "it is not a readable workbook: it is damaged, half-written or has a password. "
                "Save it again."
            ) from None
        scores = {
            name: header_score([list(map(_text, row)) for row in rows[:HEADER_WITHIN]], wanted)
            for name, rows in sheets.items()
        }
        sheet = max(scores, key=scores.__getitem__)
        named, width, minus_index = scores[sheet]
        if not width:
            raise DataError("the workbook is empty. Export it again, or remove it.")
        if named and len(rivals := [name for name in scores if scores[name][0] == named]) > 1:
            raise DataError(
                f"the sheets {rivals} all have the columns. Set source.sheet, "
                "or save each as a file."
            )
        start = 0 if source.header else 1 - minus_index
        self.header = list(source.header or map(_text, sheets[sheet][start - 1]))
        self.layout = FileLayout("xlsx", header_line=source.skip_rows + start, sheet=sheet)
        self._rows = sheets[sheet][start:]

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        cells = {
            n: _column(self.header[n], [row[n] if n < len(row) else "" for row in self._rows])
            for n in positions
        }
        lines = self.layout.header_line + 1 + np.arange(len(self._rows))
        yield Batch(
            cells, lines, captions=pa.array([_text(row[0]) for row in self._rows], pa.string())
        )


class JsonTable:
    """JSON Lines. Writers leave out empty fields, so any line may add a column."""

    layout = FileLayout("jsonl")

    def __init__(self, file: File, source: Source) -> None:
        self._file = file
        self._encoding = "utf-8-sig" if source.encoding in (None, "utf-8") else source.encoding
        names: dict[str, Any] = {}
        for _, record in self._records():
            names.update(record or {})
            refuse_too_wide(names)
        if not names:
            raise DataError("no line holds a JSON object. Write one object on each line.")
        self.header = list(names)

    def batches(self, positions: Sequence[int]) -> Iterator[Batch]:
        records = self._records()
        while chunk := list(islice(records, BATCH_ROWS // 8)):
            good = {line: record for line, record in chunk if record is not None}
            names = {n: self.header[n] for n in positions}
            cells = {
                n: _column(name, [record.get(name) for record in good.values()])
                for n, name in names.items()
            }
            ragged = [line for line, record in chunk if record is None]
            yield Batch(cells, np.array(list(good), np.int64), ragged)

    def _records(self) -> Iterator[tuple[int, dict[str, Any] | None]]:
        with io.TextIOWrapper(self._file.stream(), self._encoding) as text:
            try:
                for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), ""), 1):
                    if line.strip():
                        yield number, _record(line, number)
            except UnicodeError:
                raise DataError("its text is not UTF-8. Set source.encoding.") from None


def _record(line: str, number: int) -> dict[str, Any] | None:
    try:
        record = from_json(line)
    except ValueError:
        if line.endswith("\n"):
            return None
        raise DataError(
            f"line {number} is cut short, or past the limit of {MAX_LINE_BYTES:,} bytes. "
            "Deliver the whole file, with one JSON object on each line."
        ) from None
    return record if isinstance(record, dict) else None


def _plain(cells: pa.Array) -> pa.Array:
    """Arrow has several layouts for text; the readers know one."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    is_text = pa.types.is_large_string(cells.type) or pa.types.is_string_view(cells.type)
    return cells.cast(pa.string()) if is_text else cells


def _column(name: str, values: list[Any]) -> pa.Array:
    """Cells of mixed types, as numbers if all are."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds & {list, dict}:
        raise _nested(name)
    if kinds == {str, float} and not any(type(value) is str and value for value in values):
        values, kinds = [None if value == "" else value for value in values], {float}
    if kinds <= {int, float} or kinds == {str}:
        with suppress(OverflowError, pa.ArrowInvalid):  # An id can be too long for a number.
            return pa.array(values)
    return pa.array(map(_text, values), pa.string())


def _text(value: Any) -> str:
    if isinstance(value, float):
        if value.is_integer():
            return str(int(value))
        # A fourth decimal keeps a true number from reading as one with a thousands mark.
        return f"{value:.4f}" if round(value, 3) == value != round(value, 2) else str(value)
    if isinstance(value, date | datetime):
        return value.isoformat()
    return "" if value is None else str(value)


def _nested(column: str) -> DataError:
    return DataError(f"column {column!r} holds lists or objects. Export it as plain values.")
