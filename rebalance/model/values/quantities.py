"""Kubernetes quantities, such as 500m and 256Gi, read exactly and without floats."""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {letter: 1000**power for power, letter in enumerate("kMGTPE", 1)}
_FRACTIONAL = {letter: Fraction(1, 1000**power) for power, letter in enumerate("mun", 1)}
_FACTORS: dict[str, int | Fraction] = {"": 1, **_BINARY, **_DECIMAL, **_FRACTIONAL}
_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,2})|([A-Za-z]*))"
)
_LARGEST = Fraction(2**63 - 1)  # Kubernetes caps a quantity here too
_IN_MILLICORES = frozenset({"cpu", "requests.cpu", "limits.cpu"})
_IN_BYTES = ("memory", "ephemeral-storage", "hugepages-")
_LEAST_GIB = 0.01  # less than this would read as none


def parse_quantity(written: str | float) -> Fraction:
    """The exact value. A bare number counts as its text. Raises ValueError."""
    match = _QUANTITY.fullmatch(str(written).strip())
    if match is None or (match[3] or "") not in _FACTORS:
        raise ValueError(f"{written!r:.60} is not a quantity, such as 2, 500m or 256Gi")
    factor = Fraction(10) ** int(match[2]) if match[2] else _FACTORS[match[3]]
    return max(-_LARGEST, min(Fraction(match[1]) * factor, _LARGEST))


def parse_millis(written: str | float) -> int:
    """Thousandths of a unit, rounded up as the API server does."""
    return math.ceil(parse_quantity(written) * 1000)


@lru_cache(1 << 14, typed=True)
def parse_amount(resource: str, written: str | float) -> int:
    """An amount in the unit of `Resources`: millicores for cpu, whole units for the rest."""
    millis = parse_millis(written)
    if millis < 0:
        raise ValueError(f"{written!r} is negative")
    return min(amount_from_millis(resource, millis), int(_LARGEST))


def amount_from_millis(resource: str, millis: int) -> int:
    return millis if resource in _IN_MILLICORES else -(-millis // 1000)


def format_millis(millis: int) -> str:
    """Short text that reads back as the same value: 500m, 64, 256Gi."""
    units, rest = divmod(millis, 1000)
    if rest:
        return f"{millis}m"
    exact = [
        f"{units // factor}{suffix}"
        for suffix, factor in (_BINARY | _DECIMAL).items()
        if abs(units) >= 1_000_000 and units % factor == 0
    ]
    return min([*exact, str(units)], key=len)


def format_amount(resource: str, amount: int) -> str:
    """The inverse of `parse_amount`."""
    return format_millis(amount if resource in _IN_MILLICORES else amount * 1000)


def format_resources(resources: Mapping[str, int]) -> str:
    """The amounts for a person, devices first: 8 nvidia.com/gpu, 0.5 cores, 256 GiB."""
    return ", ".join(_in_words(name, resources[name]) for name in devices_first(resources))


def devices_first(resources: Iterable[str]) -> list[str]:
    return sorted(resources, key=lambda name: ("/" not in name, name))


def _in_words(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{_decimal(amount / 1000, 3)} {'core' if amount == 1000 else 'cores'}"
    if not resource.startswith(_IN_BYTES):
        return f"{amount} {resource}"
    size = amount / _BINARY["Gi"]
    if 0 < size < _LEAST_GIB:
        return f"{format_amount(resource, amount)} of {resource}"
    return f"{_decimal(size, 2)} GiB" + ("" if resource == "memory" else f" of {resource}")


def _decimal(number: float, places: int) -> str:
    return f"{number:.{places}f}".rstrip("0").removesuffix(".")
