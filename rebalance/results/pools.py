"""GPUs counted in pools, by resource name and model. docs/reports.md defines each figure."""

from collections import defaultdict
from typing import cast

import numpy as np
from msgspec.structs import replace

from rebalance.goals.gpu_fragmentation import GpuFragmentation
from rebalance.goals.registry import build_goal
from rebalance.model.gpus.resources import gpu_model, is_gpu
from rebalance.model.gpus.sharing import sharing, slice_kind
from rebalance.model.nodes import Node
from rebalance.model.values.quantities import format_amount
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.placement import Placement
from rebalance.plan.plan import Record
from rebalance.policy.schema import Policy
from rebalance.scheduler.framework import Scheduler


class Slots(Record, frozen=True, kw_only=True):
    requests: dict[str, int]  # the shape: millicores for cpu, whole units for the rest
    count: int


class Pool(Record, frozen=True, kw_only=True):
    resource: str
    model: str  # empty if no label tells
    sharing: str = ""  # such as time-sliced or MIG, if it counts slices and not whole GPUs
    nodes: int
    total: int
    used: int
    free: int
    unavailable: int  # unused, but on a node that is cordoned or not Ready
    stranded: int
    unusable: int = 0
    scattered: int = 0
    idle: int = 0
    lost: int = 0
    slices: int = 0
    free_slices: int = 0
    fragmentation_rate: float
    largest_job: int
    slots: tuple[Slots, ...]  # largest shape first
    stranded_hourly_cost: float | None = None


def pool_members(placement: Placement, policy: Policy) -> dict[tuple[str, str], Mask]:
    """The nodes of each pool, by its resource and model."""
    members: defaultdict[tuple[str, str], Mask] = defaultdict(placement.nowhere)
    offered = {resource for node in placement.nodes for resource in node.allocatable}
    offered |= placement.devices.resources.keys() if placement.devices else set()
    for resource in (each for each in offered if is_gpu(each, policy.gpus.resources)):
        for position in np.flatnonzero(placement.allocatable(resource)):
            members[resource, _model(placement.nodes[position], resource, policy)][position] = True
    return {pool: members[pool] for pool in sorted(members)}


def _model(node: Node, resource: str, policy: Policy) -> str:
    """Slices are a pool of their own, also where the label of the model does not show them."""
    model, slices = gpu_model(node, policy.gpus.model_labels), slice_kind(node, resource)
    is_told = "-SHARED" in model or "-MIG-" in model or resource.endswith(".shared")
    return f"{model} {slices}".strip() if slices and not is_told else model


def measure_pools(placement: Placement, policy: Policy) -> tuple[Pool, ...]:
    goal = fragmentation_goal(placement, policy)
    members = pool_members(placement, policy)
    return tuple(_measure(goal, *pool, inside) for pool, inside in members.items())


def pin_shapes(placement: Placement, policy: Policy) -> Policy:
    """The policy with this placement's shapes written in, so that another is measured alike."""
    goal = fragmentation_goal(placement, policy)
    if goal.settings.shapes:
        return policy
    shapes = [
        {"requests": {name: format_amount(name, n) for name, n in amounts.items()}}
        for amounts in (shape.need.requests for shape in goal.shapes)
    ]
    settings = policy.goals.get(goal.name, {}) | {"shapes": shapes}
    return replace(policy, goals=policy.goals | {goal.name: settings})


def fragmentation_goal(placement: Placement, policy: Policy) -> GpuFragmentation:
    """It defines shapes and slots, also where the policy does not pursue it."""
    scheduler = Scheduler.under(policy, placement)
    return cast(GpuFragmentation, build_goal(scheduler, policy, GpuFragmentation.name))


def _measure(goal: GpuFragmentation, resource: str, model: str, inside: Mask) -> Pool:
    placement = goal.placement
    is_open = inside & placement.in_service
    unused = np.maximum(placement.free(resource), 0)
    single_gpus = placement.slots({resource: 1})
    slots = [
        Slots(requests=dict(shape.need.requests), count=int(goal.slots(shape)[is_open].sum()))
        for shape in goal.shapes
        if shape.resource == resource and (inside & shape.large_nodes(placement)).any()
    ] or [Slots(requests={resource: 1}, count=int(single_gpus[is_open].sum()))]
    free = int(unused[is_open].sum())
    stranded = free - int(usable_gpus(goal, resource)[is_open].sum())
    total = int(placement.allocatable(resource)[inside].sum())
    price = goal.hourly_price(resource, model)
    return Pool(
        resource=resource,
        model=model,
        sharing=sharing(placement.nodes[int(inside.argmax())], resource).mode,
        nodes=int(inside.sum()),
        total=total,
        used=total - int(placement.free(resource)[inside].sum()),
        free=free,
        unavailable=int(unused[inside & ~is_open].sum()),
        stranded=stranded,
        fragmentation_rate=round(stranded / free, 4) if free else 0.0,
        largest_job=int(unused[is_open & (single_gpus > 0)].max(initial=0)),
        slots=tuple(slots),
        stranded_hourly_cost=None if price is None else round(stranded * price, 2),
    )


def usable_gpus(goal: GpuFragmentation, resource: str) -> Counts:
    """Each node's free GPUs in slots of the largest shape that fits it, or else of a bare GPU."""
    usable = goal.placement.slots({resource: 1})
    for shape in reversed(goal.shapes):
        if shape.resource == resource:
            judged = shape.large_nodes(goal.placement)
            usable = np.where(judged, goal.slots(shape) * shape.gpus, usable)
    return usable
