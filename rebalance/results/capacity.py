"""What a lost zone or node would do, which nodes could be given back, and how many to buy."""

from typing import Literal

from rebalance.model.what_if import LostPod, WhatIf
from rebalance.plan.plan import Plan, Record
from rebalance.results.stamps import Stamped

LostAs = Literal["dead", "deleted"]


class Range(Record, frozen=True):
    """A number of pods that depends on the order in which the scheduler takes them."""

    least: int
    most: int

    def __str__(self) -> str:
        return str(self.most) if self.least == self.most else f"{self.least} to {self.most}"


class Unplaced(Record, frozen=True, kw_only=True):
    """The pods of one workload that would, or might, have no place."""

    workload: str  # namespace/name
    pods: Range
    reason: str


class Failure(Stamped, frozen=True, kw_only=True):
    """What the loss of a zone or a node would do to the pods that ran in one pool, or in any."""

    kind: Literal["zone", "node"]
    name: str
    pool: str  # empty for the whole cluster
    nodes: int
    pods: int  # that controllers would make again
    no_place: Range  # if no pod is preempted
    # If some may preempt: the pods with no place in the whole cluster, their victims included.
    with_preemption: Range | None
    unplaced: tuple[Unplaced, ...]
    down: tuple[
        str, ...
    ]  # the workloads that would have no Ready pod left, and the gangs that stop
    lost_pods: tuple[LostPod, ...]


class Weakening(Record, frozen=True, kw_only=True):
    """A zone or node whose loss would leave more pods with no place, once nodes are given back."""

    kind: Literal["zone", "node"]
    name: str
    before: Range  # for a node, that of the node that is the worst now
    after: Range


class GiveBack(Record, frozen=True, kw_only=True):
    nodes: tuple[str, ...]
    plan: Plan  # the checked drain of those nodes
    command: str  # empty under a scenario
    is_capped: bool  # more nodes could go for more evictions
    weakens: tuple[Weakening, ...]
    on_one_node: tuple[str, ...]  # the workloads that would then run on one node, and do not now
    in_one_zone: tuple[str, ...]


class Purchase(Record, frozen=True, kw_only=True):
    """The nodes of one pool that would start the pods that wait for it."""

    pods: int
    subjects: tuple[str, ...]
    without_moves: int
    with_moves: int
    evictions: int
    lost_gpu_seconds: int
    like: dict[str, int]  # `with_moves`, by the node that the new ones are like


class PoolCapacity(Stamped, frozen=True, kw_only=True):
    pool: str
    nodes: int
    spare_nodes: tuple[str, ...]  # its part of `giveBack`
    evictions: int  # from those nodes
    purchase: Purchase | None


class Capacity(Stamped, frozen=True, kw_only=True):
    api_version: Literal["rebalance/v1"] = "rebalance/v1"
    kind: Literal["Capacity"] = "Capacity"
    lost_as: LostAs  # what is assumed of the nodes of a failure
    pools: tuple[PoolCapacity, ...]
    failures: tuple[Failure, ...]
    give_back: GiveBack | None
    waiting: Range  # of the pods that wait now, those that have no place as things are
    waiting_with_preemption: Range | None
    beyond_nodes: tuple[str, ...]  # what waits, and no node like those of the cluster would start
    purchase_command: str  # shows the plan with the new nodes; empty if none is needed
    what_if: WhatIf | None
    partial: str
    assumptions: tuple[str, ...]
