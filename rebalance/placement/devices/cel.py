"""The CEL selectors of device classes and requests. Only a cluster with DRA imports this."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

from rebalance.model.devices import Attribute, Device
from rebalance.model.values.quantities import parse_millis

# The runtime bounds loops itself. These bound what one expression can build.
_LONGEST = 10 * 1024  # as the API server does
_MOST_GROWTH = 8
_MOST_TEXTS = 32
_GROWING = re.compile(r"\b(?:bind|map|replace|join|format)\s*\(")
_QUOTED = re.compile(r"""["']([-A-Za-z0-9.+]+)["']""")
_WHOLE_MAP = re.compile(
    r"(?:\bin\s+|size\()device\.\w++(?!\s*[.\[])|device\.(?:attributes|capacity)\.\w+\("
)
_VERSION = re.compile(r"([0-9]+)\.([0-9]+)\.([0-9]+)(?:-([-.0-9A-Za-z]+))?(?:\+[-.0-9A-Za-z]+)?")


class SelectorError(Exception):
    """A selector cannot be evaluated, for which the scheduler fails the pod's whole attempt."""


def selects(expression: str, device: Device) -> bool:
    attributes = {name: _value(each) for name, each in device.attributes.items()}
    verdict = _verdict(expression, device, attributes)
    # The scheduler errs where a version meets a string, and this runtime finds them unequal.
    for name, (kind, _) in device.attributes.items():
        if kind == "version" and name.partition("/")[2] in expression:
            texts = ("", *_QUOTED.findall(expression)[:_MOST_TEXTS])
            if len({*_verdicts(expression, device, (attributes | {name: t} for t in texts))}) > 1:
                raise SelectorError(f"it compares the version {name} with a string")
    return verdict


def _verdicts(
    expression: str, device: Device, variants: Iterable[dict[str, Any]]
) -> Iterator[bool]:
    for attributes in variants:
        with suppress(SelectorError):
            yield _verdict(expression, device, attributes)


def _verdict(expression: str, device: Device, attributes: dict[str, Any]) -> bool:
    """The selector's result. An unknown domain is empty when looked up, but not in the map."""
    try:
        return _evaluate(expression, device, attributes, ())
    except SelectorError:
        if _WHOLE_MAP.search(expression):
            raise
        domains = (device.id[0], *_QUOTED.findall(expression))
        return _evaluate(expression, device, attributes, domains)


def _evaluate(
    expression: str, device: Device, attributes: dict[str, Any], empty_domains: Sequence[str]
) -> bool:
    compiled = _compiled(expression)
    if isinstance(compiled, str):
        raise SelectorError(compiled)
    data: dict[str, Any] = {"driver": device.id[0], "allowMultipleAllocations": device.shared}
    capacities = {name: _quantity(each.value) for name, each in device.capacities.items()}
    for key, values in (("attributes", attributes), ("capacity", capacities)):
        data[key] = {domain: {} for domain in empty_domains}
        for name, value in values.items():
            domain, _, short = name.partition("/")
            data[key].setdefault(domain, {})[short] = value
    try:
        result = compiled.eval(data={"device": data})
    except RuntimeError as error:
        raise SelectorError(_first_line(error)) from error
    if result.type() != cel.Type.BOOL:
        failed = result.type() == cel.Type.ERROR
        raise SelectorError(_first_line(result.value()) if failed else "it gives no boolean")
    return bool(result.value())


@lru_cache(1024)
def _compiled(expression: str) -> cel.Expression | str:
    """The compiled expression, or why it cannot be compiled."""
    if len(expression) > _LONGEST or len(_GROWING.findall(expression)) > _MOST_GROWTH:
        return "it is too costly to evaluate"
    try:
        return _environment().compile(expression)
    except RuntimeError as error:
        return _first_line(error)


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
    """The functions of Kubernetes' own CEL library that apply to a device."""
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
