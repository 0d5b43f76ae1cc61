"""Accounts for every snapshot and every row."""

import pandas as pd
import pyarrow as pa

from fftree.config import MonitorConfig
from fftree.config.codes import column_key
from fftree.results.loading import Failure, Quality
from fftree.sources.convert import REASONS
from fftree.sources.plan import ColumnPlan
from fftree.warehouse import values
from fftree.warehouse.catalog import Catalog
from fftree.warehouse.counts import decision_keys
from fftree.warehouse.database import Database

_COUNTS = ["rows", "decided", "ignored", "rejected", "superseded", "updates"]
_SHOWN = [
    "name",
    "sha256",
    "bytes",
    "loaded_at",
    "state",
    "cause",
    "first_day",
    "last_day",
    *_COUNTS,
]


def quality(database: Database, catalog: Catalog, known_at: int) -> Quality:
    config, at = database.config, {"known_at": known_at}
    forms = catalog.stored(values.forms(config.attribute_columns.values()))
    rejected = database.arrow(
        "history/rejected", {**at, "columns": ["snapshot", "rejected", *forms]}
    )
    rejected = catalog.decode(rejected)
    snapshots = _snapshots(database, rejected, known_at)
    aside = database.run("staging/set_aside", at).rename(columns={"noted_at": "loaded_at"})
    shown = snapshots[_SHOWN]
    if len(aside):
        shown = pd.concat([shown, aside.assign(state="set_aside", **dict.fromkeys(_COUNTS, 0))])
    reasons = rejected["rejected"].to_pandas().map(REASONS).value_counts().sort_index()
    by_group = [
        (attribute, group, rows)
        for attribute in (values.label_attributes(config) if len(rejected) else ())
        for group, rows in catalog.groups(rejected, attribute).value_counts().items()
    ]
    return Quality(
        snapshots=shown.reset_index(drop=True),
        rejected=reasons.rename_axis("reason").reset_index(name="rows"),
        rejected_by_group=pd.DataFrame(by_group, columns=["attribute", "group", "rows"]),
        unreadable=_unreadable(config, catalog),
        unavailable=_unavailable(config, snapshots),
        failures=tuple(map(Failure, aside["name"], aside["cause"])),
    )


def _snapshots(database: Database, rejected: pa.Table, known_at: int) -> pd.DataFrame:
    parameters = {"known_at": known_at, **decision_keys(database.config)}
    snapshots = database.run("staging/snapshots", parameters).set_index("snapshot")
    current = database.run("history/accounts", parameters).set_index("snapshot")
    current = current.reindex(snapshots.index, fill_value=0)
    kept_aside = (
        rejected["snapshot"].to_pandas().value_counts().reindex(snapshots.index, fill_value=0)
    )
    rows, is_live, is_withdrawn = (
        snapshots["row_count"],
        snapshots["is_live"],
        snapshots["is_withdrawn"],
    )
    updates = (rows - kept_aside) * (snapshots["is_outcomes"] & is_live)
    return snapshots.join(current).assign(
        state=is_live.map({True: "loaded", False: "replaced"}).mask(is_withdrawn, "withdrawn"),
        cause=is_withdrawn.map({True: "withdrawn on request", False: ""}),
        rows=rows,
        rejected=kept_aside,
        updates=updates,
        superseded=rows - current.sum(axis=1) - kept_aside - updates,
    )


def _unreadable(config: MonitorConfig, catalog: Catalog) -> pd.DataFrame:
    modelled = set(map(column_key, config.columns.features + config.columns.controls))
    found = []
    for key, column in ColumnPlan(config).stored.items():
        is_numeric = column.needs_numbers and (key not in modelled or catalog.is_numeric(key))
        if is_numeric and (cells := catalog.unreadable(key)):
            last_day = max(filter(None, (each.last_day for each in cells)), default=None)
            found.append((column.name, sum(each.cells for each in cells), last_day))
    table = pd.DataFrame(found, columns=["column", "cells", "last_day"])
    return table.astype({"cells": "int64", "last_day": "datetime64[us]"})


def _unavailable(config: MonitorConfig, snapshots: pd.DataFrame) -> pd.DataFrame:
    columns = {key: column.name for key, column in ColumnPlan(config).stored.items()}
    present = snapshots["column_keys"].map(frozenset)
    if config.outcome:
        key = column_key(config.outcome.column)
        # With ids, any snapshot can bring the outcomes of all the others.
        if not any(key in keys for keys in present[snapshots["is_live"] & snapshots["has_ids"]]):
            columns[key] = config.outcome.column
    is_counted = snapshots["decided"] > 0
    everywhere = frozenset(columns).intersection(*present[is_counted].unique())
    lacking = {
        name: snapshots[is_counted & present.map(frozenset([key]).isdisjoint)]
        for key, name in columns.items()
        if key not in everywhere
    }
    found = [
        (name, rows["first_day"].min(), rows["last_day"].max(), rows["decided"].sum())
        for name, rows in lacking.items()
    ]
    table = pd.DataFrame(found, columns=["column", "first_day", "last_day", "rows"])
    return table.astype(
        {"first_day": "datetime64[us]", "last_day": "datetime64[us]", "rows": "int64"}
    )
