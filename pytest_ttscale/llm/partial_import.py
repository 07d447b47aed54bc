"""Imports a few modules of a package without the rest, which its `__init__` would load."""

from __future__ import annotations

import importlib.util
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

_Imported = TypeVar("_Imported")


def without_init(package: str, imports: Callable[[], _Imported]) -> _Imported:
    """Run `imports`. Whoever imports `package` afterwards still gets all of it, afresh."""
    # Another thread could import the package meanwhile, and would find it empty.
    is_safe = package not in sys.modules and threading.active_count() == 1
    if is_safe and (spec := importlib.util.find_spec(package)):
        sys.modules[package] = importlib.util.module_from_spec(spec)
        try:
            return imports()
        except (ImportError, AttributeError):
            pass  # In this version, those modules need what `__init__` defines.
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == package]:
                del sys.modules[name]
    return imports()
