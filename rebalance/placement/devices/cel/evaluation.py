"""Whether a selector selects a device."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from cel_expr_python import cel

from rebalance.model.devices import Attribute, Device
from rebalance.placement.devices.cel import quantities, versions
from rebalance.placement.devices.cel.compiling import compiled
from rebalance.placement.devices.cel.domains import asks_presence, domain_use, quoted_words

_MOST_TEXTS = 32
_COMPARED_NUMBER = re.compile(r"\w\s*==\s*([0-9]{1,18})\b")


class SelectorError(Exception):
    """A selector cannot be evaluated, for which the scheduler fails the pod's whole attempt."""


def selects(expression: str, device: Device) -> bool:
    attributes = {name: _value(each) for name, each in device.attributes.items()}
    verdict = _verdict(expression, device, attributes)
    # The scheduler errs where a version meets another type, and this runtime finds them unequal.
    for name, (kind, _) in device.attributes.items():
        if kind == "version" and name.partition("/")[2] in expression:
            numbers = map(int, _COMPARED_NUMBER.findall(expression)[:_MOST_TEXTS])
            others = ("", *quoted_words(expression)[:_MOST_TEXTS], *numbers)
            if len({*_verdicts(expression, device, (attributes | {name: t} for t in others))}) > 1:
                raise SelectorError(f"it compares the version {name} with a string or a number")
    return verdict


def _verdicts(
    expression: str, device: Device, variants: Iterable[dict[str, Any]]
) -> Iterator[bool]:
    for attributes in variants:
        with suppress(SelectorError):
            yield _verdict(expression, device, attributes)


def _verdict(expression: str, device: Device, attributes: dict[str, Any]) -> bool:
    """The selector's result, with the domains that the device lacks made empty if need be."""
    if not asks_presence(expression):
        try:
            return _evaluate(expression, device, attributes, ())
        except SelectorError:
            if domain_use(expression).is_whole:
                raise
    use = domain_use(expression)
    if use.is_whole:
        raise SelectorError("it both tests a look-up of a domain and uses the whole map of them")
    return _evaluate(expression, device, attributes, (device.id[0], *use.names))


def _evaluate(
    expression: str, device: Device, attributes: dict[str, Any], empty_domains: Sequence[str]
) -> bool:
    program = compiled(expression)
    if isinstance(program, str):
        raise SelectorError(_first_line(program))
    data: dict[str, Any] = {"driver": device.id[0], "allowMultipleAllocations": device.shared}
    capacities = {name: quantities.capacity(each.value) for name, each in device.capacities.items()}
    for key, values in (("attributes", attributes), ("capacity", capacities)):
        data[key] = {domain: {} for domain in empty_domains}
        for name, value in values.items():
            domain, _, short = name.partition("/")
            data[key].setdefault(domain, {})[short] = value
    quantities.begin_evaluation(each.value for each in device.capacities.values())
    try:
        result = program.eval(data={"device": data})
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        failed = result.type() == cel.Type.ERROR
        raise SelectorError(_first_line(result.value()) if failed else "it gives no boolean")
    except (RuntimeError, UnicodeError) as error:
        raise SelectorError(_first_line(error)) from error


def _first_line(error: object) -> str:
    return str(error).partition("\n")[0][:200]


def _value(attribute: Attribute) -> object:
    kind, value = attribute
    return versions.attribute(str(value)) if kind == "version" else value
