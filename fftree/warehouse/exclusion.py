"""Applies decision.excluded and source.where to rows that were stored before these were set.

A source that is still there is read again instead. Earlier changes keep their rows either way.
"""

import json

import numpy as np

from fftree.config import MonitorConfig
from fftree.config.codes import fold
from fftree.sources.plan import ColumnPlan
from fftree.warehouse import values
from fftree.warehouse.database import Database
from fftree.warehouse.string_dictionary import Decoder


def exclusion_rules(config: MonitorConfig) -> str:
    """Differs whenever the excluded rows would; empty where there are none."""
    plan = ColumnPlan(config)
    rules = [plan.excluded, plan.where]
    return json.dumps(rules, sort_keys=True, default=sorted) if any(rules) else ""


def exclude_stored_rows(database: Database, change: int, snapshots: list[int]) -> None:
    """`snapshots` are all that are known."""
    plan = ColumnPlan(database.config)
    parameters = {"change": change, "excluded": list(plan.excluded), "reading": plan.signature}
    database.arrow("staging/release_absorbed", {**parameters, "snapshots": snapshots})
    forms = [name for name in values.forms(plan.where) if name in database.stored_columns()]
    columns = ["row_id", "key", "day", "decision", *forms]
    rows = database.arrow("staging/outdated_rows", {**parameters, "columns": columns})
    rows = Decoder(database).decode(rows)
    index, codes = values.encoded(rows["decision"])
    is_excluded = np.array([code in plan.excluded for code in codes], bool)[index]
    for column, choices in plan.where.items():
        # A row that was stored without the column stays, and the report names the column.
        labels = values.relabelled(values.stored_labels(rows, column), fold)
        is_excluded |= ~labels.isin(["", *choices])
    unwanted = rows.select(["row_id", "key", "day"]).filter(is_excluded)
    database.arrow("staging/exclude", parameters, {"unwanted": unwanted})
