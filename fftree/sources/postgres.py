"""Pulls a PostgreSQL query into a temporary Parquet snapshot. The URL is never shown or stored.

Every pull takes every row, since nothing less shows a late, deleted or silently changed one.
"""

import os
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from fftree.config import MonitorConfig
from fftree.errors import ConfigError, DataError, FFTreeError, TransientError
from fftree.sources.files import File, local_file
from fftree.sources.plan import ColumnPlan

Result = TypeVar("Result")

NAME = "query"
# The driver hands over the types that it does not know, such as uuid, as raw bytes.
_NATIVE_TYPES = re.compile(r"smallint|integer|bigint|real|double precision|date|timestamp with.*")
# A semicolon, or in group 1 a string, quoted name or comment, which may hold one.
_SEMICOLON = re.compile(
    r"""(\b[eE]'(?:\\.|[^'])*'|'[^']*'|"[^"]*"|(\$\w*\$).*?\2|--[^\n]*|/\*.*?\*/)|;""", re.DOTALL
)
_LOCK_TIMEOUT, _CANCELLED = "55P03", "57014"  # PostgreSQL's error codes


@dataclass(frozen=True)
class PostgresConnector:
    config: MonitorConfig
    is_pull = True

    @contextmanager
    def deliver(self, scratch: Path) -> Iterator[list[File]]:
        path = scratch / ".pull.parquet"
        try:
            self._pull(path)
            yield [replace(local_file(str(path), NAME, path.stat()), stamp=None)]
        finally:
            path.unlink(missing_ok=True)

    def _pull(self, path: Path) -> None:
        try:
            from adbc_driver_postgresql import dbapi
        except ImportError:
            raise FFTreeError(
                'source.query needs a driver. In a clone of fftree, run: pip install ".[postgres]"'
            ) from None
        source = self.config.source
        if not (url := os.environ.get(source.url_env)):
            raise ConfigError(
                f"The environment variable {source.url_env} is not set. "
                "Put the database's postgresql:// URL in it."
            )
        try:
            connection = _within(self._wait_seconds, lambda: dbapi.connect(url))
        except (dbapi.Error, TimeoutError) as error:
            raise _refused(error, source.url_env) from None

        def copy() -> None:
            with connection, connection.cursor() as cursor:
                _write(self._select(cursor), path)

        try:
            _within(source.pull_seconds, copy)
        except (dbapi.Error, OSError, pa.ArrowException) as error:
            raise self._failed(error) from None

    @property
    def _wait_seconds(self) -> float:
        return max(self.config.source.wait_seconds, 1)  # To the server, 0 means no limit.

    def _select(self, cursor: Any) -> pa.RecordBatchReader:
        source = self.config.source
        cursor.execute("set transaction read only")
        settings = {
            "lock_timeout": f"{self._wait_seconds:f}s",
            # After our own limit: among the rows, the server's error would come with no SQLSTATE.
            "statement_timeout": f"{source.pull_seconds + 1:f}s",
            "timezone": source.timezone,
        }
        for name, value in settings.items():
            if value:
                cursor.execute("select set_config($1, $2, true)", [name, value])
                cursor.fetchall()
        text = _SEMICOLON.sub(r"\1", str(source.query))
        query = f"(\n{text}\n) as source"
        cursor.execute(f"select * from {query} limit 0")
        header = cursor.fetch_arrow_table().column_names
        try:
            names = [_quoted(header[n]) for n in ColumnPlan(self.config).locate(header).values()]
        except DataError as error:
            raise DataError(f"source.query: {error}") from None
        types = ", ".join(f"pg_typeof((select {name} from empty))::text" for name in names)
        cursor.execute(f"with empty as (select * from {query} limit 0) select {types}")
        wanted = map(_selected, names, cursor.fetchall()[0])
        cursor.execute(f"select {', '.join(wanted)} from {query}")
        return cursor.fetch_record_batch()

    def _failed(self, error: Exception) -> FFTreeError:
        state = getattr(error, "sqlstate", None) or ""
        # Only errors of class 42 are about the query's text; others can quote a row's values.
        if state.startswith("42") and (words := re.search(r"ERROR:\s*(.*)", str(error))):
            return ConfigError(
                f"source.query failed: {words[1]}. Correct the query, or the user's rights."
            )
        if state == _LOCK_TIMEOUT:
            return TransientError(
                f"A table of source.query stayed locked for {self._wait_seconds:g} s. Run again "
                "once the lock is released, or raise source.wait_seconds."
            )
        if isinstance(error, TimeoutError) or state == _CANCELLED:
            return TransientError(
                "The pull from the database was cancelled, or took over "
                f"{self.config.source.pull_seconds:g} s. Check the server, or raise "
                "source.pull_seconds."
            )
        if state[:2] in ("08", "40", "53", "57") or "ERROR:" not in str(error):
            return TransientError(
                "The pull from the database broke off. Check the connection and the free disk "
                "space, and run again."
            )
        return DataError(
            "source.query failed while it ran. It must be one read-only select; try it in psql."
        )


def _within(seconds: float, work: Callable[[], Result]) -> Result:
    """Raises TimeoutError after `seconds`. A frozen server enforces no limit of its own.

    The thread is a daemon, unlike an executor's, so that one stuck in the driver cannot keep the
    process alive.
    """
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result(seconds)


def _selected(name: str, kind: str) -> str:
    if kind in ("json", "jsonb"):
        return f"{name} #>> '{{}}' as {name}"  # a string without its quotes
    return name if _NATIVE_TYPES.fullmatch(kind) else f"{name}::text as {name}"


def _write(batches: pa.RecordBatchReader, path: Path) -> None:
    import pyarrow.parquet

    path.touch(0o600)
    with pyarrow.parquet.ParquetWriter(path, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _refused(error: Exception, variable: str) -> FFTreeError:
    """The driver's own message may quote the URL, so only its kind is passed on."""
    if re.search("authentication|password supplied|does not exist|pg_hba", str(error)):
        return FFTreeError(
            f"The database refused the user, password or database in {variable}. Correct it."
        )
    if isinstance(error, TimeoutError) or re.search("connection to server|translate", str(error)):
        return TransientError(
            f"Cannot reach the database in {variable}. Check that it is running and reachable."
        )
    return ConfigError(
        f"{variable} is not a URL such as postgresql://user:password@host/database. Correct it."
    )
