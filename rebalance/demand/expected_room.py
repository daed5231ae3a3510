"""Room that needs no eviction: that of a node that is joining, or of a pod that is leaving."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from frozendict import frozendict
from msgspec.structs import replace

from rebalance.controllers.owners import belongs_to_node
from rebalance.demand.waiters import Demand, all_fit
from rebalance.model.base import NO_RESOURCES, Resources
from rebalance.model.conventions import well_known
from rebalance.model.device_claims import without_pods
from rebalance.model.devices import ResourceSlice
from rebalance.model.gpus.resources import is_gpu
from rebalance.model.nodes import Node
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.placement.placement import Placement
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import start, start_all

_JOINING_SECONDS = 900  # as long as Karpenter and cluster-autoscaler wait for a new node
_STUCK_SECONDS = 300  # past its grace; then a finalizer or a dead kubelet keeps the pod
_OWN_POD = "this run's own pod"


class ExpectedStart(NamedTuple):
    demand: Demand
    pods: tuple[Pod, ...]  # all of them, or its last few
    nodes: frozenset[str]
    cause: str


class ComingRoom(NamedTuple):
    later: Scheduler  # on the cluster as it will be
    causes: dict[str, str]  # by node


def coming_room(now: Scheduler, ignoring: Collection[str]) -> ComingRoom | None:
    """The cluster once its room has come, but for that of the pods whose UIDs are `ignoring`."""
    placement = now.placement
    joining, slices = _joining_nodes(placement)
    leaving = [pod for pod in _leaving_pods(placement) if pod.uid not in ignoring]
    if not (joining or leaving):
        return None
    snapshot = dataclasses.replace(
        without_pods(placement.snapshot, leaving),
        nodes=tuple(joining.get(node.name, node) for node in placement.snapshot.nodes),
        resource_slices=(*placement.snapshot.resource_slices, *slices),
    )
    later = Scheduler(Placement(snapshot), *now.configs)
    causes = {
        pod.node: f"{_OWN_POD if pod.own else pod.key} is leaving {pod.node}" for pod in leaving
    }
    return ComingRoom(later, causes | {name: f"the node {name} is joining" for name in joining})


def expected_starts(
    now: Scheduler, demands: Iterable[Demand], ignoring: Collection[str]
) -> Iterator[ExpectedStart]:
    """The demands, taken in order, that do not fit now and will once that room has come.

    Pods that exist are bound one by one, so some of a job's may get it.
    """
    if (coming := coming_room(now, ignoring)) is None:
        return
    later, causes = coming

    def nodes_of(demand: Demand) -> frozenset[str]:
        started = (later.placement.pod(pod.key) for pod in demand.pods)
        return frozenset(pod.node for pod in started if pod and pod.node)

    for demand in demands:
        fits_now, mark = all_fit(now, demand.pods), later.placement.checkpoint()
        if start_all(later, demand.pods):
            if not fits_now and (given := sorted(nodes_of(demand) & causes.keys())):
                yield ExpectedStart(demand, demand.pods, nodes_of(demand), causes[given[0]])
            continue
        later.placement.rollback(mark)
        if demand.exists and len(demand.pods) > 1 and (count := _start_some(later, demand)):
            with now.placement.trial():
                count -= _start_some(now, demand)
            if count > 0 and (given := sorted(nodes_of(demand) & causes.keys())):
                last = demand.pods[-count:]
                yield ExpectedStart(demand, last, frozenset(given), causes[given[0]])


def _start_some(scheduler: Scheduler, demand: Demand) -> int:
    return len(list(takewhile(partial(start, scheduler), demand.pods)))


def _leaving_pods(placement: Placement) -> list[Pod]:
    earliest = placement.snapshot.taken_at - _STUCK_SECONDS
    return [
        pod
        for pod in placement.snapshot.pods
        if ((pod.terminating and pod.grace_ends >= earliest) or pod.ends_with_run)
        and not pod.finished
        and pod.node in placement.index
        and placement.ready[placement.index[pod.node]]
    ]


def _joining_nodes(placement: Placement) -> tuple[dict[str, Node], list[ResourceSlice]]:
    """New nodes as they will be, and their slices. One that has run a workload is failing."""
    earliest = placement.snapshot.taken_at - _JOINING_SECONDS
    joining, to_come, of_type = {}, [], defaultdict[str | None, list[Node]](list)
    for node in placement.nodes:
        if well_known.INSTANCE_TYPE in node.labels:
            of_type[node.labels[well_known.INSTANCE_TYPE]].append(node)
    for position, node in enumerate(placement.nodes):
        if node.created < earliest:
            continue
        taints = tuple(each for each in node.taints if not well_known.is_startup_taint(each.key))
        alike = of_type.get(node.labels.get(well_known.INSTANCE_TYPE), [])
        gpus, slices = _gpus_to_come(node, alike), _slices_to_come(placement.snapshot, node, alike)
        unused = all(map(belongs_to_node, placement.pods_on(position)))
        if gpus or slices or (unused and (taints != node.taints or not node.ready)):
            allocatable = frozendict({**node.allocatable, **gpus})
            joining[node.name] = replace(node, ready=True, taints=taints, allocatable=allocatable)
            to_come += slices
    return joining, to_come


def _gpus_to_come(node: Node, alike: Iterable[Node]) -> Resources:
    """Until its device plugin is up, a node offers none. Another of its type tells how many."""
    return NO_RESOURCES if _gpus(node) else next(filter(None, map(_gpus, alike)), NO_RESOURCES)


def _gpus(node: Node) -> Resources:
    return frozendict({name: n for name, n in node.allocatable.items() if n and is_gpu(name)})


def _slices_to_come(snapshot: Snapshot, node: Node, alike: Sequence[Node]) -> list[ResourceSlice]:
    """Until its DRA driver is up, a node publishes none. Another of its type tells which."""
    published = snapshot.resource_slices
    served = {each.node for each in published}
    if not alike or node.name in served:
        return []
    model = next((each.name for each in alike if each.name in served), None)
    return [each.copied_to(node.name) for each in published if each.node == model]
