"""What the nodes say to unbound pods: they fit, or lack room, or no node would have them."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from itertools import compress

import numpy as np
from msgspec.structs import replace

from rebalance.demand import conflicts
from rebalance.demand.funnel import RuledOut, funnel
from rebalance.demand.waiters import all_fit
from rebalance.model.base import PODS, Frozen
from rebalance.model.blockers import Blocker, Code
from rebalance.model.gpus.resources import gpu_model, is_gpu
from rebalance.model.nodes import Node
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.values.quantities import format_resources
from rebalance.model.values.wording import listed
from rebalance.placement.arrays import Mask
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.node_rules import NodeRules
from rebalance.scheduler.plugins.volume_binding import claim_fault
from rebalance.scheduler.starting import equivalence_key

_NAMES_SHOWN = 3


class VerdictCode(StrEnum):
    """Stable codes. A verdict that comes from a blocker has that blocker's code instead."""

    FITS = "fits"
    FRAGMENTED = "fragmented"
    TOPOLOGY = "topology"
    SHORT_OF_CAPACITY = "short_of_capacity"
    TAINT = "taint"
    CONSTRAINTS_CONFLICT = "constraints_conflict"
    GPU_NOT_ADVERTISED = "gpu_not_advertised"
    GPU_NOT_ALLOCATABLE = "gpu_not_allocatable"
    VOLUME_NOT_READY = "volume_not_ready"
    NOT_STARTING = "not_starting"


LACKS_ROOM = (VerdictCode.FRAGMENTED, VerdictCode.TOPOLOGY, VerdictCode.SHORT_OF_CAPACITY)


class WaitVerdict(Frozen, frozen=True):
    code: str
    message: str
    remedy: str = ""
    funnel: tuple[RuledOut, ...] = ()

    @classmethod
    def of(cls, blocked: Blocker) -> "WaitVerdict":
        return cls(blocked.code, blocked.message, blocked.remedy)


def room_verdict(scheduler: Scheduler, pods: Sequence[Pod]) -> WaitVerdict:
    """The verdict on pods that are of use only if all start, with the hardest one's funnel."""
    kinds = list({equivalence_key(pod): pod for pod in pods}.values())
    for pod in kinds:
        if fault := claim_fault(scheduler.placement.snapshot, pod):
            return WaitVerdict(VerdictCode.VOLUME_NOT_READY, fault, "create or repair the claim")
    hardest = min(kinds, key=lambda pod: int(scheduler.feasible(pod).sum()))
    return replace(_by_nodes(scheduler, pods, kinds), funnel=tuple(funnel(scheduler, hardest)))


def _by_nodes(scheduler: Scheduler, pods: Sequence[Pod], kinds: Sequence[Pod]) -> WaitVerdict:
    placement = scheduler.placement
    if not placement.nodes:
        return WaitVerdict(VerdictCode.SHORT_OF_CAPACITY, "there are no nodes", "add nodes")
    if len(pods) == 1 and (feasible := scheduler.feasible(pods[0])).any():
        return WaitVerdict(VerdictCode.FITS, f"it fits on {_named(scheduler, feasible)}")
    if len(pods) > 1 and all_fit(scheduler, pods):
        return WaitVerdict(VerdictCode.FITS, f"all its {len(pods):,} pods fit")
    usable = placement.nowhere()
    for pod in kinds:
        constraints = conflicts.hard_constraints(scheduler, pod)
        if not conflicts.meeting(constraints, placement.everywhere()).any():
            return _without_node(scheduler, pod, constraints)
        usable |= scheduler.feasible(pod, ignoring=conflicts.ROOM_FILTER)
    return _without_room(scheduler, pods, usable)


def _without_node(
    scheduler: Scheduler, pod: Pod, constraints: Sequence[conflicts.Constraint]
) -> WaitVerdict:
    """The verdict on a pod that even empty nodes would not take."""
    everywhere = scheduler.placement.everywhere()
    untainted = [each for each in constraints if each.kind != conflicts.TAINT]
    if (tainted := conflicts.meeting(untainted, everywhere)).any():
        message = f"every node that it fits is closed to it: {_barriers(scheduler, pod, tainted)}"
        remedy = "add a toleration, or lift the taint or cordon"
        if not scheduler.placement.slots(requests(pod))[tainted].any():
            remedy += "; room would then have to be made there too"
        return WaitVerdict(VerdictCode.TAINT, message, remedy)
    if broken := _broken_gpus(scheduler, pod):
        return broken
    conflict = conflicts.smallest_conflict(untainted, everywhere)
    texts = [each.text for each in conflict]
    if all(each.kind == conflicts.SIZE for each in conflict):
        message = f"no node is large enough for {' with '.join(texts)}, even when empty"
        remedy = "add larger nodes, or ask for less"
        return WaitVerdict(VerdictCode.SHORT_OF_CAPACITY, message, remedy)
    if len(texts) == 1:
        message, remedy = f"no node meets {texts[0]}", "relax it, or add a node that meets it"
    else:
        message = f"its constraints have no node in common: {' against '.join(texts)}"
        remedy = "relax one of them, or add a node that meets them all"
    return WaitVerdict(VerdictCode.CONSTRAINTS_CONFLICT, message, remedy)


