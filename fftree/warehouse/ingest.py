"""Loads everything pending in one transaction.

A crash therefore leaves no half of a run behind, which the next run would take for an order
between its files. A snapshot that turns out bad is left out, and the transaction starts again.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa

from fftree.errors import DataError
from fftree.phrases import counted
from fftree.results.loading import Failure, Ingest
from fftree.sources.convert import Conversion
from fftree.sources.database import pulled
from fftree.sources.files import File, list_files
from fftree.sources.plan import ColumnPlan
from fftree.warehouse import overlap_checks
from fftree.warehouse.counts import recount
from fftree.warehouse.database import Database
from fftree.warehouse.pending import Pending, SetAside, Survey, survey
from fftree.warehouse.staging import now, stage
from fftree.warehouse.version_resolution import (
    Refusal,
    Snapshot,
    known_snapshots,
    live_snapshots,
    mode_of,
    settle,
)

_SET_ASIDE = pa.schema(
    {
        "name": pa.string(),
        "sha256": pa.string(),
        "bytes": pa.int64(),
        "cause": pa.string(),
        "noted_at": pa.timestamp("us"),
    }
)


@dataclass(frozen=True)
class Load:
    """One run's work, as it stands before any of it is done."""

    database: Database
    plan: ColumnPlan
    known: Sequence[Snapshot]
    last_change: int
    last_mode: str | None

    def run(self, found: Survey) -> Ingest:
        first = max((each["snapshot"] for each in self.known), default=0) + 1
        pending = dict(enumerate(found.pending, first))
        causes: dict[int, str] = {}
        while True:
            try:
                with self.database.transaction():
                    read = self._attempt(pending, causes)
                    failures = found.failures + [
                        SetAside.of(pending[number].file, pending[number].sha256, cause)
                        for number, cause in causes.items()
                    ]
                    failures.sort(key=lambda each: each.name)
                    self._refuse_empty(read, failures)
                    self._note(failures)
                    found.remember(self.database)
                    names = tuple(pending[number].file.name for number in read)
                    return _account(
                        names,
                        list(read.values()),
                        found,
                        failures,
                        self.database.state["last_change"],
                    )
            except Refusal as refusal:
                fresh = {
                    n: cause
                    for n, cause in refusal.causes.items()
                    if n in pending and n not in causes
                }
                if not fresh:
                    raise unresolved(refusal, self.known) from None
                causes |= fresh

    def _attempt(
        self, everything: Mapping[int, Pending], causes: dict[int, str]
    ) -> dict[int, Conversion]:
        database, change = self.database, self.last_change + 1
        pending = {number: each for number, each in everything.items() if number not in causes}
        read: dict[int, Conversion] = {}
        if pending:
            staged = stage(database, self.plan, pending, self.known, change)
            causes |= staged.causes
            read = staged.read
        was_live = {each["snapshot"] for each in self.known if each["is_live"]}
        has_new_mode = (self.last_mode == "full") != (mode_of(database.config) == "full")
        if not read and not (was_live and has_new_mode):
            recount(database, self.last_change)
            return read
        loaded = {number: pending[number] for number in read}
        overlap_checks.join_lineages(database, loaded, self.known)
        live = live_snapshots(database, change)
        overlap_checks.refuse_double_counts(database, live, change)
        overlap_checks.refuse_misreadings(database, loaded, change)
        if overlap_checks.absorb(database, live, change):
            live = live_snapshots(database, change)
        changed = was_live ^ set(live["snapshot"].to_pylist())
        settle(database, change, changed, is_all=has_new_mode or not was_live)
        return read

    def _refuse_empty(self, read: Mapping[int, Conversion], failures: list[SetAside]) -> None:
        if any(each["row_count"] for each in self.known) or any(
            each.tally.rows for each in read.values()
        ):
            return
        if failures:
            more = [f"and {len(failures) - 10:,} more"] if len(failures) > 10 else []
            raise DataError("\n".join([each.cause for each in failures[:10]] + more))
        source = self.plan.config.source
        if read or source.query:
            raise DataError(
                f"{source.path or 'source.query'} gives a header but no rows: it is empty. "
                "Export it again."
            )
        raise DataError(
            f"No file matches {source.path}. Put a snapshot there, or correct source.path."
        )

    def _note(self, failures: list[SetAside]) -> None:
        noted = self.database.arrow("staging/set_aside", {"known_at": self.last_change})
        rows = list(map(asdict, failures))
        if noted.drop_columns("noted_at").to_pylist() != rows:
            change = self.last_change + 1
            table = pa.Table.from_pylist([{**row, "noted_at": now()} for row in rows], _SET_ASIDE)
            self.database.arrow(
                "staging/replace_set_aside", {"change": change}, {"failures": table}
            )
            self.database.set_state(last_change=change)


