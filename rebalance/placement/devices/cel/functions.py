"""How a function of Kubernetes' CEL library is declared, and how its own types are carried."""

from collections.abc import Callable
from typing import Any, NamedTuple

from cel_expr_python import cel

BOOL, INT, DOUBLE, STRING = cel.Type.BOOL, cel.Type.INT, cel.Type.DOUBLE, cel.Type.STRING
ANY, LIST, MAP = cel.Type.DYN, cel.Type.LIST, cel.Type.MAP
TAGGED = cel.Type.BYTES


class Function(NamedTuple):
    """One overload. A name that starts with a dot is a method of the first parameter."""

    name: str
    parameters: tuple[cel.Type, ...]
    result: cel.Type
    run: Callable[..., Any]


class Tag:
    """A type that the runtime lacks. It takes no Python objects, so a value is tagged bytes.

    Equal values must have equal texts. The tag is not UTF-8, so `string()` fails as it does in Go.
    """

    def __init__(self, name: str) -> None:
        self._name, self._start = name, b"\xff%s " % name.encode()

    def wrap(self, text: object) -> bytes:
        return self._start + str(text).encode()

    def marks(self, value: bytes) -> bool:
        return value.startswith(self._start)

    def text(self, value: bytes) -> str:
        if not self.marks(value):
            raise ValueError(f"a function that takes a {self._name} is given something else")
        return value[len(self._start) :].decode()


class Malformed(ValueError):
    """Go is sure to reject this text too."""


def accepts(parse: Callable[..., object]) -> Callable[..., bool]:
    """The function that tells whether `parse` takes a text, as `isSemver` does for `semver`."""

    def is_accepted(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except Malformed:
            return False
        return True

    return is_accepted
