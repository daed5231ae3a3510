"""Quantities in a selector.

Go holds one as an int64 with a power of ten, or else as a big decimal, and some answers depend on
which: neither 1.5Gi nor 1000m is an integer. Equal quantities must be equal bytes here, so the
forms that each value has had in one evaluation are kept beside it.
"""

import math
import re
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from fractions import Fraction
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

from rebalance.model.values.quantities import parse_quantity
from rebalance.placement.devices.cel.functions import (
    BOOL,
    DOUBLE,
    INT,
    STRING,
    TAGGED,
    Function,
    Malformed,
    Tag,
    accepts,
)

QUANTITY = Tag("quantity")  # its text is a number of billionths
_UNIT, _INT64 = 10**9, 2**63
_WRITTEN = re.compile(
    r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]|))"
)
_LONGEST, _MOST_POWER = 100, 100
_SURELY_SMALL = 10**14 * _UNIT  # Go reads any capacity below this into an int64
_Answer = TypeVar("_Answer")


class _Form(NamedTuple):
    power: int
    is_big: bool = False


_PLAIN, _BIG = _Form(0), _Form(-9, is_big=True)
_forms: ContextVar[dict[int, set[_Form]]] = ContextVar("forms")


def capacity(millis: int) -> bytes:
    return QUANTITY.wrap(millis * 10**6)


def begin_evaluation(capacities: Iterable[int]) -> None:
    """Forgets all forms but those of these capacities, which are in thousandths."""
    forms = {}
    for millis in capacities:
        value, form = millis * 10**6, _Form(-3) if millis % 1000 else _PLAIN
        forms[value] = {form} if abs(value) < _SURELY_SMALL else {form, _BIG}
    _forms.set(forms)


def compare(first: bytes, second: bytes) -> int:
    one, two = _value(first), _value(second)
    if any(form.is_big for each in (one, two) for form in _forms_of(each)):
        # Go turns the receiver into a big decimal for good.
        _made(one, [_Form(form.power, is_big=True) for form in _forms_of(one)])
    return (one > two) - (one < two)


def _value(quantity: bytes) -> int:
    return int(QUANTITY.text(quantity))


def _forms_of(value: int) -> set[_Form]:
    return _forms.get()[value]


def _made(value: int, forms: Iterable[_Form]) -> bytes:
    _forms.get().setdefault(value, set()).update(forms)
    return QUANTITY.wrap(value)


@lru_cache(1024)
def _parse(text: str) -> tuple[int, _Form]:
    if not (text and (found := _WRITTEN.fullmatch(text))):
        raise Malformed(f"{text!r:.40} is not a quantity")
    sign, whole, fraction, exponent, suffix = found.groups("")
    if len(text) > _LONGEST or abs(int(exponent or 0)) > _MOST_POWER:
        raise ValueError(f"the quantity {text!r:.40} has too many digits")
    factor = Fraction(10) ** int(exponent) if exponent else parse_quantity(f"1{suffix}")
    size = math.ceil(Fraction(f"0{whole}.{fraction}0") * factor * _UNIT)
    digits, power = len(whole.lstrip("0") or "0"), round(math.log10(factor))
    if suffix.endswith("i"):
        size = min(size, (_INT64 - 1) * _UNIT)
        form = _PLAIN if not fraction and digits + power <= 14 else _BIG
    else:
        power -= len(fraction)
        form = _Form(power) if digits + len(fraction) <= 18 and power >= -9 else _BIG
    if form.is_big and not (whole or fraction):
        raise Malformed(f"{text!r:.40} is not a quantity")
    return -size if sign == "-" else size, form


def _quantity(text: str) -> bytes:
    value, form = _parse(text)
    return _made(value, [form])


def _digits(value: int, form: _Form) -> int:
    """The number that Go multiplies by the form's power of ten."""
    return value // int(10 ** (form.power + 9))


def _add(sign: int, first: bytes, second: bytes | int) -> bytes:
    one = _value(first)
    if any(form.is_big for form in _forms_of(one)):
        raise ValueError("it adds to a quantity that Go would change in place, such as 1.5Gi")
    if isinstance(second, int):
        two, others = second * _UNIT, {_PLAIN}
    else:
        two, others = _value(second), _forms_of(_value(second))
    two *= sign
    return _made(one + two, [_form_of_sum(one, a, two, b) for a in _forms_of(one) for b in others])


def _form_of_sum(one: int, first: _Form, two: int, second: _Form) -> _Form:
    if not (second.is_big or (one and two)):
        return second if two else first
    form = _Form(min(first.power, second.power))
    overflows = any(abs(_digits(each, form)) >= _INT64 for each in (one, two, one + two))
    return _Form(form.power, second.is_big or overflows)


def _read(reading: Callable[[int, _Form], _Answer], quantity: bytes) -> _Answer:
    value = _value(quantity)
    answer, *others = {reading(value, form) for form in _forms_of(value)}
    if others:
        raise ValueError("the result depends on the form in which Go holds a quantity")
    return answer


def _is_integer(value: int, form: _Form) -> bool:
    return not form.is_big and form.power >= 0 and -_INT64 <= value // _UNIT < _INT64


def _as_integer(quantity: bytes) -> int:
    if not _read(_is_integer, quantity):
        raise ValueError("asInteger is given a quantity that Go does not hold as an integer")
    return _value(quantity) // _UNIT


def _as_float(value: int, form: _Form) -> float:
    return _digits(value, form) * float(f"1e{form.power}")


FUNCTIONS = (
    Function("quantity", (STRING,), TAGGED, _quantity),
    Function("isQuantity", (STRING,), BOOL, accepts(_parse)),
    Function("sign", (TAGGED,), INT, lambda each: (_value(each) > 0) - (_value(each) < 0)),
    Function(".isInteger", (TAGGED,), BOOL, partial(_read, _is_integer)),
    Function(".asInteger", (TAGGED,), INT, _as_integer),
    Function(".asApproximateFloat", (TAGGED,), DOUBLE, partial(_read, _as_float)),
    *(Function(".add", (TAGGED, other), TAGGED, partial(_add, 1)) for other in (TAGGED, INT)),
    *(Function(".sub", (TAGGED, other), TAGGED, partial(_add, -1)) for other in (TAGGED, INT)),
)
