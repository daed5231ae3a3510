"""The methods that quantities and versions share."""

from rebalance.placement.devices.cel import quantities, versions
from rebalance.placement.devices.cel.functions import BOOL, INT, TAGGED, Function


def _compare(first: bytes, second: bytes) -> int:
    compare = versions.compare if versions.VERSION.marks(first) else quantities.compare
    return compare(first, second)


FUNCTIONS = (
    Function(".compareTo", (TAGGED, TAGGED), INT, _compare),
    Function(".isGreaterThan", (TAGGED, TAGGED), BOOL, lambda a, b: _compare(a, b) > 0),
    Function(".isLessThan", (TAGGED, TAGGED), BOOL, lambda a, b: _compare(a, b) < 0),
)
