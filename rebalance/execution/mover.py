"""Makes one move: proves it on the present state, fences, records it, and evicts."""

import itertools
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from rebalance.cluster import access
from rebalance.cluster.api import Api, pauses
from rebalance.cluster.events import record_event
from rebalance.cluster.eviction import EvictionAnswer, Evictor, Outcome
from rebalance.execution.cluster_cache import ClusterCache
from rebalance.execution.fencing import Fencing
from rebalance.execution.journal import Journal
from rebalance.execution.move_state import MoveState
from rebalance.execution.persisted_state import Spent
from rebalance.execution.state_store import StateStore
from rebalance.execution.waiting import RunWaiter
from rebalance.execution.waves import Task, admits
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.errors import ClusterError
from rebalance.plan.plan import Step
from rebalance.policy.schema import Policy
from rebalance.protection.budgets import BudgetTracker
from rebalance.scheduler.controllers import controller_of
from rebalance.simulation.replay import spend_made
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import InFlight
from rebalance.solver.steering import steer_again

_ATTEMPTS = 5
_ROUNDS = 4
_FRESH_SECONDS = 3
_PDB_OUTCOMES = (Outcome.BLOCKED_BY_PDB, Outcome.PDB_NOT_READY)


@dataclass(frozen=True)
class RunContext:
    """What one run works with, once it holds the Lease."""

    id: str
    started: float
    policy: Policy
    api: Api
    journal: Journal
    store: StateStore
    cache: ClusterCache
    waiter: RunWaiter
    fencing: Fencing

    def patience(self, seconds: float) -> float:
        """No lesser wait is longer than the one for a replacement."""
        return min(seconds, self.policy.guards.ready_timeout)