def _without_room(scheduler: Scheduler, pods: Sequence[Pod], usable: Mask) -> WaitVerdict:
    placement, first = scheduler.placement, pods[0]
    asked = Counter({PODS: len(pods)})
    for pod in pods:
        asked.update(requests(pod))
    free = {name: placement.free(name)[usable].clip(0) for name in asked}
    total = {name: sum(amounts.tolist()) for name, amounts in free.items()}
    offering = (placement.allocatable(name) > 0 for name in requests(first) if "/" in name)
    count = int(np.logical_and.reduce([usable, *offering]).sum())
    nodes = "the one node" if count == 1 else f"the {count:,} nodes"
    closed = scheduler.feasible(first, ("TaintToleration", "NodeUnschedulable")) & ~usable
    aside = f"; there is room behind {_barriers(scheduler, first, closed)}" if closed.any() else ""
    if short := [name for name in asked if total[name] < asked[name]]:
        needs = format_resources({name: asked[name] for name in short})
        if (devices := placement.devices) and all(
            name in devices.resources
            and total[name] + devices.partly_free(name, usable) >= asked[name]
            for name in short
        ):
            message = f"it needs {needs} whole, and partitions spoil those of {nodes} open to it"
            return WaitVerdict(VerdictCode.FRAGMENTED, message)
        has = format_resources({name: total[name] for name in short if total[name]}) or "none"
        message = f"it needs {needs}, and on {nodes} that it may use there is {has} free{aside}"
        found = WaitVerdict(VerdictCode.SHORT_OF_CAPACITY, message, Code.SHORT_OF_CAPACITY.remedy)
        return _broken_gpus(scheduler, first) or found
    each = requests(first)
    scarce = [name for name in each if free[name].max() < each[name]] or list(each)
    scarce = [name for name in scarce if "/" in name] or scarce  # a device is the point
    has = format_resources({name: total[name] for name in scarce})
    if first.spec.has_device_claims and (placement.slots(each) * usable).sum() >= len(pods):
        lack = "no node has the right devices free"
    elif len(pods) == 1:
        lack = f"no node has {format_resources({name: each[name] for name in scarce})} free"
    else:
        lack = f"its {len(pods):,} pods do not all fit"
    message = f"{lack}, though {nodes} that it may use have {has} free in total{aside}"
    return WaitVerdict(VerdictCode.FRAGMENTED, message)


def _broken_gpus(scheduler: Scheduler, pod: Pod) -> WaitVerdict | None:
    """The verdict if nodes that are open to the pod have its GPUs without offering them."""
    wanted = {name: amount for name, amount in requests(pod).items() if is_gpu(name)}
    if not wanted or scheduler.placement.devices:  # then no node need advertise any
        return None
    nodes = [scheduler.placement.nodes[at] for at in np.flatnonzero(scheduler.open_to(pod))]
    for name, amount in wanted.items():
        equipped = (node for node in nodes if node.capacity.get(name, 0) >= amount)
        if sick := [node for node in equipped if node.allocatable.get(name, 0) < amount]:
            where, first = listed([node.name for node in sick], _NAMES_SHOWN), sick[0]
            offered = f"{first.allocatable.get(name, 0)} of {first.capacity[name]}"
            message = f"{name} is in the capacity of {where} but is not allocatable ({offered})"
            remedy = "look for unhealthy devices, or a stopped device plugin, on those nodes"
            return WaitVerdict(VerdictCode.GPU_NOT_ALLOCATABLE, message, remedy)
        if silent := [node.name for node in nodes if _hides_gpus(node)]:
            where = listed(silent, _NAMES_SHOWN)
            message = f"a GPU is labelled on {where}, but {name} is not advertised there"
            remedy = "check the driver and the device plugin on those nodes"
            return WaitVerdict(VerdictCode.GPU_NOT_ADVERTISED, message, remedy)
    return None


def _hides_gpus(node: Node) -> bool:
    labelled = gpu_model(node) or node.labels.get("nvidia.com/gpu.present") == "true"
    offered = (*node.capacity.items(), *node.allocatable.items())
    return bool(labelled) and not any(amount and is_gpu(name) for name, amount in offered)


def _barriers(scheduler: Scheduler, pod: Pod, among: Mask) -> str:
    rules, cordoned = scheduler.placement.shared(NodeRules), scheduler.placement.cordoned
    closed = {"a cordon": among & cordoned}
    for taint, nodes in rules.barriers(pod.spec.tolerations).items():
        value = f"={taint.value}" if taint.value else ""
        closed[f"taint {taint.key}{value}:{taint.effect}"] = among & nodes & ~cordoned
    found = [f"{what} on {_named(scheduler, at)}" for what, at in closed.items() if at.any()]
    return "; ".join(found[:_NAMES_SHOWN])


def _named(scheduler: Scheduler, nodes: Mask) -> str:
    return listed(list(compress(scheduler.placement.index, nodes)), _NAMES_SHOWN)
