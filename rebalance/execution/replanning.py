"""New plans for what the cluster's changes have made stale."""

from collections import Counter
from collections.abc import Sequence

from rebalance.execution.context import RunContext
from rebalance.execution.guards.gate import Gate
from rebalance.execution.halts import ended_by_signal
from rebalance.execution.state.persisted_state import DAY
from rebalance.execution.strategies.table import DENIALS, STRATEGIES
from rebalance.execution.tasks import Task, tasks_of
from rebalance.explanation.blockers import UnknownSubject
from rebalance.explanation.plans import make_plan
from rebalance.model.blockers import Blocker, Code
from rebalance.model.values.wording import counted
from rebalance.model.workloads import WorkloadId
from rebalance.plan.history import History
from rebalance.plan.plan import Plan
from rebalance.plan.request import Request, ServeRequest
from rebalance.results.rooms import refilled_slots

_MOST_WITHOUT_PROGRESS = 3  # plans for one subject, with no eviction between them


class Replanner:
    """Plans again within a run, but not without a time limit: `apply` evicts only reviewed pods."""

    def __init__(
        self, context: RunContext, request: Request, time_limit: float | None, gate: Gate
    ) -> None:
        self._context, self._gate = context, gate
        self._request, self._time_limit = request, time_limit
        self._attempts: Counter[tuple[str, int]] = Counter()
        self._refused: set[WorkloadId] = set()  # workloads that a new plan must leave alone
        self._is_due = False  # something was stale or missed since the last whole plan

    def expire(self, *refused: WorkloadId) -> None:
        """Has the rest planned again, without these workloads."""
        self._is_due = True
        self._refused.update(refused)

    def instead_of(self, stale: Task, why: Blocker, others: Sequence[Task]) -> list[Task]:
        """Pods that wait get a new plan at once. Any other fix gets one with `the_rest`."""
        self.expire()
        if self._would_recur(why):
            self.expire(*(move.workload_id for move in stale.moves if move.pod == why.subject))
        if not stale.fix.serves or self._request.is_for_later:
            return []
        return self._tasks(self._plan_again(ServeRequest(stale.fix.subject), others))

    def the_rest(self) -> list[Task]:
        """The tasks of a new plan, if one is due. Nothing may be in flight."""
        return self._tasks(self.plan_the_rest()) if self._is_due else []

    def plan_the_rest(self) -> Plan | None:
        self._is_due = False
        self._context.fencing.keep_only(self._context.cache.bindings.keep_clear())
        return self._plan_again(self._request, ())

    def forget_attempts(self) -> None:
        """Allows further plans, after the cluster has changed for the better."""
        self._attempts.clear()

    def _would_recur(self, why: Blocker) -> bool:
        """Whether the API server has refused a pod that a new plan would pick again."""
        for strategy, namespace in self._context.cache.denied:  # the planner is told of these
            if why.code == STRATEGIES[strategy].denial and why.subject.startswith(f"{namespace}/"):
                return False
        if why.code == Code.PDB_EXHAUSTED:  # a drain waits for the PDB
            return not self._request.is_mandatory
        return why.code in DENIALS

    def _tasks(self, plan: Plan | None) -> list[Task]:
        return tasks_of(plan, self._context.cache.snapshot()) if plan else []

    def _plan_again(self, request: Request, others: Sequence[Task]) -> Plan | None:
        context, cache = self._context, self._context.cache
        made = list(self._gate.made.values())
        self._attempts[request.subject, len(made)] += 1
        is_futile = self._attempts[request.subject, len(made)] > _MOST_WITHOUT_PROGRESS
        if self._time_limit is None or is_futile:
            return None
        context.waiting.until_fit_to_act()
        cache.measure_again()
        snapshot, ours = cache.snapshot(), cache.tracker.replacements
        history = History(
            # No workload's pod is moved twice over.
            untouchable=frozenset([*ours, *(move.uid for task in others for move in task.moves)]),
            refilled_slots=refilled_slots(context.store.recall().rooms, context.clock.now()),
            denied=dict(cache.denied),
            unfenceable=cache.unfenceable,
            cooling=cache.cooling | dict.fromkeys(self._refused, context.clock.now() + DAY),
            # The other fixes keep their share of the budgets.
            made=(*made, *(move for task in others for move in task.moves)),
        )
        try:
            with ended_by_signal():
                plan = make_plan(
                    snapshot, cache.policy, request, history, time_limit=self._time_limit
                )
        except UnknownSubject:  # it has been deleted
            return None
        moves = counted(len(plan.moves), "eviction")
        message = f"planned {request.subject or 'the rest'} again: {moves}"
        context.journal.note("plan", message, plan=plan.hash, moves=len(plan.moves))
        context.fencing.hold(plan)
        return plan
