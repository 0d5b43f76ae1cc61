"""Works out which versions count after snapshots have come or gone."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fftree.config import MonitorConfig
from fftree.sources.connector import connector_for
from fftree.warehouse.counts import recount
from fftree.warehouse.database import Database
from fftree.warehouse.exclusion import exclude_stored_rows, exclusion_rules

Snapshot = dict[str, Any]  # a row of sql/staging/snapshots.sql


class Refusal(Exception):
    """Snapshots that cannot be loaded beside the others, each with its cause."""

    def __init__(self, causes: dict[int, str]) -> None:
        self.causes = causes


class Resolution(NamedTuple):
    live: set[int]  # the snapshots that count after the change
    contested: int  # applications with rival versions


def known_snapshots(database: Database, known_at: int) -> list[Snapshot]:
    snapshots = database.arrow("staging/snapshots", {"known_at": known_at})
    return list(
        snapshots.drop_columns(["column_keys", "loaded_at", "first_day", "reported_on"]).to_pylist()
    )


def live_snapshots(database: Database, known_at: int) -> pa.Table:
    snapshots = database.arrow("staging/snapshots", {"known_at": known_at})
    return snapshots.filter(snapshots["is_live"])


def mode_of(config: MonitorConfig) -> str:
    """A pull without ids replaces the days that it covers, also those that came from files."""
    if connector_for(config).is_pull:
        return "increment" if config.columns.id else "full"
    return config.source.mode or "unset"


def has_new_rules(database: Database) -> bool:
    """Whether the configuration would resolve the stored versions otherwise than it last did."""
    state, config = database.state, database.config
    has_new_mode = (state["mode"] == "full") != (mode_of(config) == "full")
    return bool(has_new_mode or state["exclusions"] != exclusion_rules(config))


def resolve(database: Database, change: int, known: Sequence[Snapshot]) -> Resolution:
    """Revise the versions and daily counts for `change`. `known` are the snapshots before it."""
    config, exclusions = database.config, exclusion_rules(database.config)
    was_live = {each["snapshot"] for each in known if each["is_live"]}
    live = _live_numbers(database, change)
    is_revived = any(each["snapshot"] in live and not each["is_live"] for each in known)
    is_all = not was_live or has_new_rules(database) or (is_revived and bool(exclusions))
    if is_all and known and (exclusions or database.state["exclusions"]):
        exclude_stored_rows(database, change, [each["snapshot"] for each in known])
        live = _live_numbers(database, change)
    parameters = {
        "change": change,
        "changed": [] if is_all else list(was_live ^ live),
        "is_all": is_all,
        "is_full": mode_of(config) == "full",
        "has_dates": bool(config.columns.date),
    }
    # Sorting finds the ids with several versions in a tenth of the time that grouping takes.
    keys = np.sort(database.arrow("staging/live", parameters)["key"].to_numpy())
    frames = {"shared": pa.table({"key": keys[1:][keys[1:] == keys[:-1]]})}
    contested = database.arrow("staging/contested", parameters, frames)["applications"][0].as_py()
    if contested:
        database.arrow("staging/claims", parameters)
        _refuse_conflicts(database, change)
        database.arrow("staging/revise", parameters)
    days = None if is_all else database.arrow("staging/changed_days", parameters)["day"].to_pylist()
    recount(database, change, days)
    settings = {"mode": mode_of(config), "exclusions": exclusions}
    database.arrow("staging/finish_change", parameters | settings)
    return Resolution(live, contested)


def _live_numbers(database: Database, known_at: int) -> set[int]:
    return set(live_snapshots(database, known_at)["snapshot"].to_pylist())


def _refuse_conflicts(database: Database, change: int) -> None:
    conflicts = database.arrow("checks/conflicts").to_pylist()
    if not conflicts:
        return
    names = {each["snapshot"]: each["name"] for each in known_snapshots(database, change)}

    def place(row_id: int, seen_from: int) -> str:
        snapshot, line = divmod(row_id, 1 << 32)
        return f"line {line}" + ("" if snapshot == seen_from else f" of {names[snapshot]}")

    causes = {}
    for conflict in conflicts:
        one, other = conflict["row_id"], conflict["other_row_id"]
        fix = "give the files different dates in their names"
        if conflict["snapshot"] == conflict["other"]:
            fix = "keep one row per id"
        sides = {conflict["other"]: (other, one), conflict["snapshot"]: (one, other)}
        for snapshot, rows in sides.items():
            causes[snapshot] = (
                f"{' and '.join(place(row, snapshot) for row in rows)} are different versions of "
                "one id, and nothing says which is newer "
                f"(ids like this: {conflict['applications']:,}). Set columns.updated_at, or {fix}."
            )
    raise Refusal(causes)
