"""The search for one goal, by logic-based Benders decomposition.

It solves the model, puts each proposal to the checker, cuts off what fails, and solves again.
"""

import time
from collections.abc import Hashable, Sequence
from typing import Any

from rebalance.checker.checker import Checker
from rebalance.goals.findings import DevicesWanted, Evacuation, Finding, RoomWanted, Skew
from rebalance.goals.goal import Goal
from rebalance.model.blockers import Blocker
from rebalance.model.errors import RebalanceError
from rebalance.plan.plan import Step
from rebalance.protection.budgets import BudgetTracker
from rebalance.simulation import replay
from rebalance.simulation.simulation import Simulation
from rebalance.solver.capacity import needs
from rebalance.solver.drafting import draft_steps
from rebalance.solver.goal_evaluator import GoalEvaluator
from rebalance.solver.milp.device_rooms import DeviceSearch
from rebalance.solver.milp.evacuations import EvacuationModel
from rebalance.solver.milp.formulation import Formulation, Proposal, Solved
from rebalance.solver.milp.program import LARGE_MODEL
from rebalance.solver.milp.rooms import RoomModel
from rebalance.solver.milp.skews import SkewModel
from rebalance.solver.rejected_proposals import RejectedProposals
from rebalance.solver.steering.earmarks import Earmarks
from rebalance.solver.steering.steering import steer
from rebalance.solver.subproblem import small_subproblem
from rebalance.solver.victims import Victims

_HUGE_MODEL = 1000  # variables
_FORMULATIONS: dict[type[Finding], type[Formulation[Any]]] = {
    RoomWanted: RoomModel,
    DevicesWanted: DeviceSearch,
    Skew: SkewModel,
    Evacuation: EvacuationModel,
}


