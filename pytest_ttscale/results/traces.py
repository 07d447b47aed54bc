"""Traces stay on disk, one JSON line each. Only their places are held in memory."""

from __future__ import annotations

import os
from typing import IO

from pytest_ttscale.results.runs import CaseKey


class Traces:
    """Lines of ASCII JSON in a scratch file, by case."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._places: dict[CaseKey, tuple[int, int]] = {}

    def add(self, key: CaseKey, line: str) -> None:
        if self._file is None:
            import tempfile

            # Unbuffered, so that a full disk is noticed here and spoils no earlier line.
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        data = line.strip().encode("ascii")
        start = self._file.seek(0, os.SEEK_END)
        if self._file.write(data) != len(data):
            raise OSError("the disk is full")
        self._places[key] = start, len(data)

    def size(self, key: CaseKey) -> int:
        return self._places.get(key, (0, 0))[1]

    def get(self, key: CaseKey) -> str | None:
        if self._file is None or key not in self._places:
            return None
        start, size = self._places[key]
        self._file.seek(start)
        return self._file.read(size).decode("ascii")

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file, self._places = None, {}
