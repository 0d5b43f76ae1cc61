"""Loads everything pending in one transaction.

A crash therefore leaves no half of a run behind, which the next run would take for an order
between its files. A snapshot that turns out bad is left out, and the transaction starts again.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace

import pyarrow as pa

from fftree.errors import DataError
from fftree.results.loading import Failure, Ingest
from fftree.sources.connector import connector_for
from fftree.sources.convert import Conversion
from fftree.sources.files import SourceError
from fftree.sources.plan import ColumnPlan
from fftree.warehouse import overlap_checks
from fftree.warehouse.counts import recount
from fftree.warehouse.database import Database
from fftree.warehouse.loss_guard import LossGuard
from fftree.warehouse.pending import Pending, SetAside, Survey, survey
from fftree.warehouse.shared_rows import share_repeated_rows
from fftree.warehouse.staging import now, stage
from fftree.warehouse.version_resolution import (
    Refusal,
    Snapshot,
    has_new_rules,
    known_snapshots,
    live_snapshots,
    resolve,
)
from fftree.wording import counted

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
    """One run's load, with the state of the warehouse before it."""

    database: Database
    plan: ColumnPlan
    known: Sequence[Snapshot]
    last_change: int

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
                    self._note(failures)
                    found.remember(self.database)
                break
            except Refusal as refusal:
                fresh = {
                    n: cause
                    for n, cause in refusal.causes.items()
                    if n in pending and n not in causes
                }
                if not fresh:
                    raise unresolved(refusal, self.known) from None
                causes |= fresh
        # After the commit, so that a first snapshot that is set aside can be confirmed.
        self._refuse_empty(read, failures, has_files=bool(read or found.unchanged))
        names = tuple(pending[number].file.name for number in read)
        known_at = self.database.state["last_change"]
        return _account(names, list(read.values()), found, failures, known_at)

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
        if read:
            overlap_checks.join_lineages(database, {n: pending[n] for n in read}, self.known)
            share_repeated_rows(database, min(read))
            live = live_snapshots(database, change)
            overlap_checks.refuse_double_counts(database, live, change)
            overlap_checks.refuse_mixed_shares(database, read, change)
            overlap_checks.refuse_surplus_groups(database, read, change)
            overlap_checks.absorb(database, live, change)
            resolution = resolve(database, change, self.known)
            retired = was_live.union(read) - resolution.live
            LossGuard(database, change, pending, read).refuse_losses(retired, resolution.contested)
        elif was_live and has_new_rules(database):
            resolve(database, change, self.known)
        else:
            recount(database, self.last_change)
        return read

    def _refuse_empty(
        self, read: Mapping[int, Conversion], failures: list[SetAside], has_files: bool
    ) -> None:
        if any(each["row_count"] for each in self.known) or any(
            each.tally.rows for each in read.values()
        ):
            return
        if failures:
            more = [f"and {len(failures) - 10:,} more"] if len(failures) > 10 else []
            raise DataError("\n".join([each.cause for each in failures[:10]] + more))
        source = self.plan.config.source
        if has_files:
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


def ingest(database: Database, confirmed: Snapshot | None = None) -> Ingest:
    """`confirmed` is a snapshot that is set aside, and is to pass the guard against loss."""
    plan, last_change = ColumnPlan(database.config), database.state["last_change"]
    connector, known = connector_for(database.config), known_snapshots(database, last_change)
    with ExitStack() as delivery:
        files, failures = [], []
        try:
            files = delivery.enter_context(connector.deliver(database.folder))
        except SourceError as error:
            failures.append(SetAside("source.path", "", 0, str(error)))
        found = survey(database, plan, files, known, connector.is_pull)
        found.failures += failures
        for position, each in enumerate(found.pending):
            # A file must still be the one that was judged. No two pulls are the same.
            if confirmed and each.file.name == confirmed["name"]:
                is_confirmed = each.is_pull or each.sha256 == confirmed["sha256"]
                found.pending[position] = replace(each, is_confirmed=is_confirmed)
        return Load(database, plan, known, last_change).run(found)


def unresolved(refusal: Refusal, known: Sequence[Snapshot]) -> DataError:
    """The error for a conflict between loaded snapshots that a newer one had been hiding."""
    number, cause = next(iter(refusal.causes.items()))
    name = next(each["name"] for each in known if each["snapshot"] == number)
    return DataError(
        f"This would bring back a conflict, so withdraw {name} first. In that file, {cause}"
    )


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
    excluded = sum(each.tally.excluded for each in read)
    decided = rows - excluded - rejected - ignored - updates
    counts = {
        "decided": decided,
        "ignored": ignored,
        "excluded": excluded,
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
        excluded=excluded,
        rejected=rejected,
        updates=updates,
        known_at=known_at,
        summary="; ".join(parts) + ".",
    )
