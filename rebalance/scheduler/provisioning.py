"""Whether we can tell where a pod may go whose claim has no volume yet.

The scheduler decides for a claim that waits for its first consumer. That is predicted only where
it comes down to the class's `allowedTopologies`.
"""

from collections import Counter, defaultdict
from functools import cached_property

from rebalance.model.base import BETA_REGION, BETA_ZONE, REGION, ZONE
from rebalance.model.pods import Pod
from rebalance.model.volumes import Claim, StorageClass, Volume
from rebalance.placement.placement import Placement

_ZONE_LABELS = (ZONE, REGION, BETA_ZONE, BETA_REGION)


class Provisioning:
    """Use `placement.shared(Provisioning)`."""

    def __init__(self, placement: Placement) -> None:
        self._snapshot = snapshot = placement.snapshot
        self.available = defaultdict[str, list[Volume]](list)  # by class
        self._is_unconfined: dict[str, bool] = {}  # by class: every node reaches all its volumes
        taken = {claim.volume for claim in snapshot.claims.values()}
        for volume in snapshot.volumes.values():
            name = volume.storage_class
            if volume.available and volume.name not in taken:
                self.available[name].append(volume)
            is_zonal = any(key in volume.labels for key in _ZONE_LABELS)
            is_confined = is_zonal or volume.required_nodes is not None
            self._is_unconfined[name] = self._is_unconfined.get(name, True) and not is_confined

    @cached_property
    def users(self) -> Counter[str]:
        """How many of the snapshot's pods name each claim, by its namespace/name."""
        pods = (pod for pod in self._snapshot.pods if pod.spec.claims and not pod.finished)
        return Counter(f"{pod.namespace}/{name}" for pod in pods for name in set(pod.spec.claims))

    def fault_for(self, pod: Pod, claim: Claim) -> str:
        """As `fault`, for a claim of the snapshot. Only a pod that has yet to start is judged."""
        if pod.victim_key:
            return f"its claim {claim.name} is not bound to a volume yet"
        users = self.users[claim.key]
        if pod.simulated:
            queued = self._snapshot.kueue.workloads.get(pod.simulated.key)
            users += queued.size if queued and pod.simulated.origin == "pod set" else 1
        return self.fault(claim, self._snapshot.storage_classes.get(claim.storage_class), users)

    def fault(self, claim: Claim, storage_class: StorageClass | None, users: int) -> str:
        """Why we cannot tell where the `users` of an unbound claim may go; empty if we can."""
        cause = self._cause(claim, storage_class, users)
        return cause and f"its claim {claim.name} is not bound to a volume yet, and {cause}"

    def _cause(self, claim: Claim, storage_class: StorageClass | None, users: int) -> str:
        if claim.volume or claim.selects_volume:
            return "asks for one that exists"
        if claim.selected_node:
            return f"one is being made on {claim.selected_node}"
        if storage_class is None:
            named = claim.storage_class
            return f"its StorageClass {named} does not exist" if named else "has no StorageClass"
        return self._cause_in(storage_class) or self._cause_of_reach(claim, storage_class, users)

    def _cause_in(self, storage_class: StorageClass) -> str:
        name, driver = storage_class.name, self._snapshot.csi_drivers.get(storage_class.provisioner)
        if not storage_class.provisions:
            return f"StorageClass {name} makes none"
        if self.available[name]:
            return f"may get one of those that StorageClass {name} has available"
        if driver and driver.tracks_capacity:
            return f"the storage capacity that {driver.name} reports is not read"
        if driver and driver.node_bound:
            return f"{driver.name} keeps pods off the nodes that lack it"
        return ""

    def _cause_of_reach(self, claim: Claim, storage_class: StorageClass, users: int) -> str:
        """A volume that is made for no pod, or for another, is of use only if it has no zone."""
        is_unconfined = self._is_unconfined.get(storage_class.name, False)
        if not (storage_class.waits_for_consumer or is_unconfined):
            return f"StorageClass {storage_class.name} may make one in any zone"
        if users > 1 and not (is_unconfined and claim.spans_nodes(read_only=False)):
            return f"the first of the {users:,} pods that share it decides where the others can go"
        return ""
