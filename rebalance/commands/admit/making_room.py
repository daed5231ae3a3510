"""Making room for one Workload, with the pipeline and the runner that `run` uses."""

import dataclasses
import threading
import time

from msgspec.structs import replace

from rebalance.cluster.client.api import Api
from rebalance.cluster.reads.informer import Informer
from rebalance.cluster.writes.eviction import EvictionOutcome
from rebalance.commands.admit.deciding import Judged, judge
from rebalance.commands.planning import Pipeline, Searching
from rebalance.demand.pod_sets import is_built
from rebalance.execution.guards.time_windows import lateness
from rebalance.execution.halts import Halted
from rebalance.execution.journal import Journal
from rebalance.execution.refused_fences import policy_without_fences
from rebalance.execution.runner import execute
from rebalance.execution.state.recovery import recovery_in
from rebalance.execution.state.state_store import StateStore
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.snapshot import Snapshot
from rebalance.plan.plan import Move, Plan
from rebalance.plan.request import ServeRequest
from rebalance.policy.schema import Policy
from rebalance.results.prediction import predict
from rebalance.results.run import Run

_BUDGET_SECONDS = 3600  # a controller has no end, so the budgets of a run are those of an hour
_SPENDING = (EvictionOutcome.EVICTED, EvictionOutcome.UNKNOWN)


@dataclasses.dataclass
class RoomMaker:
    api: Api
    informer: Informer
    policy: Policy
    time_limit: float
    journal: Journal
    interrupted: threading.Event
    _made: list[tuple[float, Move]] = dataclasses.field(default_factory=list)  # and when

    def plan(self, snapshot: Snapshot, judged: Judged, *, dry_run: bool) -> Plan | Blocker | None:
        """A plan that may be carried out now, or why there is none if the planner can tell."""
        now, key, guards = time.time(), judged.workload.key, self.policy.guards
        self._made = [(at, move) for at, move in self._made if at > now - _BUDGET_SECONDS]
        searching, made = Searching(self.time_limit), tuple(move for _, move in self._made)
        pipeline = Pipeline.start(snapshot, self.policy, searching, self.api, dry_run=dry_run)
        pipeline = dataclasses.replace(pipeline, made=made)
        plan = pipeline.plan(ServeRequest(key))
        unfenced = not dry_run and policy_without_fences(self.api, plan, snapshot, self.journal)
        if unfenced:
            plan = dataclasses.replace(pipeline, policy=unfenced).plan(ServeRequest(key))
        if not plan.moves:
            return next(iter(plan.blockers), None)
        if self._stays_unproven(snapshot, plan, judged):
            message = "even with room made, its pods would fit only if they were placed well"
            return blocker(Code.TOO_MANY_OUTCOMES, key, message)
        try:
            if not dry_run:
                StateStore(self.api, guards).check(recovery_in(snapshot, self.policy))
        except Halted as paused:
            return paused.blocker
        return lateness(guards, now, now, key, 0) or plan

    def make(self, plan: Plan) -> Run:
        """Runs a plan whose fences `plan` has probed, and holds the Lease only meanwhile."""
        run = execute(
            self.api,
            self.informer,
            plan,
            journal=self.journal,
            interrupted=self.interrupted,
            probe_fences=False,
        )
        evicted = {each.pod for each in run.evictions if each.result in _SPENDING}
        self._made += [(run.ended, move) for move in plan.moves if move.pod in evicted]
        return run

    def _stays_unproven(self, snapshot: Snapshot, plan: Plan, judged: Judged) -> bool:
        """Room that our own check would then not accept is not worth an eviction."""
        after, workload = predict(snapshot, plan), judged.workload
        pods = tuple(pod for pod in after.pods if not is_built(pod, workload))
        verdicts = judge(dataclasses.replace(after, pods=pods), self.policy, first=workload.key)
        own = next(each for each in verdicts if each.workload.key == workload.key)
        return own.decision.reason == Code.TOO_MANY_OUTCOMES


def making_room(judged: Judged, plan: Plan) -> Judged:
    """The verdict while room is made. It is never overdue, since the wait is about to end."""
    clears = ", ".join(node for fix in plan.fixes for node in fix.clears)
    message = f"moving {len(plan.moves)} of the pods on {clears}, as {judged.decision.message}"
    decision = replace(judged.decision, reason="making_room", message=message, moves=plan.moves)
    return Judged(judged.workload, decision)


def hindered(judged: Judged, why: Blocker | None) -> Judged:
    """Adds to the verdict why no room is being made."""
    if why is None or why.message == judged.decision.message:
        return judged
    message = f"{judged.decision.message}. No room can be made now: {why.message}"
    return judged._replace(decision=replace(judged.decision, reason=why.code, message=message))
