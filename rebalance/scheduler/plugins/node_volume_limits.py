"""NodeVolumeLimits: a node can attach only so many volumes of each CSI driver."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np

from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.placement.arrays import Counts
from rebalance.placement.claims import claims_of
from rebalance.placement.placement import Placement
from rebalance.scheduler.attempt import Attempt, Objections

_Disk = tuple[str, str]  # a driver and a handle
_NO_LIMIT = 2**40
# The old built-in disk types, by volume source or provisioner, and the drivers that serve them now.
MIGRATED_PLUGINS = {
    "awsElasticBlockStore": "ebs.csi.aws.com",
    "gcePersistentDisk": "pd.csi.storage.gke.io",
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
}


def _disks(snapshot: Snapshot, pod: Pod) -> set[_Disk]:
    disks = {(MIGRATED_PLUGINS.get(disk.kind, ""), disk.identity) for disk in pod.spec.inline_disks}
    for claim in claims_of(snapshot, pod):
        volume = snapshot.volumes.get(claim.volume)
        storage_class = snapshot.storage_classes.get(claim.storage_class)
        if volume and volume.driver:
            disks.add((volume.driver, volume.handle))
        elif storage_class:  # the volume is of a built-in type, or is yet to be made
            driver = MIGRATED_PLUGINS.get(storage_class.provisioner, storage_class.provisioner)
            disks.add((driver, f"claim {claim.namespace}/{claim.name}"))
    for index, new in enumerate(pod.spec.new_volumes):
        driver = MIGRATED_PLUGINS.get(new.provisioner, new.provisioner)
        disks.add((driver, f"volume {index} of {pod.key}"))
    return {disk for disk in disks if all(disk)}


class _Attached:
    def __init__(self, placement: Placement) -> None:
        self._snapshot = snapshot = placement.snapshot
        self.users: defaultdict[_Disk, Counter[int]] = defaultdict(Counter)
        self.left_over: set[tuple[_Disk, int]] = set()  # attached whether or not a pod uses it
        self.room = cache(self._limits)
        if placement.kubernetes >= (1, 32):
            for each in snapshot.attachments:
                volume, position = snapshot.volumes.get(each.volume), placement.index.get(each.node)
                if volume and volume.driver and position is not None:
                    self.left_over.add(((each.driver, volume.handle), position))
        for (driver, _), position in self.left_over:
            self.room(driver)[position] -= 1
        placement.watch(self._change)

    def _limits(self, driver: str) -> Counts:
        limits = [node.volume_limits.get(driver, _NO_LIMIT) for node in self._snapshot.nodes]
        return np.array(limits, np.int64)

    def _change(self, pod: Pod, position: int, sign: int) -> None:
        spec = pod.spec
        if not (spec.claims or spec.ephemeral_volumes or spec.new_volumes or spec.inline_disks):
            return
        for disk in _disks(self._snapshot, pod):
            users = self.users[disk]
            users[position] += sign
            first_or_last = users[position] == max(sign, 0)
            if first_or_last and (disk, position) not in self.left_over:
                self.room(disk[0])[position] -= sign
            if not users[position]:
                del users[position]


def objections(attempt: Attempt) -> Objections:
    snapshot = attempt.placement.snapshot
    wanted = _disks(snapshot, attempt.pod)
    for driver in {driver for driver, _ in wanted}:
        attached = attempt.placement.shared(_Attached)
        own = {disk for disk in wanted if disk[0] == driver}
        room = attached.room(driver)
        new = np.full(len(room), len(own))
        for disk in own:
            new[list(attached.users[disk])] -= 1
        full = (new > 0) & (new > room)
        for position, pods in attempt.nominees.items():
            theirs = {disk for pod in pods for disk in _disks(snapshot, pod) if disk[0] == driver}
            theirs = {disk for disk in theirs if position not in attached.users[disk]}
            still_new = new[position] - len(own & theirs)
            added = sum((disk, position) not in attached.left_over for disk in theirs)
            full[position] |= still_new > 0 and still_new + added > room[position]
        yield "node(s) exceed max volume count", full
