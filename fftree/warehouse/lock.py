"""One process at a time in a workspace."""

import os
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from fftree.config import MonitorConfig
from fftree.errors import FFTreeError

_FILE_NAME = ".lock"
_BRIEF = 5  # seconds


@dataclass
class Turn:
    """This process's hold on a workspace. Its threads share it, and write one at a time."""

    folder: Path
    lock: BaseFileLock
    counting: threading.Lock = field(default_factory=threading.Lock)
    writing: threading.RLock = field(default_factory=threading.RLock)
    # What one step has worked out and the next may use. It lasts only while the workspace is held.
    remembered: dict[Hashable, Any] = field(default_factory=dict)

    def acquire(self, seconds: float) -> None:
        # Another thread may be waiting for the file, with more patience than this one.
        if not self.counting.acquire(timeout=max(seconds, _BRIEF)):
            raise Timeout(self.lock.lock_file)
        try:
            self.lock.acquire(timeout=seconds)
        finally:
            self.counting.release()


_turns: dict[tuple[int, Path], Turn] = {}


def is_taken(config: MonitorConfig) -> bool:
    """Whether a run is in the workspace at this moment."""
    try:
        with FileLock(config.workspace / _FILE_NAME, timeout=0):
            return False
    except OSError as error:
        return isinstance(error, Timeout)


def impatient(config: MonitorConfig) -> MonitorConfig:
    """For telling of a run, which must not wait a second time for what made the run fail."""
    source, schedule = config.source, config.schedule
    return config.model_copy(
        update={
            "source": source.model_copy(update={"wait_seconds": min(source.wait_seconds, _BRIEF)}),
            "schedule": schedule.model_copy(
                update={"queue_seconds": min(schedule.queue_seconds, _BRIEF)}
            ),
        }
    )


@contextmanager
def take_turn(config: MonitorConfig) -> Iterator[Turn]:
    """Wait until no other process is in the workspace. A process that dies lets go by itself."""
    folder = config.workspace.resolve()
    lock = FileLock(folder / _FILE_NAME, thread_local=False)
    turn = _turns.setdefault((os.getpid(), folder), Turn(folder, lock))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        turn.acquire(config.schedule.queue_seconds)
    except Timeout:
        raise FFTreeError(
            f"Another run has held the workspace {folder} for {config.schedule.queue_seconds:g} s. "
            "Run again once it has ended, or raise schedule.queue_seconds."
        ) from None
    except OSError as error:
        raise FFTreeError(
            f"Cannot use the workspace {folder}: {error.strerror}. "
            "Set `workspace` to a folder that this user can write."
        ) from None
    try:
        yield turn
    finally:
        with turn.counting:
            turn.lock.release()
            if not turn.lock.is_locked:
                turn.remembered.clear()
