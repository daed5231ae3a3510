"""The closed loop: waves of moves, one eviction at a time, until the plan is done or it halts."""

import dataclasses
import logging
import time

from msgspec.structs import replace

from rebalance.cluster.events import record_event
from rebalance.execution.halts import Halted
from rebalance.execution.health import HealthGate
from rebalance.execution.move_state import MoveState
from rebalance.execution.mover import Mover, RunContext
from rebalance.execution.persisted_state import DAY
from rebalance.execution.time_windows import lateness
from rebalance.execution.waves import Task, expected_seconds, next_task
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.wording import counted
from rebalance.plan.plan import Fix, Plan
from rebalance.plan.request import PlanRequest
from rebalance.scheduler.starting import PREDICTED_UID
from rebalance.solver.planner import make_plan

_MOST_NEW_PLANS = 3  # and one more at the end
_MOST_MISSES = 3  # this many halt the run, if they are also over a quarter of its evictions
_LANDING_SECONDS = 3  # even a run that is told to stop keeps its fences up for a pod under way
_BACKOFF_SECONDS = 15  # the scheduler tries a waiting pod again within 10 s
_STATUS_SECONDS = 5


class Loop:
    """With `time_limit` for the planner, it plans the rest again where the cluster has changed."""

    def __init__(
        self, context: RunContext, plan: Plan, time_limit: float | None, left_today: float
    ) -> None:
        self._context, self._plan, self._time_limit = context, plan, time_limit
        self._left_today = left_today
        self._cache, self._tracker = context.cache, context.cache.tracker
        self._guards = plan.policy.guards
        self._mover = Mover(context)
        self._tasks = [Task(*step) for step in plan.steps()]
        self._size = 1  # so that a fault that hits every new pod costs one
        self._longest_wave = 0.0
        self._new_plans = 0
        self._misses = 0
        self._refused: set[str] = set()  # workloads that a new plan must leave alone
        self._astray = False  # something was stale or missed since the last plan
        self.gate = HealthGate(self._cache.snapshot(), plan.policy)
        self.skipped: list[Blocker] = []

    def run(self) -> None:
        """Raises Halted."""
        self._work()
        if self._astray and self._time_limit is not None:
            self._new_plans = _MOST_NEW_PLANS
            self._plan_again(self._time_limit)
            self._work()

    def _work(self) -> None:
        while self._tasks:
            began = time.monotonic()
            self._fill_wave()
            if wave := self._tracker.wave:
                self._drain_wave()
                self._longest_wave = max(self._longest_wave, time.monotonic() - began)
                self._size = min(max(self._size, 2 * len(wave)), self._guards.wave_size)

    def _fill_wave(self) -> None:
        wave = self._tracker.wave
        while len(wave) < self._size and (task := next_task(self._tasks, wave)):
            if not task.begun and (no := self._not_now(task)):
                self._drop(task, no)
                continue
            if not self._tracker.all:
                self.gate.check(self._cache.snapshot(), ())
            made = self._mover.make(task, [each.step for each in self._tasks if each is not task])
            if isinstance(made, MoveState):
                self._follow(task, made)
            elif wave:
                return  # it may hold once nothing is in flight
            else:
                self._abandon(task, made)

    def _not_now(self, task: Task) -> Blocker | None:
        left = max(0, self._left_today - len(self._tracker.all))
        if len(task.moves) > left:
            message = f"it takes {len(task.moves)}, and the day's budget has {left} evictions left"
            return blocker(Code.BUDGET_DAY, task.fix.subject, message)
        if not self._guards.windows and self._guards.deadline is None:
            return None
        simulation = self._cache.simulation()
        needed = expected_seconds(simulation, task, self._size, self._longest_wave)
        return lateness(self._guards, self._context.started, time.time(), task.fix.subject, needed)

    def _follow(self, task: Task, state: MoveState) -> None:
        """Waits only for the binding, so that the scheduler never sees two of our pods at once."""
        waiter, bindings = self._context.waiter, self._cache.bindings
        if not task.begun:
            bindings.begin(task.fix)
            self._tasks.remove(task)
            self._tasks.insert(0, task)
        task.begun, task.moves = True, task.moves[1:]

        def placed() -> bool:
            return state.victim_left and state.placed

        if not waiter.linger(placed, self._context.patience(_LANDING_SECONDS)):
            waiter.wait(placed)
        if state.landed:
            self._note_landing(state, state.landed.key, state.landed.node)
        if state.missed:
            self._miss(task, state)
        elif not task.moves:
            self._tasks.remove(task)
            bindings.end(completed=True)

    def _note_landing(self, state: MoveState, pod: str, node: str) -> None:
        self._context.journal.note(
            "landed",
            f"{pod} landed on {node}",
            pod=state.victim.key,
            replacement=pod,
            node=node,
            missed=state.missed,
        )

    def _miss(self, task: Task, state: MoveState) -> None:
        context, move, landed_on = self._context, state.move, state.record().landed_on
        message = f"{move.pod}'s replacement landed on {landed_on}, and was meant for {move.target}"
        self._drop(task, blocker(Code.MISSED_LANDING, task.fix.subject, message))
        self._astray = True
        until = context.store.remember_miss(context.id, move.workload, self._guards.cooldown)
        self._cache.rest(move.workload, until)
        record_event(context.api, state.victim, "MissedLanding", message, context.id, warning=True)
        self._count_miss()

    def _count_miss(self) -> None:
        self._misses += 1
        evictions = len(self._tracker.all)
        if self._misses >= _MOST_MISSES and 4 * self._misses > evictions:
            message = f"{self._misses} of {evictions} evictions did not end as predicted"
            raise Halted(Code.TOO_MANY_MISSES, "run", message, harmful=True)

    def _abandon(self, task: Task, why: Blocker) -> None:
        """It cannot be done although nothing is in flight."""
        self._drop(task, why)
        self._astray = True
        if why.code in (Code.EVICTION_REFUSED, Code.PDB_EXHAUSTED):
            self._refused.add(task.moves[0].workload)
        if self._time_limit is not None and self._new_plans < _MOST_NEW_PLANS:
            self._new_plans += 1
            self._plan_again(self._time_limit)

    def _drop(self, task: Task, why: Blocker) -> None:
        self._tasks.remove(task)
        if task.begun:
            self._cache.bindings.end(completed=False)
        self._skip(task.fix, why, "dropped" if task.begun else "skipped")

    def _skip(self, fix: Fix, why: Blocker, verb: str) -> None:
        self.skipped.append(replace(why, goal=fix.goal))
        message = f"fix {fix.number} {verb}: {why.subject}: {why.message}"
        self._context.journal.note(
            "skip", message, logging.WARNING, code=why.code, subject=why.subject
        )

    def _drain_wave(self) -> None:
        context, cache, wave = self._context, self._cache, self._tracker.wave
        touched = {state.move.workload for state in self._tracker.all}

        def calm() -> bool:
            pending = self.gate.newly_pending(owners, cache.waiting.values(), touched)
            return not pending and not cache.bindings.awaited()

        context.waiter.wait(lambda: all(state.done for state in wave))
        self._await_availability()
        pods = [state.victim.key for state in wave]
        context.journal.note("settled", f"a wave of {len(wave)} is Ready", pods=pods)
        owners = cache.snapshot()
        context.waiter.wait(calm, context.patience(_BACKOFF_SECONDS))
        if self._tasks or self._astray:
            context.waiter.wait(cache.headroom_is_back, context.patience(_STATUS_SECONDS))
        cache.begin_wave()
        self.gate.check(cache.snapshot(), touched)
        for fix in cache.bindings.give_up():
            message = "its room was freed, and the scheduler has not used it"
            self._skip(fix, blocker(Code.NOT_STARTED, fix.subject, message), "failed")
            self._count_miss()
        context.fencing.keep_only({n for task in self._tasks for m in task.moves for n in m.fences})

    def _await_availability(self) -> None:
        """A StatefulSet's minReadySeconds, if it is to lose another pod."""
        later = {move.workload for task in self._tasks for move in task.moves}
        tracker = [each for each in self._tracker.wave if each.move.workload in later]
        longest = max((f.in_order.min_ready_seconds for f in tracker if f.in_order), default=0)
        # A kubelet's clock may run ahead, and then the next move's proof refuses it.
        self._context.waiter.wait(
            lambda: all(f.available for f in tracker), longest + _STATUS_SECONDS
        )

    def _plan_again(self, time_limit: float) -> None:
        self._context.fencing.keep_only(())
        self._context.waiter.until_fit_to_act()
        self._cache.measure_again()
        snapshot, ours = self._cache.snapshot(), self._tracker.replacements
        # The planner never picks a pod with this UID, so no workload's pod is moved twice over.
        pods = [replace(p, uid=PREDICTED_UID) if p.uid in ours else p for p in snapshot.pods]
        plan = make_plan(
            dataclasses.replace(snapshot, pods=tuple(pods)),
            self._plan.policy,
            dataclasses.replace(
                PlanRequest.of(self._plan),
                cooling=self._cache.cooling | dict.fromkeys(self._refused, time.time() + DAY),
                made=tuple(state.move for state in self._tracker.all),
            ),
            time_limit=time_limit,
        )
        self._tasks, self._astray = [Task(*step) for step in plan.steps()], False
        message = f"planned the rest again: {counted(len(plan.moves), 'eviction')}"
        self._context.journal.note("plan", message, plan=plan.hash, moves=len(plan.moves))
