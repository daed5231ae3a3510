"""The scheduler does not check ReadWriteOnce: a pod is bound anywhere, and then never starts."""

from collections.abc import Iterator

from rebalance.model.pods import Pod
from rebalance.scheduler.arrays import Mask
from rebalance.scheduler.claims import exclusive_claims
from rebalance.scheduler.placement import Placement
from rebalance.scheduler.plugins.volume_restrictions import VolumeUsers


def cannot_mount(placement: Placement, pod: Pod) -> Iterator[tuple[Mask, str]]:
    """For each claim that another pod mounts, the other nodes, and what they cannot do."""
    for claim in exclusive_claims(placement.snapshot, pod):
        users = placement.shared(VolumeUsers).of_claims[pod.namespace, claim].values()
        if others := [each for each in users if each.name != pod.name and not each.terminating]:
            user = min(each.key for each in others)
            elsewhere = ~placement.mask(each.node for each in others)
            yield elsewhere, f"cannot mount the claim {claim} while {user} does"
