"""The tables of findings and of their acknowledgements, as lines of plain values."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import pandas as pd

from fftree.warehouse.database import Database

Line = dict[Any, Any]


def read_findings(database: Database) -> list[Line]:
    return _lines(database.run("findings/read"))


def read_acknowledgements(database: Database) -> list[Line]:
    """Oldest first, with their private notes."""
    return _lines(database.run("findings/acknowledgements"))


def write_findings(database: Database, lines: Sequence[Line], lapsed: Mapping[str, date]) -> None:
    """`lines` take the place of all on record. `lapsed` ends the acknowledgements of some."""
    if not lines:
        return
    with database.transaction():
        database.run("findings/clear")
        database.run("findings/write", frames={"entries": pd.DataFrame(lines)})
        for finding_id, day in lapsed.items():
            database.run("findings/lapse", {"finding_id": finding_id, "lapsed_on": day})


def add_acknowledgement(database: Database, **fields: object) -> None:
    database.run("findings/acknowledge", fields)


def _lines(table: pd.DataFrame) -> list[Line]:
    dates = {
        str(name): column.dt.date.astype(object).where(column.notna(), None)
        for name, column in table.select_dtypes("datetime").items()
    }
    return table.assign(**dates).to_dict("records")
