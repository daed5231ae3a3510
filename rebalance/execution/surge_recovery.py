"""Ends a surge that a halt or a kill has cut short, so that its workload is never a pod short."""

import itertools
import logging
import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from frozendict import frozendict

from rebalance.cluster import detaching
from rebalance.cluster.api import Api, pauses
from rebalance.cluster.eviction import Evictor, Outcome
from rebalance.cluster.reading import Reading
from rebalance.execution.journal import Journal
from rebalance.model.errors import ClusterError
from rebalance.model.nodes import Node
from rebalance.model.pods import SURGE_LABEL, TEMPLATE_HASH, Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.workloads import Workload
from rebalance.plan.timing import settle_seconds
from rebalance.policy.schema import Guards
from rebalance.protection.markers import opt_out
from rebalance.results.run import DETACHED, EVICTED, UNDONE

log = logging.getLogger(__name__)

_ATTEMPTS = 4  # a PDB's status lags behind the replacement


class Standing(NamedTuple):
    """Of a detached pod."""

    is_spare: bool  # its workload is whole without it, and the newest pod has settled
    replica_set: Workload | None
    is_pinned: bool  # a PDB asks for no evictions at all, or the pod has opted out since
    rival: Pod | None  # a Ready replacement, which the ReplicaSet could keep in place of an old pod

    @property
    def may_return(self) -> bool:
        """A ReplicaSet that wants no pods would delete it."""
        return bool(self.replica_set and self.replica_set.replicas)


def standing_of(snapshot: Snapshot, victim: Pod, guards: Guards) -> Standing:
    """The victim may be as it was before it was detached."""
    namespace = victim.namespace
    labels = frozendict({**victim.labels, TEMPLATE_HASH: template_hash_of(victim)})

    def selecting(kind: str) -> Workload | None:
        alive = (w for w in snapshot.workloads.values() if w.kind == kind and not w.terminating)
        near = (each for each in alive if each.namespace == namespace)
        return next((w for w in near if w.selector and w.selector.matches(labels)), None)

    replica_set = selecting("ReplicaSet")
    above = snapshot.workload(namespace, replica_set.owner) if replica_set else None
    top = above or replica_set or selecting("Deployment")
    near = [pod for pod in snapshot.pods if pod.namespace == namespace and pod.active]
    others = [
        pod
        for pod in near
        if top and pod.uid != victim.uid and pod.owner and snapshot.workload_key(pod) == top.key
    ]
    newest = max(others, key=_birth, default=None)
    sound = {node.name for node in snapshot.nodes if is_sound(node)}
    clock, min_ready = snapshot.taken_at + 1, top.min_ready_seconds if top else 0

    def counts(pod: Pod) -> bool:
        if pod is not newest or victim.node not in sound:  # then the victim is no better
            return pod.is_available(min_ready, clock)
        settled = pod.is_available(settle_seconds(guards, min_ready), clock)
        return settled and pod.node in sound and not pod.has_restarted_lately(clock)

    available = sum(map(counts, others))
    now = next((pod for pod in near if pod.uid == victim.uid), victim)
    opted_out = opt_out(now.labels, now.annotations) not in (
        "",
        opt_out(victim.labels, victim.annotations),
    )
    pdbs = (pdb for pdb in snapshot.pdbs.get(namespace, ()) if pdb.forbids_all)
    forbidden = any(pdb.selector is not None and pdb.selector.matches(labels) for pdb in pdbs)
    return Standing(
        is_spare=top is None or top.terminating or available >= top.replicas,
        replica_set=replica_set,
        is_pinned=forbidden or opted_out,
        rival=_rival(replica_set, victim, others) if replica_set else None,
    )


def template_hash_of(pod: Pod) -> str:
    return pod.labels.get(TEMPLATE_HASH) or pod.labels[SURGE_LABEL]


def is_sound(node: Node | None) -> bool:
    """A pod stays Ready for a while on a node that has died."""
    return node is not None and node.ready and not node.leaving


def _rival(replica_set: Workload, victim: Pod, others: Sequence[Pod]) -> Pod | None:
    """Of Ready pods, a ReplicaSet deletes one where they are most crowded, and then the newest."""
    own = [pod for pod in others if pod.owner and pod.owner.name == replica_set.name]
    if not own or len(own) < replica_set.replicas or not all(pod.ready for pod in own):
        return None
    newest = max(own, key=_birth)
    crowding = Counter(pod.node for pod in (victim, *others))
    return newest if crowding[newest.node] < max(crowding.values()) else None


def _birth(pod: Pod) -> tuple[float, float]:
    return pod.created, pod.ready_at or 0


def end_surges(api: Api) -> dict[str, str]:
    """Outside a run, so by the default `settle`. Returns what became of each detached pod."""
    snapshot = Reading(api).snapshot()
    return {
        pod.key: end_surge(api, Journal(), pod, standing_of(snapshot, pod, Guards()))
        for pod in snapshot.detached
    }


def end_surge(
    api: Api, journal: Journal, victim: Pod, standing: Standing, *, may_evict: bool = True
) -> str:
    """Evicts the victim if it is spare, and else gives it back. Returns what became of it."""
    try:
        if may_evict and standing.is_spare and not (standing.is_pinned and standing.may_return):
            message = f"finishing the surge of {victim.key}, whose workload is whole without it"
            journal.note("finish", message, pod=victim.key, uid=victim.uid)
            if _evict(api, victim):
                return EVICTED
        return undo(api, journal, victim, standing, may_evict=may_evict)
    except ClusterError as error:
        log.error("%s stays detached: %s", victim.key, error)
    return DETACHED


def undo(
    api: Api, journal: Journal, victim: Pod, standing: Standing, *, may_evict: bool = True
) -> str:
    """Its ReplicaSet adopts it again, and deletes the pod too many. Returns what became of it."""
    is_unwanted = may_evict and standing.is_spare and standing.replica_set
    if not (standing.may_return or is_unwanted):
        log.error("%s stays detached, as no ReplicaSet wants it and it cannot go yet", victim.key)
        return DETACHED
    fate = "keeps running" if standing.may_return else "its ReplicaSet no longer wants"
    message = f"undoing the surge of {victim.key}, which {fate}"
    journal.note("undo", message, logging.WARNING, pod=victim.key, uid=victim.uid)
    # The ReplicaSet's deletion would ask no PDB or webhook.
    if standing.may_return and (rival := standing.rival) and not (may_evict and _evict(api, rival)):
        log.error(
            "%s stays detached, as its replacement %s may not be evicted", victim.key, rival.key
        )
        return DETACHED
    detaching.attach(api, victim)
    return UNDONE


def _evict(api: Api, pod: Pod) -> bool:
    evictor = Evictor(api)
    for pause in itertools.islice(pauses(0.25, 1), _ATTEMPTS):
        answer = evictor.evict(pod)
        if answer.evicted or answer.outcome is Outcome.POD_GONE:
            return True
        if not answer.may_pass:
            break
        time.sleep(pause)
    return False
