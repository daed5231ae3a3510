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
from rebalance.execution.fencing import Fencing
from rebalance.execution.flights import Flight
from rebalance.execution.journal import Journal
from rebalance.execution.memory import Memory
from rebalance.execution.present import Present
from rebalance.execution.remembered import Spent
from rebalance.execution.vigil import Vigil
from rebalance.execution.waves import Task, admits
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.errors import ClusterError
from rebalance.policy.schema import Policy
from rebalance.proof.checker import refusal
from rebalance.proof.landing import Wave
from rebalance.proof.plan import Step
from rebalance.proof.replay import spend_made
from rebalance.proof.simulation import Simulation
from rebalance.protection.budgets import Ledger
from rebalance.scheduler.controllers import controller_of
from rebalance.solver.steering import steer_again

_ATTEMPTS = 5
_ROUNDS = 4
_FRESH_SECONDS = 3
_PDB_OUTCOMES = (Outcome.BLOCKED_BY_PDB, Outcome.PDB_NOT_READY)


@dataclass(frozen=True)
class Means:
    """What one run works with, once it holds the Lease."""

    id: str
    started: float
    policy: Policy
    api: Api
    journal: Journal
    memory: Memory
    present: Present
    vigil: Vigil
    fencing: Fencing

    def patience(self, seconds: float) -> float:
        """No lesser wait is longer than the one for a replacement."""
        return min(seconds, self.policy.guards.ready_timeout)


