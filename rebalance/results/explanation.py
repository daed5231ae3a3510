"""What `explain` says about one pod, workload, queued job or manifest."""

from typing import Literal

from rebalance.demand.funnel import RuledOut
from rebalance.model.blockers import Blocker
from rebalance.model.what_if import WhatIf
from rebalance.plan.plan import Fix, Move, Option, Record


class Answer(Record, frozen=True):
    """One verdict, for the pods that share it."""

    subject: str  # namespace/name
    state: Literal["waiting", "running", "ended", "proposed"]
    verdict: str
    message: str
    remedy: str = ""
    count: int = 1  # of pods, which need not exist yet
    pods: tuple[str, ...] = ()  # those that do exist
    funnel: tuple[RuledOut, ...] = ()
    nodes: tuple[str, ...] = ()  # where a manifest's pods could land


class Explanation(Record, frozen=True, kw_only=True):
    api_version: Literal["rebalance/v1"] = "rebalance/v1"
    kind: Literal["Explanation"] = "Explanation"
    subject: str
    nodes: int  # in the cluster
    answers: tuple[Answer, ...]  # what waits comes first
    fixes: tuple[Fix, ...] = ()  # the cheapest that would start what waits
    moves: tuple[Move, ...] = ()
    blockers: tuple[Blocker, ...] = ()  # why there is no such fix
    options: tuple[Option, ...] = ()  # what the policy does not allow, the cheapest first
    advice: tuple[str, ...] = ()  # what would help, if no eviction can
    assumptions: tuple[str, ...] = ()
    what_if: WhatIf | None = None
