"""Keeps pytest's assertion rewriting away from this package.

pytest rewrites every module of a plugin, and so cannot use the bytecode that pip compiled. In a new
or read-only environment, each worker of each run would compile the whole package again.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder

import pytest


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_ttscale.") else None


def skip_rewriting(config: pytest.Config) -> None:
    finder = _Finder()
    sys.meta_path.insert(0, finder)

    def undo() -> None:
        if finder in sys.meta_path:
            sys.meta_path.remove(finder)

    config.add_cleanup(undo)
