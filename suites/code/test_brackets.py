"""Write a function is_balanced(text) that returns True if the brackets in a string match.

The brackets are (), [] and {}. Each must be closed by its own kind, in the right order. All other
characters are ignored.
"""

import pytest
from solution import is_balanced

pytestmark = pytest.mark.code_problem(difficulty=2, timeout=3)


def test_nested():
    assert is_balanced("{[()]}") is True


def test_wrong_kind():
    assert is_balanced("(]") is False


def test_other_characters():
    assert is_balanced("f(x) + 1") is True


@pytest.mark.hidden
@pytest.mark.parametrize("text", ["", "no brackets", "()[]{}", "a[b{c}(d)]<"])
def test_balanced(text):
    assert is_balanced(text) is True


@pytest.mark.hidden
@pytest.mark.parametrize("text", ["(", "]", ")(", "([)]", "(()", "{}}"])
def test_unbalanced(text):
    assert is_balanced(text) is False
