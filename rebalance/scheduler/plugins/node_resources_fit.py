"""NodeResourcesFit: a pod needs room, and a strategy says whether it prefers more or less."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rebalance.model.base import CPU, MEMORY, PODS, Resources
from rebalance.model.requests import (
    early_resident_scoring_requests,
    requests,
    resident_scoring_requests,
    scoring_requests,
)
from rebalance.placement.arrays import Counts, Positions
from rebalance.placement.placement import Placement
from rebalance.placement.usage import LARGEST_AMOUNT, Usage
from rebalance.policy.scheduling import FitArgs, Ratio, ResourceWeight, ScoringStrategy
from rebalance.scheduler.attempt import Attempt, Objections
from rebalance.scheduler.scores import MAX_SCORE, Score, percent

_ALWAYS_SCORED = (CPU, MEMORY, "ephemeral-storage")
_DEFAULT_RESOURCES = (ResourceWeight(name=CPU), ResourceWeight(name=MEMORY))


def objections(attempt: Attempt) -> Objections:
    for resource, amount in {PODS: 1, **requests(attempt.pod)}.items():
        if _is_ignored(resource, attempt.profile.fit):
            continue
        free, devices = attempt.placement.free(resource), attempt.placement.devices
        if devices and resource in devices.resources:  # DynamicResources judges those
            free[devices.served(resource)] = LARGEST_AMOUNT
            amount -= attempt.pod.spec.device_amounts.get(resource, 0)  # noqa: PLW2901
        for position, pods in attempt.nominees.items():
            promised = sum(requests(pod).get(resource, resource == PODS) for pod in pods)
            free[position] -= min(promised, LARGEST_AMOUNT)
        yield "Too many pods" if resource == PODS else f"Insufficient {resource}", free < amount


def _is_ignored(resource: str, args: FitArgs) -> bool:
    group, slash, _ = resource.partition("/")
    extended = bool(slash) and not group.endswith("kubernetes.io")
    is_listed = resource in args.ignored_resources or group in args.ignored_resource_groups
    return extended and is_listed


def scored_resources(asked: Resources, listed: Sequence[ResourceWeight]) -> list[ResourceWeight]:
    """The resources that are scored. A GPU or the like counts only if the pod asks for it."""
    return [r for r in listed or _DEFAULT_RESOURCES if r.name in _ALWAYS_SCORED or r.name in asked]


def score(attempt: Attempt, found: Positions) -> Score:
    placement, strategy = attempt.placement, attempt.profile.fit.scoring_strategy
    usage, asked = placement.shared(_scoring_usage), scoring_requests(attempt.pod)
    by_ratio = strategy.type == "RequestedToCapacityRatio"
    total, weights = np.zeros((2, len(found)), np.int64)
    for resource in scored_resources(asked, strategy.resources):
        capacity = placement.allocatable(resource.name)[found]
        used = usage.sums[resource.name][found] + min(asked.get(resource.name, 0), LARGEST_AMOUNT)
        points = _points(strategy, np.minimum(used, capacity), capacity)
        weight = (resource.weight or 1) * (capacity > 0)
        if by_ratio:
            weight *= points > 0
        total += points * weight
        weights += weight
    average = total / np.maximum(weights, 1)
    rounded: Counts = (average + 0.5 if by_ratio else average).astype(np.int64)
    return rounded


def _scoring_usage(placement: Placement) -> Usage:
    early = placement.kubernetes < (1, 32)
    return placement.usage(early_resident_scoring_requests if early else resident_scoring_requests)


def _points(strategy: ScoringStrategy, used: Counts, capacity: Counts) -> Counts:
    counted = capacity - used if strategy.type == "LeastAllocated" else used
    share = percent(counted, capacity)
    if strategy.type == "RequestedToCapacityRatio" and strategy.requested_to_capacity_ratio:
        return _curve(strategy.requested_to_capacity_ratio)[share]
    return share


@lru_cache
def _curve(ratio: Ratio) -> Counts:
    """The score at each whole percentage of use."""
    curve = np.full(MAX_SCORE + 1, 10 * ratio.shape[0].score)
    for left, right in zip(ratio.shape, ratio.shape[1:], strict=False):
        width = right.utilization - left.utilization
        rise = 10 * (right.score - left.score) * np.arange(width + 1)
        curve[left.utilization :] = 10 * right.score
        # Go's division truncates toward zero, which matters on a falling slope.
        steps = np.sign(rise) * (abs(rise) // width)
        curve[left.utilization : right.utilization + 1] = 10 * left.score + steps
    return curve
