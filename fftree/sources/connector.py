"""What the warehouse needs of a source. A new kind of source is one class and one line here."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from fftree.config import MonitorConfig
from fftree.sources.files import File, FileConnector
from fftree.sources.postgres import PostgresConnector


class Connector(Protocol):
    @property
    def is_pull(self) -> bool:
        """Whether it delivers one file with all the rows that the source holds today."""

    def deliver(self, scratch: Path) -> AbstractContextManager[list[File]]:
        """The source's snapshots, readable while the context lasts. `scratch` is a private folder.

        Raises SourceError where the source is absent, which leaves the loaded history usable.
        """


def connector_for(config: MonitorConfig) -> Connector:
    return PostgresConnector(config) if config.source.query else FileConnector(config)
