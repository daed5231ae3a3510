"""How many more nodes, of which pool, would start pods that no eviction can."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from rebalance.controllers.owners import belongs_to_node
from rebalance.demand.conflicts import ROOM_FILTER
from rebalance.model.conventions.platforms import POOL_LABELS
from rebalance.model.nodes import Node
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.values.wording import counted
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.kueue_topology import SAME_DOMAIN
from rebalance.scheduler.starting import one_per_node, start

_POOLS_NAMED = 2


def more_nodes(scheduler: Scheduler, pods: Sequence[Pod]) -> Iterator[str]:
    """A new node is taken to be like one that there is, with only its DaemonSets' pods."""
    placement, together = scheduler.placement, SAME_DOMAIN in pods[0].annotations
    with placement.trial():
        lacking = list(pods) if together else [pod for pod in pods if not start(scheduler, pod)]
    if not lacking or any(map(belongs_to_node, lacking)):  # a new node only adds such a pod
        return
    usable = placement.everywhere()
    for pod in {pod.spec: pod for pod in lacking}.values():
        usable &= scheduler.feasible(pod, ignoring=ROOM_FILTER)
    needed: dict[tuple[str, str], int] = {}  # by pool, or else by the name of one node
    for position in usable.nonzero()[0].tolist():
        node = placement.nodes[position]
        if count := _nodes_needed(scheduler, position, lacking):
            key = (pool, "") if (pool := _pool(node)) else ("", node.name)
            needed[key] = max(count, needed.get(key, 0))
    ranked, where = sorted(needed, key=needed.__getitem__), " in one domain" if together else ""
    for pool, name in ranked[: _POOLS_NAMED if ranked and ranked[0][0] else 1]:
        more = counted(needed[pool, name], "more node")
        yield f"{more} {pool or f'like {name}'}{where} would start it"


def _pool(node: Node) -> str:
    return next((f"with {key}={node.labels[key]}" for key in POOL_LABELS if key in node.labels), "")


def _nodes_needed(scheduler: Scheduler, position: int, pods: Sequence[Pod]) -> int:
    """How many such nodes the pods need, each counted as the largest; 0 if it is too small."""
    placement = scheduler.placement
    taken: Counter[str] = Counter()
    for pod in filter(belongs_to_node, placement.pods_on(position)):
        taken.update(requests(pod))
    fitting = [
        (int(placement.allocatable(name)[position]) - taken[name]) // amount
        for asked in {requests(pod) for pod in pods}
        for name, amount in asked.items()
        if amount
    ]
    each = min([*fitting, 1 if one_per_node(pods[0]) else len(pods)])
    return math.ceil(len(pods) / each) if each > 0 else 0
