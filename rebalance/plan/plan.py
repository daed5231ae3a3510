"""A plan: which pods to evict, in what order, where each replacement lands, and why."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import Any, Literal, NamedTuple

import msgspec

from rebalance.model.blockers import Blocker, Code
from rebalance.model.overrides import Overrides
from rebalance.model.what_if import WhatIf
from rebalance.model.workloads import WorkloadId
from rebalance.plan.request import POLICY_GOALS, DrainRequest, Request, ReserveRequest, ServeRequest
from rebalance.plan.strategy import Strategy
from rebalance.policy.schema import Policy


class Record(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """Part of a published JSON document: fields may be added, never renamed or removed."""


class Move(Record, frozen=True, kw_only=True):
    """One victim, with its source, its target and its proof."""

    pod: str  # namespace/name
    source: str
    target: str  # the likeliest landing; empty for a finished pod, which nothing replaces
    goal: str = ""
    fix: int = 0  # the number of its fix
    uid: str = ""
    strategy: Strategy = Strategy.EVICT
    expected_seconds: int = 0  # until its replacement has settled
    min_ready_seconds: int = 0  # of its workload
    landing_set: tuple[str, ...] = ()  # includes the target
    fences: tuple[str, ...] = ()  # nodes fenced while the replacement is scheduled
    sampled: bool = False  # the scheduler scores only some nodes, so the landing set is wider
    workload: str = ""  # namespace/name
    workload_kind: str = ""
    workload_uid: str = ""
    requests: dict[str, int] = {}  # millicores for cpu, whole units for the rest
    ready_replicas: int = 0
    replicas: int = 0
    outage: bool = False  # its workload has no Ready pod until the replacement is
    pdb: str = ""  # namespace/name
    disruptions_allowed: int | None = None
    cluster_queue: str = ""
    source_model: str = ""  # of the GPUs that the victim uses
    other_models: tuple[str, ...] = ()  # GPU models that the replacement may get instead
    # What is stopped as a whole, such as "Job ml/train". It is `pod` for a pod that moves alone.
    unit: str = ""
    lost_gpu_seconds: int = 0  # its GPUs, or one, times the time since its last checkpoint
    checkpoint: str = ""  # on-stop, a duration or "none"; empty if the victim is not a job's pod

    @property
    def is_of_gang(self) -> bool:
        """Whether the proof and the run take it together with the other moves of its unit."""
        return self.unit not in ("", self.pod)

    @property
    def workload_id(self) -> WorkloadId:
        return WorkloadId(self.workload, self.workload_kind, self.workload_uid)

    def of_workload(self, workload: WorkloadId) -> "Move":
        key, kind, uid = workload
        return msgspec.structs.replace(self, workload=key, workload_kind=kind, workload_uid=uid)

    @property
    def namespace(self) -> str:
        return self.pod.partition("/")[0]


def by_unit(moves: Iterable[Move]) -> list[tuple[Move, ...]]:
    """The moves in their order, with those of one unit together."""
    return [tuple(own) for _, own in groupby(moves, lambda move: move.unit or move.pod)]


def unit_spans(moves: Sequence[Move]) -> dict[int, range]:
    """The positions of each unit's moves, by the first of them."""
    ends = [0, *accumulate(map(len, by_unit(moves)))]
    return {start: range(start, stop) for start, stop in pairwise(ends)}


class Fix(Record, frozen=True, kw_only=True):
    """Moves that are worth something only together."""

    number: int = 0  # from 1
    goal: str
    subject: str
    summary: str = ""  # such as "clear node-7 to start training/train-1"
    gain: int = 0
    clears: tuple[str, ...] = ()  # nodes whose room the fix needs
    serves: tuple[str, ...] = ()  # waiting pods that it starts, namespace/name
    serves_queues: tuple[str, ...] = ()  # their ClusterQueues
    rivals: tuple[str, ...] = ()  # waiting pods that could take the room instead


class Step(NamedTuple):
    """A fix with its moves, in order."""

    fix: Fix
    moves: tuple[Move, ...]


