"""Loads a snapshot that was set aside for the decisions that it would cost."""

from fftree.errors import ConfigError, DataError
from fftree.results.loading import Ingest
from fftree.warehouse.database import Database
from fftree.warehouse.ingest import ingest
from fftree.warehouse.withdrawal import find_snapshot


def confirm(database: Database, wanted: str) -> Ingest:
    """`wanted` is the name of a snapshot that is set aside, or the start of its SHA-256."""
    with database.writing:
        now = {"known_at": database.state["last_change"]}
        if not (aside := database.arrow("staging/set_aside", now).to_pylist()):
            raise ConfigError("No snapshot is set aside, so there is nothing to confirm.")
        target = find_snapshot(wanted, aside)
        result = ingest(database, confirmed=target)
    for failure in result.failures:
        if failure.snapshot == target["name"]:
            raise DataError(f"It is still set aside. {failure.cause}")
    return result
