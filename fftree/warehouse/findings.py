"""The ledger of findings and their acknowledgements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pandas as pd

from fftree.findings.finding import Finding
from fftree.findings.ledger import Acknowledgement, Entry

if TYPE_CHECKING:
    from fftree.warehouse import Warehouse


def read_ledger(warehouse: Warehouse) -> list[Entry]:
    noted = {
        line.pop("finding_id"): Acknowledgement(*line.values())
        for line in _lines(warehouse.run("findings/latest_acknowledgements"))
    }
    entries = []
    for line in _lines(warehouse.run("findings/read")):
        key, reported_at, opened_in = (
            line.pop(name) for name in ("id", "reported_at", "opened_in")
        )
        entries.append(Entry(key, Finding(**line), reported_at, opened_in, noted.get(key)))
    return entries


def write_ledger(warehouse: Warehouse, entries: Sequence[Entry]) -> None:
    if not entries:
        return
    table = pd.DataFrame(
        asdict(entry.finding)
        | {"id": entry.id, "reported_at": entry.reported_at, "opened_in": entry.opened_in}
        for entry in entries
    )
    with warehouse.transaction():
        warehouse.run("findings/clear")
        warehouse.run("findings/write", frames={"entries": table})
        for entry in entries:
            if entry.acknowledgement and entry.acknowledgement.lapsed_on:
                lapse = {"finding_id": entry.id, "lapsed_on": entry.acknowledgement.lapsed_on}
                warehouse.run("findings/lapse", parameters=lapse)


def add_acknowledgement(warehouse: Warehouse, finding_id: str, by: str, at: str, note: str) -> None:
    fields = {"finding_id": finding_id, "acknowledged_by": by, "acknowledged_at": at, "note": note}
    warehouse.run("findings/acknowledge", parameters=fields)


def _lines(table: pd.DataFrame) -> list[dict[Any, Any]]:
    dates = {
        str(name): column.dt.date.astype(object).where(column.notna(), None)
        for name, column in table.select_dtypes("datetime").items()
    }
    return table.assign(**dates).to_dict("records")
