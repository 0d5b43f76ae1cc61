"""Pulls a PostgreSQL query into a temporary Parquet snapshot. The URL is never shown or stored."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa

from fftree.config.codes import column_key
from fftree.errors import ConfigError, DataError, FFTreeError, TransientError
from fftree.sources.files import File, local_file
from fftree.sources.plan import ColumnPlan

NAME = "query"


@contextmanager
def pulled(plan: ColumnPlan, newest: date | None, folder: Path) -> Iterator[File]:
    """The rows that may have changed since `newest`, the last day seen; all rows without one."""
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise FFTreeError(
            'source.query needs a driver. In a clone of fftree, run: pip install ".[postgres]"'
        ) from None
    variable = plan.config.source.url_env
    if not (url := os.environ.get(variable)):
        raise ConfigError(
            f"The environment variable {variable} is not set. "
            "Put the database's postgresql:// URL in it."
        )
    try:
        connection = dbapi.connect(url)
    except dbapi.Error as error:
        raise _refused(str(error), variable) from None
    path = folder / ".pull.parquet"
    try:
        try:
            with connection, connection.cursor() as cursor:
                _write(_select(cursor, plan, newest), path)
        except (dbapi.Error, OSError, pa.ArrowException) as error:
            raise _failed(error) from None
        yield replace(local_file(str(path), NAME, path.stat()), stamp=None)
    finally:
        path.unlink(missing_ok=True)


def _select(cursor: Any, plan: ColumnPlan, newest: date | None) -> pa.RecordBatchReader:
    config = plan.config
    cursor.execute("set transaction read only")
    # The server must end its days where we do, or a pull would start in the middle of one.
    cursor.execute("select set_config('timezone', $1, true)", [config.source.timezone or "UTC"])
    cursor.fetchall()
    query = f"(\n{str(config.source.query).strip().rstrip(';')}\n) as source"
    cursor.execute(f"select * from {query} limit 0")
    schema = cursor.fetch_arrow_table().schema
    try:
        fields = {key: schema.field(n) for key, n in plan.locate(schema.names).items()}
    except DataError as error:
        raise DataError(f"source.query: {error}") from None
    # The driver hands over the types it does not know, such as uuid, as raw bytes.
    wanted = [
        _quoted(field.name)
        + ("" if _is_plain(field.type) else "::text")
        + f" as {_quoted(field.name)}"
        for field in fields.values()
    ]
    marks = [
        fields.get(column_key(plan.roles[role]))
        for role in ("date", "updated_at")
        if role in plan.roles
    ]
    recent = "true"
    if newest and all(field is not None and pa.types.is_temporal(field.type) for field in marks):
        days = config.source.lookback_days
        if config.outcome and not config.columns.updated_at:
            days += config.outcome.matures_after_days  # Nothing else shows that an outcome came in.
        start = newest - timedelta(days)
        recent = " or ".join(
            f"{_quoted(field.name)} >= '{start}'" for field in marks if field is not None
        )
    cursor.execute(f"select {', '.join(wanted)} from {query} where {recent}")
    return cursor.fetch_record_batch()


def _write(batches: pa.RecordBatchReader, path: Path) -> None:
    import pyarrow.parquet

    path.touch(0o600)
    with pyarrow.parquet.ParquetWriter(path, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _is_plain(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_date, pa.types.is_timestamp)
    return any(test(kind) for test in tests)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _refused(message: str, variable: str) -> FFTreeError:
    """The driver's own message may quote the URL, so only its kind is passed on."""
    if re.search("authentication|password supplied|does not exist|pg_hba", message):
        return FFTreeError(
            f"The database refused the user, password or database in {variable}. Correct it."
        )
    if re.search("connection to server|translate host", message):
        return TransientError(
            f"Cannot reach the database in {variable}. Check that it is running and reachable."
        )
    return ConfigError(
        f"{variable} is not a URL such as postgresql://user:password@host/database. Correct it."
    )


def _failed(error: Exception) -> FFTreeError:
    state = getattr(error, "sqlstate", None) or ""
    # Only errors of class 42 are about the query's text; others can quote a row's values.
    if state.startswith("42") and (words := re.search(r"ERROR:\s*(.*)", str(error))):
        return ConfigError(
            f"source.query failed: {words[1]}. Correct the query, or the user's rights."
        )
    is_refusal = "ERROR:" in str(error)
    if state[:2] in ("08", "40", "53", "57") or not is_refusal:
        return TransientError(
            "The pull from the database broke off. Check the connection and the free disk space, "
            "and run again."
        )
    return DataError(
        "source.query failed while it ran. It must be one read-only select; try it in psql."
    )
