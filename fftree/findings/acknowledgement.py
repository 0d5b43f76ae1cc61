"""What someone has said of a finding, and for how long it stands."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

import pandas as pd

from fftree.wording import day_name

Disposition = Literal["justified", "remediating"]
DISPOSITIONS = {"": "Acknowledged", "justified": "Justified", "remediating": "Being remedied"}


@dataclass(frozen=True)
class Acknowledgement:
    """`severity` is how bad the gap was at the time, in `metric`.

    It has no private note: that stays in the warehouse, so no result can carry it.
    """

    by: str
    at: str
    note: str
    metric: str
    severity: float
    lapsed_on: date | None = None
    disposition: str = ""
    until: date | None = None  # the last day on which it stands

    def lapse_reason(self, is_gap: bool) -> str:
        if not self.lapsed_on:
            return ""
        if self.until and self.lapsed_on > self.until:
            return f"Its date, {day_name(self.until)}, has passed."
        return "The gap has widened since." if is_gap else "The fault has spread since."

    def line(self, is_gap: bool) -> str:
        given = day_name(date.fromisoformat(self.at[:10]))
        until = f", until {day_name(self.until)}" if self.until else ""
        words = f"{DISPOSITIONS[self.disposition]}{until} ({self.by}, {given}): “{self.note}”"
        if self.lapsed_on:
            words += f" Lapsed. {self.lapse_reason(is_gap)}"
        return " ".join(words.split())


def is_justified(findings: pd.DataFrame) -> "pd.Series[bool]":
    return (findings["acknowledged_as"] == "justified") & (findings["lapsed_on"] == "")
