"""Stand-ins for the classes and objects of the other process.

The tests' side never forwards `==`, ordering or `in`: it fetches data and compares that itself.
"""

from __future__ import annotations

import contextlib
import operator
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pytest_ttscale.sandbox import operations
from pytest_ttscale.sandbox.operations import ARITHMETIC, COMPARISONS, LABELS, ORDERING, TEXTS

if TYPE_CHECKING:
    from pytest_ttscale.sandbox.connection import Connection

_FORWARDED = LABELS | {"__wrapped__", "__members__", "__defaults__", "__kwdefaults__"}


# The class of stand-ins for classes. Calling one builds an object in the other process.
class MirrorType(type):
    __peer__: Connection
    __described__: dict[str, Any]

    def __init__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> None:
        super().__init__(name, bases, members)
        if "__described__" not in members:
            cls.__peer__.refuse(f"the class {name} inherits from one of the other process", None)

    def __call__(cls, /, *arguments: Any, **keywords: Any) -> Any:
        return cls.__peer__.call(cls, None, arguments, keywords)

    @property
    def __doc__(cls) -> Any:  # type: ignore[override]
        return cls.__peer__.ask("getattr", cls, "__doc__")

    def __getattr__(cls, name: str) -> Any:
        return _attribute(cls.__peer__, cls, name)

    def __setattr__(cls, name: str, value: Any) -> None:
        cls.__peer__.ask("setattr", cls, name, value)

    def __delattr__(cls, name: str) -> None:
        cls.__peer__.ask("delattr", cls, name)


class _EnumMirrorType(MirrorType):
    def __iter__(cls) -> Any:
        return cls.__peer__.ask("special", cls, "__iter__")

    def __len__(cls) -> Any:
        return cls.__peer__.ask("special", cls, "__len__")

    def __getitem__(cls, name: str) -> Any:
        return cls.__peer__.ask("special", cls, "__getitem__", name)


def is_mirror(value: object) -> bool:
    return isinstance(type(value), MirrorType)


def compares_by_state(value: object) -> bool:
    return is_mirror(value) and "__eq__" in vars(type(value))


def mirror_class(peer: Connection, described: dict[str, Any]) -> type:
    """Build the stand-in for a class from the result of `operations.describe`."""
    bases = [base for base in described["bases"] if isinstance(base, type)]
    members: dict[str, Any] = {"__module__": str(described["module"])}
    if errors := tuple(base for base in bases if issubclass(base, BaseException)):
        return type(described["name"], errors, members | _error_members(peer))

    members |= {"__peer__": peer, "__described__": described} | _object_members(peer, described)
    specials = operations.SPECIALS.intersection(described["specials"])
    parents: list[type] = [base for base in bases if isinstance(base, MirrorType)]
    if value_type := described["value"]:
        # It is the plain value in every respect but these.
        specials &= ARITHMETIC | TEXTS | {"__call__"}
        parents = [parent for parent in parents if issubclass(parent, value_type)] or [value_type]
        for index, name in enumerate(fields := described["tuple_fields"]):
            if not operations.is_dunder(name):
                members[name] = property(operator.itemgetter(index))
            members["__match_args__"] = fields
    elif peer.trusts_other_side:
        members["__hash__"] = object.__hash__ if described["hashable"] else None
    else:
        specials -= COMPARISONS
        members |= _comparisons(peer, described)
    members |= {name: _forwarded(peer, name, value_type) for name in specials}
    if alike := described["passes_for"]:  # For `isinstance`.
        members["__class__"] = types.GeneratorType if alike == "generator" else alike
    if described["fields"] is not None:
        members |= _dataclass_members(described["fields"])
    metaclass = _EnumMirrorType if described["enum"] else MirrorType
    return metaclass(described["name"], tuple(parents), members)


def _attribute(peer: Connection, target: Any, name: str) -> Any:
    if name in ("__signature__", "__code__") and callable(target):
        return _for_inspect(peer, target, name)
    if operations.is_dunder(name) and name not in _FORWARDED:
        raise AttributeError(name)
    if name in ("send", "throw"):
        peer.ask("getattr", target, name)
        return _method(peer, target, name)
    return peer.ask("getattr", target, name)


def _for_inspect(peer: Connection, target: Any, name: str) -> Any:
    import inspect

    flags, parameters = peer.ask("outline", target)
    if name == "__code__" and flags:
        # It tells `inspect` what kind of function this is, and is never run.
        code = (lambda: None).__code__
        kinds = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
        return code.replace(co_flags=code.co_flags | flags & kinds)
    if name == "__code__" or parameters is None:
        raise AttributeError(name)
    return inspect.Signature(
        [
            inspect.Parameter(label, kind, default=next(iter(default), inspect.Parameter.empty))
            for label, kind, default in parameters
        ]
    )


def _method(peer: Connection, target: Any, name: str) -> Callable[..., Any]:
    def method(*arguments: Any, **keywords: Any) -> Any:
        return peer.call(target, name, arguments, keywords)

    method.__name__ = method.__qualname__ = name
    return method


