"""Measure whether more inference-time compute is worth it.

What this module and `pytest_ttscale.strategies` list in `__all__` is the whole public interface.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_ttscale.core import Attempt, Check, Problem, Score, Task, TTScaleError
    from pytest_ttscale.llm.model import Model
    from pytest_ttscale.plugin.solver import Solver
    from pytest_ttscale.problems.choice import choice_problem
    from pytest_ttscale.problems.code.problem import load_code_problem
    from pytest_ttscale.problems.custom import custom_problem
    from pytest_ttscale.problems.game24 import game24_hands, game24_problem
    from pytest_ttscale.problems.gsm8k import gsm8k
    from pytest_ttscale.problems.humaneval import humaneval
    from pytest_ttscale.problems.loading import load_choice, load_math, load_text
    from pytest_ttscale.problems.math import math_problem, math_task
    from pytest_ttscale.problems.text import text_problem
    from pytest_ttscale.standalone import ScriptedModel, answer, connect, solve

__version__ = "0.1.0"

# pytest imports this package in every run, so each name loads its module on first use.
_NAMES_BY_MODULE = {
    "core": ("Attempt", "Check", "Problem", "Score", "Task", "TTScaleError"),
    "llm.model": ("Model",),
    "plugin.solver": ("Solver",),
    "problems.choice": ("choice_problem",),
    "problems.code.problem": ("load_code_problem",),
    "problems.custom": ("custom_problem",),
    "problems.game24": ("game24_hands", "game24_problem"),
    "problems.gsm8k": ("gsm8k",),
    "problems.humaneval": ("humaneval",),
    "problems.loading": ("load_choice", "load_math", "load_text"),
    "problems.math": ("math_problem", "math_task"),
    "problems.text": ("text_problem",),
    "standalone": ("ScriptedModel", "answer", "connect", "solve"),
}

__all__ = [
    "Attempt",
    "Check",
    "Model",
    "Problem",
    "Score",
    "ScriptedModel",
    "Solver",
    "TTScaleError",
    "Task",
    "answer",
    "choice_problem",
    "connect",
    "custom_problem",
    "game24_hands",
    "game24_problem",
    "gsm8k",
    "humaneval",
    "load_choice",
    "load_code_problem",
    "load_math",
    "load_text",
    "math_problem",
    "math_task",
    "solve",
    "text_problem",
]


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
