"""The search for one goal: solve, put each proposal to the checker, cut what fails, solve again."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from rebalance.checker import checker
from rebalance.goals.findings import Evacuation, Finding, Room, Skew
from rebalance.goals.goal import Goal
from rebalance.model.blockers import Blocker
from rebalance.model.requests import requests
from rebalance.plan.plan import Step
from rebalance.protection.budgets import BudgetTracker
from rebalance.simulation import replay
from rebalance.simulation.simulation import Simulation
from rebalance.solver.drafting import draft_steps
from rebalance.solver.evacuations import Evacuations
from rebalance.solver.formulation import Formulation, Proposal, Solved
from rebalance.solver.goal_evaluator import GoalEvaluator
from rebalance.solver.rejected_proposals import RejectedProposals
from rebalance.solver.reservations import Reservations
from rebalance.solver.rooms.model import Rooms
from rebalance.solver.skews import Skews
from rebalance.solver.steering import steer
from rebalance.solver.victims import Victims

_FORMULATIONS: dict[type[Finding], type[Formulation[Any]]] = {
    Room: Rooms,
    Skew: Skews,
    Evacuation: Evacuations,
}
_OVERDUE_TRIED = 3


class Search:
    def __init__(
        self,
        simulation: Simulation,
        goal: Goal[Any],
        budgets: BudgetTracker,
        deadline: float,
        is_asked_for: Callable[[Finding], bool],
    ) -> None:
        self.goal = goal
        self.victims = Victims(simulation, GoalEvaluator(simulation, goal), budgets)
        self.steps: list[Step] = []
        self.bound = 0
        self.rejected = RejectedProposals(self.victims)
        self.timed_out = False
        self._simulation = simulation
        self._budgets = budgets
        self._deadline = deadline
        self._is_asked_for = is_asked_for
        self._present: list[Finding] | None = None
        self._sought: list[str] = []

    def run(self) -> None:
        tiers = self.tiers()
        for place, tier in enumerate(tiers, 1):
            later = [f for each in tiers[place:] for f in each if isinstance(f, Room) and f.pods]
            self._sought = list(Rooms(self.victims, later).sought()) if later else []
            gained = self._gain()
            findings = self._findings(tier[0])
            bound = self.formulate(findings).bound(self._budgets.left()) if findings else 0
            proven = self._solve_tier(tier[0], bound)
            self.bound += max(self._gain() - gained, min(bound, proven))

    def changed(self) -> None:
        """Must follow every fix, another goal's too."""
        self._present = None
        self.victims.changed()

    def tiers(self) -> list[list[Finding]]:
        """The goal's present findings, in the groups that are solved together."""
        tiers: dict[tuple[int, str], list[Finding]] = {}
        for found in self._present_findings():
            tiers.setdefault((found.tier, type(found).__name__), []).append(found)
        return [tiers[key] for key in sorted(tiers)]

    def formulate(self, findings: Sequence[Finding]) -> Formulation[Any]:
        return _FORMULATIONS[type(findings[0])](self.victims, findings)

    def _gain(self) -> int:
        return sum(step.fix.gain for step in self.steps)

    def _present_findings(self) -> list[Finding]:
        if self._present is None:
            self._present = list(filter(self._is_asked_for, self.goal.findings()))
        return self._present

    def _findings(self, like: Finding) -> list[Finding]:
        present = self._present_findings()
        alike = (each for each in present if each.tier == like.tier and type(each) is type(like))
        return list(self.rejected.still_open(alike))

    def _solve_tier(self, like: Finding, bound: int) -> int:
        """A goal that may gather a workload does so only for what it cannot gain otherwise."""
        may_gather, self.goal.may_gather = self.goal.may_gather, False
        self.victims.gathering_banned, self.rejected.gathering_refused = False, False
        self.changed()
        first = not self._serve_overdue(self._findings(like))
        proven = self._solve_in_rounds(like, bound, first=first)
        self.goal.may_gather = may_gather
        if not (may_gather and (self.victims.gathering_banned or self.rejected.gathering_refused)):
            return proven
        self.rejected.forget(self._present_findings())
        self.changed()
        self._solve_in_rounds(like, bound, first=False)
        return bound

    def _serve_overdue(self, findings: Sequence[Finding]) -> bool:
        """Or cheap small jobs would take every run's budget, and a large one wait for ever."""
        rooms = [found for found in findings if isinstance(found, Room)]
        kinds = {room.kind: room for room in reversed(rooms)}
        overdue = [room for room in rooms if room.overdue and kinds[room.kind] is room]
        for room in overdue[:_OVERDUE_TRIED] if len(kinds) > 1 and self._budgets.left() else ():
            solved = self._solve([room], 1)
            if solved and self._accept(solved.proposals):
                return True
        return False

    def _solve_in_rounds(self, like: Finding, bound: int, *, first: bool) -> int:
        """Returns the bound, lowered if the first model left nothing out."""
        wanted = bound
        while wanted and self._budgets.left() and (findings := self._findings(like)):
            if not first:
                wanted = self.formulate(findings).bound(self._budgets.left())
            solved = self._solve(findings, wanted) if wanted else None
            if solved is None:
                break
            if first and solved.bound is not None:
                bound = solved.bound
            first = False
            if not solved.proposals:
                break
            self._accept(solved.proposals)
        return bound

    def _solve(self, findings: Sequence[Finding], wanted: int) -> Solved | None:
        """Looks wider only if the pruned model falls short of what may be possible."""
        solved = self.formulate(findings).solve(self.rejected.cuts, self._deadline, wide=False)
        if solved and solved.bound is None and solved.gain < wanted and not solved.partial:
            wider = self.formulate(findings).solve(self.rejected.cuts, self._deadline, wide=True)
            self.timed_out |= wider is None
            if wider and wider.gain > solved.gain:
                return wider
        self.timed_out |= solved is None
        return solved

    def _accept(self, proposals: list[Proposal]) -> bool:
        """Carries out each proposal that the checker passes, and says if any did."""
        simulation, nodes = self._simulation, self._simulation.placement.nodes
        cleared = simulation.mask(nodes[node].name for each in proposals for node in each.clears)
        counted_on = simulation.names(simulation.pending.counted_on(cleared))
        reservations = Reservations(simulation, [*self._sought, *counted_on])
        for proposal in proposals:
            reservations.clear(nodes[node].name for node in proposal.clears)
            for victim, target, _ in proposal.drafts:
                if target is not None:
                    reservations.hold(
                        victim.key, target, requests(simulation.replacement(victim).pod)
                    )
        before, improved = len(self.steps), set[str]()
        for proposal in proposals:
            if time.monotonic() > self._deadline:
                self.timed_out = True
                break
            subjects = {found.subject for found in proposal.findings}
            ruled_out = (self.victims.ruled_out.get(draft.victim.key) for draft in proposal.drafts)
            step = next(filter(None, ruled_out), None) or self._prove(proposal, reservations)
            reservations.release(
                (nodes[node].name for node in proposal.clears),
                (draft.victim.key for draft in proposal.drafts),
            )
            if isinstance(step, Step):
                replay.spend(simulation, self._budgets, step)
                replay.carry_out(simulation, step)
                self.changed()
                self.steps.append(step)
                improved |= subjects
                self.rejected.passed(proposal)
            elif not subjects & improved:  # otherwise the proposal may only be out of date
                self.rejected.failed(proposal, step)
        return len(self.steps) > before

    def _prove(self, proposal: Proposal, reservations: Reservations) -> Step | Blocker:
        failures = []
        for draft in draft_steps(self._simulation, self.goal.name, proposal):
            step = checker.refusal(self._simulation, draft, self._budgets) or steer(
                self._simulation, draft, reservations
            )
            if isinstance(step, Step):
                return step
            failures.append(step)
        return failures[0]
