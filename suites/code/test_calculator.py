"""Write a function calculate(text) that evaluates an integer expression and returns an int.

The expression has non-negative integers, + - * /, parentheses, unary minus and spaces. The usual
precedence applies, and operators of equal precedence group from the left. Each division discards
its remainder, rounding towards zero. The expression is always valid and never divides by zero.
"""

import pytest
from solution import calculate

pytestmark = pytest.mark.code_problem(difficulty=6, timeout=3)


def test_precedence():
    assert calculate("2 + 3 * 4") == 14


def test_parentheses():
    assert calculate("(1 + 2) * (10 - 4)") == 18


def test_division_rounds_towards_zero():
    assert calculate("-7 / 2") == -3


@pytest.mark.hidden
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" 42 ", 42),
        ("10-4-3", 3),
        ("100 / 10 / 5", 2),
        ("7 / 2 * 2", 6),
        ("1 - 7 / 2", -2),
        ("7 / -2", -3),
        ("2 * -(3 + 4)", -14),
        ("5 - -3", 8),
        ("((2)) * (3 - (4 - 6))", 10),
        ("100000000000000000001 / 1", 100000000000000000001),
    ],
)
def test_other_expressions(text, expected):
    assert calculate(text) == expected
