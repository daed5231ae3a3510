"""Each node's free GPUs that nothing could use, and those that the largest job could not."""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
from frozendict import frozendict

from rebalance.demand.waiters import find_waiters
from rebalance.goals.gpu_fragmentation import GpuFragmentation
from rebalance.goals.registry import build_goal
from rebalance.model.base import CPU, MEMORY, NO_RESOURCES, PODS, Resources
from rebalance.model.gpus.shares import gpus_touched
from rebalance.model.gpus.sharing import NVIDIA_GPU
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.placement import Placement
from rebalance.placement.usage import TOO_LARGE, Usage
from rebalance.policy.schema import Policy
from rebalance.results.pool_members import pool_members, pool_sharing
from rebalance.scheduler.framework import Scheduler


class NodeGpus(NamedTuple):
    """The stranded GPUs of one pool of whole GPUs, by node position."""

    resource: str
    model: str
    nodes: Mask  # the pool's nodes that are in service; the counts are 0 on all others
    unusable: Counts  # free, with no CPU, memory or pod slot left beside them
    scattered: Counts  # free and usable, but in no slot of the largest shape that fits the node
    lean: Resources  # one GPU, with the least CPU and memory that a pod asks for beside one


def gpus_by_node(
    placement: Placement, policy: Policy, seen_in: Placement | None = None
) -> list[NodeGpus]:
    """The pods of `seen_in`, if it is given, decide the shapes and the leanest use."""
    goal, members = fragmentation_goal(placement, policy, seen_in), pool_members(placement, policy)
    seen_members = pool_members(seen_in, policy) if seen_in else members
    seen_in = seen_in or placement
    found = []
    for (resource, model), inside in members.items():
        if pool_sharing(placement, resource, inside):
            continue
        lean = _leanest(seen_in, resource, seen_members.get((resource, model), seen_in.nowhere()))
        nodes = inside & placement.in_service
        free = unused_gpus(placement, resource) * nodes
        usable = free * (placement.free(PODS, after_run=True) > 0)
        for name in (CPU, MEMORY):
            room = placement.free(name, after_run=True).clip(0)
            usable = np.minimum(usable, room // min(lean[name], TOO_LARGE))
        scattered = usable - _in_slots(goal, resource, usable)
        found.append(NodeGpus(resource, model, nodes, free - usable, scattered, lean))
    return found


def unused_gpus(placement: Placement, resource: str) -> Counts:
    """Each node's GPUs that no pod requests, and on which none may have a share."""
    unused: Counts = placement.free(resource) - placement.shared(_shares).sums[resource]
    return unused.clip(0)


def fragmentation_goal(
    placement: Placement, policy: Policy, seen_in: Placement | None = None
) -> GpuFragmentation:
    """It defines shapes and slots, also where the policy does not pursue it."""
    scheduler = Scheduler.under(policy, placement)
    goal = cast(GpuFragmentation, build_goal(scheduler, policy, GpuFragmentation.name))
    seen_in = _with_queued_pods(seen_in or placement, policy)
    return GpuFragmentation(scheduler, policy, goal.settings, seen_in)


def _with_queued_pods(placement: Placement, policy: Policy) -> Placement:
    """A job that Kueue has yet to admit has no pods, and is as much the largest job as any."""
    snapshot = placement.snapshot
    if not snapshot.kueue.workloads:
        return placement
    waiters = find_waiters(Scheduler.under(policy, Placement(snapshot)))
    queued = [
        p for each in waiters if not (each.blocked or each.demand.exists) for p in each.demand.pods
    ]
    return Placement(replace(snapshot, pods=(*snapshot.pods, *queued))) if queued else placement


def _shares(placement: Placement) -> Usage:
    """The snapshot does not tell which shares are on one GPU, so each is taken to have its own."""

    def held(pod: Pod) -> Resources:
        asked = requests(pod)
        gpus = gpus_touched(asked) - asked.get(NVIDIA_GPU, 0)
        return frozendict({NVIDIA_GPU: gpus}) if gpus > 0 else NO_RESOURCES

    return placement.usage(held)


def _leanest(placement: Placement, resource: str, inside: Mask) -> Resources:
    """It goes by the snapshot's pods, so a simulated move does not change it."""
    users = [each for each in placement.initial.alike if resource in requests(each.first)]
    near = [
        each
        for each in users
        if inside[each.positions].any() or any(pod.waiting for pod in each.others)
    ]
    asked = {requests(each.first) for each in near or users}
    least = {
        name: max(1, min((each.get(name, 0) // each[resource] for each in asked), default=0))
        for name in (CPU, MEMORY)
    }
    return frozendict({resource: 1, **least})


def _in_slots(goal: GpuFragmentation, resource: str, usable: Counts) -> Counts:
    """The usable GPUs in slots of the largest shape that fits each node; all, if none fits it."""
    together = usable
    for shape in reversed(goal.shapes):
        if shape.resource == resource:
            gpus = min(shape.gpus, TOO_LARGE)
            slots = np.minimum(goal.slots(shape), usable // gpus)
            together = np.where(shape.large_nodes(goal.placement), slots * gpus, together)
    return together
