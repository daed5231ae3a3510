"""Strict conversion of plain values to the policy's types, with errors that name the place."""

import difflib
import json
import math
import types
import typing
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from rebalance.files.yaml_text import Place
from rebalance.model.errors import InputError
from rebalance.model.values.durations import parse_duration
from rebalance.model.values.quantities import parse_millis
from rebalance.model.values.urls import Url
from rebalance.policy.values import Duration, Quantity, Validator

T = TypeVar("T")

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


class PolicyError(InputError):
    """A fault at a place in the policy. `LoadedPolicy.locating` adds the file and the line."""

    def __init__(self, place: str | Sequence[str | int], cause: str) -> None:
        self.place = _as_place(place)
        self.cause = cause
        super().__init__(f"{format_place(self.place)}: {cause}" if self.place else cause)


def format_place(place: Place) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return "".join(steps).removeprefix(".")


def _as_place(place: str | Sequence[str | int]) -> Place:
    return tuple(filter(None, place.split("."))) if isinstance(place, str) else tuple(place)


def decode_section(raw: Any, section: type[T], place: str | Sequence[str | int] = ()) -> T:
    """Converts `raw`, which stands at a `place` such as "goals.spread". Raises PolicyError."""
    decoded: T = _decode(raw, section, _as_place(place))
    return decoded


def suggestion(word: str, known: Collection[str]) -> str:
    """The end of a message about an unknown word: the nearest known one, or else all of them."""

    def folded(text: str) -> str:
        return text.casefold().replace("_", "").replace("-", "").strip()

    by_folded = {folded(each): each for each in known}
    nearest = difflib.get_close_matches(folded(word), by_folded, n=1, cutoff=0.7)
    if nearest:
        return f"did you mean {by_folded[nearest[0]]}?"
    return f"expected one of {', '.join(known)}" if known else "none is allowed here"


@contextmanager
def at(place: Place) -> Iterator[None]:
    """Turns a ValueError into a PolicyError at this place."""
    try:
        yield
    except ValueError as error:
        raise PolicyError(place, str(error)) from error


def _decode(raw: Any, expected: Any, place: Place) -> Any:
    origin, arguments = typing.get_origin(expected), typing.get_args(expected)
    if expected is Any:
        return raw
    if origin is Annotated:
        value = _decode(raw, arguments[0], place)
        with at(place):
            for rule in arguments[1:]:
                _check(value, rule)
        return value
    if origin in (types.UnionType, typing.Union):
        return _one_of(raw, arguments, place)
    if origin in (tuple, list, frozenset):
        if not isinstance(raw, list | tuple):
            raise PolicyError(place, f"expected a list, such as [a, b], not {_shown(raw)}")
        return origin(_decode(each, arguments[0], (*place, i)) for i, each in enumerate(raw))
    if origin in (dict, Mapping):
        return {
            _decode(key, arguments[0], (*place, key)): _decode(each, arguments[1], (*place, key))
            for key, each in _mapping(raw, place).items()
        }
    if _is_section(expected):
        return _struct(_mapping(raw, place), expected, place)
    with at(place):
        return _choice(raw, arguments) if origin is Literal else _scalar(raw, expected)


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _mapping(raw: Any, place: Place) -> Mapping[str, Any]:
    if raw is None:  # a key with nothing after it
        return {}
    if not isinstance(raw, Mapping):
        hint = "; put a space after the colon" if isinstance(raw, str) and ":" in raw else ""
        raise PolicyError(place, f"expected keys and values, not {_shown(raw)}{hint}")
    return raw


def _struct(raw: Mapping[str, Any], struct: type[msgspec.Struct], place: Place) -> Any:
    fields = {each.encode_name: each for each in msgspec.structs.fields(struct)}
    values = {}
    for key, value in raw.items():
        if key in fields:
            values[fields[key].name] = _decode(value, fields[key].type, (*place, key))
        elif struct.__struct_config__.forbid_unknown_fields:
            raise PolicyError((*place, key), f"unknown key; {_instead_of(key, fields)}")
    for key, each in fields.items():
        if each.required and key not in raw:
            raise PolicyError(place, f"the key {key} is missing")
    with at(place):
        return struct(**values)


