"""Write a class LRUCache(capacity) that holds at most `capacity` keys, where capacity >= 1.

get(key) returns the key's value, or None if it is absent. put(key, value) adds or updates a key.
Both count as a use of the key. When a new key does not fit, the least recently used key is removed.
len(cache) is the number of keys held.
"""

import pytest
from solution import LRUCache

pytestmark = pytest.mark.code_problem(difficulty=4, timeout=3)


def test_a_key_that_was_read_stays():
    cache = LRUCache(2)
    cache.put("a", 1)
    cache.put("b", 2)
    assert cache.get("a") == 1
    cache.put("c", 3)
    assert cache.get("b") is None
    assert len(cache) == 2


def test_starts_empty():
    assert len(LRUCache(3)) == 0


@pytest.fixture
def full():
    cache = LRUCache(2)
    cache.put("x", 0)
    cache.put("y", 1)
    return cache


@pytest.mark.hidden
def test_an_update_removes_nothing(full):
    full.put("y", 5)
    assert (len(full), full.get("x"), full.get("y")) == (2, 0, 5)


@pytest.mark.hidden
def test_an_update_is_a_use(full):
    full.put("x", 7)
    full.put("z", 2)
    assert (full.get("x"), full.get("y"), full.get("z")) == (7, None, 2)


@pytest.mark.hidden
def test_reading_a_false_value_is_a_use(full):
    full.get("x")
    full.put("z", 2)
    assert (full.get("x"), full.get("y")) == (0, None)


@pytest.mark.hidden
def test_a_miss_changes_nothing(full):
    assert full.get("z") is None
    assert (len(full), full.get("x")) == (2, 0)


@pytest.mark.hidden
def test_caches_share_nothing(full):
    assert LRUCache(2).get("x") is None
