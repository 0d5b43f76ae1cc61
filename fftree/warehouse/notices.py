"""The outbox: what each destination has been told, and what it has yet to accept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from fftree.warehouse.database import Database

FAILURE = "failure"  # the subject of a notice about a run; the others have a finding's id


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
            news = pd.DataFrame(notices).assign(rank=range(1, len(notices) + 1))
            self._run("queue", {"news": news})

    def pending(self, failures: bool = False) -> list[Notice]:
        """Either those about findings or those about failures, which are never sent together."""
        pending = self._run("pending", failures=failures)
        return [Notice(*row) for row in pending.itertuples(index=False)]

    def mark_delivered(self, failures: bool) -> None:
        self._run("mark_delivered", failures=failures)

    def _run(
        self, name: str, frames: dict[str, pd.DataFrame] | None = None, **flags: bool
    ) -> pd.DataFrame:
        parameters = {"destination": self.destination, **flags}
        return self.database.run(f"notices/{name}", parameters=parameters, frames=frames or {})
