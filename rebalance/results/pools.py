"""GPUs counted in pools, by resource name and model. docs/gpus.md defines each figure."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from rebalance.goals.gpu_fragmentation import GpuFragmentation
from rebalance.model.gpus.physical import gpus_behind_slices
from rebalance.model.values.quantities import format_amount
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.placement import Placement
from rebalance.placement.usage import TOO_LARGE
from rebalance.plan.plan import Record
from rebalance.policy.schema import Policy
from rebalance.results.losses import Losses, find_losses
from rebalance.results.pool_members import PoolKey, pool_members, pool_sharing
from rebalance.results.stamps import Stamped, stamp_of
from rebalance.results.stranding import NodeGpus, fragmentation_goal, gpus_by_node, unused_gpus


class Slots(Record, frozen=True, kw_only=True):
    requests: dict[str, int]  # the shape: millicores for cpu, whole units for the rest
    count: int


class Pool(Stamped, frozen=True, kw_only=True):
    """Each count of GPUs is of physical ones. In a pool of slices, all but `total` are 0."""

    resource: str
    model: str  # empty if no label tells
    sharing: str = ""  # such as time-sliced or MIG, if it has slices and not whole GPUs
    nodes: int
    total: int  # behind slices, only those that the nodes tell of
    used: int  # requested by a pod, or holding a share of one
    free: int
    unavailable: int  # unused, but on a node that is cordoned or not Ready
    stranded: int  # unusable and scattered together
    unusable: int  # free, with no CPU, memory or pod slot left beside them
    scattered: int  # free and usable by small pods, but not by the largest job
    idle: int  # used by members of a gang whose other members do not fit
    lost: int  # unusable, idle, and the scattered ones that waiting pods would use if together
    slices: int  # 0 in a pool of whole GPUs
    free_slices: int  # on nodes that are in service
    fragmentation_rate: float
    largest_job: int
    slots: tuple[Slots, ...]  # largest shape first
    stranded_hourly_cost: float | None = None  # of the lost GPUs, if the policy has a price


def measure_pools(
    placement: Placement, policy: Policy, seen_in: Placement | None = None
) -> tuple[Pool, ...]:
    """To measure a later placement like an earlier one, give that one as `seen_in`."""
    goal, members = fragmentation_goal(placement, policy, seen_in), pool_members(placement, policy)
    by_node = gpus_by_node(placement, policy, seen_in)
    whole = {(each.resource, each.model): each for each in by_node}
    losses = find_losses(placement.snapshot, policy, by_node, members)
    physical = _behind_slices(placement, members) if len(whole) < len(members) else Counter()
    return tuple(
        _of_whole_gpus(goal, whole[key], inside, losses)
        if key in whole
        else _of_slices(goal, *key, inside, physical[key])
        for key, inside in members.items()
    )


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


def _of_whole_gpus(goal: GpuFragmentation, gpus: NodeGpus, inside: Mask, losses: Losses) -> Pool:
    placement, resource, key = goal.placement, gpus.resource, (gpus.resource, gpus.model)
    unused = unused_gpus(placement, resource) * inside
    usable = unused * gpus.nodes - gpus.unusable
    total, free = int(placement.allocatable(resource)[inside].sum()), int(unused[gpus.nodes].sum())
    overcommitted = -int(placement.free(resource)[inside].clip(max=0).sum())
    unusable, scattered = int(gpus.unusable.sum()), int(gpus.scattered.sum())
    lost = unusable + losses.idle[key] + losses.wanted[key]
    price = goal.hourly_price(*key)
    return Pool(
        **stamp_of(placement.snapshot),
        resource=resource,
        model=gpus.model,
        nodes=int(inside.sum()),
        total=total,
        used=total - int(unused.sum()) + overcommitted,
        free=free,
        unavailable=int(unused.sum()) - free,
        stranded=unusable + scattered,
        unusable=unusable,
        scattered=scattered,
        idle=losses.idle[key],
        lost=lost,
        slices=0,
        free_slices=0,
        fragmentation_rate=round((unusable + scattered) / free, 4) if free else 0.0,
        largest_job=int(usable.max(initial=0)),
        slots=_slots(goal, resource, inside, usable),
        stranded_hourly_cost=None if price is None else round(lost * price, 2),
    )


def _of_slices(goal: GpuFragmentation, resource: str, model: str, inside: Mask, gpus: int) -> Pool:
    placement = goal.placement
    free = placement.free(resource).clip(0) * (inside & placement.in_service)
    return Pool(
        **stamp_of(placement.snapshot),
        resource=resource,
        model=model,
        sharing=pool_sharing(placement, resource, inside),
        nodes=int(inside.sum()),
        total=gpus,
        used=0,
        free=0,
        unavailable=0,
        stranded=0,
        unusable=0,
        scattered=0,
        idle=0,
        lost=0,
        slices=int(placement.allocatable(resource)[inside].sum()),
        free_slices=int(free.sum()),
        fragmentation_rate=0.0,
        largest_job=0,
        slots=_slots(goal, resource, inside, free),
    )


def _slots(
    goal: GpuFragmentation, resource: str, inside: Mask, usable: Counts
) -> tuple[Slots, ...]:
    """The slots of each shape that one of the pool's nodes would fit, or else of a single GPU."""

    def count(slots: Counts, gpus: int) -> int:
        return int(np.minimum(slots, usable // min(gpus, TOO_LARGE)).sum())

    return tuple(
        Slots(requests=dict(shape.need.requests), count=count(goal.slots(shape), shape.gpus))
        for shape in goal.shapes
        if shape.resource == resource and (inside & shape.large_nodes(goal.placement)).any()
    ) or (Slots(requests={resource: 1}, count=count(goal.placement.slots({resource: 1}), 1)),)


def _behind_slices(placement: Placement, members: Mapping[PoolKey, Mask]) -> Counter[PoolKey]:
    """The physical GPUs of each pool of slices."""
    models = defaultdict[int, dict[str, str]](dict)  # by node position and resource
    for (resource, model), inside in members.items():
        for position in np.flatnonzero(inside).tolist():
            models[position][resource] = model
    physical = Counter[PoolKey]()
    for position, model_of in models.items():
        offered = {name: int(placement.allocatable(name)[position]) for name in model_of}
        for resource, gpus in gpus_behind_slices(placement.nodes[position], offered).items():
            physical[resource, model_of[resource]] += gpus
    return physical
