"""Tells `assert attempt.correct`, which is a measurement, from the user's other assertions."""

from __future__ import annotations

import ast
import functools
import linecache


def asserts_the_verdict(error: BaseException | None) -> bool:
    """Whether this error is the failure of an `assert` about `.correct`."""
    return _look_up(error) is not None


def skips_problems(error: BaseException | None) -> bool:
    """Whether it is such a failure, and the test had further problems to solve."""
    return bool(_look_up(error))


def _look_up(error: BaseException | None) -> bool | None:
    if not isinstance(error, AssertionError) or (traceback := error.__traceback__) is None:
        return None
    while traceback.tb_next:
        traceback = traceback.tb_next
    return _verdict_lines(traceback.tb_frame.f_code.co_filename).get(traceback.tb_lineno)


@functools.cache
def _verdict_lines(filename: str) -> dict[int, bool]:
    """The lines that assert a verdict, and for each whether `solve` could be called after it."""
    linecache.checkcache(filename)
    lines: dict[int, bool] = {}
    for function in ast.walk(ast.parse("".join(linecache.getlines(filename)))):
        if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        nodes = list(ast.walk(function))
        aliases: set[str] = set()
        for node in nodes:
            if isinstance(node, ast.Assign) and _mentions_verdict(node.value, aliases):
                aliases.update(name.id for name in node.targets if isinstance(name, ast.Name))
        loops = [n for n in nodes if isinstance(n, ast.For | ast.While | ast.GeneratorExp)]
        solving = [_lines(loop) for loop in loops if _solve_calls(loop)]
        for node in nodes:
            if isinstance(node, ast.Assert) and _mentions_verdict(node.test, aliases):
                own = _lines(node)
                looped = any(line in loop for loop in solving for line in own)
                later = any(line > own[-1] for line in _solve_calls(function))
                lines |= dict.fromkeys(own, looped or later)
    return lines


def _lines(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _solve_calls(tree: ast.AST) -> list[int]:
    return [n.lineno for n in ast.walk(tree) if isinstance(n, ast.Attribute) and n.attr == "solve"]


def _mentions_verdict(expression: ast.expr, aliases: set[str]) -> bool:
    """`x.correct`, a name for it, `x.correct is True`, `all(…)` of them, or an `and` it leads."""
    match expression:
        case ast.Attribute(attr="correct"):
            return True
        case ast.Name(id=name):
            return name in aliases
        case ast.Compare(left, [ast.Is() | ast.Eq()], [ast.Constant(value=True)]):
            return _mentions_verdict(left, aliases)
        case ast.BoolOp(ast.And(), values):
            return any(_mentions_verdict(value, aliases) for value in values)
        case ast.Call(ast.Name(id="all" | "bool"), [argument]):
            return _mentions_verdict(argument, aliases)
        case ast.GeneratorExp(elt=element) | ast.ListComp(elt=element):
            return _mentions_verdict(element, aliases)
    return False
