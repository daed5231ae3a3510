"""Gives a detached pod back to its ReplicaSet, so that only the surge's newcomer is lost."""

import logging
from collections.abc import Callable
from contextlib import suppress

from rebalance.cluster.client.api import Api
from rebalance.cluster.writes.detaching import attach, pods_with_hash, set_cost
from rebalance.cluster.writes.eviction import EvictionOutcome
from rebalance.execution.clock import Clock
from rebalance.execution.journal import Journal
from rebalance.execution.strategies.surge_standing import (
    Standing,
    deletion_rank,
    newcomers,
    template_hash_of,
)
from rebalance.model.errors import ClusterError
from rebalance.model.pods import DELETION_COST, Pod
from rebalance.model.workloads import Workload
from rebalance.protection.markers import opt_out
from rebalance.results.run import DETACHED, UNDONE

_LOWEST_COST = -(2**31)
_LOOKS, _LOOK_SECONDS = 25, 0.2


class _StaysDetached(Exception):
    """Both pods keep running, which is always safe."""


def undo(
    api: Api, clock: Clock, journal: Journal, standing: Standing, evict: Callable[[Pod], bool]
) -> str:
    """Returns what became of the victim.

    `evict` is tried for a newcomer that the ReplicaSet cannot be made to choose.
    """
    victim, marked, result = standing.victim, list[Pod](), DETACHED
    try:
        going, rivals = _announce(api, clock, journal, standing)
        for newcomer in going:
            lowest = min(map(deletion_rank, rivals))
            mark_decides = deletion_rank(newcomer, _LOWEST_COST) < lowest
            # It is marked even while it is not Ready, since it may turn Ready at any moment.
            if mark_decides and set_cost(api, newcomer, _LOWEST_COST):
                marked.append(newcomer)
            elif not (deletion_rank(newcomer) < lowest or (victim.ready and evict(newcomer))):
                raise _StaysDetached(
                    f"its ReplicaSet could delete an older pod in place of {newcomer.name}, "
                    "and that one may not be evicted now"
                )
        result = UNDONE if attach(api, victim) else EvictionOutcome.POD_GONE.value
    except (_StaysDetached, ClusterError) as error:
        message = f"{victim.key} stays detached: {error}"
        journal.note("detached", message, logging.ERROR, pod=victim.key, uid=victim.uid)
    if result == EvictionOutcome.POD_GONE:  # so the newcomer stays
        with suppress(ClusterError):
            for pod in marked:
                set_cost(api, pod, pod.annotations.get(DELETION_COST))
    return result


def _announce(
    api: Api, clock: Clock, journal: Journal, standing: Standing
) -> tuple[list[Pod], list[Pod]]:
    """Returns the newcomers that are to go, and the pods that must not go in their place."""
    victim, replica_set = standing.victim, standing.replica_set
    if replica_set is None:
        raise _StaysDetached("no ReplicaSet would take it back")
    if not (replica_set.replicas or standing.is_spare):
        raise _StaysDetached("its ReplicaSet wants no pods, and its workload still needs it")
    if (own := _pods_at_rest(api, clock, replica_set, victim)) is None:
        return [], []
    surplus = max(0, len(own) + 1 - replica_set.replicas)
    going = sorted(newcomers(victim, own), key=deletion_rank)[:surplus]
    staying = [victim, *(pod for pod in own if pod not in going)]
    # A pod that has not started has nothing to lose, so the ReplicaSet may take it instead.
    at_risk = [p for p in staying[1:] if going and p.phase == "Pending" and not _opt_out(p)]
    fate = f"keeps running in place of {going[0].name}" if going else "keeps running"
    if len(going) < surplus:  # its owner has scaled it down, and would have lost one of these
        lowest = min(map(deletion_rank, staying))
        at_risk = [pod for pod in staying if deletion_rank(pod) == lowest]
        fate = "is one pod more than its ReplicaSet now wants"
    message, named = f"undoing the surge of {victim.key}, which {fate}", [*going, *at_risk]
    if replica_set.replicas:
        for pod in named:
            _check_loss(standing, replica_set, pod)
    fields = {"pod": victim.key, "uid": victim.uid, "surplus": [pod.key for pod in named]}
    journal.note("undo", message, logging.WARNING, **fields)
    return going, [victim, *(pod for pod in staying if pod not in at_risk)]


def _pods_at_rest(api: Api, clock: Clock, replica_set: Workload, victim: Pod) -> list[Pod] | None:
    """The ReplicaSet's pods once it has acted on any earlier undo. None if the victim is back."""
    for _ in range(_LOOKS):
        pods = pods_with_hash(api, template_hash_of(victim))
        if any(pod.uid == victim.uid for pod in pods):
            return None
        near = (pod for pod in pods if pod.active and pod.namespace == victim.namespace)
        own = [pod for pod in near if pod.owner is None or pod.owner.uid == replica_set.uid]
        if len(own) <= replica_set.replicas:
            return own
        clock.sleep(_LOOK_SECONDS)
    raise _StaysDetached("its ReplicaSet has more pods than it wants, and has not deleted any yet")


def _check_loss(standing: Standing, replica_set: Workload, pod: Pod) -> None:
    """Raises _StaysDetached unless the ReplicaSet may delete this pod once the victim is back."""
    is_healthier = standing.is_down or (standing.is_leaving and not pod.has_restarted)
    if pod.ready and is_healthier and pod.uid != standing.victim.uid:
        raise _StaysDetached(f"it or its node is failing, and {pod.name} is Ready")
    template = replica_set.template
    inherited = opt_out(template.labels, template.annotations) if template else ""
    if (marker := _opt_out(pod)) not in ("", inherited):
        raise _StaysDetached(f"its ReplicaSet could delete {pod.name}, which has {marker}")


def _opt_out(pod: Pod) -> str:
    return opt_out(pod.labels, pod.annotations)
