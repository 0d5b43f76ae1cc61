"""The published tables, as the bytes of CSV and Parquet files."""

import csv
import io

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from fftree.results.analysis import Analysis

_CAUSE_COLUMNS = [
    *("period", "attribute", "group", "cause", "feature", "contribution", "low", "high"),
    *("is_withheld", "is_rounded", "decimals", "waiting_since"),
]
_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
_PLAIN_NUMBER = r"^[+\-]\d+(\.\d+)?$"


def table_files(shown: Analysis) -> dict[str, bytes]:
    """`shown` has passed the privacy gate."""
    measurement = shown.measurement
    tables = {
        "metrics": measurement.metrics,
        "overall": measurement.overall,
        "segments": measurement.segments,
        "findings": measurement.findings.drop(columns="is_new"),
    }
    if shown.explanation:  # an empty table would say that there are no causes
        tables["causes"] = shown.explanation.causes.filter(_CAUSE_COLUMNS)
        tables["standing"] = shown.explanation.standing
    if measurement.scores:
        tables["cutoffs"] = measurement.scores.cutoffs
    files = {}
    for name, frame in tables.items():
        table = _to_arrow(frame)
        files[f"{name}.csv"], files[f"{name}.parquet"] = _to_csv(table), _to_parquet(table)
    return files


def to_csv(frame: pd.DataFrame) -> bytes:
    """UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return _to_csv(_to_arrow(frame))


def _to_csv(table: pa.Table) -> bytes:
    columns = [_as_text(c) if pa.types.is_large_string(c.type) else c for c in table.columns]
    file = pa.BufferOutputStream()
    # Arrow would quote every name of the header, or refuse one that needs it.
    names = _as_text(pa.chunked_array([table.column_names])).to_pylist()
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(names)
    file.write(header.getvalue().encode())
    options = pyarrow.csv.WriteOptions(include_header=False)
    pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), file, options)
    return bytes(file.getvalue())


def _to_parquet(table: pa.Table) -> bytes:
    file = pa.BufferOutputStream()
    pyarrow.parquet.write_table(table, file, compression="zstd")
    return bytes(file.getvalue())


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    """Whatever is no number, flag or time is text."""
    return pa.table(
        {
            name: pa.array(column if column.dtype.kind in "biufmM" else column.astype("str"))
            for name, column in frame.items()
        }
    )


def _as_text(column: pa.ChunkedArray) -> pa.Array:
    encoded = column.combine_chunks().dictionary_encode()
    labels = encoded.dictionary
    is_formula = pc.and_not(
        pc.match_substring_regex(labels, _FORMULA_START),
        pc.match_substring_regex(labels, _PLAIN_NUMBER),
    )
    guarded = pc.if_else(is_formula, pc.utf8_replace_slice(labels, 0, 0, "'"), labels)
    return guarded.take(encoded.indices)
