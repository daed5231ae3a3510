"""Compiles a selector, or refuses one that costs too much or that Go would answer differently."""

import re
from functools import lru_cache

from cel_expr_python import cel

from rebalance.placement.devices.cel.environment import environment_for

# The runtime bounds loops itself. These bound what one expression can build.
_LONGEST = 10 * 1024  # as the API server does
_MOST_GROWTH = 8
_GROWING = re.compile(r"\b(?:bind|map|replace|join|format|findAll|range|transform\w+)\s*\(")
_LONG_RANGE = re.compile(r"\brange\s*\((?!\s*(?:[0-9]{1,2}|1[01][0-9]|12[0-8])\s*\))")

# Few selectors need these patterns, so they are compiled when used.
_TEXT_OR_COMMENT = (
    r"""(?s:[rR](?P<raw>'''|\"\"\"|'|").*?(?P=raw)"""
    r"""|(?P<quote>'''|\"\"\"|'|")(?:\\.|[^\\])*?(?P=quote))|//.*"""
)
_EXISTS_ONE = rf"{_TEXT_OR_COMMENT}|(?P<call>\bexists_one(?=\s*\(\s*\w+\s*,\s*\w+\s*,))"
_INNERMOST = r"[(\[{][^()\[\]{}]*[)\]}]"
_SUM_ON_THE_RIGHT = r"[=!]=(?:[\w.#]|(?<=[.\[])\?)*\.(?:add|sub)#(?!\.)"
_FORMAT = r"\.format\("
_UNLIKE_FORMAT = r"%[.efboxX]|[\[,]\s*[\[{]"
_LAST_INDEX_FROM = r"lastIndexOf\([^()]*,"
_COMPLAINT = r"ERROR: <input>:\S+ (.*)"
_MIXED_NUMBERS = (
    r"found no matching overload for '_[<>]=?_' applied to '\((?:(?:u?int|double)(?:, )?){2}\)'"
)


@lru_cache(1024)
def compiled(expression: str) -> cel.Expression | str:
    """The compiled expression, or why it cannot be compiled."""
    if refusal := _refusal(expression):
        return refusal
    if "exists_one" in expression:  # with two variables, the runtime knows only the other spelling
        expression = re.sub(_EXISTS_ONE, lambda m: "existsOne" if m["call"] else m[0], expression)
    environment = environment_for(expression)
    try:
        return environment.compile(expression)
    except RuntimeError as error:
        # Kubernetes compares an int with a double. So does this runtime, but not its type checker.
        complaints = re.findall(_COMPLAINT, str(error))
        if complaints and all(re.match(_MIXED_NUMBERS, each) for each in complaints):
            return environment.compile(expression, disable_check=True)
        return str(error)


def _refusal(expression: str) -> str:
    if len(expression) > _LONGEST or len(_GROWING.findall(expression)) > _MOST_GROWTH:
        return "it is too costly to evaluate"
    if _LONG_RANGE.search(expression):
        return "it gives lists.range something other than a number up to 128"
    formats = "format" in expression and _has(_FORMAT, expression)
    if formats and re.search(_UNLIKE_FORMAT, expression):
        return "it formats a list or a map, or with a clause other than %s and %d"
    if "lastIndexOf" in expression and _has(_LAST_INDEX_FROM, expression):
        return "it gives lastIndexOf an offset"
    may_add = "add" in expression or "sub" in expression
    if may_add and _has(_SUM_ON_THE_RIGHT, expression):
        return "it has the result of add or sub to the right of == or !=, which Go mishandles"
    return ""


def _has(pattern: str, expression: str) -> bool:
    """Searches the code without spaces, as texts and then ever wider brackets fold into a #."""
    code, folded = "".join(re.sub(_TEXT_OR_COMMENT, "#", expression).split()), 1
    while folded:
        if re.search(pattern, code):
            return True
        code, folded = re.subn(_INNERMOST, "#", code)
    return False
