"""A snapshot with the pods that controllers are about to make."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from rebalance.controllers.owners import controller_of, is_stateful, position_in_set
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.workloads import Workload
from rebalance.policy.schema import Policy
from rebalance.scenarios.removing import Remover, is_missed, unbound_like

_MOST_OF_A_SET = 1000


def with_coming_pods(snapshot: Snapshot, policy: Policy) -> Snapshot:
    """It replaces the pods of dead nodes and those that are terminating, and fills ordered sets.

    With no such pod, it returns the same object.
    """
    dead = {node.name for node in snapshot.nodes if not node.ready}
    doomed = (pod for pod in snapshot.pods if pod.node and (pod.terminating or pod.node in dead))
    later = list(_of_ordered_sets(snapshot))
    if ending := [pod for pod in doomed if is_missed(snapshot, pod)]:
        snapshot = Remover(snapshot, policy).ending(ending).snapshot
    if not later:
        return snapshot
    pods = sorted([*snapshot.pods, *later], key=lambda pod: (pod.namespace, pod.name))
    return dataclasses.replace(snapshot, pods=tuple(pods))


def _of_ordered_sets(snapshot: Snapshot) -> Iterator[Pod]:
    """Such a StatefulSet makes a pod only once the last is Ready, and its volumes are unknown."""
    sets: defaultdict[Workload, dict[int, Pod]] = defaultdict(dict)
    for pod in filter(is_stateful, snapshot.pods):
        if (owner := controller_of(snapshot, pod)) and owner.in_order and not owner.terminating:
            sets[owner][position_in_set(owner, pod)] = pod
    for owner, pods in sets.items():
        like = pods[max(pods)]
        for position in set(range(min(owner.replicas, _MOST_OF_A_SET))) - pods.keys():
            yield unbound_like(like, f"{owner.name}-{position}+", replace(like.spec, claims=()))
