"""Ends a surge that a halt or a kill has cut short, so that its workload is never a pod short."""

import itertools
import logging
import time
from typing import NamedTuple

from frozendict import frozendict

from rebalance.cluster import detaching
from rebalance.cluster.api import Api, pauses
from rebalance.cluster.eviction import Evictor, Outcome
from rebalance.cluster.reading import Reading
from rebalance.execution.journal import Journal
from rebalance.model.errors import ClusterError
from rebalance.model.pods import SURGE_LABEL, TEMPLATE_HASH, Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.workloads import Workload
from rebalance.results.run import DETACHED, EVICTED, UNDONE

log = logging.getLogger(__name__)

_ATTEMPTS = 4  # a PDB's status lags behind the replacement


class Standing(NamedTuple):
    """Of a detached pod."""

    is_spare: bool  # its workload is whole without it
    may_return: bool  # its ReplicaSet wants pods; one that wants none would delete it
    is_pinned: bool  # a PDB asks for no evictions at all


def standing_of(snapshot: Snapshot, victim: Pod) -> Standing:
    """The victim may be as it was before it was detached."""
    namespace = victim.namespace
    template_hash = victim.labels.get(SURGE_LABEL) or victim.labels[TEMPLATE_HASH]
    labels = frozendict({**victim.labels, TEMPLATE_HASH: template_hash})

    def selecting(kind: str) -> Workload | None:
        alive = (w for w in snapshot.workloads.values() if w.kind == kind and not w.terminating)
        near = (each for each in alive if each.namespace == namespace)
        return next((w for w in near if w.selector and w.selector.matches(labels)), None)

    replica_set = selecting("ReplicaSet")
    above = snapshot.workload(namespace, replica_set.owner) if replica_set else None
    top = above or replica_set or selecting("Deployment")
    available = sum(
        pod.ready and (pod.ready_at or 0) + top.min_ready_seconds <= snapshot.taken_at + 1
        for pod in snapshot.pods
        if top and pod.namespace == namespace and pod.uid != victim.uid and not pod.terminating
        if pod.owner and snapshot.workload_key(pod) == top.key
    )
    pdbs = (pdb for pdb in snapshot.pdbs.get(namespace, ()) if pdb.forbids_all)
    return Standing(
        is_spare=top is None or top.terminating or available >= top.replicas,
        may_return=bool(replica_set and replica_set.replicas),
        is_pinned=any(pdb.selector is not None and pdb.selector.matches(labels) for pdb in pdbs),
    )


def end_surges(api: Api) -> dict[str, str]:
    """Outside a run. Returns what became of each detached pod."""
    snapshot = Reading(api).snapshot()
    return {
        pod.key: end_surge(api, Journal(), pod, standing_of(snapshot, pod))
        for pod in snapshot.detached
    }


def end_surge(api: Api, journal: Journal, victim: Pod, standing: Standing) -> str:
    """Evicts the victim if it is spare, and else gives it back. Returns what became of it."""
    try:
        pinned = standing.is_pinned and standing.may_return
        if standing.is_spare and not pinned and _evict(api, journal, victim):
            return EVICTED
        if standing.may_return:
            undo(api, journal, victim)
            return UNDONE
        log.error("%s stays detached, as its workload still needs it", victim.key)
    except ClusterError as error:
        log.error("%s stays detached: %s", victim.key, error)
    return DETACHED


def undo(api: Api, journal: Journal, victim: Pod) -> None:
    """Its ReplicaSet adopts it again, and deletes the replacement."""
    message = f"undoing the surge of {victim.key}, which keeps running"
    journal.note("undo", message, logging.WARNING, pod=victim.key, uid=victim.uid)
    detaching.attach(api, victim)


def _evict(api: Api, journal: Journal, victim: Pod) -> bool:
    message = f"finishing the surge of {victim.key}, whose workload is whole without it"
    journal.note("finish", message, pod=victim.key, uid=victim.uid)
    evictor = Evictor(api)
    for pause in itertools.islice(pauses(0.25, 1), _ATTEMPTS):
        answer = evictor.evict(victim)
        if answer.evicted or answer.outcome is Outcome.POD_GONE:
            return True
        if not answer.may_pass:
            break
        time.sleep(pause)
    return False
