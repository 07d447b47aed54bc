"""Coding problems: one test file each, graded so that a solution supplies values, not verdicts."""

from pytest_ttscale.problems.code.problem import load_code_problem
from pytest_ttscale.problems.code.problem_file import is_code_problem

__all__ = ["is_code_problem", "load_code_problem"]
