"""Ends a run that hangs, once it has told of it."""

import os
import threading
from contextvars import copy_context
from typing import Self

from prefect.client.orchestration import get_client
from prefect.runtime import flow_run
from prefect.states import Failed

from fftree.errors import FFTreeError

from .run_log import RunLog

# Telling of it may hang on the same disk or server. This allows each of a few messages its limit.
_GRACE_SECONDS = 120


class TimeLimitReached(FFTreeError):
    """A run took longer than schedule.timeout_seconds."""


class TimeLimit:
    """Prefect's own timeout is an exception, which a call stuck in a driver or on a network drive
    never meets. So this watches from another thread, and ends the process."""

    def __init__(self, log: RunLog, seconds: float) -> None:
        self._log, self.seconds = log, seconds

    def __enter__(self) -> Self:
        self._timer = threading.Timer(self.seconds, copy_context().run, [self._expire])
        self._timer.daemon = True
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._timer.join()

    def restart(self) -> None:
        self.__exit__()
        self.__enter__()

    def _expire(self) -> None:
        threading.Timer(_GRACE_SECONDS, os._exit, [1]).start()
        try:
            self._log.fail(
                TimeLimitReached(
                    f"{self._log.stage} had not ended after {self.seconds:g} s, so the run was "
                    "stopped. Check what it waits for, or raise schedule.timeout_seconds."
                )
            )
            # Prefect would otherwise take it for a crash, which is told a second time.
            with get_client(sync_client=True) as client:
                client.set_flow_run_state(flow_run.id, Failed(message=self._log.public_failure()))
        finally:
            os._exit(1)
