"""The outbox: what each destination has been told, and what it has yet to accept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from fftree.warehouse.database import Database


class Notice(NamedTuple):
    subject: str
    state: str
    message: str


@dataclass(frozen=True)
class Outbox:
    database: Database
    destination: str

    def states(self) -> dict[str, str]:
        """The state in which each subject was last queued."""
        latest = self._run("latest_states")
        return dict(zip(latest["subject"], latest["state"], strict=True))

    def queue(self, notices: Sequence[Notice]) -> None:
        if notices:
            self._run("queue", news=pd.DataFrame(notices).assign(rank=range(1, len(notices) + 1)))

    def pending(self) -> list[Notice]:
        return [Notice(*row) for row in self._run("pending").itertuples(index=False)]

    def mark_delivered(self) -> None:
        self._run("mark_delivered")

    def _run(self, name: str, **frames: pd.DataFrame) -> pd.DataFrame:
        parameters = {"destination": self.destination}
        return self.database.run(f"notices/{name}", parameters=parameters, frames=frames)
