"""Write a function fizzbuzz(n) that returns a list of strings, one for each number from 1 to n.

The string is "Fizz" for a multiple of 3, "Buzz" for a multiple of 5, "FizzBuzz" for a multiple
of both, and otherwise the number itself.
"""

import pytest
from solution import fizzbuzz

pytestmark = pytest.mark.code_problem(difficulty=2, timeout=3)


def test_five():
    assert fizzbuzz(5) == ["1", "2", "Fizz", "4", "Buzz"]


def test_one():
    assert fizzbuzz(1) == ["1"]


@pytest.mark.hidden
def test_zero():
    assert fizzbuzz(0) == []


@pytest.mark.hidden
def test_multiples_of_both():
    assert fizzbuzz(16)[8:] == ["Fizz", "Buzz", "11", "Fizz", "13", "14", "FizzBuzz", "16"]


@pytest.mark.hidden
def test_a_hundred():
    words = fizzbuzz(100)
    assert len(words) == 100
    assert [words.count(word) for word in ("Fizz", "Buzz", "FizzBuzz")] == [27, 14, 6]
