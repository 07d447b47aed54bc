"""Write a function simple_paths(graph, start, end) that finds all simple paths from start to end.

The graph is directed: a dict from each node to a list of its successors. A node with no successors
may be missing from the keys. A path is a list of nodes in which no node appears twice. Return a
list of paths, sorted by length and then lexicographically. If start == end, the one path is
[start].
"""

import pytest
from solution import simple_paths

pytestmark = pytest.mark.code_problem(difficulty=5, timeout=3)


def test_shorter_path_first():
    assert simple_paths({1: [2, 3], 2: [3]}, 1, 3) == [[1, 3], [1, 2, 3]]


def test_cycle_without_a_way_out():
    assert simple_paths({1: [2], 2: [1], 3: []}, 1, 3) == []


@pytest.mark.hidden
@pytest.mark.parametrize(
    ("graph", "start", "end", "expected"),
    [
        ({1: [3, 2], 2: [4], 3: [4]}, 1, 4, [[1, 2, 4], [1, 3, 4]]),
        ({1: [10, 9], 9: [0], 10: [0]}, 1, 0, [[1, 9, 0], [1, 10, 0]]),
        ({1: [2], 2: [1]}, 1, 1, [[1]]),
        ({1: [5, 1, 2], 2: [3]}, 1, 3, [[1, 2, 3]]),
        ({1: [2]}, 2, 1, []),
        ({"a": ["c", "b"], "b": ["c", "a"]}, "a", "c", [["a", "c"], ["a", "b", "c"]]),
    ],
)
def test_other_graphs(graph, start, end, expected):
    assert simple_paths(graph, start, end) == expected


@pytest.mark.hidden
def test_complete_graph():
    graph = {node: [other for other in range(5) if other != node] for node in range(5)}
    paths = simple_paths(graph, 0, 4)
    assert len(paths) == 16
    assert (paths[0], paths[4], paths[-1]) == ([0, 4], [0, 1, 2, 4], [0, 3, 2, 1, 4])
