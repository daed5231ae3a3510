"""New plans for what the cluster's changes have made stale."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence

from rebalance.execution.context import RunContext
from rebalance.execution.guards.gate import Gate
from rebalance.execution.halts import ended_by_signal
from rebalance.execution.state.persisted_state import DAY
from rebalance.execution.tasks import Task, tasks_of
from rebalance.explanation.blockers import UnknownSubject
from rebalance.explanation.plans import make_plan
from rebalance.model.values.wording import counted
from rebalance.model.workloads import WorkloadId
from rebalance.plan.history import History
from rebalance.plan.plan import Plan
from rebalance.plan.request import Request, ServeRequest
from rebalance.results.rooms import refilled_slots

_MOST_WITHOUT_PROGRESS = 3  # plans for one subject, with no eviction between them


class Replanner:
    """Without a time limit it makes none, as `apply` evicts only the pods that were reviewed."""

    def __init__(
        self,
        context: RunContext,
        plan: Plan,
        time_limit: float | None,
        gate: Gate,
        surge_denied: Mapping[str, str],
    ) -> None:
        self._context, self._plan, self._time_limit = context, plan, time_limit
        self._gate, self._surge_denied = gate, surge_denied
        self._attempts: Counter[tuple[str, int]] = Counter()
        self.refused: set[WorkloadId] = set()  # workloads that a new plan must leave alone
        self.is_due = False  # something was stale or missed since the last whole plan

    def instead_of(self, stale: Task, others: Sequence[Task]) -> list[Task]:
        """Pods that wait get a new plan at once. Any other fix gets one with `the_rest`."""
        self.is_due = True
        if not stale.fix.serves or self._plan.request.is_for_later:
            return []
        return self._tasks(self._plan_again(ServeRequest(stale.fix.subject), others))

    def the_rest(self) -> list[Task]:
        """Once nothing is in flight."""
        return self._tasks(self.plan_the_rest()) if self.is_due else []

    def plan_the_rest(self) -> Plan | None:
        self.is_due = False
        self._context.fencing.keep_only(self._context.cache.bindings.keep_clear())
        return self._plan_again(self._plan.request, ())

    def forget_attempts(self) -> None:
        """For a cluster that has changed for the better."""
        self._attempts.clear()

    def _tasks(self, plan: Plan | None) -> list[Task]:
        return tasks_of(plan, self._context.cache.snapshot()) if plan else []

    def _plan_again(self, request: Request, others: Sequence[Task]) -> Plan | None:
        context, cache = self._context, self._context.cache
        made = list(self._gate.made.values())
        self._attempts[request.subject, len(made)] += 1
        if (
            self._time_limit is None
            or self._attempts[request.subject, len(made)] > _MOST_WITHOUT_PROGRESS
        ):
            return None
        context.waiting.until_fit_to_act()
        cache.measure_again()
        snapshot, ours = cache.snapshot(), cache.tracker.replacements
        history = History(
            # No workload's pod is moved twice over.
            untouchable=frozenset([*ours, *(move.uid for task in others for move in task.moves)]),
            refilled_slots=refilled_slots(context.store.recall().rooms, time.time()),
            surge_denied=dict(self._surge_denied),
            unfenceable=cache.unfenceable,
            cooling=cache.cooling | dict.fromkeys(self.refused, time.time() + DAY),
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
