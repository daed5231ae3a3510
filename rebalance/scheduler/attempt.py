"""What a plugin is given: one attempt to schedule one pod."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.placement.placement import Placement
from rebalance.scheduler.profiles import Profile

Objections: TypeAlias = Iterator[tuple[str, Mask]]
"""What a filter yields: reasons in the scheduler's words, each with the nodes that it rules out."""


@dataclass(slots=True)
class Attempt:
    placement: Placement
    profile: Profile
    pod: Pod
    nominees: Mapping[int, Sequence[Pod]]
    """By position, the waiting pods that were promised a node and that `pod` does not outrank."""
    fenced: Mask | None = None
