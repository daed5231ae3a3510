"""What a pod needs of a node and the scheduler does not check: it is bound, and never starts."""

from collections.abc import Iterable, Iterator
from functools import cache

import numpy as np

from rebalance.kubelet.node_health import NodeHealth
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.gpus.sharing import slice_kind
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask, sealed
from rebalance.placement.claims import claims_of, exclusive_claims, volumes_of
from rebalance.placement.placement import Placement
from rebalance.scheduler.plugins.volume_restrictions import VolumeUsers

Unmet = tuple[Mask, Code, str]
"""The nodes that do not meet a need, its code, and a reason that completes "a node ..."."""


class NodeFacts:
    """What each of a placement's nodes lacks. Use `placement.shared(NodeFacts)`."""

    def __init__(self, placement: Placement) -> None:
        self._nodes = placement.nodes
        self.is_driver = cache(self._is_driver)
        self.without_driver = cache(self._without_driver)
        self.without_image = cache(self._without_image)
        self.sliced = cache(self._sliced)

    def _is_driver(self, name: str) -> bool:
        return any(name in (node.csi_drivers or ()) for node in self._nodes)

    def _without_driver(self, driver: str) -> Mask:
        drivers = (node.csi_drivers for node in self._nodes)
        return sealed(np.fromiter((d is not None and driver not in d for d in drivers), np.bool_))

    def _without_image(self, image: str) -> Mask:
        """The nodes that list their images, under full names with the registry, but not this."""
        name, at, digest = image.partition("@")
        folder, slash, last = name.rpartition("/")
        repository, _, tag = last.partition(":")
        ending = f"/{folder}{slash}{repository}" + (at + digest or f":{tag or 'latest'}")
        lacks = (
            bool(node.images) and not any(f"/{each}".endswith(ending) for each in node.images)
            for node in self._nodes
        )
        return sealed(np.fromiter(lacks, np.bool_))

    def _sliced(self, resource: str) -> Mask:
        """The nodes on which the resource stands for slices of GPUs."""
        return sealed(np.fromiter((bool(slice_kind(n, resource)) for n in self._nodes), np.bool_))


def unmet_needs(placement: Placement, pod: Pod) -> Iterator[Unmet]:
    """The pod's unmet needs. A node that reports no drivers or images at all lacks none."""
    facts, spec = placement.shared(NodeFacts), pod.spec
    yield from _claims_in_use(placement, pod)
    drivers = [volume.driver for volume in volumes_of(placement.snapshot, pod)]
    # A provisioner that no node lists as a driver may be one that needs none.
    drivers += filter(facts.is_driver, _provisioners(placement, pod))
    for driver in filter(None, (*drivers, *spec.inline_drivers)):
        yield facts.without_driver(driver), Code.NODE_LACKS, f"which lacks the CSI driver {driver}"
    for container in spec.containers + spec.init_containers:
        if container.never_pulls:
            # A node lists only its largest images, and has this one if a sibling runs there.
            siblings = placement.owned_by(pod.namespace, pod.owner) if pod.owner else ()
            has_it = placement.mask(each.node for each in siblings if _runs(each, container.image))
            reason = f"which lacks the image {container.image}, and it is never pulled"
            yield facts.without_image(container.image) & ~has_it, Code.NODE_LACKS, reason


def unmet_needs_of_waiting(placement: Placement, pod: Pod) -> Iterator[Unmet]:
    """As `unmet_needs`. A waiting pod also needs a healthy node, and whole GPUs if several."""
    yield from unmet_needs(placement, pod)
    for symptom, nodes in placement.shared(NodeHealth).sick.items():
        yield nodes, Code.SICK_NODE, symptom
    for container in pod.spec.containers:
        for resource, amount in container.requests.items():
            if amount > 1 and "/" in resource:
                reason = f"whose {resource} are slices of shared GPUs, and it asks for {amount}"
                yield placement.shared(NodeFacts).sliced(resource), Code.NODE_LACKS, reason


def misplacement(placement: Placement, subject: str, pods: Iterable[Pod]) -> Blocker | None:
    """Why one of these waiting pods would not start on the node that it has been given."""
    placed = (placement.pod(each.key) for each in pods)
    for pod in (each for each in placed if each and each.node):
        for nodes, code, reason in unmet_needs_of_waiting(placement, pod):
            if nodes[placement.index[pod.node]]:
                return blocker(code, subject, f"{pod.title} could be bound to {pod.node}, {reason}")
    return None


def _provisioners(placement: Placement, pod: Pod) -> list[str]:
    """Those that have yet to make a volume for the pod."""
    snapshot = placement.snapshot
    unbound = (each for each in claims_of(snapshot, pod) if not each.bound)
    classes = (snapshot.storage_classes.get(each.storage_class) for each in unbound)
    return [each.provisioner for each in (*classes, *pod.spec.new_volumes) if each]


def _claims_in_use(placement: Placement, pod: Pod) -> Iterator[Unmet]:
    for claim in exclusive_claims(placement.snapshot, pod):
        users = placement.shared(VolumeUsers).of_claims[pod.namespace, claim].values()
        if others := [each for each in users if each.name != pod.name and not each.terminating]:
            user = min(others, key=lambda each: each.key).title
            reason = f"which cannot mount the claim {claim} while {user} does"
            yield ~placement.mask(each.node for each in others), Code.CLAIM_IN_USE, reason


def _runs(pod: Pod, image: str) -> bool:
    containers = pod.spec.containers + pod.spec.init_containers
    return pod.ready and any(each.image == image for each in containers)
