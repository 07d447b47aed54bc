"""Write a function parse_duration(text) that returns a number of seconds as an int.

The text is one or more of <digits>h, <digits>m and <digits>s, in that order, each at most
once, as in "1h30m" or "45s". Raise ValueError for anything else.
"""

import pytest
from solution import parse_duration

pytestmark = pytest.mark.code_problem(difficulty=3, timeout=3)


def test_hour_and_a_half():
    assert parse_duration("1h30m") == 5400


def test_bare_seconds():
    assert parse_duration("45s") == 45


def test_three_units_together():
    assert parse_duration("2h5m10s") == 7510


def test_words_are_refused():
    with pytest.raises(ValueError):
        parse_duration("ten minutes")


@pytest.mark.hidden
@pytest.mark.parametrize(
    ("text", "seconds"), [("3h", 10800), ("75m", 4500), ("12h7s", 43207), ("0s", 0)]
)
def test_other_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.hidden
@pytest.mark.parametrize("text", ["", "1h30", "30m1h", "1h2h", "h", "-5s", "1.5h", "1h 30m", "2d"])
def test_other_refusals(text):
    with pytest.raises(ValueError):
        parse_duration(text)
