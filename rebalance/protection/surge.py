"""Whether a pod can be moved with its replacement Ready first, and how it looks meanwhile."""

from collections import defaultdict
from collections.abc import Iterator

from frozendict import frozendict
from msgspec.structs import replace

from rebalance.controllers.owners import controller_of
from rebalance.model.pods import SURGE_LABEL, TEMPLATE_HASH, Pod
from rebalance.model.values.selectors import Selector
from rebalance.model.workloads import Workload
from rebalance.placement.claims import exclusive_claims
from rebalance.placement.placement import Placement
from rebalance.protection.health import Health
from rebalance.protection.pdbs import PdbIndex, denial
from rebalance.protection.units import Units

_ADOPTING = ("ReplicaSet", "ReplicationController")


def as_detached(pod: Pod) -> Pod:
    labels = dict(pod.labels)
    labels[SURGE_LABEL] = labels.pop(TEMPLATE_HASH)
    return replace(pod, labels=frozendict(labels), owner=None)


def may_not_go_down(placement: Placement, pod: Pod) -> bool:
    pdbs = placement.shared(PdbIndex).covering(pod)
    return placement.shared(Health).is_only_replica(pod) or any(denial(pdb, pod) for pdb in pdbs)


class SurgeRules:
    def __init__(self, placement: Placement) -> None:
        self._placement, self._snapshot = placement, placement.snapshot
        self._adopting: defaultdict[str, list[Workload]] = defaultdict(list)
        for each in self._snapshot.workloads.values():
            if each.kind in _ADOPTING and each.selector and not _needs_hash(each.selector):
                self._adopting[each.namespace].append(each)

    def obstacle(self, pod: Pod) -> str:
        """Why the pod cannot surge; empty if it can."""
        return next(self._obstacles(pod), "")

    def _obstacles(self, pod: Pod) -> Iterator[str]:
        snapshot = self._snapshot
        replica_set = controller_of(snapshot, pod)
        deployment = snapshot.workload(pod.namespace, replica_set.owner) if replica_set else None
        if not (replica_set and deployment and deployment.kind == "Deployment"):
            yield "only a Deployment's pod can"
            return
        if not (TEMPLATE_HASH in pod.labels and _needs_hash(replica_set.selector)):
            yield f"its ReplicaSet does not select on {TEMPLATE_HASH}"
        if self._placement.shared(Units).gang_of(pod):
            yield "it is a member of a gang"
        if not deployment.may_surge:
            yield f"Deployment {deployment.name} has the strategy Recreate, or maxSurge: 0"
        if claims := exclusive_claims(snapshot, pod):
            yield f"only one node can mount its claim {claims[0]}"
        if not pod.ready:
            yield "it is not Ready"
        if rollout := self._placement.shared(Health).rollout(pod):
            yield rollout
        if snapshot.kueue.cluster_queue_of(pod):
            yield "Kueue would have to admit its replacement while it still has its quota"
        yield from self._by_labels(pod)

    def _by_labels(self, pod: Pod) -> Iterator[str]:
        snapshot, detached = self._snapshot, as_detached(pod).labels

        def tells_apart(selector: Selector | None) -> bool:
            return bool(selector and selector.matches(pod.labels) != selector.matches(detached))

        for pdb in snapshot.pdbs.get(pod.namespace, ()):
            if tells_apart(pdb.selector):
                yield f"PDB {pdb.name} selects on {TEMPLATE_HASH}"
            if pdb.forbids_all and pdb.selector is not None and pdb.selector.matches(pod.labels):
                yield f"PDB {pdb.name} asks for no evictions at all"
        if any(map(tells_apart, snapshot.services.get(pod.namespace, ()))):
            yield f"a Service selects on {TEMPLATE_HASH}"
        for policy in snapshot.network_policies or ():
            if any(map(tells_apart, policy.selectors)):
                yield f"NetworkPolicy {policy.namespace}/{policy.name} selects on {TEMPLATE_HASH}"
        for other in self._adopting.get(pod.namespace, ()):
            if other.selector and other.selector.matches(detached):
                yield f"{other.kind} {other.name} would adopt it"


def _needs_hash(selector: Selector | None) -> bool:
    requirements = selector.requirements if selector else ()
    return any(each.key == TEMPLATE_HASH and each.operator == "In" for each in requirements)