def _instead_of(key: str, fields: Mapping[str, msgspec.structs.FieldInfo]) -> str:
    for name, each in fields.items():
        if key in getattr(each.type, "__struct_encode_fields__", ()):
            return f"it belongs under {name}, so check its indentation"
    if not key.isascii():
        return f"{key!a} has a character that is not ASCII; {suggestion(key, fields)}"
    return suggestion(key, fields)


def _one_of(raw: Any, options: tuple[Any, ...], place: Place) -> Any:
    if raw is None and type(None) in options:
        return None
    if bool in options and (words := [w for each in options for w in typing.get_args(each)]):
        with at(place):
            return _choice(_TRUTHS.get(str(raw).lower(), raw), (True, False, *words))
    if isinstance(raw, str):  # then a list of the words allowed is the most helpful error
        options = tuple(sorted(options, key=_is_section))
    errors = []
    for option in options:
        if option is not type(None):
            try:
                return _decode(raw, option, place)
            except PolicyError as error:
                errors.append(error)
    raise max(errors, key=lambda error: len(error.place))


def _choice(raw: Any, choices: tuple[Any, ...]) -> Any:
    if not any(raw == each and type(raw) is type(each) for each in choices):
        known = [str(each).lower() if isinstance(each, bool) else each for each in choices]
        raise ValueError(f"{_shown(raw)} is not allowed; {suggestion(str(raw), known)}")
    return raw


def _scalar(raw: Any, expected: type) -> Any:
    number = type(raw) is int or (type(raw) is float and math.isfinite(raw))
    if expected in (Duration, Quantity):
        return raw if isinstance(raw, expected) else _measure(raw, expected, number)
    if expected is Url:
        return Url(_scalar(raw, str))
    if expected is bool and str(raw).lower() in _TRUTHS:
        return _TRUTHS[str(raw).lower()]
    if number and (expected is float or (expected is int and raw == int(raw) and abs(raw) < 2**63)):
        return expected(raw)
    if expected is str and isinstance(raw, str):
        return raw
    if expected not in _EXPECTED:
        return msgspec.convert(raw, expected)
    hint = ""
    if expected is str and (number or isinstance(raw, bool)):
        hint = "; put it in quotes"
    elif expected is not str and isinstance(raw, str) and raw.replace(".", "").isdigit():
        hint = "; write it without quotes or a leading zero"
    raise ValueError(f"expected {_EXPECTED[expected]}, not {_shown(raw)}{hint}")


def _measure(raw: Any, expected: type, number: bool) -> Duration | Quantity:
    if not number and not isinstance(raw, str):
        raise ValueError(f"expected a {expected.__name__.lower()}, not {_shown(raw)}")
    if expected is Duration:
        if number and raw > 0:
            raise ValueError(f"{raw} needs a unit, such as {raw}s or {raw}m")
        return Duration(parse_duration(str(raw)))
    if (millis := parse_millis(raw)) < 0:
        raise ValueError(f"{_shown(raw)} is negative")
    return Quantity(millis)


def _check(value: Any, rule: Any) -> None:
    if isinstance(rule, Validator):
        rule.run(value)
    elif isinstance(rule, msgspec.Meta) and value is not None:
        plain = next(
            each for each in (int, float, str, dict, tuple, list) if isinstance(value, each)
        )
        try:
            msgspec.convert(plain(value), Annotated[plain, rule])
        except msgspec.ValidationError as error:
            need = str(error).partition("` ")[2].replace(">=", "at least").replace("<=", "at most")
            raise ValueError(f"{_shown(value)} is not allowed; it must be {need}") from error


def _shown(raw: Any) -> str:
    if raw is None:
        return "nothing"
    if isinstance(raw, Mapping):
        return "keys and values" if raw else "{}"
    if isinstance(raw, list | tuple):
        return "a list" if raw else "[]"
    if isinstance(raw, str) and Url(raw).address:
        raw = Url(raw).redacted
    return f"{json.dumps(raw, default=str):.60}"
