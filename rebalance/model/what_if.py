"""What a scenario has changed of a snapshot."""

from rebalance.model.base import Frozen
from rebalance.model.values.wording import counted, listed

_NAMED = 3


class LostPod(Frozen, frozen=True):
    """A pod of a removed node that nothing is known to make again."""

    pod: str  # namespace/name
    node: str
    code: str
    message: str


class WhatIf(Frozen, frozen=True, rename="camel"):
    added_nodes: tuple[str, ...] = ()
    removed_nodes: tuple[str, ...] = ()
    made_again: int = 0  # pods of the removed nodes, which now wait
    lost_pods: tuple[LostPod, ...] = ()

    def __str__(self) -> str:
        parts = [f"with {counted(len(self.added_nodes), 'more node')}"] * bool(self.added_nodes)
        parts += [f"without {listed(self.removed_nodes, _NAMED)}"] * bool(self.removed_nodes)
        return " and ".join(parts)
