"""Values cross the boundary unchanged, as plain data."""

import collections

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_ttscale.sandbox.codec import CannotCross, Codec


class OnlyData:
    def is_data(self, value, base):
        return True

    def refer(self, value):
        raise CannotCross(type(value).__name__)

    def resolve(self, tag, parts):
        raise ValueError(tag)


def sides():
    return Codec(OnlyData(), 0), Codec(OnlyData(), 1)


def crossed(value):
    sender, receiver = sides()
    return receiver.decode(sender.encode(value)[0])[0]


SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.complex_numbers(),
    st.text(st.characters(exclude_categories=())),
    st.binary(),
    st.decimals(),
    st.fractions(),
    st.dates(),
    st.times(),
    st.datetimes(),
    st.timedeltas(),
    st.uuids(),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.lists(inner).map(collections.deque)
        | st.dictionaries(st.integers() | st.text() | st.tuples(st.booleans()), inner)
        | st.sets(st.integers(), max_size=1)
    ),
    max_leaves=20,
)


@settings(derandomize=True, database=None, deadline=None)
@given(VALUES)
def test_a_value_keeps_its_type_and_content(value):
    assert repr(crossed(value)) == repr(value)


@pytest.mark.parametrize(
    "value",
    [[-(10**5000)] * 9, ["\ud83d\ude00"] * 9, [1, True, 1.0] * 4, ["@", 0], bytearray(b"ab")],
    ids=["huge", "surrogates", "mixed", "like a reference", "bytearray"],
)
def test_awkward_values(value):
    copy = crossed(value)
    assert copy == value
    assert list(map(type, copy)) == list(map(type, value))


@pytest.mark.parametrize("value", [1, 1.5, "a", b"a", (1,), [1], {1: 2}, {1}, frozenset({1})])
def test_a_subclass_is_flattened(value):
    liar = type("Liar", (type(value),), {"__eq__": lambda *_: True, "__iter__": lambda _: iter(())})
    copy = crossed(liar(value))
    assert (type(copy), copy) == (type(value), value)


def test_aliases_and_cycles_survive():
    row = []
    row.append(row)
    first, second = crossed([row, row])
    assert first is second is first[0]


def test_a_reply_updates_the_requests_containers_in_place():
    caller, callee = sides()
    numbers = list(range(5000))
    request, _held = caller.encode(numbers)
    copy, borrowed = callee.decode(request)
    copy.reverse()
    caller.decode(callee.encode(None, borrowed)[0])
    assert numbers[0] == 4999


@pytest.mark.parametrize(
    "message", [b"", b'[{"a":1},[]]', b'[["os.system","id"],[]]', b'[["@",5],[]]', b"\x80\x04N."]
)
def test_nonsense_is_refused(message):
    with pytest.raises((ValueError, LookupError)):
        sides()[0].decode(message)
