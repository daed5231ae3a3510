"""How a selector uses the maps `device.attributes` and `device.capacity`.

In Kubernetes, a domain that a device lacks is an empty map when it is looked up, and is absent from
the map as a whole. A plain map can imitate only one of the two.
"""

import re
from functools import lru_cache
from typing import NamedTuple

_MAP = r"\.\s*(?:attributes|capacity)\b"
_ALIAS = re.compile(rf"\bbind\s*\(\s*(\w+)\s*,\s*\w+\s*{_MAP}\s*,")
_QUOTED = re.compile(r"""["']([-A-Za-z0-9.+]+)["']""")
_LOOK_UP = re.compile(r"\s*(?:\[[^\]]*\]|\.\??\s*(?P<field>\w++)(?!\s*\())")
_HAS = re.compile(r"\bhas\s*\(\s*\w*\s*\Z")


class DomainUse(NamedTuple):
    is_whole: bool  # it counts, searches or loops over a map
    asks_presence: bool  # it asks whether a look-up found a domain, which one always does
    names: tuple[str, ...]  # the domains that it may look up


def quoted_words(expression: str) -> list[str]:
    return _QUOTED.findall(expression)


def asks_presence(expression: str) -> bool:
    """As in `domain_use`, which most selectors are spared."""
    return ("?" in expression or "has" in expression) and domain_use(expression).asks_presence


@lru_cache(1024)
def domain_use(expression: str) -> DomainUse:
    maps = "|".join([_MAP, *(rf"\b{alias}\b" for alias in _ALIAS.findall(expression))])
    is_whole = asks = False
    names, code = quoted_words(expression), _ALIAS.sub("bind(", expression)
    for found in re.finditer(maps, code):
        step = _LOOK_UP.match(code, found.end())
        if step is None:
            is_whole = True
            continue
        names += filter(None, [step["field"]])
        is_tested = step["field"] and _HAS.search(code, 0, found.start())
        ends = not _LOOK_UP.match(code, step.end())
        asks |= bool(ends and (is_tested or "?" in step[0]))
    return DomainUse(is_whole, asks, tuple(names))
