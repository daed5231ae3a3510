"""Decides whether a plan's proofs are valid. It searches for nothing, and trusts no claim."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from rebalance.checker.outcome_verifier import Failure, OutcomeVerifier
from rebalance.goals.goal import Goal
from rebalance.holds.verifying import hold_refusal
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.nodes import Node
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.plan.history import NO_HISTORY, History
from rebalance.plan.plan import Move, Plan, Step, unit_spans
from rebalance.plan.request import Request
from rebalance.plan.timing import past_deadline, total_seconds
from rebalance.policy.schema import Policy
from rebalance.protection.budgets import BudgetTracker
from rebalance.simulation import replay
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import NONE_IN_FLIGHT, InFlight, Transition


def check_plan(snapshot: Snapshot, plan: Plan) -> list[Blocker]:
    """One blocker for each fix that fails; later fixes are judged as if it were skipped."""
    if fault := malformed(snapshot, plan):
        return [fault]
    checker, failures = Checker(snapshot, plan.policy, plan.request), []
    for step in plan.steps():
        if found := checker.accept(step):
            cause = f"fix {step.fix.number}: {found.cause}"
            failures.append(found.replace(cause=cause, goal=step.fix.goal))
    if plan.request.is_all_or_nothing and plan.moves and not failures:
        left = checker.simulation.goals[0].findings()
        failures += [blocker(Code.NOT_BETTER, each.subject, "it is not emptied") for each in left]
    if plan.holds and not failures and (found := hold_refusal(checker.simulation, plan)):
        failures.append(found)
    return failures


def malformed(snapshot: Snapshot, plan: Plan) -> Blocker | None:
    """What is wrong with the plan as a whole, whatever its fixes prove."""
    in_order = tuple(move for step in plan.steps() for move in step.moves) == plan.moves
    if not in_order or len({move.pod for move in plan.moves}) < len(plan.moves):
        return blocker(Code.INVALID_PLAN, "plan", "each pod must be in one fix, in their order")
    if plan.moves and snapshot.partial:
        return blocker(Code.PARTIAL_SNAPSHOT, "plan", snapshot.partial)
    return None


class Checker:
    """A checker has its own simulation and budgets, which only the fixes that it accepts change."""

    def __init__(
        self, snapshot: Snapshot, policy: Policy, request: Request, history: History = NO_HISTORY
    ) -> None:
        self._inputs = snapshot, policy, request, history
        self.budgets = replay.budgets_left(policy, history)
        self._last: tuple[Step, int, int] | None = None  # a proven step, its state and its gain

    @cached_property
    def simulation(self) -> Simulation:
        return Simulation(*self._inputs)

    def accept(self, step: Step) -> Blocker | None:
        """Carries the fix out if it is valid, with the gain that it states. Else says why not."""
        verdict = self.refusal(step) or self.prove(step)
        if not isinstance(verdict, int):
            return verdict.blocker if isinstance(verdict, Failure) else verdict
        if verdict != step.fix.gain:
            message = f"it gains {verdict}, and the plan says {step.fix.gain}"
            return blocker(Code.NOT_BETTER, step.fix.subject, message)
        replay.spend(self.simulation, self.budgets, step)
        replay.carry_out(self.simulation, step)
        self._last = None
        return None

    def refusal(
        self, step: Step, unproven: Sequence[Move] = (), budgets: BudgetTracker | None = None
    ) -> Blocker | None:
        """Why the fix is not allowed: a victim has changed or is protected, or over a budget.

        Of its `unproven` moves, whose turn is yet to come, only lasting protections count.
        A run passes the `budgets` that it has left, in place of the checker's own.
        """
        simulation, subject = self.simulation, step.fix.subject
        goal = simulation.goal(step.fix.goal)
        if goal is None or not step.moves or any(move.goal != goal.name for move in step.moves):
            message = "a fix needs moves, all for one of the policy's goals"
            return blocker(Code.INVALID_PLAN, subject, message)
        victims = victims_of(simulation, Step(step.fix, (*step.moves, *unproven)))
        if isinstance(victims, Blocker):
            return victims
        for victim in victims[len(step.moves) :]:
            if isinstance(made := simulation.replacements.of(victim), Blocker):
                return made
            if refused := simulation.lasting_refusal(victim, goal.name):
                return refused
        if blocked := simulation.pending.blocker_of(step.fix.serves):
            return blocked
        if refused := self._refusal_of_victims(goal, step, victims):
            return refused
        if any(len(move.fences) > simulation.most_fences for move in step.moves):
            return blocker(Code.INVALID_PLAN, subject, "the policy does not allow its fences")
        guards = simulation.policy.guards
        parallelism = min(1 + len(simulation.earlier_moves), guards.wave_size)
        if late := past_deadline(guards, subject, total_seconds(guards, step.moves, parallelism)):
            return late
        budgets = budgets or self.budgets
        charges = [each for victim in victims for each in simulation.charges(budgets, victim)]
        return budgets.refusal(subject, charges, simulation.lost_work(victims))

    def _refusal_of_victims(
        self, goal: Goal[Any], step: Step, victims: Sequence[Pod]
    ) -> Blocker | None:
        simulation, serves = self.simulation, step.fix.serves
        with simulation.placement.trial():
            for first, span in unit_spans(step.moves).items():
                victim, moves = victims[first], step.moves[first : span.stop]
                refused = simulation.refusal(victim, goal, moves[0].strategy)
                if serves and not refused:
                    refused = simulation.outranking(victim, simulation.pending.priority_of(serves))
                if refused := refused or _not_a_unit(simulation, victim, moves):
                    return refused
                if len(victims) > len(moves) and not victim.finished:
                    # A Job's retries run out one by one.
                    for move in [Transition(simulation, victims[index]) for index in span]:
                        move.complete(move.source)
        return None

    def prove(self, step: Step, in_flight: InFlight = NONE_IN_FLIGHT) -> int | Failure:
        """The gain of an allowed fix, if it is feasible, attracted and better however it lands."""
        if in_flight is not NONE_IN_FLIGHT:
            return self._prove(step, in_flight)
        # Steering has just asked about the fix that is then to be accepted.
        asked = Step(replace(step.fix, gain=0), step.moves), self.simulation.placement.state
        if self._last and self._last[:2] == asked:
            return self._last[2]
        verdict = self._prove(step, in_flight)
        self._last = (*asked, verdict) if isinstance(verdict, int) else None
        return verdict

    def refusal_of_landing(
        self, step: Step, in_flight: InFlight, node: Node | None
    ) -> Blocker | None:
        """Why a proven fix fails, now that its first replacement is on this unpredicted node."""
        if node is None:
            return blocker(Code.STALE, step.fix.subject, "the node is gone")
        snapshot, policy, request, history = self._inputs
        nodes = {each.name: each for each in (*snapshot.nodes, node)}  # it may have joined since
        before = dataclasses.replace(
            self.simulation.as_snapshot(), nodes=tuple(nodes[name] for name in sorted(nodes))
        )
        checker = Checker(before, policy, request, history)
        checker.simulation.earlier_moves = self.simulation.earlier_moves
        verdict = checker._prove(step, in_flight, landed=node.name)
        return verdict.blocker if isinstance(verdict, Failure) else None

    def _prove(self, step: Step, in_flight: InFlight, landed: str = "") -> int | Failure:
        simulation, subject = self.simulation, step.fix.subject
        whole = Step(step.fix, (*step.moves, *in_flight.unproven))
        goal, victims = simulation.goal(step.fix.goal), victims_of(simulation, whole)
        if isinstance(victims, Blocker):
            return Failure(victims)
        if goal is None or (step.fix.serves and goal is not simulation.pending):
            return Failure(blocker(Code.INVALID_PLAN, subject, "it names the wrong goal"))
        if goal.takes_finished and all(victim.finished for victim in victims):
            if all(gains := [sum(goal.measure([victim]).values()) for victim in victims]):
                return sum(gains)
            return Failure(blocker(Code.NOT_BETTER, subject, f"it would not improve {goal.name}"))
        nodes = simulation.placement.index
        for move, victim in zip(whole.moves, victims, strict=True):
            if victim.finished or move.target not in nodes or move.source not in nodes:
                return Failure(blocker(Code.STALE, move.pod, "it has finished, or a node is gone"))
        moves = [
            Transition(simulation, victim, in_flight, move.strategy)
            for victim, move in zip(victims, whole.moves, strict=True)
        ]
        return OutcomeVerifier(goal, step, moves).verdict(landed)


def _not_a_unit(simulation: Simulation, victim: Pod, moves: Sequence[Move]) -> Blocker | None:
    """Why these moves are not those of all that stops together with the victim."""
    gang = simulation.units.gang_of(victim)
    members = sorted(each.key for each in gang.members) if gang else [victim.key]
    is_whole = sorted(move.pod for move in moves) == members
    if is_whole and {(m.is_of_gang, m.strategy) for m in moves} == {
        (bool(gang), moves[0].strategy)
    }:
        return None
    message = f"{gang.name} moves whole or not at all" if gang else "it is in no gang"
    return blocker(Code.STALE, victim.key, f"{message}, and the plan says otherwise")


def victims_of(simulation: Simulation, step: Step) -> list[Pod] | Blocker:
    victims = []
    for move in step.moves:
        pod = simulation.pod(move.pod)
        if pod is None or pod.terminating:
            return blocker(Code.STALE, move.pod, "the pod is gone")
        if pod.uid != move.uid or pod.node != move.source:
            return blocker(Code.STALE, move.pod, f"it is no longer the pod on {move.source}")
        victims.append(pod)
    return victims
