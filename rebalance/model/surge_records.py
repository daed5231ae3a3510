"""What a surge writes on its victim, so that any later run can end it."""

import msgspec

from rebalance.model.base import Frozen
from rebalance.model.nodes import name_number
from rebalance.model.pods import Pod

SURGE_RECORD = "rebalance/surge-record"


class SurgeRecord(Frozen, frozen=True):
    installation: int
    expires: int  # by then its run has ended it, or is dead
    goal: str
    landing_set: tuple[int, ...]  # the `name_number` of each node's name, which is shorter
    # When the ReplicaSet's newest pods were made, and their UIDs. Any newer pod is a newcomer.
    newest_at: int
    newest: tuple[str, ...]

    @staticmethod
    def of(pod: Pod) -> "SurgeRecord | None":
        """The pod's record; None if it has none, as when release 0.2.0 detached it."""
        try:
            return msgspec.json.decode(pod.annotations.get(SURGE_RECORD, ""), type=SurgeRecord)
        except msgspec.DecodeError:
            return None

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()

    def allows(self, node: str) -> bool:
        return name_number(node) in self.landing_set

    def came_before(self, pod: Pod) -> bool:
        """Whether the surge began before the pod was made."""
        return pod.created >= self.newest_at and pod.uid not in self.newest
