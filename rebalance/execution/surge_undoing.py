"""Gives a detached pod back to its ReplicaSet, so that only the surge's newcomer is lost."""

import logging
from collections.abc import Callable, Sequence

from rebalance.cluster import detaching
from rebalance.cluster.api import Api
from rebalance.cluster.detaching import LOWEST_COST
from rebalance.cluster.eviction import Outcome
from rebalance.execution.journal import Journal
from rebalance.execution.surge_standing import Standing, deletion_rank, template_hash_of
from rebalance.model.errors import ClusterError
from rebalance.model.pods import Pod
from rebalance.model.workloads import Workload
from rebalance.protection.markers import opt_out
from rebalance.results.run import DETACHED, UNDONE

log = logging.getLogger(__name__)


class _StaysDetached(Exception):
    """Both pods keep running, which is always safe."""


def undo(
    api: Api, journal: Journal, standing: Standing, evict: Callable[[Pod], bool] = lambda _: False
) -> str:
    """Returns what became of the victim.

    `evict` is tried for a newcomer that the ReplicaSet cannot be made to choose.
    """
    victim = standing.victim
    try:
        _make_way(api, journal, standing, evict)
        return UNDONE if detaching.attach(api, victim) else Outcome.POD_GONE.value
    except (_StaysDetached, ClusterError) as error:
        message = f"{victim.key} stays detached: {error}"
        journal.note("detached", message, logging.ERROR, pod=victim.key, uid=victim.uid)
        return DETACHED


def _make_way(api: Api, journal: Journal, standing: Standing, evict: Callable[[Pod], bool]) -> None:
    """Sees to it that the pod too many, once the victim is back, is a newcomer."""
    victim, replica_set = standing.victim, standing.replica_set
    if replica_set is None:
        raise _StaysDetached("no ReplicaSet would take it back")
    if not (replica_set.replicas or standing.is_spare):
        raise _StaysDetached("its ReplicaSet wants no pods, and its workload still needs it")
    pods = detaching.pods_with_hash(api, template_hash_of(victim))
    if any(pod.uid == victim.uid for pod in pods):
        return  # it has the label already
    own = [pod for pod in pods if pod.active and pod.owner and pod.owner.uid == replica_set.uid]
    surplus = max(0, len(own) + 1 - replica_set.replicas)
    going = sorted(standing.newcomers(own), key=deletion_rank)[:surplus]
    staying = [victim, *(pod for pod in own if pod not in going)]
    # A pod that has not started has nothing to lose, so the ReplicaSet may take it instead.
    idle = [pod for pod in staying[1:] if going and pod.phase == "Pending" and not _opt_out(pod)]
    for newcomer in going:
        _check_loss(standing, replica_set, newcomer)
    fate = "keeps running" if replica_set.replicas else "its ReplicaSet no longer wants"
    instead = f", and giving up {', '.join(pod.name for pod in going)}" if going else ""
    journal.note(
        "undo",
        f"undoing the surge of {victim.key}, which {fate}{instead}",
        logging.WARNING,
        pod=victim.key,
        uid=victim.uid,
        surplus=[pod.key for pod in (*going, *idle)],
    )
    for newcomer in going:
        rivals = [pod for pod in staying if pod not in idle]
        if not (_is_made_the_choice(api, newcomer, rivals) or (victim.ready and evict(newcomer))):
            raise _StaysDetached(
                f"its ReplicaSet could delete an older pod in place of {newcomer.name}, "
                "and that one may not be evicted now"
            )


def _check_loss(standing: Standing, replica_set: Workload, newcomer: Pod) -> None:
    if newcomer.ready and not standing.is_sound:
        raise _StaysDetached(f"it or its node is failing, and {newcomer.name} is Ready")
    template = replica_set.template
    inherited = opt_out(template.labels, template.annotations) if template else ""
    if (marker := _opt_out(newcomer)) not in ("", inherited):
        raise _StaysDetached(f"its replacement {newcomer.name} opts out with {marker}")


def _is_made_the_choice(api: Api, newcomer: Pod, rivals: Sequence[Pod]) -> bool:
    """It is marked even while it is not Ready, since it may turn Ready at any moment."""
    lowest = min(map(deletion_rank, rivals))
    if deletion_rank(newcomer, LOWEST_COST) >= lowest:
        return False
    return detaching.mark_for_deletion(api, newcomer) or deletion_rank(newcomer) < lowest


def _opt_out(pod: Pod) -> str:
    return opt_out(pod.labels, pod.annotations)
