"""Values that people type in a policy as text and the code uses as numbers."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from rebalance.model.selector_syntax import parse_selector


class Section(
    msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True
):
    """A mapping in the policy. Its keys are camelCase, and an unknown one is an error."""


class Duration(float):
    """Seconds, written as Go writes them: 90s, 5m, 1h30m."""


class Quantity(int):
    """Thousandths of a unit, written as Kubernetes writes them: 500m, 64, 256Gi."""


@dataclass(frozen=True)
class Check:
    """Stands in `Annotated`: a function that raises ValueError for a value that is not allowed."""

    run: Callable[[Any], object]


def matching(pattern: str, what: str) -> Check:
    def check(text: str) -> None:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r:.80} is not {what}")

    return Check(check)


Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]
# Of a node's allocatable amount, by resource.
Percentages = Annotated[
    dict[str, Annotated[float, msgspec.Meta(ge=0, le=100)]], msgspec.Meta(min_length=1)
]
SelectorText = Annotated[str, Check(parse_selector)]
# A slip here, such as "a, b" or team-*, would otherwise exclude nothing without a word.
NamespaceName = Annotated[
    str, matching("[a-z0-9](?:[-a-z0-9]*[a-z0-9])?", "the name of one namespace")
]
