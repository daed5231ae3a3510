"""Label selectors in the syntax of `kubectl -l`."""

import re
from functools import lru_cache

from rebalance.model.values.selectors import Requirement, Selector

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[-a-z0-9.]{{0,251}}[a-z0-9])?/)?{_NAME}"
_VALUE = re.compile(f"(?:{_NAME})?")
_CLAUSE = re.compile(
    rf"\s*+(?:!\s*+(?P<absent>{_KEY})|(?P<key>{_KEY})(?:"
    rf"\s*+(?P<sign>==|!=|=)\s*+(?P<value>{_VALUE.pattern})"
    r"|\s*+(?P<bound>[<>])\s*+(?P<number>[0-9]{1,18})"
    r"|\s++(?P<word>in|notin)\s*+\((?P<values>[^()]*+)\)"
    r")?)\s*+(?P<end>,|\Z)"
)
_OPERATORS = {"=": "In", "==": "In", "in": "In", "!=": "NotIn", "notin": "NotIn"}
_SIGNS = {"Gt": ">", "Lt": "<"}


@lru_cache(256)
def parse_selector(text: str) -> Selector:
    """The selector so written; empty text selects everything. Raises ValueError."""
    requirements = []
    position, more = 0, bool(text.strip())
    while more:
        clause = _CLAUSE.match(text, position)
        requirement = _requirement(clause) if clause else None
        if clause is None or requirement is None:
            raise ValueError(
                f"{text!r:.80} is not a label selector (see character {position + 1}); "
                "write one such as app=web,tier!=db,zone in (a,b),!legacy"
            )
        requirements.append(requirement)
        position, more = clause.end(), bool(clause["end"])
    return Selector().narrowed(*requirements)


def parse_narrowing_selector(text: str) -> Selector:
    """Raises ValueError for empty text too, which is what an unset shell variable gives."""
    if not (selector := parse_selector(text)).requirements:
        raise ValueError("the selector is empty")
    return selector


def format_selector(selector: Selector) -> str:
    """Text that `parse_selector` reads back as an equal selector."""
    return ",".join(
        f"{each.key}{_SIGNS[each.operator]}{each.values[0]}"
        if each.operator in _SIGNS
        else str(each)
        for each in selector.requirements
    )


def _requirement(clause: re.Match[str]) -> Requirement | None:
    key = clause["key"]
    if clause["absent"]:
        return Requirement(clause["absent"], "DoesNotExist")
    if clause["sign"]:
        return Requirement(key, _OPERATORS[clause["sign"]], (clause["value"],))
    if clause["bound"]:
        return Requirement(key, "Gt" if clause["bound"] == ">" else "Lt", (clause["number"],))
    if clause["word"]:
        values = tuple(sorted({value.strip() for value in clause["values"].split(",")}))
        valid = all(map(_VALUE.fullmatch, values))
        return Requirement(key, _OPERATORS[clause["word"]], values) if valid else None
    return Requirement(key, "Exists")