class Mover:
    def __init__(self, means: Means) -> None:
        self._means = means
        self._flights = means.present.flights
        self._evictor = Evictor(means.api)
        self._ledger = Ledger(means.policy.budgets)

    def make(self, task: Task, later: Sequence[Step]) -> Flight | Blocker:
        """Evicts the task's next victim, or says why not. Each new attempt is proven afresh."""
        unanswered: Flight | None = None
        for attempt, pause in enumerate(itertools.islice(pauses(0.25, 4), _ATTEMPTS), 1):
            found = self._line_up(task, later, unanswered)
            if unanswered and unanswered.victim_left:
                return self._evicted(task, unanswered)
            if unanswered:
                self._flights.discard(unanswered)
            if isinstance(found, Blocker):
                return found
            flight = found
            answer = self._send(task, flight)
            if answer.evicted:
                return self._evicted(task, flight)
            unanswered = self._refused(flight, answer)
            # A PDB has room again when the wave is over, and not before.
            spent_by_wave = answer.outcome in _PDB_OUTCOMES and self._flights.wave
            if attempt == _ATTEMPTS or spent_by_wave or not answer.may_pass:
                break
            self._means.vigil.wait(
                lambda: False, self._means.patience(pause + (answer.retry_after or 0))
            )
        return self._give_up(flight, answer)

    def _line_up(
        self, task: Task, later: Sequence[Step], unanswered: Flight | None
    ) -> Flight | Blocker:
        """Fencing and counting take time, so it proves again if the cluster changed meanwhile."""
        means, present = self._means, self._means.present
        others = [flight for flight in self._flights.wave if flight is not unanswered]
        for rounds_left in reversed(range(_ROUNDS)):
            means.vigil.until_fit_to_act()
            simulation = present.simulation(task.namespaces)
            step = self._prove(simulation, task, later, others)
            if isinstance(step, Blocker):
                return step
            task.moves, flight, proven = step.moves, _flight(simulation, step), time.monotonic()
            if not admits(others, flight.move):
                return blocker(Code.STALE, task.fix.subject, "its workload has a pod in flight")
            stood = means.fencing.held == set(flight.move.fences)
            if not means.fencing.hold(flight.move.fences):
                continue
            self._claim(flight, unanswered)
            present.catch_up()
            prompt = stood and time.monotonic() - proven < _FRESH_SECONDS
            # A busy cluster never stands still, so in the end a fresh proof has to be enough.
            if (prompt and not rounds_left) or not present.changed(flight, anywhere=not prompt):
                return flight
        return blocker(Code.STALE, task.fix.subject, "the cluster changes faster than it is proven")

    def _claim(self, flight: Flight, unanswered: Flight | None) -> None:
        evictions = len(self._flights.all) + (unanswered is None)
        in_flight = dict.fromkeys(each.victim.key for each in (*self._flights.unsettled(), flight))
        spent = Spent(run=self._means.id, at=round(time.time()), evictions=evictions)
        self._means.memory.claim(spent, in_flight)

    def _prove(
        self, simulation: Simulation, task: Task, later: Sequence[Step], others: Sequence[Flight]
    ) -> Step | Blocker:
        placement, promises = simulation.placement, self._means.present.promises
        simulation.earlier_moves = tuple(f.move for f in self._flights.all if f.victim_left)
        with placement.trial():
            # Our own pods in flight must not make their workloads count as degraded.
            for flight in others:
                if flight.replacement and flight.replacement.node:
                    placement.add(replace(flight.replacement, ready=True, phase="Running"))
            if refused := refusal(simulation, task.step, self._ledger):
                return refused
        if not task.begun and promises.oversold(task.fix):
            return blocker(Code.STALE, task.fix.subject, "room for its pods is being made already")
        leaving = tuple(flight.victim.key for flight in others if not flight.victim_gone)
        wave = Wave(leaving, promises.keep_clear(), task.begun)
        return steer_again(simulation, task.step, wave, self._means.fencing.held, later)

    def _send(self, task: Task, flight: Flight) -> EvictionAnswer:
        means, move, victim = self._means, flight.move, flight.victim
        route = f"{move.source} to {move.target}" if move.target else f"finished on {move.source}"
        means.journal.write(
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
        may_act = means.vigil.may_act()
        self._flights.add(flight)
        if not may_act:
            return EvictionAnswer(Outcome.UNAVAILABLE, "the connection to the cluster broke")
        marks = {"rebalance/run": means.id, "rebalance/goal": task.fix.goal}
        return self._evictor.evict(victim, marks)

    def _evicted(self, task: Task, flight: Flight) -> Flight:
        spend_made(self._ledger, [flight.move])
        means, target = self._means, flight.move.target
        expected = f" Its replacement is expected on {target}." if target else ""
        note = f"Run {means.id}, for the goal {task.fix.goal}: {_reason(task)}.{expected}"
        record_event(means.api, flight.victim, "Rebalanced", note, means.id)
        return flight

    def _refused(self, flight: Flight, answer: EvictionAnswer) -> Flight | None:
        """Returns the flight if the eviction may yet take effect, so that it is still followed."""
        pod, result = flight.victim.key, answer.outcome.value
        message = f"the eviction of {pod} was not confirmed ({result}): {answer.message}"
        self._means.journal.note("refused", message, logging.WARNING, pod=pod, result=result)
        flight.answer = result
        if answer.outcome is Outcome.UNKNOWN:
            return flight
        self._flights.discard(flight)
        return None

    def _give_up(self, flight: Flight, answer: EvictionAnswer) -> Blocker:
        """A refusal that is about this pod costs its fix. One that is about us ends the run."""
        victim = flight.victim
        if answer.outcome is Outcome.POD_GONE:
            return blocker(Code.STALE, victim.key, "the pod is gone")
        if answer.outcome in (Outcome.UNAVAILABLE, Outcome.UNKNOWN) or (
            answer.outcome is Outcome.FORBIDDEN
            and access.missing(self._means.api, access.to_evict(victim.namespace))
        ):
            raise ClusterError(f"cannot evict {victim.key}: {answer.message}")
        code = Code.PDB_EXHAUSTED if answer.outcome in _PDB_OUTCOMES else Code.EVICTION_REFUSED
        return blocker(code, victim.key, f"its eviction was refused: {answer.message}")


def _flight(simulation: Simulation, step: Step) -> Flight:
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
    return Flight(move, victim, controller_of(simulation.snapshot, victim))


def _reason(task: Task) -> str:
    return task.fix.summary or f"improve {task.fix.goal} for {task.fix.subject}"
