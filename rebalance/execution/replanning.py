"""New plans for what the cluster's changes have made stale."""

import dataclasses
import time
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from rebalance.execution.context import RunContext
from rebalance.execution.halts import ended_by_signal
from rebalance.execution.persisted_state import DAY
from rebalance.execution.tasks import Task
from rebalance.model.wording import counted
from rebalance.plan.plan import Plan
from rebalance.plan.request import PlanRequest
from rebalance.results.rooms import refilled_slots
from rebalance.scheduler.starting import PREDICTED_UID
from rebalance.solver.planner import UnknownSubject, make_plan

_MOST_WITHOUT_PROGRESS = 3  # plans for one subject, with no eviction between them


class Replanner:
    """Without a time limit it makes none, as `apply` evicts only the pods that were reviewed."""

    def __init__(
        self, context: RunContext, plan: Plan, time_limit: float | None, surge_denied: set[str]
    ) -> None:
        self._context, self._plan, self._time_limit = context, plan, time_limit
        self._surge_denied = surge_denied
        self._attempts: Counter[tuple[str, int]] = Counter()
        self.refused: set[str] = set()  # workloads that a new plan must leave alone
        self.is_due = False  # something was stale or missed since the last whole plan

    def instead_of(self, stale: Task, others: Sequence[Task]) -> list[Task]:
        """Pods that wait get a new plan at once. Any other fix gets one with `the_rest`."""
        self.is_due = True
        if not stale.fix.serves or self._plan.manifests:
            return []
        return self._plan_again(PlanRequest(subject=stale.fix.subject), others)

    def the_rest(self) -> list[Task]:
        """Once nothing is in flight."""
        if not self.is_due:
            return []
        self.is_due = False
        self._context.fencing.keep_only(self._context.cache.bindings.keep_clear())
        return self._plan_again(PlanRequest.of(self._plan), ())

    def _plan_again(self, request: PlanRequest, others: Sequence[Task]) -> list[Task]:
        context, cache = self._context, self._context.cache
        made = [state.move for state in cache.tracker.all]
        self._attempts[request.subject, len(made)] += 1
        if (
            self._time_limit is None
            or self._attempts[request.subject, len(made)] > _MOST_WITHOUT_PROGRESS
        ):
            return []
        context.waiter.until_fit_to_act()
        cache.measure_again()
        snapshot, ours = cache.snapshot(), cache.tracker.replacements
        # The planner never picks a pod with this UID, so no workload's pod is moved twice over.
        taken = {*ours, *(move.uid for task in others for move in task.moves)}
        pods = [replace(p, uid=PREDICTED_UID) if p.uid in taken else p for p in snapshot.pods]
        request = dataclasses.replace(
            request,
            refilled_slots=refilled_slots(context.store.recall().rooms, time.time()),
            surge_denied=frozenset(self._surge_denied),
            cooling=cache.cooling | dict.fromkeys(self.refused, time.time() + DAY),
            # The other fixes keep their share of the budgets.
            made=(*made, *(move for task in others for move in task.moves)),
        )
        snapshot = dataclasses.replace(snapshot, pods=tuple(pods))
        try:
            with ended_by_signal():
                plan = make_plan(snapshot, cache.policy, request, time_limit=self._time_limit)
        except UnknownSubject:  # it has been deleted
            return []
        moves = counted(len(plan.moves), "eviction")
        message = f"planned {request.subject or 'the rest'} again: {moves}"
        context.journal.note("plan", message, plan=plan.hash, moves=len(plan.moves))
        context.fencing.hold(plan)
        return [Task(*step) for step in plan.steps()]
