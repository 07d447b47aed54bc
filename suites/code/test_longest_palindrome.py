"""Write a function longest_palindrome(text) that returns the longest palindromic substring.

If several are equally long, return the one that starts first. Upper and lower case differ.
"""

import pytest
from solution import longest_palindrome

pytestmark = pytest.mark.code_problem(difficulty=4, timeout=3)


def test_first_of_two():
    assert longest_palindrome("babad") == "bab"


def test_even_length():
    assert longest_palindrome("cbbd") == "bb"


@pytest.mark.hidden
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ("xyz", "x"),
        ("aabb", "aa"),
        ("Abba", "bb"),
        ("noon", "noon"),
        ("xyracecar", "racecar"),
        ("abcxdcba", "a"),
        ("aaaaa", "aaaaa"),
    ],
)
def test_other_texts(text, expected):
    assert longest_palindrome(text) == expected
