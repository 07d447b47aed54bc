"""Writing files so that a crash or a full disk never leaves half of one."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from pytest_ttscale.core import sha256

if TYPE_CHECKING:
    from filelock import BaseFileLock


@contextlib.contextmanager
def replacing(path: Path, *, locked: bool = False) -> Iterator[TextIO]:
    """Open a UTF-8 file that takes the place of `path` only once it is whole and on disk.

    A writer that holds a lock reuses one name for its draft, and so clears what a killed one left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = "draft" if locked else f"{os.getpid()}-{threading.get_native_id()}"
    draft = path.with_name(f".{path.name}.{writer}.tmp")
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, text: str, *, locked: bool = False) -> None:
    with replacing(path, locked=locked) as file:
        file.write(text)


@contextlib.contextmanager
def lock_for(path: Path) -> Iterator[None]:
    """Hold `path` against all of this user's processes. It leaves nothing in the project."""
    among_threads, among_processes = _locks(path.absolute())
    # A file lock is waited for by polling, so threads queue at a plain one first.
    with among_threads, among_processes:
        yield


@functools.cache
def _locks(path: Path) -> tuple[threading.Lock, BaseFileLock]:
    from filelock import FileLock

    return threading.Lock(), FileLock(scratch_file_for(path, ".lock"))


def scratch_file_for(path: Path, suffix: str) -> Path:
    """A file in the temporary folder that all of this user's processes associate with `path`."""
    import tempfile

    name = sha256(f"{Path.home()}\0{path.resolve()}")[:24]
    return Path(tempfile.gettempdir(), f"ttscale-{name}{suffix}")
