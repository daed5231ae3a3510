"""VolumeRestrictions: disks that two pods on a node cannot share, and ReadWriteOncePod claims."""

from collections import defaultdict

from rebalance.model.pods import InlineDisk, Pod
from rebalance.placement.arrays import NodeCounts
from rebalance.placement.claims import claims_of
from rebalance.placement.placement import Placement
from rebalance.scheduler.attempt import Attempt, Objections


class VolumeUsers:
    """The pods that use each claim and inline disk. Use `placement.shared(VolumeUsers)`."""

    def __init__(self, placement: Placement) -> None:
        self.of_claims: defaultdict[tuple[str, str], dict[str, Pod]] = defaultdict(dict)
        self.of_disks: defaultdict[InlineDisk, NodeCounts] = defaultdict(
            lambda: NodeCounts(len(placement.nodes))
        )
        placement.watch(self._change)

    def _change(self, pod: Pod, position: int, sign: int) -> None:
        for claim in pod.spec.claims:
            users = self.of_claims[pod.namespace, claim]
            if sign > 0:
                users[pod.name] = pod
            else:
                users.pop(pod.name, None)
        for disk in pod.spec.inline_disks:
            self.of_disks[disk].add(position, sign)


def objections(attempt: Attempt) -> Objections:
    yield from _disks_in_use(attempt)
    yield from _claims_in_use(attempt)


def _disks_in_use(attempt: Attempt) -> Objections:
    for disk in attempt.pod.spec.inline_disks:
        clashing = {InlineDisk(disk.kind, disk.identity, read_only=False)}
        if not disk.read_only:
            clashing.add(InlineDisk(disk.kind, disk.identity, read_only=True))
        for other in clashing:
            taken = attempt.placement.shared(VolumeUsers).of_disks[other].counts() > 0
            for position, pods in attempt.nominees.items():
                taken[position] |= any(other in pod.spec.inline_disks for pod in pods)
            yield "node(s) had no available disk", taken


def _claims_in_use(attempt: Attempt) -> Objections:
    placement = attempt.placement
    reason = "PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
    reason = f"node(s) unavailable due to {reason}"
    if attempt.placement.kubernetes < (1, 34):
        reason = "node has pod using PersistentVolumeClaim with the same name and "
        reason += "ReadWriteOncePod access mode"
    for claim in claims_of(placement.snapshot, attempt.pod):
        if "ReadWriteOncePod" in claim.access_modes:
            in_use = bool(placement.shared(VolumeUsers).of_claims[claim.namespace, claim.name])
            taken = placement.everywhere() & in_use
            # Without inline disks the scheduler skips the plugin, and overlooks nominated pods.
            if attempt.pod.spec.inline_disks:
                for position, pods in attempt.nominees.items():
                    taken[position] |= any(claim.name in pod.spec.claims for pod in pods)
            yield reason, taken