def ingest(database: Database) -> Ingest:
    plan, state = ColumnPlan(database.config), database.state
    known = known_snapshots(database, state["last_change"])
    load = Load(database, plan, known, state["last_change"], state["mode"])
    failures: list[SetAside] = []
    with _source_files(plan, known, failures, database.folder) as files:
        found = survey(database, plan, files, known)
        found.failures += failures
        return load.run(found)


def unresolved(refusal: Refusal, known: Sequence[Snapshot]) -> DataError:
    """The error for a conflict between loaded snapshots that a newer one had been hiding."""
    number, cause = next(iter(refusal.causes.items()))
    name = next(each["name"] for each in known if each["snapshot"] == number)
    return DataError(
        f"This would bring back a conflict, so withdraw {name} first. In that file, {cause}"
    )


@contextmanager
def _source_files(
    plan: ColumnPlan, known: Sequence[Snapshot], failures: list[SetAside], folder: Path
) -> Iterator[list[File]]:
    source = plan.config.source
    if source.query:
        signature = plan.signature
        pulls = [
            each
            for each in known
            if each["is_live"] and each["is_pull"] and each["reading"] == signature
        ]
        marks = [each["last_update"] or each["last_day"] for each in pulls]
        with pulled(plan, max(filter(None, marks), default=None), folder) as file:
            yield [file]
        return
    try:
        files = list_files(str(source.path))
    except DataError as error:
        files = []
        failures.append(SetAside("source.path", "", 0, str(error)))
    # A wide glob also matches the reports.
    own = (
        ()
        if str(source.path).startswith(f"{plan.config.workspace}/")
        else (f"{plan.config.workspace}/",)
    )
    yield [file for file in files if not file.path.startswith(own)]


def _account(
    names: tuple[str, ...],
    read: list[Conversion],
    found: Survey,
    failures: list[SetAside],
    known_at: int,
) -> Ingest:
    rows = sum(each.tally.rows for each in read)
    rejected = sum(each.tally.rejected for each in read)
    ignored = sum(each.tally.ignored for each in read)
    updates = sum(each.tally.rows - each.tally.rejected for each in read if each.is_outcomes)
    decided = rows - rejected - ignored - updates
    counts = {
        "decided": decided,
        "ignored": ignored,
        "rejected": rejected,
        "with only an outcome": updates,
    }
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    parts = [
        f"Loaded {counted(len(names), 'snapshot')}: {kinds or 'no rows'}"
        if names
        else "Nothing new to load"
    ]
    if found.unchanged:
        parts.append(f"{counted(found.unchanged, 'snapshot')} unchanged")
    if failures:
        parts.append(f"{counted(len(failures), 'snapshot')} set aside")
    if not (names or found.unchanged or failures):
        parts.append("no file matches source.path")
    return Ingest(
        loaded=names,
        unchanged=found.unchanged,
        failures=tuple(Failure(each.name, each.cause) for each in failures),
        rows=rows,
        decided=decided,
        ignored=ignored,
        rejected=rejected,
        updates=updates,
        known_at=known_at,
        summary="; ".join(parts) + ".",
    )