def _object_members(peer: Connection, described: dict[str, Any]) -> dict[str, Any]:
    methods = {name for name in described["methods"] if not operations.is_dunder(name)}

    def get(self: Any, name: str) -> Any:
        # Fetching a method only to call it would double the round trips.
        return _method(peer, self, name) if name in methods else _attribute(peer, self, name)

    return {
        "__getattr__": get,
        "__setattr__": lambda self, name, value: peer.ask("setattr", self, name, value),
        "__delattr__": lambda self, name: peer.ask("delattr", self, name),
        "__copy__": lambda self: peer.ask("copy", self),
        "__deepcopy__": lambda self, memo: peer.ask("deepcopy", self),
        "__doc__": property(lambda self: peer.ask("getattr", self, "__doc__")),
    }


def _error_members(peer: Connection) -> dict[str, Any]:
    def get(self: BaseException, name: str) -> Any:
        if name.startswith("_") or not peer.objects.is_foreign(self):
            raise AttributeError(name)
        return peer.ask("getattr", self, name)

    def text(self: BaseException) -> str:
        return str(vars(self).get("__text__", BaseException.__str__(self)))

    return {"__getattr__": get, "__str__": text}


def _dataclass_members(names: tuple[str, ...]) -> dict[str, Any]:
    import dataclasses

    model = dataclasses.make_dataclass("Model", names, init=False, repr=False, eq=False)
    return {name: vars(model)[name] for name in ("__dataclass_fields__", "__match_args__")}


def _forwarded(peer: Connection, name: str, value_type: type | None) -> Callable[..., Any]:
    def call(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return peer.call(self, None, arguments, keywords)

    def bind(self: Any, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def leave(self: Any, kind: Any, error: Any, traceback: Any) -> Any:
        if error is not None and not isinstance(error, Exception):
            return False
        swallowed = peer.ask("special", self, name, kind, error, None)
        # A candidate's context manager does not get to swallow a failed assertion.
        return swallowed and (peer.trusts_other_side or not isinstance(error, AssertionError))

    def special(self: Any, *arguments: Any) -> Any:
        return peer.ask("special", self, name, *arguments)

    def calculate(self: Any, other: Any, *rest: Any) -> Any:
        # In `abs(result - expected) < 1e-6`, a subtraction would be as good as a verdict.
        if peer.trusts_other_side or peer.is_asked_for(type(self)) or type(other) is type(self):
            return special(self, other, *rest)
        if plain := getattr(value_type, name, None):
            return plain(self, other, *rest)
        peer.note_unforwarded()
        return NotImplemented

    by_name: dict[str, Callable[..., Any]] = {"__call__": call, "__get__": bind, "__exit__": leave}
    return by_name.get(name) or (calculate if name in ARITHMETIC else special)


def _comparisons(peer: Connection, described: dict[str, Any]) -> dict[str, Any]:
    """`==`, `hash`, ordering and `in` for a candidate's object, worked out from its data."""
    defined = set(described["specials"])
    comparing: set[tuple[int, int]] = set()

    def equal(self: Any, other: Any) -> Any:
        if self is other or (id(self), id(other)) in comparing:
            return True
        form, state = peer.ask("state", self)
        if form == "contents":
            return state == other
        kind = type(other)
        if is_mirror(other) and (isinstance(other, type(self)) or isinstance(self, kind)):
            other_state = peer.ask("state", other)
        elif (kind.__module__, kind.__name__) == (described["module"], described["name"]):
            other_state = operations.state_of(other)
        else:
            peer.note_unforwarded(f"it compares a {described['name']} with another type", self)
            return NotImplemented
        comparing.add((id(self), id(other)))
        try:
            same = other_state == (form, state)
        finally:
            comparing.discard((id(self), id(other)))
        if not same and described["fields"] is None:
            peer.note_unforwarded()
        return same

    def hashed(self: Any) -> int:
        state = peer.ask("state", self)[1]
        total = 0
        for part in state.values() if isinstance(state, dict) else ():
            with contextlib.suppress(TypeError):
                total += 0 if is_mirror(part) else hash(part)
        return total

    def order(name: str) -> Callable[[Any, Any], Any]:
        def compare(self: Any, other: Any) -> Any:
            if described["ordered"] and type(other) is type(self):
                fields = (list(peer.ask("state", side)[1].values()) for side in (self, other))
                return getattr(operator, name)(*fields)
            if defined.isdisjoint(ORDERING) or (described["ordered"] and is_mirror(other)):
                return NotImplemented
            return peer.refuse(f"it orders {described['name']} objects", self)

        return compare

    def contains(self: Any, item: Any) -> bool:
        if "__iter__" not in defined:
            peer.refuse(f"it uses `in` on a {described['name']} that is not iterable", self)
        found = any(member == item for member in self)
        # The object's own answer can fail the test, but never pass it.
        if found != bool(peer.ask("special", self, "__contains__", item)):
            peer.refuse(f"`in` and iteration disagree on a {described['name']}", None, fault=False)
        return found

    members: dict[str, Any] = {name: order(name) for name in ORDERING}
    if "__eq__" in defined and not described["enum"] and described["module"] != "builtins":
        members |= {"__eq__": equal, "__hash__": hashed if described["hashable"] else None}
    elif described["name"] == "mappingproxy":
        members["__eq__"] = equal
    if "__contains__" in defined:
        members["__contains__"] = contains
    return members
