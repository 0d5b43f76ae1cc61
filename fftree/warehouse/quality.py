"""Accounts for every snapshot and every row."""

from datetime import date
from typing import Any

import pandas as pd

from fftree.config import MonitorConfig
from fftree.config.codes import column_key
from fftree.config.data import MATCHES
from fftree.results.loading import MATCH_COUNTS, ROW_FATES, Failure, Quality
from fftree.sources.convert import REASONS
from fftree.sources.plan import ColumnPlan
from fftree.warehouse import values
from fftree.warehouse.catalog import Catalog
from fftree.warehouse.counts import decision_keys, excluded_keys
from fftree.warehouse.database import Database

_COUNTS = ["rows", *ROW_FATES]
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


def quality(database: Database, catalog: Catalog, known_at: int, stray_days: list[date]) -> Quality:
    config = database.config
    at = {"known_at": known_at, "excluded": excluded_keys(config), **decision_keys(config)}
    forms = catalog.stored(values.forms(config.attribute_columns.values()))
    rejected = database.arrow("history/rejected", {**at, "columns": ["rejected", *forms]})
    rejected = catalog.decode(rejected)
    snapshots = _snapshots(database, at)
    omitted = 0
    if config.columns.id and not config.source.mode:
        omitted = database.arrow("history/omitted", at)["decisions"][0].as_py()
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
    unused = _unused(config, snapshots)
    return Quality(
        snapshots=shown.reset_index(drop=True),
        rejected=reasons.rename_axis("reason").reset_index(name="rows"),
        rejected_by_group=pd.DataFrame(by_group, columns=["attribute", "group", "rows"]),
        unreadable=_unreadable(config, catalog),
        strays=catalog.stray_cells(),
        stray_dates=catalog.lines_on(stray_days),
        unavailable=_unavailable(config, snapshots, unused),
        failures=tuple(map(Failure, aside["name"], aside["cause"])),
        omitted=omitted,
        unused=frozenset(
            name
            for name, each in config.all_measures.items()
            if column_key(each.stored_column) in unused
        ),
    )


def match_counts(config: MonitorConfig, daily: pd.DataFrame) -> pd.DataFrame:
    """From rows of the table `daily_counts`."""
    rows = []
    for name in config.match_columns:
        own = daily[daily["attribute"] == name]
        people = (own["approved"] + own["denied"]).groupby(own["group_key"]).sum()
        counts, total = people.reindex(MATCHES, fill_value=0), people.sum()
        matched = counts["matched"] + counts["without_first_name"]
        row = {"attribute": name, "method": config.sensitive[name].method, "people": total}
        row |= {"matched_share": matched / total, "unmatched": total - matched}
        rows.append(row | {match: counts[match] for match in MATCHES})
    return MATCH_COUNTS.table(rows)


def _snapshots(database: Database, parameters: dict[str, Any]) -> pd.DataFrame:
    snapshots = database.run("staging/snapshots", parameters).set_index("snapshot")
    fates = database.run("history/accounts", parameters).set_index("snapshot")
    fates = fates.reindex(snapshots.index, fill_value=0)
    is_withdrawn = snapshots["is_withdrawn"]
    state = snapshots["is_live"].map({True: "loaded", False: "replaced"})
    cause = snapshots["is_confirmed"].map({True: "confirmed on request", False: ""})
    return snapshots.join(fates).assign(
        state=state.mask(is_withdrawn, "withdrawn"),
        cause=cause.mask(is_withdrawn, "withdrawn on request"),
        rows=snapshots["row_count"],
        superseded=snapshots["row_count"] - fates.sum(axis=1),
    )


def _unreadable(config: MonitorConfig, catalog: Catalog) -> pd.DataFrame:
    modelled = set(map(column_key, config.columns.features + config.all_controls))
    found = []
    for key, column in ColumnPlan(config).stored.items():
        is_numeric = column.needs_numbers and (key not in modelled or catalog.is_numeric(key))
        if is_numeric and (cells := catalog.unreadable(key)):
            last_day = max(filter(None, (each.last_day for each in cells)), default=None)
            found.append((column.name, sum(each.cells for each in cells), last_day))
    table = pd.DataFrame(found, columns=["column", "cells", "last_day"])
    return table.astype({"cells": "int64", "last_day": "datetime64[us]"})


def _unused(config: MonitorConfig, snapshots: pd.DataFrame) -> set[str]:
    """The keys of the optional reasons and measures that the feed never had, as presets name."""
    measured = (each.stored_column for each in config.all_measures.values())
    keys = set(map(column_key, (*config.columns.reasons, *measured)))
    keys &= set(map(column_key, config.columns.optional))
    return keys.difference(*snapshots["column_keys"][snapshots["decided"] > 0])


def _unavailable(config: MonitorConfig, snapshots: pd.DataFrame, unused: set[str]) -> pd.DataFrame:
    columns = {key: column.name for key, column in ColumnPlan(config).stored.items()}
    columns |= {column_key(name): name for name in config.source.where}
    for name in config.match_columns.values():
        del columns[column_key(name)]  # It comes and goes with the estimate.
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
        if key not in everywhere and key not in unused
    }
    found = [
        (name, rows["first_day"].min(), rows["last_day"].max(), rows["decided"].sum())
        for name, rows in lacking.items()
    ]
    table = pd.DataFrame(found, columns=["column", "first_day", "last_day", "rows"])
    return table.astype(
        {"first_day": "datetime64[us]", "last_day": "datetime64[us]", "rows": "int64"}
    )
