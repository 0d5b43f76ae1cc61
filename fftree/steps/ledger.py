"""Keeps the ledger: the findings on record, and who has seen them."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, date, datetime
from difflib import get_close_matches

import pandas as pd

from fftree.errors import ConfigError
from fftree.findings.finding import Finding
from fftree.findings.ledger import (
    Acknowledgement,
    LedgerEntry,
    Recording,
    findings_table,
    reconcile,
)
from fftree.steps.context import RunContext
from fftree.warehouse import Warehouse
from fftree.warehouse import findings as tables


def enter_findings(context: RunContext, found: Sequence[Finding]) -> pd.DataFrame:
    """`found` under their lasting ids. The ledger takes them only where the scope records."""
    scope, recording = context.scope, None
    if scope.records:
        name = f"{scope.known_at} {scope.span.last} {date.today()}"
        recording = Recording(name, _clock(), scope.span.last)
    entries = reconcile(found, [] if scope.is_audit else _read(context.warehouse), recording)
    if recording:
        _write(context.warehouse, entries)
    return findings_table(entries, recording, context.history.references)


def acknowledge(warehouse: Warehouse, finding_id: str, by: str, note: str) -> None:
    if not by.strip():
        raise ConfigError("An acknowledgement needs the name of the person who gives it.")
    ledger = {entry.id: entry.finding for entry in _read(warehouse)}
    if finding_id not in ledger:
        nearest = get_close_matches(finding_id, ledger, n=1)
        hint = f"Did you mean {nearest[0]}?" if nearest else "Use an id from the latest report."
        raise ConfigError(f"No finding has the id {finding_id!r}. {hint}")
    if resolved_on := ledger[finding_id].resolved_on:
        raise ConfigError(
            f"Finding {finding_id} was resolved on {resolved_on}. Only an open one can be "
            "acknowledged: use an id from the latest report."
        )
    tables.add_acknowledgement(warehouse, finding_id, by.strip(), _clock(), note)


def _read(warehouse: Warehouse) -> list[LedgerEntry]:
    noted = tables.read_acknowledgements(warehouse)
    entries = []
    for line in tables.read_findings(warehouse):
        key, reported_at, opened_in = (
            line.pop(name) for name in ("id", "reported_at", "opened_in")
        )
        acknowledgement = Acknowledgement(*noted[key].values()) if key in noted else None
        entries.append(LedgerEntry(key, Finding(**line), reported_at, opened_in, acknowledgement))
    return entries


def _write(warehouse: Warehouse, entries: Sequence[LedgerEntry]) -> None:
    lines = [
        asdict(entry.finding)
        | {"id": entry.id, "reported_at": entry.reported_at, "opened_in": entry.opened_in}
        for entry in entries
    ]
    for line in lines:
        del line["parts"]
    lapsed = {
        entry.id: entry.acknowledgement.lapsed_on
        for entry in entries
        if entry.acknowledgement and entry.acknowledgement.lapsed_on
    }
    tables.write_findings(warehouse, lines, lapsed)


def _clock() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
