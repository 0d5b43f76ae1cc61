"""Writes that a reader sees whole or not at all, whenever the process dies or the disk fills."""

import ctypes
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

# What is being written has this prefix, and is never linked to.
_UNFINISHED = ".unfinished-"
_AT_FDCWD = -100
_SWAP = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS


def write_file(path: Path, content: bytes) -> None:
    draft = _draft_of(path)
    try:
        _write_durably(draft, content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_folder(path: Path, files: Mapping[str, bytes], mode: int = 0o777) -> None:
    """Create or replace a folder.

    It is a real folder and no symbolic link, so that any way of copying it copies the files.
    """
    draft = _draft_of(path)
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir(mode)
        for name, content in files.items():
            _write_durably(draft / name, content)
        if not path.exists():
            draft.rename(path)
        elif not _swap(draft, path):
            _replace_in_two_steps(draft, path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def read_folder(path: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in sorted(path.iterdir()) if file.is_file()}


def clear_unfinished(folder: Path) -> None:
    """Remove what a killed run left in `folder`."""
    for path in folder.glob(f"{_UNFINISHED}*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _draft_of(path: Path) -> Path:
    return path.with_name(_UNFINISHED + path.name)


def _write_durably(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _swap(one: Path, other: Path) -> bool:
    """Exchange two folders in one step. False where the system or the file system cannot."""
    if sys.platform == "win32":
        return False
    system = ctypes.CDLL(None)
    if hasattr(system, "renameat2"):
        return not system.renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _SWAP)
    if hasattr(system, "renamex_np"):
        return not system.renamex_np(bytes(one), bytes(other), _SWAP)
    return False


def _replace_in_two_steps(draft: Path, path: Path) -> None:
    """For Windows and network drives: the folder is absent for an instant, but never partial."""
    old = _draft_of(draft)
    path.rename(old)
    try:
        draft.rename(path)
    except OSError:
        old.rename(path)
        raise
    shutil.rmtree(old, ignore_errors=True)
