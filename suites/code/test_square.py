"""Write a function square(x) that returns the number x multiplied by itself."""

import pytest
from solution import square

pytestmark = pytest.mark.code_problem(difficulty=1, timeout=3)


def test_three():
    assert square(3) == 9


def test_zero():
    assert square(0) == 0


@pytest.mark.hidden
@pytest.mark.parametrize(
    ("x", "expected"),
    [(1, 1), (7, 49), (-4, 16), (1.5, 2.25), (10**20 + 1, 10**40 + 2 * 10**20 + 1)],
)
def test_other_numbers(x, expected):
    assert square(x) == expected
