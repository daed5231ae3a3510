"""What a surge writes on its victim, so that any later run can end it."""

import msgspec

from rebalance.model.base import Frozen
from rebalance.model.pods import Pod

SURGE_RECORD = "rebalance/surge-record"


class SurgeRecord(Frozen, frozen=True):
    installation: int
    expires: int  # by then its run has ended it, or is dead
    goal: str
    # When the ReplicaSet's newest pods were made, and their UIDs. Any newer pod is a newcomer.
    newest_at: int
    newest: tuple[str, ...]

    @staticmethod
    def of(pod: Pod) -> "SurgeRecord | None":
        """None also for a pod that release 0.2.0 detached."""
        try:
            return msgspec.json.decode(pod.annotations.get(SURGE_RECORD, ""), type=SurgeRecord)
        except msgspec.DecodeError:
            return None

    def __str__(self) -> str:
        return msgspec.json.encode(self).decode()

    def came_before(self, pod: Pod) -> bool:
        """Whether the surge began before the pod was made."""
        return pod.created >= self.newest_at and pod.uid not in self.newest
