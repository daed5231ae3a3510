"""The CEL selectors of device classes and requests. Only a cluster with DRA imports this."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

from rebalance.model.devices import Attribute, Device
from rebalance.model.quantities import parse_millis

# The runtime bounds loops itself. These bound what one expression can build.
_LONGEST = 10 * 1024  # as the API server does
_MOST_GROWTH = 8
_GROWING = re.compile(r"\b(?:bind|map|replace|join|format)\s*\(")
# An unknown domain reads as empty where it is looked up, but is not `in` the map.
_LOOK_UP = re.compile(
    r"""\.\s*(attributes|capacity)(?=\s*(?:\[\s*\??\s*["']|\.\s*\??\w+\b(?!\s*\()))"""
)
_WORD = re.compile(r"[A-Za-z0-9][-A-Za-z0-9.]*(?=[\"'])|\w+")
_EQUALS_TEXT = re.compile(r"""(\w+)["'\]\s]*(?:[=!]=|\sin\s*\[)\s*["']""")
_VERSION = re.compile(r"([0-9]+)\.([0-9]+)\.([0-9]+)(?:-([-.0-9A-Za-z]+))?(?:\+[-.0-9A-Za-z]+)?")


class SelectorError(Exception):
    """The scheduler fails the pod's whole attempt for such an error."""


def selects(expression: str, device: Device) -> bool:
    compiled = _compiled(expression)
    if isinstance(compiled, str):
        raise SelectorError(compiled)
    data: dict[str, Any] = {"driver": device.id[0], "allowMultipleAllocations": device.shared}
    capacities = {name: _quantity(each.value) for name, each in device.capacities.items()}
    attributes = {name: _value(each) for name, each in device.attributes.items()}
    for key, values in (("attributes", attributes), ("capacity", capacities)):
        data[key] = {}
        for name, value in values.items():
            domain, _, short = name.partition("/")
            data[key].setdefault(domain, {})[short] = value
            if isinstance(value, bytes) and short in compiled.compared_with_text:
                raise SelectorError(f"it compares {short} with a string")
        data[f"{key}OrEmpty"] = {domain: {} for domain in compiled.words} | data[key]
    try:
        result = compiled.expression.eval(data={"device": data})
    except RuntimeError as error:
        raise SelectorError(_first_line(error)) from error
    if result.type() != cel.Type.BOOL:
        failed = result.type() == cel.Type.ERROR
        raise SelectorError(_first_line(result.value()) if failed else "it gives no boolean")
    return bool(result.value())


class _Compiled(NamedTuple):
    expression: cel.Expression
    words: set[str]  # among them, every domain that it looks up
    compared_with_text: set[str]  # for a version the scheduler errs, where this runtime says false


@lru_cache(1024)
def _compiled(text: str) -> _Compiled | str:
    """Or why it cannot be compiled."""
    if len(text) > _LONGEST or len(_GROWING.findall(text)) > _MOST_GROWTH:
        return "it is too costly to evaluate"
    try:
        expression = _environment().compile(_LOOK_UP.sub(r".\1OrEmpty", text))
    except RuntimeError as error:
        return _first_line(error)
    return _Compiled(expression, {*_WORD.findall(text)}, {*_EQUALS_TEXT.findall(text)})


def _first_line(error: object) -> str:
    return str(error).partition("\n")[0][:200]


# The runtime takes no Python objects, so quantities and versions are tagged bytes.


def _quantity(millis: int) -> bytes:
    return b"q%d" % millis


def _semver(text: str) -> bytes:
    if not _VERSION.fullmatch(text):
        raise ValueError(f"{text!r:.40} is not a version")
    return b"v" + text.partition("+")[0].encode()


def _value(attribute: Attribute) -> object:
    kind, value = attribute
    return b"v" + str(value).partition("+")[0].encode() if kind == "version" else value


def _millis(tagged: bytes) -> int:
    return int(bytes(tagged).removeprefix(b"q"))


def _order(tagged: bytes) -> tuple[Any, ...]:
    found = _VERSION.fullmatch(bytes(tagged).removeprefix(b"v").decode())
    if found is None:
        return (_millis(tagged),)
    words = (found[4] or "").split(".")
    early = [(0, int(word), "") if word.isdigit() else (1, 0, word) for word in words]
    return int(found[1]), int(found[2]), int(found[3]), not found[4], early


def _compare(first: bytes, second: bytes) -> int:
    if first[:1] != second[:1]:
        raise ValueError("a quantity is compared with a version")
    return (_order(first) > _order(second)) - (_order(first) < _order(second))


def _is_quantity(text: str) -> bool:
    try:
        parse_millis(text)
    except ValueError:
        return False
    return True


def _functions() -> Iterator[cel.FunctionDecl]:
    """Those of Kubernetes' own library that apply to a device."""
    tagged, text, number, truth = cel.Type.BYTES, cel.Type.STRING, cel.Type.INT, cel.Type.BOOL
    table: dict[str, tuple[list[cel.Type], cel.Type, Callable[..., Any]]] = {
        "quantity": ([text], tagged, lambda written: _quantity(parse_millis(written))),
        "isQuantity": ([text], truth, _is_quantity),
        "semver": ([text], tagged, _semver),
        "isSemver": ([text], truth, lambda written: bool(_VERSION.fullmatch(written))),
        "compareTo": ([tagged, tagged], number, _compare),
        "isGreaterThan": ([tagged, tagged], truth, lambda a, b: _compare(a, b) > 0),
        "isLessThan": ([tagged, tagged], truth, lambda a, b: _compare(a, b) < 0),
        "add": ([tagged, tagged], tagged, lambda a, b: _quantity(_millis(a) + _millis(b))),
        "sub": ([tagged, tagged], tagged, lambda a, b: _quantity(_millis(a) - _millis(b))),
        "isInteger": ([tagged], truth, lambda a: _millis(a) % 1000 == 0),
        "asInteger": ([tagged], number, lambda a: _millis(a) // 1000),
        "major": ([tagged], number, lambda a: _order(a)[:3][-3]),
        "minor": ([tagged], number, lambda a: _order(a)[1]),
        "patch": ([tagged], number, lambda a: _order(a)[2]),
    }
    for name, (parameters, result, function) in table.items():
        overload = cel.Overload(name, result, parameters, parameters[0] == tagged, function)
        yield cel.FunctionDecl(name, [overload])


@cache
def _environment() -> cel.Env:
    extensions = [ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    ours = cel.CelExtension("kubernetes", list(_functions()))
    return cel.NewEnv(variables={"device": cel.Type.DYN}, extensions=[*extensions, ours])
