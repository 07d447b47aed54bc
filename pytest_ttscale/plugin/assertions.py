"""Tells `assert attempt.correct`, which is a measurement, from the user's other assertions."""

from __future__ import annotations

import ast
import functools
import linecache


def asserts_the_verdict(error: BaseException) -> bool:
    """Whether this error is the failure of an `assert` about `.correct`."""
    traceback = error.__traceback__
    if not isinstance(error, AssertionError) or traceback is None:
        return False
    while traceback.tb_next:
        traceback = traceback.tb_next
    return traceback.tb_lineno in _verdict_lines(traceback.tb_frame.f_code.co_filename)


@functools.cache
def _verdict_lines(filename: str) -> frozenset[int]:
    linecache.checkcache(filename)
    lines: set[int] = set()
    for function in ast.walk(ast.parse("".join(linecache.getlines(filename)))):
        if not isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        aliases: set[str] = set()
        for node in ast.walk(function):
            if isinstance(node, ast.Assign) and _mentions_verdict(node.value, aliases):
                aliases.update(name.id for name in node.targets if isinstance(name, ast.Name))
        for node in ast.walk(function):
            if isinstance(node, ast.Assert) and _mentions_verdict(node.test, aliases):
                lines.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    return frozenset(lines)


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
