"""Values that people type in a policy as text and the code uses as numbers."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any

import msgspec

from rebalance.model.values.selector_syntax import parse_selector


class Section(
    msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True
):
    """A mapping in the policy. Its keys are camelCase, and an unknown one is an error."""


class Duration(float):
    """Seconds, written as Go writes them: 90s, 5m, 1h30m."""


class Quantity(int):
    """Thousandths of a unit, written as Kubernetes writes them: 500m, 64, 256Gi."""


@dataclass(frozen=True)
class Validator:
    """Stands in `Annotated`: a function that raises ValueError for a value that is not allowed."""

    run: Callable[[Any], object]


class Contains(Enum):
    """Stands in `Annotated`: what a text is, so that redaction can rename it. Unmarked, a name."""

    NO_NAME = auto()
    LABEL_KEY = auto()
    LABEL_VALUE = auto()  # of the key that it stands under
    SELECTOR = auto()
    TAINT = auto()  # key or key=value
    RESOURCE = auto()
    MODEL_OR_RESOURCE = auto()
    DOMAIN = auto()
    OWNER = auto()  # Kind or Kind.group
    WORD = auto()  # a kind, a condition's type, a reason, a state or a plugin


@dataclass(frozen=True)
class KeysOf:
    """Stands in `Annotated`: a mapping that gives some of the keys of this section."""

    section: type[Section]


def matching(pattern: str, what: str) -> Validator:
    def check(text: str) -> None:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r:.80} is not {what}")

    return Validator(check)


LabelKey = Annotated[str, Contains.LABEL_KEY]
LabelValue = Annotated[str, Contains.LABEL_VALUE]
ResourceName = Annotated[str, Contains.RESOURCE]
Word = Annotated[str, Contains.WORD]
Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]
# Of a node's allocatable amount, by resource.
Percentages = Annotated[
    dict[ResourceName, Annotated[float, msgspec.Meta(ge=0, le=100)]], msgspec.Meta(min_length=1)
]
SelectorText = Annotated[str, Validator(parse_selector), Contains.SELECTOR]
# A slip here, such as "a, b" or team-*, would otherwise exclude nothing without a word.
NamespaceName = Annotated[
    str, matching("[a-z0-9](?:[-a-z0-9]*[a-z0-9])?", "the name of one namespace")
]
