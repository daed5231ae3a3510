"""What the planner needs from the model of one kind of finding."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

from rebalance.goals.findings import Finding
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.solver.bounds.relaxation import Relaxation
from rebalance.solver.capacity import Capacity
from rebalance.solver.milp.assignment import Draft
from rebalance.solver.subproblem import is_small
from rebalance.solver.victims import Victims

_Finding = TypeVar("_Finding", bound=Finding)


class Proposal(NamedTuple):
    """A fix as the model sees it, before steering and the checker."""

    findings: tuple[Finding, ...]
    drafts: tuple[Draft, ...]
    clears: tuple[int, ...] = ()
    serves: tuple[Pod, ...] = ()  # waiting pods
    queues: frozenset[str] = frozenset()  # their ClusterQueues


class Solved(NamedTuple):
    proposals: list[Proposal]
    gain: int
    pruned: bool  # a wider model would have more candidates
    timed_out: bool = False
    partial: bool = False  # later rounds will do the rest, so a wider model would be wasted
    variables: int = 0


class Price(NamedTuple):
    """Each of so many units of gain takes at least so many evictions."""

    evictions: float
    units: int


def affordable(prices: Iterable[Price], evictions: int) -> int:
    """An upper bound on what the evictions can gain."""
    gain, left = 0.0, float(evictions)
    for price in sorted(prices):
        bought = min(price.units, left / price.evictions) if price.evictions else price.units
        gain, left = gain + bought, left - bought * price.evictions
    return int(gain + 1e-6)


class Formulation(ABC, Generic[_Finding]):
    """It is valid for one state of the simulation."""

    bars_nodes: ClassVar[bool] = False  # whether `without_nodes` can leave any out

    def __init__(self, victims: Victims, findings: Sequence[_Finding]) -> None:
        self.victims = victims
        self.placement = victims.placement
        self.findings = findings
        self.capacity = Capacity(self.placement)
        self.budget = victims.budgets.left()
        # Every pod on these nodes is a candidate. With none, the model is pruned.
        self.unpruned = list(range(len(self.placement.nodes))) if is_small(self.placement) else []
        self.to_beat = 0  # a solution that gains no more is of no interest

    @abstractmethod
    def solve(
        self, cuts: Sequence[Collection[str]], deadline: float, *, wide: bool
    ) -> Solved | None:
        """A `wide` model is pruned less. Returns None if time ran out."""

    @abstractmethod
    def bound(self, evictions: int) -> int:
        """The most that so many evictions could gain, by counting alone. It drops no candidate."""

    def wanted_nodes(self) -> Mask:
        """The nodes on which a chain of moves could gain what a pruned model misses."""
        return self.placement.nowhere()

    def estimate(self, evictions: int) -> int:
        """Like `bound`, but among the search's own candidates, so it proves nothing."""
        return self.bound(evictions)

    @abstractmethod
    def add_relaxed_gain(self, relaxation: Relaxation) -> None:
        """Gives the relaxation a gain that is at least that of any plan with the same moves."""

    def relaxation(self, *, within_budgets: bool) -> Relaxation | None:
        """Returns None if the cluster is too large for one, or room is no limit to this goal."""
        goal = self.victims.evaluator.goal
        if goal.may_return or goal.takes_finished or not is_small(self.placement):
            return None
        relaxation = Relaxation(self.victims, within_budgets=within_budgets)
        self.add_relaxed_gain(relaxation)
        return relaxation

    def is_impossible(self, deadline: float) -> bool:
        """Whether it is proven that no number of evictions would gain anything."""
        if not self.bound(len(self.placement.snapshot.pods)):
            return True
        relaxation = self.relaxation(within_budgets=False)
        return relaxation is not None and relaxation.bound(deadline) == 0

    def heuristic_fixes(self) -> list[Proposal]:
        """Fixes for all the findings, if they are so easy to find that no model is needed."""
        return []

    def urgent(self) -> Sequence[Finding]:
        """Findings of which the first that can be fixed goes before all the others."""
        return ()

    def sought(self) -> Iterable[str]:
        """Nodes that earlier fixes should leave alone if they can, since these will want them."""
        return ()

    @classmethod
    def without_nodes(cls, findings: Sequence[_Finding], nodes: Mask) -> Sequence[_Finding]:
        """The same findings, to be fixed on other nodes than these."""
        return findings
