"""Where the replicas of chosen workloads are, and so the price of packing them."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import TypeAlias

from rebalance.model.pods import Owner
from rebalance.model.snapshot import Snapshot
from rebalance.plan.plan import Move, Record

Replicas: TypeAlias = dict[str, Counter[str]]
"""By workload, how many of its pods each node has."""


class Packing(Record, frozen=True, kw_only=True):
    """The most replicas of one moved workload that one node's failure takes down."""

    before: int
    after: int
    workload: str  # the one that sets `after`
    node: str
    replicas: int


def locate_replicas(snapshot: Snapshot, workloads: Collection[str]) -> Replicas:
    found: Replicas = {workload: Counter() for workload in workloads}
    namespaces = {workload.partition("/")[0] for workload in workloads}
    keys: dict[tuple[str, Owner | str], str] = {}
    for pod in snapshot.pods:
        if pod.namespace in namespaces and pod.node and pod.active:
            family = pod.namespace, pod.owner or pod.name
            if family not in keys:
                keys[family] = snapshot.workload_key(pod)
            if keys[family] in found:
                found[keys[family]][pod.node] += 1
    return found


def after_moves(replicas: Replicas, moves: Iterable[Move]) -> Replicas:
    moved = {workload: nodes.copy() for workload, nodes in replicas.items()}
    for move in moves:
        if move.target:
            moved[move.workload][move.source] -= 1
            moved[move.workload][move.target] += 1
    return {workload: +nodes for workload, nodes in moved.items()}


def price_of_packing(before: Replicas, after: Replicas) -> Packing | None:
    piles = [
        (count, workload, node)
        for workload, nodes in sorted(after.items())
        for node, count in sorted(nodes.items())
    ]
    if not piles:
        return None
    # Among equal piles, the one that grew most is the one to show.
    most, workload, node = max(piles, key=lambda pile: (pile[0], -before[pile[1]][pile[2]]))
    return Packing(
        before=max((count for nodes in before.values() for count in nodes.values()), default=0),
        after=most,
        workload=workload,
        node=node,
        replicas=after[workload].total(),
    )
