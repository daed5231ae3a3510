"""Makes one unit's moves: proves them on the present state, fences, records and begins them."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from rebalance.checker.checker import Checker
from rebalance.controllers.owners import controller_of
from rebalance.execution import overlapping
from rebalance.execution.context import RunContext
from rebalance.execution.guards.gate import Gate
from rebalance.execution.move_events import top_controller
from rebalance.execution.scheduler_learning import candidates_after
from rebalance.execution.strategies.interface import MoveStrategy
from rebalance.execution.tasks import Task, workload_wait
from rebalance.execution.tracking.move_state import MoveState
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.device_claims import generated_claims
from rebalance.plan.plan import Move, Step
from rebalance.plan.timing import ready_timeout, replacement_delay
from rebalance.scheduler.candidates import candidate_presets
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import InFlight, Transition
from rebalance.solver.steering.steering import portions, steer_again

_ROUNDS = 4
_FRESH_SECONDS = 3
_REUSED_SCORES_SECONDS = 0.5


class _Proof(NamedTuple):
    """What a move was proven on, kept to judge a landing that it did not predict."""

    checker: Checker
    step: Step
    in_flight: InFlight


class Mover:
    _proof: _Proof  # of the last move

    def __init__(self, context: RunContext, gate: Gate) -> None:
        self._context, self._gate, self._tracker = context, gate, context.cache.tracker
        self.unexplained_misses = 0  # those that no candidate for the scheduler would have made

    def make(self, task: Task, later: Sequence[Step], how: MoveStrategy) -> Blocker | None:
        """Begins the moves of the task's next unit, or says why not."""
        line_up = partial(self._line_up, task, later)
        states = line_up("")
        return states if isinstance(states, Blocker) else how.begin(states, line_up)

    def verify_landing(self, uid: str) -> Blocker | None:
        """Judges a landing. It is a miss only if the checker refuses it."""
        state = self._tracker[uid]
        if state.landed is None:
            return None
        move, pod, node = state.move, state.landed.key, state.landed.node
        is_last_proven = uid == self._proof.step.moves[0].uid and not state.awaited
        message, missed = f"{pod} landed on {node}", False
        if state.unpredicted and is_last_proven:
            checker, step, in_flight = self._proof
            landed_on = self._context.cache.nodes.get(node)
            missed = bool(checker.refusal_of_landing(step, in_flight, landed_on))
        elif state.unpredicted:
            missed = not (state.awaited and node in state.awaited.nodes)
        if missed:
            self._tracker.put(dataclasses.replace(state, missed=True))
        elif state.unpredicted:
            message += ", which was not predicted and helps all the same"
        self._context.journal.note(
            "landed", message, pod=move.pod, replacement=pod, node=node, missed=missed
        )
        self._context.events.landed(state)
        if is_last_proven:
            self._learn(state, node, missed=missed)
        if not missed:
            return None
        meant = f"{move.pod}'s replacement landed on {node}, and was meant for {move.target}"
        return blocker(Code.MISSED_LANDING, move.pod, meant)

    def _learn(self, state: MoveState, node: str, *, missed: bool) -> None:
        context, (checker, _, in_flight), move = self._context, self._proof, state.move
        simulation = checker.simulation
        near = dataclasses.replace(state, move=replace(move, landing_set=(*move.landing_set, node)))
        if context.cache.changed(near, anywhere=False):
            return
        transition = Transition(simulation, state.victim, in_flight, move.strategy)
        left = candidates_after(transition, move, node, missed=missed)
        self.unexplained_misses += missed and left == ()
        if left is None or left == candidate_presets(simulation.snapshot, simulation.policy):
            return
        if left or simulation.policy.scheduler_candidates:
            message = f"the scheduler is {' or '.join(left)}" if left else "no known scheduler fits"
            context.journal.note("learned", f"by this landing, {message}", candidates=left)
            context.store.remember_scheduler(left)
            context.cache.learn(left)

    def _line_up(
        self, task: Task, later: Sequence[Step], unanswered: str
    ) -> list[MoveState] | Blocker:
        """Fencing and counting take time, so it proves again if the cluster changed meanwhile."""
        context, cache = self._context, self._context.cache
        for rounds_left in reversed(range(_ROUNDS)):
            context.waiting.until_fit_to_act()
            others = [each for each in self._tracker.in_flight if each.victim.uid != unanswered]
            away = [each for each in self._tracker.away if each.victim.uid != unanswered]
            step = self._prove(task, later, others, away)
            if isinstance(step, Blocker) and all(s.victim_gone for s in others) and not away:
                cache.forget_simulation()  # what it has cached may be all that stands in the way
                step = self._prove(task, later, others, away)
            if isinstance(step, Blocker):
                return step
            task.revise(step.moves)
            proven = context.clock.monotonic()
            states = self._states(task, later, others, away)
            if isinstance(states, Blocker):
                return states
            state = states[0]
            stood = context.fencing.stand(state.move.fences)
            if not context.fencing.make(state.move.fences):
                continue
            to_come = {node for move in step.moves[len(states) :] for node in move.fences}
            if not (task.begun or context.fencing.would_be_accepted(to_come)):
                continue
            if not stood and cache.checker.simulation.scheduler.reuses_scores(state.victim):
                context.waiting.wait(lambda: False, _REUSED_SCORES_SECONDS)
            self._widen(away, state.move.fences)
            self._gate.admit(*(each.victim for each in states))
            cache.catch_up()
            prompt = stood and context.clock.monotonic() - proven < _FRESH_SECONDS
            # A busy cluster never stands still, so in the end a fresh proof has to be enough.
            changes = (cache.changed(each, anywhere=not prompt) for each in states)
            if (prompt and not rounds_left) or not any(changes):
                return states
        return blocker(Code.STALE, task.fix.subject, "the cluster kept changing under its proof")

    def _states(
        self,
        task: Task,
        later: Sequence[Step],
        others: Sequence[MoveState],
        away: Sequence[MoveState],
    ) -> list[MoveState] | Blocker:
        """The states with which the proven moves of the task's next unit begin."""
        simulation = self._context.cache.checker.simulation
        states = [_state_of(simulation, task, move, others) for move in task.next_unit]
        for state in states:
            if refused := self._gate.refusal(simulation, state):
                return refused
            if waits_for := workload_wait(others, state.move):
                return blocker(Code.DEGRADED, task.fix.subject, f"it waits for {waits_for}")
        if not states[0].move.target:
            fences = tuple(sorted(self._context.fencing.fenced)) if away else states[0].move.fences
            return [dataclasses.replace(s, move=replace(s.move, fences=fences)) for s in states]
        if away:
            return overlapping.beside(self._context, states, task.step, later, away)
        if _comes_late(simulation, states[0]):
            pods = overlapping.replacements_of(simulation, Step(task.fix, task.next_unit))
            return [dataclasses.replace(s, awaited=p) for s, p in zip(states, pods, strict=True)]
        return states

    def _widen(self, away: Sequence[MoveState], fences: tuple[str, ...]) -> None:
        """Under shared fences, an earlier replacement may land on any node that is as good."""
        for state in (self._tracker[each.victim.uid] for each in away):
            nodes = state.awaited.nodes.difference(fences) if state.awaited else ()
            landing_set = tuple(sorted({*state.move.landing_set, *nodes}))
            move = replace(state.move, landing_set=landing_set, fences=fences)
            self._tracker.put(dataclasses.replace(state, move=move))

    def _prove(
        self,
        task: Task,
        later: Sequence[Step],
        others: Sequence[MoveState],
        away: Sequence[MoveState],
    ) -> Step | Blocker:
        cache = self._context.cache
        simulation = cache.simulation(task.namespaces)
        placements = simulation.placement, cache.checker.simulation.placement
        with overlapping.on_their_targets(placements, away):
            return self._steer(simulation, task, later, others)

    def _steer(
        self, simulation: Simulation, task: Task, later: Sequence[Step], others: Sequence[MoveState]
    ) -> Step | Blocker:
        cache, fencing = self._context.cache, self._context.fencing
        checker = cache.checker
        leaving = tuple(state.victim.key for state in others if not state.victim_gone)
        for portion, unproven in portions(simulation, task.step):
            if refused := self._refusal(portion, unproven, others):
                return refused
            if not task.begun and cache.bindings.oversold(task.fix):
                message = "room for its pods is being made already"
                return blocker(Code.STALE, task.fix.subject, message)
            in_flight = InFlight(leaving, cache.bindings.keep_clear(), task.begun, unproven)
            step = steer_again(
                simulation, checker, portion, in_flight, fencing.fenced, fencing.holds, later
            )
            if isinstance(step, Step):
                steered = {move.pod: move for move in step.moves}
                step = Step(step.fix, tuple(steered.get(move.pod, move) for move in task.moves))
                # In a drain any harmless landing helps, whatever it means for the later moves.
                judged = 1 if simulation.request.is_all_or_nothing else len(step.moves)
                in_flight = dataclasses.replace(in_flight, unproven=step.moves[judged:])
                self._proof = _Proof(checker, Step(step.fix, step.moves[:judged]), in_flight)
                break
        return step

    def _refusal(
        self, step: Step, unproven: Sequence[Move], others: Sequence[MoveState]
    ) -> Blocker | None:
        """Our own pods in flight must not make their workloads count as degraded."""
        checker = self._context.cache.checker
        placement = checker.simulation.placement
        with placement.trial():
            for pod in (state.replacement for state in others if state.awaits_readiness):
                if pod and pod.node:
                    placement.add(replace(pod, ready=True, ready_at=None, phase="Running"))
            return checker.refusal(step, unproven, self._gate.budgets)


