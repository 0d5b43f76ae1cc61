"""The stored results of jobs, as JSON. A slot holds those that take one another's place."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from fftree.warehouse.database import Database


def read_results(database: Database, keys: Sequence[str]) -> dict[str, str]:
    stored = database.arrow("history/stored_results", frames={"wanted": _keys(keys)})
    return dict(zip(stored["key"].to_pylist(), stored["value"].to_pylist(), strict=True))


def store_results(
    database: Database, slots: Mapping[str, str], results: Mapping[str, str], build: str
) -> None:
    """`slots` has the fresh keys and `results` all that are wanted. Keys start with `build`."""
    values = [results[key] for key in slots]
    fresh = pa.table({"slot": list(slots.values()), "key": list(slots), "value": values})
    frames = {"wanted": _keys(list(results)), "fresh": fresh}
    with database.transaction():
        database.arrow("history/store_results", {"build": build}, frames)


def _keys(keys: Sequence[str]) -> pa.Table:
    return pa.table({"key": pa.array(keys, pa.string())})
