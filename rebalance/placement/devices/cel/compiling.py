"""Compiles a selector, or refuses one that costs too much or that Go would answer differently."""

import re
from collections.abc import Iterator
from functools import lru_cache

from cel_expr_python import cel

from rebalance.placement.devices.cel.environment import environment_for

# The runtime bounds loops itself. These bound what one expression can build.
_LONGEST = 10 * 1024  # as the API server does
_MOST_GROWTH = 8
_GROWING = re.compile(r"\b(?:bind|map|replace|join|format|findAll|range|transform\w+)\s*\(")
_LONG_RANGE = re.compile(r"\brange\s*\((?!\s*(?:[0-9]{1,2}|1[01][0-9]|12[0-8])\s*\))")

_TEXT_OR_COMMENT = (
    r"""(?s:[rR](?P<raw>'''|\"\"\"|'|").*?(?P=raw)"""
    r"""|(?P<quote>'''|\"\"\"|'|")(?:\\.|[^\\])*?(?P=quote))|//.*"""
)
_NOT_CODE = re.compile(_TEXT_OR_COMMENT)
_EXISTS_ONE = re.compile(rf"{_TEXT_OR_COMMENT}|(?P<call>\bexists_one(?=\s*\(\s*\w+\s*,\s*\w+\s*,))")
_INNERMOST = re.compile(r"[(\[{][^()\[\]{}]*[)\]}]")
_SUM_ON_THE_RIGHT = re.compile(r"[=!]=(?:[\w.#]|(?<=[.\[])\?)*\.(?:add|sub)#(?!\.)")
_FORMAT = re.compile(r"\.\s*format\s*\(")
_UNLIKE_FORMAT = re.compile(r"%[.efboxX]|[\[,]\s*[\[{]")
_LAST_INDEX_FROM = re.compile(r"lastIndexOf\([^()]*,")
_COMPLAINT = re.compile(r"ERROR: <input>:\S+ (.*)")
_MIXED_NUMBERS = re.compile(
    r"found no matching overload for '_[<>]=?_' applied to '\((?:(?:u?int|double)(?:, )?){2}\)'"
)


@lru_cache(1024)
def compiled(expression: str) -> cel.Expression | str:
    """The compiled expression, or why it cannot be compiled."""
    if refusal := _refusal(expression):
        return refusal
    if "exists_one" in expression:  # with two variables, the runtime knows only the other spelling
        expression = _EXISTS_ONE.sub(lambda m: "existsOne" if m["call"] else m[0], expression)
    environment = environment_for(expression)
    try:
        return environment.compile(expression)
    except RuntimeError as error:
        # Kubernetes compares an int with a double. So does this runtime, but not its type checker.
        complaints = _COMPLAINT.findall(str(error))
        if complaints and all(map(_MIXED_NUMBERS.match, complaints)):
            return environment.compile(expression, disable_check=True)
        return str(error)


def _refusal(expression: str) -> str:
    if len(expression) > _LONGEST or len(_GROWING.findall(expression)) > _MOST_GROWTH:
        return "it is too costly to evaluate"
    if _LONG_RANGE.search(expression):
        return "it gives lists.range something other than a number up to 128"
    if _FORMAT.search(expression) and _UNLIKE_FORMAT.search(expression):
        return "it formats a list or a map, or with a clause other than %s and %d"
    if "lastIndexOf" in expression and any(map(_LAST_INDEX_FROM.search, _levels(expression))):
        return "it gives lastIndexOf an offset"
    may_add = "add" in expression or "sub" in expression
    if may_add and any(map(_SUM_ON_THE_RIGHT.search, _levels(expression))):
        return "it has the result of add or sub to the right of == or !=, which Go mishandles"
    return ""


def _levels(expression: str) -> Iterator[str]:
    """The code without spaces or texts, again and again with its innermost brackets as a #."""
    code, folded = "".join(_NOT_CODE.sub("#", expression).split()), 1
    while folded:
        yield code
        code, folded = _INNERMOST.subn("#", code)