class Mover:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._tracker = context.cache.tracker
        self._evictor = Evictor(context.api)
        self._budgets = BudgetTracker(context.policy.budgets)

    def make(self, task: Task, later: Sequence[Step]) -> MoveState | Blocker:
        """Evicts the task's next victim, or says why not. Each new attempt is proven afresh."""
        unanswered: MoveState | None = None
        for attempt, pause in enumerate(itertools.islice(pauses(0.25, 4), _ATTEMPTS), 1):
            found = self._line_up(task, later, unanswered)
            if unanswered and unanswered.victim_left:
                return self._evicted(task, unanswered)
            if unanswered:
                self._tracker.discard(unanswered)
            if isinstance(found, Blocker):
                return found
            state = found
            answer = self._send(task, state)
            if answer.evicted:
                return self._evicted(task, state)
            unanswered = self._refused(state, answer)
            # A PDB has room again when the wave is over, and not before.
            spent_by_wave = answer.outcome in _PDB_OUTCOMES and self._tracker.wave
            if attempt == _ATTEMPTS or spent_by_wave or not answer.may_pass:
                break
            self._context.waiter.wait(
                lambda: False, self._context.patience(pause + (answer.retry_after or 0))
            )
        return self._give_up(state, answer)

    def _line_up(
        self, task: Task, later: Sequence[Step], unanswered: MoveState | None
    ) -> MoveState | Blocker:
        """Fencing and counting take time, so it proves again if the cluster changed meanwhile."""
        context, cache = self._context, self._context.cache
        others = [state for state in self._tracker.wave if state is not unanswered]
        for rounds_left in reversed(range(_ROUNDS)):
            context.waiter.until_fit_to_act()
            simulation = cache.simulation(task.namespaces)
            step = self._prove(simulation, task, later, others)
            if isinstance(step, Blocker):
                return step
            task.moves, state, proven = step.moves, _state(simulation, step), time.monotonic()
            if not admits(others, state.move):
                return blocker(Code.STALE, task.fix.subject, "its workload has a pod in flight")
            stood = context.fencing.held == set(state.move.fences)
            if not context.fencing.hold(state.move.fences):
                continue
            self._claim(state, unanswered)
            cache.catch_up()
            prompt = stood and time.monotonic() - proven < _FRESH_SECONDS
            # A busy cluster never stands still, so in the end a fresh proof has to be enough.
            if (prompt and not rounds_left) or not cache.changed(state, anywhere=not prompt):
                return state
        return blocker(Code.STALE, task.fix.subject, "the cluster changes faster than it is proven")

    def _claim(self, state: MoveState, unanswered: MoveState | None) -> None:
        evictions = len(self._tracker.all) + (unanswered is None)
        in_flight = dict.fromkeys(each.victim.key for each in (*self._tracker.unsettled(), state))
        spent = Spent(run=self._context.id, at=round(time.time()), evictions=evictions)
        self._context.store.claim(spent, in_flight)

    def _prove(
        self, simulation: Simulation, task: Task, later: Sequence[Step], others: Sequence[MoveState]
    ) -> Step | Blocker:
        checker, bindings = self._context.cache.checker, self._context.cache.bindings
        placement, checker.budgets = checker.simulation.placement, self._budgets
        made = tuple(f.move for f in self._tracker.all if f.victim_left)
        simulation.earlier_moves = checker.simulation.earlier_moves = made
        with placement.trial():
            # Our own pods in flight must not make their workloads count as degraded.
            for state in others:
                if state.replacement and state.replacement.node:
                    placement.add(replace(state.replacement, ready=True, phase="Running"))
            if refused := checker.refusal(task.step):
                return refused
        if not task.begun and bindings.oversold(task.fix):
            return blocker(Code.STALE, task.fix.subject, "room for its pods is being made already")
        leaving = tuple(state.victim.key for state in others if not state.victim_gone)
        wave = InFlight(leaving, bindings.keep_clear(), task.begun)
        return steer_again(simulation, checker, task.step, wave, self._context.fencing.held, later)

    def _send(self, task: Task, state: MoveState) -> EvictionAnswer:
        context, move, victim = self._context, state.move, state.victim
        route = f"{move.source} to {move.target}" if move.target else f"finished on {move.source}"
        context.journal.write(
            "evict",
            f"evicting {victim.key} ({route}): {_reason(task)}",
            pod=victim.key,
            uid=victim.uid,
            workload=move.workload,
            goal=task.fix.goal,
            reason=_reason(task),
            source=move.source,
            target=move.target,
            landingSet=move.landing_set,
            fences=move.fences,
        )
        may_act = context.waiter.may_act()
        self._tracker.add(state)
        if not may_act:
            return EvictionAnswer(Outcome.UNAVAILABLE, "the connection to the cluster broke")
        marks = {"rebalance/run": context.id, "rebalance/goal": task.fix.goal}
        return self._evictor.evict(victim, marks)

    def _evicted(self, task: Task, state: MoveState) -> MoveState:
        spend_made(self._budgets, [state.move])
        context, target = self._context, state.move.target
        expected = f" Its replacement is expected on {target}." if target else ""
        note = f"Run {context.id}, for the goal {task.fix.goal}: {_reason(task)}.{expected}"
        record_event(context.api, state.victim, "Rebalanced", note, context.id)
        return state

    def _refused(self, state: MoveState, answer: EvictionAnswer) -> MoveState | None:
        """Returns the flight if the eviction may yet take effect, so that it is still followed."""
        pod, result = state.victim.key, answer.outcome.value
        message = f"the eviction of {pod} was not confirmed ({result}): {answer.message}"
        self._context.journal.note("refused", message, logging.WARNING, pod=pod, result=result)
        state.answer = result
        if answer.outcome is Outcome.UNKNOWN:
            return state
        self._tracker.discard(state)
        return None

    def _give_up(self, state: MoveState, answer: EvictionAnswer) -> Blocker:
        """A refusal that is about this pod costs its fix. One that is about us ends the run."""
        victim = state.victim
        if answer.outcome is Outcome.POD_GONE:
            return blocker(Code.STALE, victim.key, "the pod is gone")
        if answer.outcome in (Outcome.UNAVAILABLE, Outcome.UNKNOWN) or (
            answer.outcome is Outcome.FORBIDDEN
            and access.missing(self._context.api, access.to_evict(victim.namespace))
        ):
            raise ClusterError(f"cannot evict {victim.key}: {answer.message}")
        code = Code.PDB_EXHAUSTED if answer.outcome in _PDB_OUTCOMES else Code.EVICTION_REFUSED
        return blocker(code, victim.key, f"its eviction was refused: {answer.message}")


def _state(simulation: Simulation, step: Step) -> MoveState:
    """The workload and the PDB are those of today, whatever they were when the plan was made."""
    victim = simulation.pod(step.moves[0].pod)
    assert victim is not None  # the move has just been proven
    pdb = simulation.protections.pdb(victim)
    move = replace(
        step.moves[0],
        workload=simulation.snapshot.workload_key(victim),
        pdb=pdb.key if pdb else "",
        disruptions_allowed=pdb.disruptions_allowed if pdb else None,
    )
    return MoveState(move, victim, controller_of(simulation.snapshot, victim))


def _reason(task: Task) -> str:
    return task.fix.summary or f"improve {task.fix.goal} for {task.fix.subject}"
