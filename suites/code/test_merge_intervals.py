"""Write a function merge_intervals(intervals) that merges intervals which overlap or touch.

The argument is a list of (start, end) tuples of integers, with start <= end, in any order. Return
a new list of tuples, sorted by start. Do not change the argument.
"""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from solution import merge_intervals

pytestmark = pytest.mark.code_problem(difficulty=3)


def test_overlap():
    assert merge_intervals([(1, 3), (2, 6), (8, 10)]) == [(1, 6), (8, 10)]


def test_touching_and_unsorted():
    assert merge_intervals([(4, 5), (1, 4)]) == [(1, 5)]


@pytest.mark.hidden
@pytest.mark.parametrize(
    ("intervals", "expected"),
    [([], []), ([(1, 10), (2, 3), (4, 5)], [(1, 10)]), ([(3, 4), (1, 2)], [(1, 2), (3, 4)])],
)
def test_empty_contained_and_apart(intervals, expected):
    assert merge_intervals(intervals) == expected


@pytest.mark.hidden
def test_argument_is_left_alone():
    intervals = [(5, 7), (1, 6)]
    merge_intervals(intervals)
    assert intervals == [(5, 7), (1, 6)]


def half_steps(intervals):
    return {point for start, end in intervals for point in range(2 * start, 2 * end + 1)}


ends = st.integers(-20, 20)


@pytest.mark.hidden
@given(st.lists(st.tuples(ends, ends).map(lambda pair: (min(pair), max(pair))), max_size=6))
def test_covers_the_same_points_with_gaps_between(intervals):
    merged = merge_intervals(list(intervals))
    assert half_steps(merged) == half_steps(intervals)
    assert all(before[1] < after[0] for before, after in pairwise(merged))
