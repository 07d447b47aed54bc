"""Write a function subsets(items) that returns all subsets of a list of distinct integers.

Return a list of tuples. Each tuple is in ascending order. Shorter tuples come first, and tuples of
the same length are in lexicographic order.
"""

import pytest
from solution import subsets

pytestmark = pytest.mark.code_problem(difficulty=4, timeout=3)


def test_two_items():
    assert subsets([1, 2]) == [(), (1,), (2,), (1, 2)]


def test_three_unsorted_items():
    assert subsets([3, 1, 2]) == [(), (1,), (2,), (3,), (1, 2), (1, 3), (2, 3), (1, 2, 3)]


@pytest.mark.hidden
def test_no_items():
    assert subsets([]) == [()]


@pytest.mark.hidden
def test_numbers_are_not_ordered_as_text():
    assert subsets([10, -1, 9])[1:7] == [(-1,), (9,), (10,), (-1, 9), (-1, 10), (9, 10)]


@pytest.mark.hidden
def test_pairs_of_four():
    assert subsets([4, 3, 2, 1])[5:11] == [(1, 2), (1, 3), (1, 4), (2, 3), (2, 4), (3, 4)]


@pytest.mark.hidden
def test_ten_items():
    found = subsets(list(range(10)))
    assert len(found) == len(set(found)) == 1024
