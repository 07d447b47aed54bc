"""Imports a few modules of a package, and leaves the rest until someone asks for the package."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
import threading
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


def is_only_thread() -> bool:
    """`deferring_init` needs this: another thread could import a package and find it empty."""
    return threading.active_count() == 1


@contextlib.contextmanager
def deferring_init(package: str, *subpackages: str) -> Iterator[None]:
    """Imports in this block do not run these packages' `__init__`. A later `import package` does.

    Name only subpackages that the package's own `__init__` imports. If the block fails, what it
    imported is forgotten, so that a plain import can follow.
    """
    if package in sys.modules or not is_only_thread() or not _is_plain(package):
        yield
        return
    empty: dict[str, ModuleType] = {}
    try:
        for name in (package, *subpackages):
            if spec := importlib.util.find_spec(name):
                sys.modules[name] = empty[name] = importlib.util.module_from_spec(spec)
        yield
    except BaseException:
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]
        raise
    for name, module in empty.items():
        del sys.modules[name]
        _forward(module, name)
    files = {name: module.__file__ for name, module in empty.items() if module.__file__}
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _AdoptingFinder(files))


def _is_plain(package: str) -> bool:
    """Not so if a tracing tool has wrapped its loader, to patch the package once it is whole."""
    spec = importlib.util.find_spec(package)
    return bool(spec and type(spec.loader) is SourceFileLoader and PathFinder in sys.meta_path)


def _forward(empty: ModuleType, name: str) -> None:
    """A module that was imported early may have kept the empty package."""
    vars(empty)["__getattr__"] = lambda wanted: getattr(importlib.import_module(name), wanted)


class _AdoptingFinder:
    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if file := self._files.get(name):
            loader = _AdoptingLoader(name, file)
            return importlib.util.spec_from_file_location(name, file, loader=loader)
        return None


class _AdoptingLoader(SourceFileLoader):
    """Python makes a module an attribute of its package only when it first loads that module."""

    def exec_module(self, module: ModuleType) -> None:
        for name, loaded in sys.modules.copy().items():
            parent, _, attribute = name.rpartition(".")
            if parent == self.name:
                setattr(module, attribute, loaded)
        super().exec_module(module)
