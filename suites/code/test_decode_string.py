"""Write a function decode(text) that expands the repeats in a string.

k[part] stands for `part` written k times, where k is a whole number of one or more digits. Repeats
may be nested. Everything else is a lower-case letter and stays as it is. The text is always valid.
"""

import pytest
from solution import decode

pytestmark = pytest.mark.code_problem(difficulty=5, timeout=3)


def test_two_repeats():
    assert decode("3[a]2[bc]") == "aaabcbc"


def test_nested():
    assert decode("2[a2[b]]c") == "abbabbc"


@pytest.mark.hidden
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ("plain", "plain"),
        ("12[z]", "z" * 12),
        ("x0[y]z", "xz"),
        ("a2[b]c2[d]e", "abbcdde"),
        ("2[2[a]b2[c]d]", "aabccdaabccd"),
        ("2[x2[y2[z]]]", "xyzzyzzxyzzyzz"),
    ],
)
def test_other_texts(text, expected):
    assert decode(text) == expected
