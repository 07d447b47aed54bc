"""The most calls that each built-in strategy can make, for a dry run."""

from __future__ import annotations

from pytest_ttscale.strategies.registry import BUILT_IN, Strategy


def most_calls(strategy: Strategy) -> int | None:
    """None for a user's strategy, which only the attempt's limit bounds."""
    if strategy.function is not BUILT_IN.get(strategy.name):
        return None
    p = strategy.params
    calls: int
    match strategy.name:
        case "vote" | "adaptive":
            calls = p["n"]
        case "bon":
            calls = 2 * p["n"]
        case "reflexion":
            calls = 1 + (p["rounds"] - 1) * (1 + p["reflect"]) + p["self_tests"]
        case "router":
            # The difficulty, the samples with a rating each, the revisions and the bigger model.
            calls = 1 + 2 * (1 + p["n"]) + 2 * (p["rounds"] - 1) + bool(p["bigger"])
        case "tot" if p["value"] == "rollout":
            states = _states(p["search"], p["beam"], p["beam"], p["depth"])
            calls = 2 * (1 + p["n"] + (states - 1) * p["k"])
        case "tot":
            states = _states(p["search"], p["k"], p["beam"], p["depth"])
            calls = states * (3 + p["k"]) + 1
        case _:
            calls = 1
    return calls


def _states(search: str, children: int, beam: int, depth: int) -> int:
    """How many states the search can expand."""
    widths = [1]
    for _ in range(depth - 1):
        grown = widths[-1] * min(children, beam)
        widths.append(grown if search == "dfs" else min(grown, beam))
    return sum(widths)
