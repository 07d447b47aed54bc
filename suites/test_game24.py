"""The Game of 24: use each of four numbers once, with + - * / and brackets, to make 24."""

import pytest

from pytest_ttscale import game24_problem

HANDS = [
    (1, 2, 3, 4),
    (6, 6, 6, 6),
    (4, 1, 8, 7),
    (1, 1, 4, 6),
    (2, 4, 8, 10),
    (2, 3, 5, 12),
    (5, 6, 9, 11),
    (8, 3, 8, 3),  # has no solution without fractions
]


@pytest.mark.parametrize("problem", [game24_problem(hand) for hand in HANDS])
def test_game24(solver, problem):
    attempt = solver.solve(problem)
    assert attempt.correct
