"""NodeResourcesBalancedAllocation: prefers nodes whose resources are used in equal shares."""

import numpy as np

from rebalance.model.requests import requests
from rebalance.placement.arrays import Counts, Positions
from rebalance.placement.usage import LARGEST_AMOUNT
from rebalance.scheduler.attempt import Attempt
from rebalance.scheduler.plugins.node_resources_fit import scored_resources
from rebalance.scheduler.scores import MAX_SCORE, Score


def score(attempt: Attempt, found: Positions) -> Score:
    placement, asked = attempt.placement, requests(attempt.pod)
    names = [each.name for each in scored_resources(asked, attempt.profile.balance.resources)]
    if attempt.placement.kubernetes >= (1, 33) and not any(name in asked for name in names):
        return None
    capacity, before, after = np.zeros((3, len(names), len(found)), np.int64)
    for row, name in enumerate(names):
        capacity[row] = placement.allocatable(name)[found]
        before[row] = capacity[row] - placement.free(name)[found]
        after[row] = before[row] + min(asked.get(name, 0), LARGEST_AMOUNT)
    if attempt.placement.kubernetes < (1, 36):
        return _balance(after, capacity)
    half = MAX_SCORE // 2
    return half + (half + _balance(after, capacity) - _balance(before, capacity)) // 2


def _balance(used: Counts, capacity: Counts) -> Counts:
    """The score, from a row for each resource. Floating-point steps keep the scheduler's order."""
    offered = capacity > 0
    shares = np.minimum(used / np.maximum(capacity, 1), 1) * offered
    if len(shares) == 2:
        deviation = abs((shares[0] - shares[1]) / 2) * (offered[0] & offered[1])
    else:
        count = offered.sum(axis=0)
        mean = shares.sum(axis=0) / np.maximum(count, 1)
        variance = ((shares - mean) ** 2 * offered).sum(axis=0) / np.maximum(count, 1)
        gap = shares.max(axis=0, initial=0) - shares.min(axis=0, initial=1, where=offered)
        deviation = np.where(count == 2, gap / 2, np.sqrt(variance))
    points: Counts = ((1 - deviation) * MAX_SCORE).astype(np.int64)
    return points
