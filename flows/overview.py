"""Keeps the summary of the served monitors current."""

import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from fftree.config import MonitorConfig
from fftree.report.site import INDEX, Site
from fftree.report.summary import write_summary

from .console import complain, describe, say

_POLL_SECONDS = 2
_REFRESH_SECONDS = 3600  # findings fall overdue and runs are missed while no file changes


class Overview:
    """It watches the reports, so it also follows runs that were started by other means."""

    def __init__(
        self, monitors: Sequence[Path], configs: Iterable[MonitorConfig], output: Path | None
    ) -> None:
        self._monitors, self._output = monitors, output
        self._indexes = [Site(config).folder / INDEX for config in configs]

    def start(self) -> None:
        seen = self._state()
        if page := self._write():
            say(f"Summary: {page}")
        threading.Thread(target=self._follow, args=(seen,), daemon=True).start()

    def _follow(self, seen: list[float]) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            if (state := self._state()) != seen:
                seen = state
                self._write()

    def _state(self) -> list[float]:
        state = [time.time() // _REFRESH_SECONDS]
        for index in self._indexes:
            with suppress(OSError):
                state.append(index.stat().st_mtime)
        return state

    def _write(self) -> Path | None:
        try:
            return write_summary(self._monitors, output=self._output).page
        except Exception as error:  # the monitors matter more than their summary
            complain(f"The summary could not be written. {describe(error)}")
            return None
