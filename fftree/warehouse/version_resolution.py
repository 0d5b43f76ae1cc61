"""Works out which versions count after snapshots have come or gone."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa

from fftree.config import MonitorConfig
from fftree.warehouse.counts import recount
from fftree.warehouse.database import Database

Snapshot = dict[str, Any]  # a row of sql/staging/snapshots.sql


class Refusal(Exception):
    """Snapshots that cannot stand beside the others, each with its cause."""

    def __init__(self, causes: dict[int, str]) -> None:
        self.causes = causes


def known_snapshots(database: Database, known_at: int) -> list[Snapshot]:
    snapshots = database.arrow("staging/snapshots", {"known_at": known_at})
    return list(
        snapshots.drop_columns(["column_keys", "loaded_at", "first_day", "reported_on"]).to_pylist()
    )


def live_snapshots(database: Database, known_at: int) -> pa.Table:
    snapshots = database.arrow("staging/snapshots", {"known_at": known_at})
    return snapshots.filter(snapshots["is_live"])


def mode_of(config: MonitorConfig) -> str:
    """A query without ids is pulled by whole days, which replace the days pulled before."""
    if config.source.query:
        return "increment" if config.columns.id else "full"
    return config.source.mode or "unset"


def settle(database: Database, change: int, changed: Collection[int], is_all: bool) -> None:
    """Revise the versions that `changed` snapshots bear on, or all, and recount their days."""
    parameters = {"change": change, "is_all": is_all, "is_full": mode_of(database.config) == "full"}
    frames = {"changed": pa.table({"snapshot": pa.array(list(changed), pa.int32())})}
    # Sorting finds the ids with several versions in a tenth of the time that grouping takes.
    keys = np.sort(database.arrow("staging/live", parameters, frames)["key"].to_numpy())
    frames["shared"] = pa.table({"key": keys[1:][keys[1:] == keys[:-1]]})
    if database.arrow("staging/contested", parameters, frames)["applications"][0].as_py():
        database.arrow("staging/claims")
        _refuse_conflicts(database, change)
        database.arrow("staging/revise", parameters)
    recount(
        database,
        change,
        database.arrow("staging/changed_days", parameters, frames)["day"].to_pylist(),
    )
    database.set_state(last_change=change, mode=mode_of(database.config))


def _refuse_conflicts(database: Database, change: int) -> None:
    conflicts = database.arrow("checks/conflicts").to_pylist()
    if not conflicts:
        return
    names = {each["snapshot"]: each["name"] for each in known_snapshots(database, change)}
    causes = {}
    for conflict in conflicts:
        ends = [
            (conflict["snapshot"], conflict["line"]),
            (conflict["other"], conflict["other_line"]),
        ]
        for (snapshot, line), (other, other_line) in (ends[::-1], ends):
            there, fix = f" of {names[other]}", "give the files different dates in their names"
            if other == snapshot:
                there, fix = "", "keep one row per id"
            causes[snapshot] = (
                f"line {line} and line {other_line}{there} are different versions of one id, and "
                f"nothing says which is newer (ids like this: {conflict['applications']:,}). "
                f"Set columns.updated_at, or {fix}."
            )
    raise Refusal(causes)