def _comes_late(simulation: Simulation, state: MoveState) -> bool:
    """Whether the replacement waits for its victim's end, or for a Job's back-off."""
    is_at_once = simulation.replacement(state.victim).overlaps and not state.move.checkpoint
    return state.move.is_of_gang or not is_at_once


def _state_of(
    simulation: Simulation, task: Task, move: Move, others: Sequence[MoveState]
) -> MoveState:
    """The workload, the PDB and the price are those of today, whatever the plan says of them."""
    victim = simulation.pod(move.pod)
    assert victim is not None  # the move has just been proven
    pdb = simulation.protections.pdb(victim)
    # With a move in flight under it, a PDB's status no longer shows what it allows at rest.
    at_rest = (each.move.disruptions_allowed for each in others if pdb and each.move.pdb == pdb.key)
    price, unit = simulation.price(victim), simulation.units.of(victim)
    move = replace(
        move.of_workload(simulation.snapshot.workload_id(victim)),
        lost_gpu_seconds=price.gpu_seconds,
        checkpoint=price.checkpoint,
        pdb=pdb.key if pdb else "",
        min_ready_seconds=simulation.snapshot.min_ready_seconds(victim),
        disruptions_allowed=next(at_rest, pdb.disruptions_allowed if pdb else None),
    )
    claims = generated_claims(simulation.snapshot, victim)
    guards, controller = simulation.policy.guards, controller_of(simulation.snapshot, victim)
    delay = replacement_delay(victim, controller, simulation.failures(victim, move.strategy))
    return MoveState(
        move,
        victim,
        controller,
        ready_timeout(guards, victim),
        guards.settle,
        reason=task.reason,
        top_controller=top_controller(simulation.snapshot, victim),
        delay=0 if move.strategy.replaces_first else delay,
        job=unit.job if unit else None,
        # A drain moves a crashing pod, and its replacement cannot be expected to do better.
        awaits_readiness=victim.ready or not simulation.request.is_mandatory,
        claims=frozenset(each.key for each in claims if each.devices and each.consumers <= 1),
    )
