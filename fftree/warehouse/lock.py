"""One process at a time in a workspace."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import BaseFileLock, FileLock

from fftree.config import MonitorConfig
from fftree.errors import FFTreeError


@dataclass
class Turn:
    """This process's hold on a workspace. Its threads share it, and write one at a time."""

    folder: Path
    lock: BaseFileLock
    counting: threading.Lock = field(default_factory=threading.Lock)
    writing: threading.RLock = field(default_factory=threading.RLock)


_turns: dict[tuple[int, Path], Turn] = {}


@contextmanager
def take_turn(config: MonitorConfig) -> Iterator[Turn]:
    """Wait until no other process is in the workspace. A process that dies lets go by itself."""
    folder = config.workspace.resolve()
    lock = FileLock(folder / ".lock", thread_local=False)
    turn = _turns.setdefault((os.getpid(), folder), Turn(folder, lock))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with turn.counting:
            turn.lock.acquire()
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
