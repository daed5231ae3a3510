"""The one object that every view of `status`, `plan`, `run` and `diff` is made from."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal, NamedTuple

import numpy as np

from rebalance.goals.spread import Spread
from rebalance.kubelet.node_needs import NodeFacts
from rebalance.model.gpus.resources import is_gpu
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.placement.placement import Placement
from rebalance.plan.plan import Plan, Record
from rebalance.policy.schema import Policy
from rebalance.results.capacity import Capacity
from rebalance.results.diff import Diff, compare
from rebalance.results.drain import is_drained
from rebalance.results.layout import Layout, layouts_of
from rebalance.results.pools import Pool, measure_pools
from rebalance.results.prediction import predict
from rebalance.results.replicas import Packing, after_moves, locate_replicas, price_of_packing
from rebalance.results.rooms import RoomTotals
from rebalance.results.run import Run
from rebalance.results.status import Status
from rebalance.scheduler.framework import Scheduler


class RunResult(Record, frozen=True, kw_only=True):
    """What an executing run prints as JSON or YAML."""

    api_version: Literal["rebalance/v1"] = "rebalance/v1"
    kind: Literal["RunResult"] = "RunResult"
    plan: Plan
    run: Run
    diff: Diff


class GpuDemand(NamedTuple):
    """The waiting pods that ask for the GPU resource that most of them ask for."""

    pods: int
    least: int  # that one of them needs
    most: int
    total: int  # on the nodes that they may use
    free: int
    most_on_a_node: int


@dataclass(frozen=True, eq=False)
class Result:
    """What a command found. Each part is worked out on demand, so a short view stays quick."""

    before: Snapshot
    policy: Policy
    plan: Plan | None = None
    run: Run | None = None
    after: Snapshot | None = None
    # Each of these is set only by the command of its name.
    status: Status | None = None
    capacity: Capacity | None = None

    @property
    def document(self) -> Status | Capacity | Plan | Diff | RunResult | None:
        """What -o json and -o yaml print. Its type tells which kind of result this is."""
        if self.diff is None:
            return self.plan or self.status or self.capacity
        if self.plan is None or self.run is None:
            return self.diff
        return RunResult(plan=self.plan, run=self.run, diff=self.diff)

    @property
    def falls_short(self) -> bool:
        """Whether a request that is of no use in part is not met, or would not be."""
        if self.plan is None or not (request := self.plan.request).is_all_or_nothing:
            return False
        if self.after:
            return not is_drained(self.after, request)
        return bool(self.plan.blockers)

    @property
    def rooms(self) -> RoomTotals | None:
        recorded = self.run or self.status
        return recorded.rooms if recorded else None

    @cached_property
    def diff(self) -> Diff | None:
        if self.after is None:
            return None
        return compare(self.before, self.after, self.policy, self.plan, self.run)

    @cached_property
    def pools(self) -> tuple[Pool, ...]:
        return self.status.pools if self.status else measure_pools(self._placement, self.policy)

    @cached_property
    def predicted_pools(self) -> tuple[Pool, ...]:
        return measure_pools(Placement(self._predicted), self.policy, seen_in=self._placement)

    @cached_property
    def gpu_demand(self) -> GpuDemand | None:
        asked = [
            (resource, amount, pod)
            for pod in self.before.pods
            if not pod.node and pod.waiting
            for resource, amount in requests(pod).items()
            if is_gpu(resource, self.policy.gpus.resources)
        ]
        if not asked:
            return None
        resource, count = Counter(resource for resource, _, _ in asked).most_common(1)[0]
        amounts = {amount for name, amount, _ in asked if name == resource}
        examples = {pod.spec: pod for name, _, pod in asked if name == resource}
        scheduler = Scheduler.under(self.policy, self._placement)
        nodes = reduce(np.logical_or, map(scheduler.open_to, examples.values()))
        whole = nodes & ~self._placement.shared(NodeFacts).sliced(resource)
        if min(amounts) > 1 or self._placement.allocatable(resource)[whole].any():
            nodes = whole  # slices are not added to whole GPUs
        free = np.maximum(self._placement.free(resource), 0)[nodes]
        return GpuDemand(
            pods=count,
            least=min(amounts),
            most=max(amounts),
            total=int(self._placement.allocatable(resource)[nodes].sum()),
            free=int(free.sum()),
            most_on_a_node=int(free.max(initial=0)),
        )

    @cached_property
    def predicted_packing(self) -> Packing | None:
        moves = [move for move in self.plan.moves if move.target] if self.plan else []
        now = locate_replicas(self.before, {move.workload for move in moves})
        return price_of_packing(now, after_moves(now, moves))

    @cached_property
    def layouts(self) -> list[Layout]:
        """The layout of the first snapshot and, unless this is a status, of what comes after."""
        if self.diff and self.after:
            snapshots = [self.before, self.after]
            workloads = {each.workload for each in self.diff.replacements}
        elif self.plan:
            snapshots = [self.before, self._predicted]
            workloads = {move.workload for move in self.plan.moves}
            workloads |= {each.subject for each in self.plan.blockers if each.goal == Spread.name}
        else:
            snapshots = [self.before]
            workloads = {each.workload for each in self.status.skewed} if self.status else set()
        return layouts_of(snapshots, self.policy, workloads)

    @cached_property
    def _placement(self) -> Placement:
        return Placement(self.before)

    @cached_property
    def _predicted(self) -> Snapshot:
        if self.plan and (self.plan.moves or self.plan.holds):
            return predict(self.before, self.plan)
        return self.before
