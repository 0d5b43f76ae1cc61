"""Takes a bad snapshot out of the count. Its rows stay, so that earlier runs can be reproduced."""

from collections.abc import Sequence

from fftree.config.problems import nearest
from fftree.errors import ConfigError
from fftree.warehouse.database import Database
from fftree.warehouse.ingest import unresolved
from fftree.warehouse.staging import add_snapshots, blank_snapshot
from fftree.warehouse.version_resolution import Refusal, Snapshot, known_snapshots, resolve

_SHORTEST_HASH = 8


def withdraw(database: Database, wanted: str) -> None:
    with database.transaction():
        change = database.state["last_change"] + 1
        known = known_snapshots(database, change)
        aside = database.arrow("staging/set_aside", {"known_at": change}).to_pylist()
        # Of a file's versions the newest is meant, which may be one that was set aside.
        target = find_snapshot(wanted, [*known, *(each for each in aside if each["sha256"])])
        if target.get("is_withdrawn"):
            return
        name, sha256 = target["name"], target["sha256"]
        if "snapshot" not in target:
            number = max((each["snapshot"] for each in known), default=0) + 1
            add_snapshots(database, [blank_snapshot(number, name, sha256, target["bytes"], change)])
        database.arrow("staging/withdraw", {"change": change, "name": name, "sha256": sha256})
        try:
            resolve(database, change, known)
        except Refusal as refusal:
            raise unresolved(refusal, known) from None


def find_snapshot(wanted: str, snapshots: Sequence[Snapshot]) -> Snapshot:
    """The last of `snapshots` with that name or path, or whose SHA-256 starts so."""
    path = wanted.replace("\\", "/")
    for matches in (
        [each for each in snapshots if each["name"] == path],
        [each for each in snapshots if path.endswith(f"/{each['name']}")],
        [
            each
            for each in snapshots
            if len(wanted) >= _SHORTEST_HASH and each["sha256"].startswith(wanted)
        ],
    ):
        if matches:
            return max(reversed(matches), key=lambda each: len(each["name"]))
    names = [each["name"] for each in reversed(snapshots)]
    hint = nearest(wanted, names) if names else "Nothing is loaded yet."
    raise ConfigError(f"There is no snapshot {wanted!r}. {hint}")
