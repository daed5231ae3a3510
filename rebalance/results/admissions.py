"""What `admit` decided for Kueue's Workloads."""

from collections import Counter
from typing import Literal, NamedTuple

from rebalance.model.blockers import Blocker
from rebalance.plan.plan import Move, Record


class Decision(Record, frozen=True, kw_only=True):
    workload: str  # namespace/name of Kueue's Workload
    subject: str  # namespace/name of its job
    cluster_queue: str
    previous: str  # the state of our check when it was read
    state: str  # Ready, Pending, Retry or Rejected
    reason: str  # a stable code
    message: str
    waited_seconds: int  # since it got its quota
    requeue_after_seconds: int | None = None
    moves: tuple[Move, ...] = ()  # planned to make its room


class Admissions(Record, frozen=True, kw_only=True):
    api_version: Literal["rebalance/v1"] = "rebalance/v1"
    kind: Literal["Admissions"] = "Admissions"
    dry_run: bool
    checks: tuple[str, ...]  # the AdmissionChecks that name our controller
    decisions: tuple[Decision, ...]  # the latest for each Workload
    halt: Blocker | None = None  # why making room halted for safety


class Totals(NamedTuple):
    """Sums by state, over the decisions written since the start."""

    decisions: Counter[str]
    waited_seconds: Counter[str]
