"""Which nodes may be held for a shape, and how many."""

from collections.abc import Iterator

import numpy as np

from rebalance.goals.gpu_fragmentation import GpuFragmentation, Shape
from rebalance.model.conventions.platforms import KARPENTER
from rebalance.model.requests import requests
from rebalance.placement.arrays import Mask
from rebalance.plan.plan import Hold
from rebalance.simulation.simulation import Simulation


def holding_goal(simulation: Simulation) -> GpuFragmentation | None:
    """The goal for which this plan chooses holds, if it does."""
    goal = simulation.goal(GpuFragmentation.name)
    if isinstance(goal, GpuFragmentation) and goal.settings.hold and simulation.most_fences:
        return goal
    return None


def holdable_nodes(goal: GpuFragmentation, shape: Shape) -> dict[str, Mask]:
    """The nodes that may be held for the shape, by the reason for the hold."""
    placement = goal.placement
    nodes = goal.usable_nodes[shape] & shape.large_nodes(placement)
    in_use = placement.mask(
        pod.node
        for position in np.flatnonzero(nodes).tolist()
        for pod in placement.pods_on(position)
        if requests(pod).get(shape.resource, 0) >= shape.gpus and not pod.terminating
    )
    return {"free": nodes & (goal.slots(shape) > 0), "in_use": in_use, "emptying": nodes & ~in_use}


def most_held(goal: GpuFragmentation) -> int:
    """How many nodes may be held: no more than a move can keep fenced, and one in a small pool."""
    settings, pool = goal.settings, goal.placement.nowhere()
    for shape in goal.shapes:
        pool |= goal.placement.allocatable(shape.resource) > 0
    percent = settings.max_held_percent
    share = max(int(pool.sum()) * percent // 100, min(percent, 1))
    return min(settings.max_held_nodes, share, goal.policy.guards.max_fences)


def autoscaler_warnings(goal: GpuFragmentation, holds: tuple[Hold, ...]) -> Iterator[str]:
    for name in sorted({goal.autoscalers.get(hold.node, "") for hold in holds} - {""}):
        yield f"{name} removes a held node once it is empty, unless its pool keeps a minimum"
        if name == KARPENTER:
            yield "Karpenter takes a hold for a hard taint, so it may buy a node or not consolidate"