class Search:
    def __init__(
        self,
        simulation: Simulation,
        checker: Checker,
        goal: Goal[Any],
        budgets: BudgetTracker,
        deadline: float,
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
        self._checker = checker
        self._present: list[Finding] | None = None
        self._fruitless: set[frozenset[Hashable]] = set()  # of wider models too slow to repeat
        self._unbeaten: dict[frozenset[Hashable], int] = {}  # with how much had been refused
        self._sought: list[str] = []

    def run(self) -> None:
        tiers = self.tiers()
        for place, tier in enumerate(tiers, 1):
            later = [found for each in tiers[place:] for found in each]
            later = [found for found in later if type(found) is type(later[0])]
            self._sought = list(self.formulate(later).sought()) if later else []
            if findings := self._findings(tier[0], given_up_too=True):
                self.bound += self._search_and_bound(self.formulate(findings))

    def _search_and_bound(self, start: Formulation[Any]) -> int:
        """Returns a bound on what any plan could have gained for the tier."""
        bound, gained = start.bound(self._budgets.left()), self._gain()
        relaxation = start.relaxation(within_budgets=True) if bound else None
        self._solve_tier(start.findings[0])
        if relaxation and self._gain() - gained < bound:
            relaxed = relaxation.bound(self._deadline)
            return bound if relaxed is None else min(bound, relaxed)
        return bound

    def changed(self) -> None:
        """Call this after every fix, also one of another goal."""
        self._present = None
        self.victims.changed()

    def tiers(self) -> list[list[Finding]]:
        """The goal's present findings, in the groups that are solved together."""
        tiers: dict[tuple[int, str], list[Finding]] = {}
        for found in self._present_findings():
            tiers.setdefault((found.tier, type(found).__name__), []).append(found)
        return [tiers[key] for key in sorted(tiers)]

    def formulate(self, findings: Sequence[Finding]) -> Formulation[Any]:
        first = findings[0]
        self.victims.priority = (
            -first.tier if isinstance(first, RoomWanted) and first.pods else None
        )
        return _FORMULATIONS[type(first)](self.victims, findings)

    def _gain(self) -> int:
        return sum(step.fix.gain for step in self.steps)

    def _present_findings(self) -> list[Finding]:
        if self._present is None:
            request = self._simulation.request
            self._present = [each for each in self.goal.findings() if request.covers(each.names)]
        return self._present

    def _findings(self, like: Finding, *, given_up_too: bool = False) -> list[Finding]:
        present = self._present_findings()
        alike = [each for each in present if each.tier == like.tier and type(each) is type(like)]
        return alike if given_up_too else self.rejected.still_open(alike, _FORMULATIONS[type(like)])

    def _solve_tier(self, like: Finding) -> None:
        """A goal that may take a last resort does so only for what it cannot gain otherwise."""
        if findings := self._findings(like):
            self._accept(self.formulate(findings).heuristic_fixes(), tentative=True)
        may, self.goal.takes_last_resorts = self.goal.takes_last_resorts, False
        self.victims.last_resort_banned, self.rejected.last_resort_refused = False, False
        self.victims.changed()
        self._serve_urgent(self._findings(like))
        self._solve_in_rounds(like)
        self.goal.takes_last_resorts = may
        if may and (self.victims.last_resort_banned or self.rejected.last_resort_refused):
            self.victims.changed()
            if self._budgets.left():
                self.rejected.forget(self._findings(like, given_up_too=True))
                self._solve_in_rounds(like)

    def _serve_urgent(self, findings: Sequence[Finding]) -> None:
        if not (findings and self._budgets.left()):
            return
        for found in self.formulate(findings).urgent():
            solved = self._unless_beaten([found], self._solve([found], 1))
            if solved and self._accept(solved.proposals):
                return

    def _solve_in_rounds(self, like: Finding) -> None:
        while self._budgets.left() and (findings := self._findings(like)):
            wanted = self.formulate(findings).estimate(self._budgets.left())
            pruned = self._solve(findings, wanted) if wanted else None
            solved = self._unless_beaten(findings, pruned)
            if not (solved and solved.proposals):
                return
            self._accept(solved.proposals)

    def _solve(self, findings: Sequence[Finding], wanted: int) -> Solved | None:
        """Looks wider only if the pruned model falls short of what may be possible.

        After a large one, the wider model waits for a later round, with what is left of the budget.
        """
        solved = self.formulate(findings).solve(self.rejected.cuts, self._deadline, wide=False)
        self.timed_out |= solved is None or solved.timed_out
        if solved and solved.proposals and (solved.partial or solved.variables > LARGE_MODEL):
            return solved
        topics = frozenset(found.topic for found in findings)
        if solved and solved.pruned and solved.gain < wanted and topics not in self._fruitless:
            wider = self.formulate(findings).solve(self.rejected.cuts, self._deadline, wide=True)
            self.timed_out |= wider is None or wider.timed_out
            if wider and wider.gain > solved.gain:
                return wider
            if wider and wider.variables > _HUGE_MODEL:
                self._fruitless.add(topics)
        return solved

    def _unless_beaten(self, findings: Sequence[Finding], pruned: Solved | None) -> Solved | None:
        """A small subproblem of a large cluster is solved unpruned too, in case that gains more."""
        model = self.formulate(findings)
        tried = len(self.rejected.cuts) + len(self.victims.ruled_out)
        model.to_beat, key = pruned.gain if pruned else 0, frozenset(f.topic for f in findings)
        if model.unpruned or self.timed_out or self._unbeaten.get(key) == tried:
            return pruned
        model.unpruned = small_subproblem(self.victims, model.wanted_nodes())
        if not model.unpruned or model.bound(model.budget) <= model.to_beat:
            return pruned
        halfway = (time.monotonic() + self._deadline) / 2  # the rest is for what is found already
        solved = model.solve(self.rejected.cuts, halfway, wide=True)
        self.timed_out |= solved is None or solved.timed_out
        if solved and solved.gain > model.to_beat:
            return solved
        self._unbeaten[key] = tried
        return pruned

    def _accept(self, proposals: list[Proposal], *, tentative: bool = False) -> bool:
        """Carries out each proposal that the checker passes, and says if any did.

        The model may propose the victims of a `tentative` one again.
        """
        if not proposals:
            return False
        simulation, nodes = self._simulation, self._simulation.placement.nodes
        cleared = simulation.mask(nodes[node].name for each in proposals for node in each.clears)
        counted_on = simulation.names(simulation.pending.counted_on(cleared))
        earmarks = Earmarks(simulation, [*self._sought, *counted_on])
        for proposal in proposals:
            earmarks.clear(nodes[node].name for node in proposal.clears)
            for victim, target, _ in proposal.drafts:
                if target is not None:
                    earmarks.mark(victim.key, target, needs(simulation.replacement(victim).pod))
        before, improved = len(self.steps), set[str]()
        for proposal in proposals:
            if time.monotonic() > self._deadline:
                self.timed_out = True
                break
            subjects = {found.subject for found in proposal.findings}
            ruled_out = (self.victims.ruled_out.get(draft.victim.key) for draft in proposal.drafts)
            step = next(filter(None, ruled_out), None) or self._prove(proposal, earmarks)
            earmarks.release(
                (nodes[node].name for node in proposal.clears),
                (draft.victim.key for draft in proposal.drafts),
            )
            if isinstance(step, Step):
                if refused := self._checker.accept(step):
                    raise RebalanceError(f"a proven fix failed, which is a bug: {refused.message}")
                replay.spend(simulation, self._budgets, step)
                replay.carry_out(simulation, step)
                self.changed()
                self.steps.append(step)
                improved |= subjects
                self.rejected.passed(proposal)
            elif not (tentative or subjects & improved):  # or it may only be out of date
                self.rejected.failed(proposal, step, _FORMULATIONS[type(proposal.findings[0])])
        return len(self.steps) > before

    def _prove(self, proposal: Proposal, earmarks: Earmarks) -> Step | Blocker:
        failures = []
        for draft in draft_steps(self._simulation, self.goal.name, proposal):
            step = self._checker.refusal(draft) or steer(
                self._simulation, self._checker, draft, earmarks
            )
            if isinstance(step, Step):
                return step
            failures.append(step)
        return failures[0]