class Hold(Record, frozen=True, kw_only=True):
    """A fence that stays between runs."""

    node: str
    # A free slot, a pod of the shape runs there, it is near to being a slot, or a manifest's room.
    reason: Literal["free", "in_use", "emptying", "reserved"]
    shape: str


class Measure(Record, frozen=True, kw_only=True):
    label: str  # such as "Waiting pods"
    before: int
    after: int
    higher_is_better: bool = False


class Outcome(Record, frozen=True, kw_only=True):
    """What the plan does for one goal, and how far that is from the best possible."""

    goal: str
    measures: tuple[Measure, ...] = ()
    evictions: int = 0
    gain: int = 0
    bound: int = 0  # on the gain, within the budgets
    gap: int = 0
    optimal: bool = True
    # Whether no plan gains more, or the search left candidates out, or ran out of time.
    search: Literal["proven", "restricted", "out_of_time"] = "proven"
    limit: str = ""  # such as "20 more evictions could start up to 5 more waiting pods"


class InTheWay(Record, frozen=True, kw_only=True):
    """A pod that an option moves."""

    move: Move
    protections: tuple[str, ...] = ()  # all that keeps it under the present policy


class Option(Record, frozen=True, kw_only=True):
    """A checked plan that the policy does not allow, and the flags that would."""

    nodes: tuple[str, ...]
    pods: tuple[InTheWay, ...]
    flags: tuple[str, ...]
    command: str = ""
    expected_seconds: int = 0
    subject: str = ""  # namespace/name of what it serves; empty for a drain
    starts: int = 0  # waiting pods

    @property
    def moves(self) -> list[Move]:
        return [each.move for each in self.pods]


class Spelled(NamedTuple):
    """Overrides as a person would type them."""

    flags: tuple[str, ...]
    command: str


Speller = Callable[[Request, Overrides], Spelled]


class Plan(Record, frozen=True, kw_only=True):
    api_version: Literal["rebalance/v1"] = "rebalance/v1"
    kind: Literal["Plan"] = "Plan"
    hash: str = ""  # of all the other fields
    cluster_id: str = ""
    context: str = ""
    server: str = ""
    snapshot_time: str = ""  # RFC 3339
    expires: str = ""
    what_if: WhatIf | None = None  # set if it is for a cluster that does not exist
    only: str = ""  # this field and the next three store the request
    drains: tuple[str, ...] = ()
    leave: tuple[str, ...] = ()  # label selectors of the pods that a drain does not move
    manifests: tuple[dict[str, Any], ...] = ()  # with only the fields that are read
    outcomes: tuple[Outcome, ...] = ()
    fixes: tuple[Fix, ...] = ()
    moves: tuple[Move, ...] = ()
    left_pods: tuple[str, ...] = ()  # those that `leave` keeps on the drained nodes
    holds: tuple[Hold, ...] | None = None  # none leaves those that stand until they expire
    hold_seconds: int = 0
    blockers: tuple[Blocker, ...] = ()
    options: tuple[Option, ...] = ()  # for what it does not serve, the cheapest first
    advice: tuple[str, ...] = ()  # what would help, if no eviction can
    warnings: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    timed_out: bool = False
    expected_seconds: int = 0  # to carry it out
    policy: Policy = msgspec.field(default_factory=Policy)  # as it was in effect, flags included

    @property
    def request(self) -> Request:
        if self.drains:
            return DrainRequest(self.drains, self.leave)
        if self.manifests:
            return ReserveRequest.of_documents(self.manifests, self.hold_seconds)
        return ServeRequest(self.only) if self.only else POLICY_GOALS

    @property
    def is_unjudged(self) -> bool:
        """Whether time ran out before anything was known of the room for its manifests."""
        is_empty = bool(self.manifests) and not self.moves and self.holds is None
        return is_empty and any(each.code == Code.TIME_LIMIT for each in self.blockers)

    def steps(self) -> Iterator[Step]:
        for fix in self.fixes:
            yield Step(fix, tuple(move for move in self.moves if move.fix == fix.number))
