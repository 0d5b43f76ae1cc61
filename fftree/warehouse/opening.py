"""Opens a monitor's warehouse, and brings its schema up to date."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date
from importlib.resources import files
from pathlib import Path

from fftree.config import MonitorConfig
from fftree.errors import ConfigError, FFTreeError
from fftree.results.loading import Ingest
from fftree.scope import Filters
from fftree.warehouse.database import Database, connect
from fftree.warehouse.history import History
from fftree.warehouse.lock import Turn, take_turn

FILE_NAME = "warehouse.duckdb"


class Warehouse(Database):
    def ingest(self) -> Ingest:
        """Load what is new or has changed in the source, all in one transaction."""
        from fftree.warehouse.ingest import ingest

        with self._turn.writing:
            return ingest(self)

    def withdraw(self, snapshot: str) -> None:
        """Take a snapshot, given by its name or the start of its SHA-256, out of the count."""
        from fftree.warehouse.withdrawal import withdraw

        withdraw(self, snapshot)

    def history(
        self,
        as_of: date | None = None,
        *,
        where: Filters | None = None,
        known_at: int | None = None,
    ) -> History:
        return History(self, as_of, where or {}, known_at)


@contextmanager
def open_warehouse(config: MonitorConfig, stand_in: Path | None = None) -> Iterator[Warehouse]:
    """`stand_in` is a folder to use in the workspace's place, for a trial."""
    with take_turn(config.model_copy(update={"workspace": stand_in or config.workspace})) as turn:
        path = turn.folder / FILE_NAME
        with turn.writing:
            if not path.exists():
                _create(path, config, turn)
        with closing(connect(path, config.source.wait_seconds)) as connection:
            warehouse = Warehouse(config, connection, turn)
            state = warehouse.state
            if state["name"] != config.name:
                raise ConfigError(
                    f"The workspace {config.workspace} belongs to the monitor {state['name']!r}, "
                    f"not {config.name!r}. Give this monitor a `workspace` of its own, or restore "
                    "its name."
                )
            _migrate(warehouse, state["schema_version"])
            yield warehouse


def _create(path: Path, config: MonitorConfig, turn: Turn) -> None:
    """Build it under another name, so that a crash leaves no half-made warehouse."""
    draft = path.with_suffix(".new")
    for leftover in path.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    with suppress(PermissionError):  # The folder may be another user's; the file is still private.
        path.parent.chmod(0o700)
    with closing(connect(draft, 0)) as connection:
        draft.chmod(0o600)
        database = Database(config, connection, turn)
        _migrate(database, 0)
        database.arrow("warehouse/checkpoint")
    draft.replace(path)


def _migrate(database: Database, version: int) -> None:
    """Version N is the folder sql/migrations/N, whose files run in the order of their names."""
    folders = sorted((files("fftree.sql") / "migrations").iterdir(), key=str)
    if version > len(folders):
        raise FFTreeError(
            f"The workspace {database.config.workspace} was written by a newer fftree. "
            "Upgrade fftree."
        )
    for folder in folders[version:]:
        with database.transaction():
            for name in sorted(file.name.removesuffix(".sql") for file in folder.iterdir()):
                database.arrow(f"migrations/{folder.name}/{name}")
            if int(folder.name) == 1:
                database.arrow("warehouse/claim", {"name": database.config.name})
            database.set_state(schema_version=int(folder.name))
