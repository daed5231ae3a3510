"""Gangs of which some members have a node, and do no work until the others have one too."""

from rebalance.demand.waiters import Waiter
from rebalance.model.conventions.gangs import RAY_GROUP
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot


def idle_members(snapshot: Snapshot, waiter: Waiter) -> list[Pod]:
    """The pods that had a node in the snapshot, and need the waiter's pods before they can work.

    A parallel Job with no marker has none, and neither has an elastic gang that has its minimum.
    """
    pods = waiter.demand.pods
    if not pods or RAY_GROUP in pods[0].labels:  # a Ray cluster works with the workers that it has
        return []
    first = pods[0]
    job = snapshot.workload(first.namespace, first.owner)
    if gang := snapshot.gangs.of(first):
        members, needed = snapshot.gangs.members(gang), gang.needs
    elif job and job.job and job.job.is_ring:
        neighbours = (pod for pod in snapshot.pods if pod.namespace == first.namespace)
        members = [pod for pod in neighbours if pod.owner == first.owner]
        needed = job.replicas
    else:
        return []
    started = [pod for pod in members if pod.node and pod.phase != "Failed"]
    # A member that waits in the snapshot, and is not the waiter's, has since been found to fit.
    stuck = {pod.key for pod in pods}
    fitting = sum(p.waiting and p.key not in stuck and not p.spec.scheduling_gates for p in members)
    return [pod for pod in started if pod.active] if len(started) + fitting < needed else []
