"""The functions on lists and maps that the runtime lacks."""

from collections.abc import Iterator
from typing import Any

from cel_expr_python import cel

from rebalance.placement.devices.cel.functions import ANY, BOOL, INT, LIST, MAP, STRING, Function


def _equal(one: object, two: object) -> bool:
    """As in CEL, where 1 equals 1.0 but not true."""
    if isinstance(one, list) and isinstance(two, list):
        return len(one) == len(two) and all(map(_equal, one, two))
    if isinstance(one, dict) and isinstance(two, dict):
        return one.keys() == two.keys() and all(_equal(one[key], two[key]) for key in one)
    return isinstance(one, bool) == isinstance(two, bool) and one == two


def _places(items: list[Any], wanted: object) -> Iterator[int]:
    return (index for index, each in enumerate(items) if _equal(each, wanted))


def _alike(items: list[Any], *kinds: type) -> list[Any]:
    """The items, if all are of one of these types. Go's answer for a mixture is not followed."""
    found = set(map(type, items))
    if len(found) > 1 or not found <= set(kinds):
        raise ValueError("a list's items are of several types, or of one that does not suit")
    return items


def _ordered(items: list[Any]) -> list[Any]:
    return sorted(_alike(items, bool, int, float, str))


def _sum(items: list[Any]) -> float:
    total = 0
    for each in _alike(items, int, float):
        total += each
        if isinstance(total, int) and not -(2**63) <= total < 2**63:
            raise ValueError("the sum of a list overflows")
    return total


def _merged(old: dict[Any, Any], new: dict[Any, Any]) -> dict[Any, Any]:
    if not old.keys().isdisjoint(new):
        raise ValueError("a map is given the same key twice")
    return old | new


def _with_entry(old: dict[Any, Any], key: object, value: object) -> dict[Any, Any]:
    return _merged(old, {key: value})


FUNCTIONS = (
    Function(".indexOf", (LIST, ANY), INT, lambda a, b: min(_places(a, b), default=-1)),
    Function(".lastIndexOf", (LIST, ANY), INT, lambda a, b: max(_places(a, b), default=-1)),
    Function(".isSorted", (LIST,), BOOL, lambda items: _ordered(items) == items),
    Function(".min", (LIST,), ANY, lambda items: min(_ordered(items))),
    Function(".max", (LIST,), ANY, lambda items: max(_ordered(items))),
    Function(".sum", (LIST,), ANY, _sum),
)
# The macros transformMap and transformMapEntry expand to these, which the runtime only declares.
# Each must be narrower than that declaration. A map's types are not checked when it is called.
MAP_INSERTION = (
    Function("cel.@mapInsert", (MAP, cel.Type.Map(STRING, ANY)), MAP, _merged),
    *(Function("cel.@mapInsert", (MAP, key, ANY), MAP, _with_entry) for key in (STRING, INT)),
)
