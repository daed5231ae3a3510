"""What waiting costs each pool: GPUs idle in half-started gangs, and scattered ones in demand."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rebalance.demand.conflicts import ROOM_FILTER
from rebalance.demand.half_started import idle_members
from rebalance.demand.room_verdicts import VerdictCode
from rebalance.demand.verdicts import waiter_verdict
from rebalance.demand.waiters import Waiter, all_fit, find_waiters
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy
from rebalance.results.pool_members import PoolKey
from rebalance.results.stranding import NodeGpus, unused_gpus
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import EquivalenceKey, equivalence_key
from rebalance.simulation.waiting_pods import WaitingPods

_ROOM_IS_APART = (VerdictCode.FRAGMENTED, VerdictCode.TOPOLOGY)


class Losses(NamedTuple):
    idle: Counter[PoolKey]
    wanted: Counter[PoolKey]  # the scattered GPUs that waiting pods would use if together


def find_losses(
    snapshot: Snapshot, policy: Policy, pools: Sequence[NodeGpus], members: Mapping[PoolKey, Mask]
) -> Losses:
    losses = Losses(Counter(), Counter())
    if not pools or not (snapshot.pod_index.waiting or snapshot.kueue.workloads):
        return losses
    scheduler = Scheduler.under(policy, Placement(snapshot))
    placement = scheduler.placement
    if not any(_may_lose(snapshot, waiter, pools) for waiter in find_waiters(scheduler)):
        return losses
    before = [unused_gpus(placement, pool.resource) for pool in pools]
    # The pods that fit are about to take their GPUs, which are then lost to nobody.
    WaitingPods(scheduler).start_those_that_fit()
    waiters = sorted(find_waiters(scheduler), key=_queue_order)
    idle = _idle_pods(scheduler, waiters)
    demand = _Demand(scheduler)
    unserved = dict(enumerate(waiters))  # a waiter that one pool would serve costs no other
    for pool, unused in zip(pools, before, strict=True):
        key = pool.resource, pool.model
        held = (pod for pod in idle if members[key][placement.index[pod.node]])
        losses.idle[key] = sum(requests(pod).get(pool.resource, 0) for pod in held)
        taken = unused - unused_gpus(placement, pool.resource)
        usable = ((unused - pool.unusable - taken) * pool.nodes).clip(0)
        losses.wanted[key] = _serve(demand, unserved, pool, usable)
    return losses


def _may_lose(snapshot: Snapshot, waiter: Waiter, pools: Sequence[NodeGpus]) -> bool:
    """A quick test, which spares most clusters the work of starting the pods that fit."""
    asked = {name for pod in waiter.demand.pods for name in requests(pod)}
    is_wanted = any(pool.resource in asked and pool.scattered.any() for pool in pools)
    return is_wanted or bool(idle_members(snapshot, waiter))


def _queue_order(waiter: Waiter) -> tuple[int, float, str]:
    return -waiter.demand.priority, waiter.demand.since, waiter.demand.subject


def _idle_pods(scheduler: Scheduler, waiters: Sequence[Waiter]) -> list[Pod]:
    placement = scheduler.placement
    idle: dict[str, Pod] = {}
    for waiter in waiters:
        started = idle_members(placement.snapshot, waiter)
        if started and not all_fit(scheduler, waiter.demand.pods):
            idle |= {pod.key: pod for pod in started if pod.node in placement.index}
    return list(idle.values())


class _Demand:
    """Answers about waiters, each worked out once for all that are alike."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._open: dict[EquivalenceKey, Mask] = {}
        self._apart: dict[Hashable, bool] = {}

    def nodes_for(self, pods: Sequence[Pod], among: Mask) -> Mask:
        """The nodes that the pods may use; none, unless each would fit an empty one of them."""
        placement = self._scheduler.placement
        nodes = placement.nowhere()
        for kind, pod in {equivalence_key(pod): pod for pod in pods}.items():
            if kind not in self._open:
                self._open[kind] = self._scheduler.feasible(pod, ignoring=ROOM_FILTER)
            if not (self._open[kind] & among & placement.large_enough(requests(pod))).any():
                return placement.nowhere()
            nodes |= self._open[kind] & among
        return nodes

    def lacks_room_alone(self, waiter: Waiter) -> bool:
        """Whether the verdict on it is that its room is there, but not together."""
        kinds = frozenset(Counter(map(equivalence_key, waiter.demand.pods)).items())
        key = kinds, waiter.blocked and waiter.blocked.code, waiter.demand.unplaced is None
        if key not in self._apart:
            verdict = waiter_verdict(self._scheduler, waiter)
            self._apart[key] = verdict.code in _ROOM_IS_APART
        return self._apart[key]


def _serve(demand: _Demand, unserved: dict[int, Waiter], pool: NodeGpus, usable: Counts) -> int:
    """Gives the pool's usable GPUs to the waiters in turn. Returns how many were scattered ones."""
    scattered = np.minimum(pool.scattered, usable)
    in_slots, at_first, left = usable - scattered, int(scattered.sum()), int(usable.sum())
    for turn, waiter in list(unserved.items()):
        pods = [pod for pod in waiter.demand.pods if pool.resource in requests(pod)]
        need = sum(requests(pod)[pool.resource] for pod in pods)
        if not 0 < need <= left or not scattered.any():
            continue
        nodes = demand.nodes_for(pods, pool.nodes)
        if (scattered + in_slots)[nodes].sum() >= need and demand.lacks_room_alone(waiter):
            _take(in_slots, nodes, need - _take(scattered, nodes, need))
            left -= need
            del unserved[turn]
    return at_first - int(scattered.sum())


def _take(gpus: Counts, nodes: Mask, most: int) -> int:
    """Takes up to so many GPUs from these nodes, and returns how many it got."""
    taken = np.diff(np.minimum(np.cumsum(gpus * nodes), most), prepend=0)
    gpus -= taken
    return int(taken.sum())
