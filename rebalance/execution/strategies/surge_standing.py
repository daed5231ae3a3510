"""How a detached pod stands with its workload, and which pod its ReplicaSet would delete."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from frozendict import frozendict
from msgspec.structs import replace

from rebalance.model.nodes import Node
from rebalance.model.pods import DELETION_COST, SURGE_LABEL, TEMPLATE_HASH, Owner, Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.surge_records import SurgeRecord
from rebalance.model.workloads import Workload
from rebalance.plan.timing import settle_seconds
from rebalance.policy.schema import Guards

_PHASES = ("Pending", "Unknown", "Running")


class Standing(NamedTuple):
    victim: Pod  # as it is now, but with its ReplicaSet's label and as that one's pod
    replica_set: Workload | None  # the one that would adopt it
    newcomer: Pod | None  # the newest pod that its workload has made since the surge began
    is_spare: bool  # its workload is whole without it, and the newcomers have settled
    is_down: bool  # it or its node is not Ready
    is_leaving: bool  # its node is being removed, or is likely to be
    record: SurgeRecord | None

    @property
    def is_misplaced(self) -> bool:
        """Whether nothing shows that its ReplicaSet's newcomer is where the move was proven for."""
        newcomer = self.newcomer
        if self.is_down or newcomer is None or newcomer.owner != self.victim.owner:
            return False
        return not (self.record and self.record.allows(newcomer.node))


def newcomers(victim: Pod, pods: Iterable[Pod]) -> list[Pod]:
    """The pods made since the victim's surge began. With no record, each controller's newest."""
    if record := SurgeRecord.of(victim):
        return [pod for pod in pods if record.came_before(pod)]
    newer = sorted((pod for pod in pods if pod.created >= victim.created), key=_birth)
    return list({pod.owner: pod for pod in newer}.values())


def standing_of(snapshot: Snapshot, victim: Pod, guards: Guards) -> Standing:
    """The victim may be as it was before it was detached."""
    near = [pod for pod in snapshot.pods if pod.namespace == victim.namespace and pod.active]
    victim = next((pod for pod in near if pod.uid == victim.uid), victim)
    labels = {**victim.labels, TEMPLATE_HASH: template_hash_of(victim)}
    labels.pop(SURGE_LABEL, None)
    victim = replace(victim, labels=frozendict(labels))
    replica_set = _selecting(snapshot, "ReplicaSet", victim)
    above = snapshot.workload(victim.namespace, replica_set.owner) if replica_set else None
    top = above or replica_set or _selecting(snapshot, "Deployment", victim)
    if owner := replica_set or top:
        victim = replace(victim, owner=Owner(owner.kind, owner.name, owner.uid, "apps"))
    others = [p for p in near if top and p.uid != victim.uid and snapshot.workload_id(p) == top.id]
    new, nodes = newcomers(victim, others), {node.name: node for node in snapshot.nodes}
    source = nodes.get(victim.node)
    is_down = not (victim.ready and source and source.ready)
    now, min_ready = snapshot.taken_at + 1, top.min_ready_seconds if top else 0

    def counts(pod: Pod) -> bool:
        if is_down or pod not in new:
            return pod.is_available(min_ready, now)
        settled = pod.is_available(settle_seconds(guards, min_ready), now)
        return settled and is_healthy(nodes.get(pod.node)) and not pod.has_restarted_lately(now)

    return Standing(
        victim=victim,
        replica_set=replica_set,
        newcomer=max(new, key=_birth, default=None),
        is_spare=top is None or top.terminating or sum(map(counts, others)) >= top.replicas,
        is_down=is_down,
        is_leaving=bool(source and source.leaving),
        record=SurgeRecord.of(victim),
    )


def template_hash_of(pod: Pod) -> str:
    return pod.labels.get(TEMPLATE_HASH) or pod.labels[SURGE_LABEL]


def is_healthy(node: Node | None) -> bool:
    """A pod stays Ready for a while on a node that has died."""
    return node is not None and node.ready and not node.leaving


def deletion_rank(pod: Pod, cost: int | None = None) -> tuple[bool, int, bool, int]:
    """A ReplicaSet deletes its lowest pod first. How it breaks a tie is not relied on."""
    if cost is None:
        cost = 0
        with suppress(ValueError):
            cost = int(pod.annotations.get(DELETION_COST, ""))
    phase = _PHASES.index(pod.phase) if pod.phase in _PHASES else 0
    return bool(pod.node), phase, pod.ready, cost


def _selecting(snapshot: Snapshot, kind: str, pod: Pod) -> Workload | None:
    alive = (w for w in snapshot.workloads.values() if w.kind == kind and not w.terminating)
    near = (each for each in alive if each.namespace == pod.namespace)
    return next((w for w in near if w.selector and w.selector.matches(pod.labels)), None)


def _birth(pod: Pod) -> tuple[float, float]:
    return pod.created, pod.ready_at or 0
