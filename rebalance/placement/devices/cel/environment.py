"""The environment in which Kubernetes compiles a selector, as far as it is followed."""

import json
import re
from collections import defaultdict
from functools import lru_cache

from cel_expr_python import cel

from rebalance.placement.devices.cel import (
    addresses,
    comparisons,
    containers,
    patterns,
    quantities,
    versions,
)
from rebalance.placement.devices.cel.functions import Function

_LIBRARIES = (
    addresses.FUNCTIONS,
    comparisons.FUNCTIONS,
    containers.FUNCTIONS,
    containers.MAP_INSERTION,
    patterns.FUNCTIONS,
    quantities.FUNCTIONS,
    versions.FUNCTIONS,
)
# By the name that a selector calls, the library that it then needs.
_NEEDS = {
    each.name.rpartition(".")[2]: index
    for index, library in enumerate(_LIBRARIES)
    for each in library
} | dict.fromkeys(("transformMap", "transformMapEntry"), _LIBRARIES.index(containers.MAP_INSERTION))
_WORD = re.compile(r"\w+|\?")
_ORDERINGS = {"_<_": "less", "_<=_": "less_equals", "_>_": "greater", "_>=_": "greater_equals"}
# Kubernetes has no < for quantities or versions, so their bytes must have none.
_NO_ORDER_OF_BYTES = [
    {"name": operator, "overloads": [{"id": f"{name}_bytes"}]}
    for operator, name in _ORDERINGS.items()
]
# The runtime's own extensions, each with the names by which a selector needs it.
_EXTENSIONS = {
    "bindings": "bind",
    "optional": "? optional first last",
    "sets": "sets",
    "lists": "lists distinct flatten reverse slice sort sortBy",
    "two-var-comprehensions": "all exists existsOne transformList transformMap transformMapEntry",
    "strings": """charAt format indexOf join lastIndexOf lowerAscii quote replace split substring
        trim upperAscii""",
}
_EXTENDS = {word: name for name, words in _EXTENSIONS.items() for word in words.split()}
_VERSIONS = {"strings": 2}


def environment_for(expression: str) -> cel.Env:
    """One with only the libraries that the expression names, since each makes compiling slower."""
    words = _WORD.findall(expression)
    return _environment(
        frozenset(_NEEDS[word] for word in words if word in _NEEDS),
        frozenset(_EXTENDS[word] for word in words if word in _EXTENDS),
    )


@lru_cache(64)
def _environment(libraries: frozenset[int], extensions: frozenset[str]) -> cel.Env:
    overloads = defaultdict[str, list[cel.Overload]](list)
    for function in (each for index in sorted(libraries) for each in _LIBRARIES[index]):
        overloads[function.name.removeprefix(".")].append(_overload(function))
    declared = [cel.FunctionDecl(name, each) for name, each in overloads.items()]
    config = {
        "extensions": [
            {"name": name, "version": _VERSIONS.get(name, "latest")} for name in sorted(extensions)
        ],
        "stdlib": {"exclude_functions": _NO_ORDER_OF_BYTES},
    }
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(json.dumps(config)),
        variables={"device": cel.Type.DYN},
        extensions=[cel.CelExtension("kubernetes", declared)],
    )


def _overload(function: Function) -> cel.Overload:
    name, parameters, result, run = function
    signature = "_".join([name, *(each.name() for each in parameters)])
    return cel.Overload(signature, result, parameters, name.startswith("."), run)
