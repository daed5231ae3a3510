"""What a plugin is given: one attempt to schedule one pod."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from rebalance.model.pods import Pod
from rebalance.scheduler.arrays import Mask
from rebalance.scheduler.placement import Placement
from rebalance.scheduler.profiles import Profile

Version: TypeAlias = tuple[int, int, int]
Objections: TypeAlias = Iterator[tuple[str, Mask]]
"""What a filter yields: reasons in the scheduler's words, each with the nodes that it rules out."""

_ASSUMED_VERSION = (1, 34, 3)


@dataclass(slots=True)
class Attempt:
    placement: Placement
    profile: Profile
    version: Version
    pod: Pod
    nominees: Mapping[int, Sequence[Pod]]
    """By position, the waiting pods that were promised a node and that `pod` does not outrank."""
    fenced: Mask | None = None


def parse_version(text: str) -> Version:
    found = re.match(r"v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?", text)
    return (int(found[1]), int(found[2]), int(found[3] or 0)) if found else _ASSUMED_VERSION
