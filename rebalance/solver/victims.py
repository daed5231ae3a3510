"""Who could be a victim of one goal just now, and which nodes each replacement could use."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

import numpy as np

from rebalance.checker.harmlessness import GoalMove, allowed, last_resorts
from rebalance.demand import funnel
from rebalance.model.base import NO_RESOURCES, Resources
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.protection.budgets import Budget, BudgetTracker
from rebalance.protection.disruption import disruption
from rebalance.protection.health import Health
from rebalance.scheduler.node_rules import NodeRules
from rebalance.scheduler.starting import equivalence_key, one_per_node
from rebalance.simulation.landing import feasible_nodes
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition
from rebalance.solver.capacity import Capacity, needs
from rebalance.solver.goal_evaluator import GoalEvaluator, combined
from rebalance.solver.steering.fencing import fence_in


@dataclass(eq=False)
class ReplacementClass:
    """Replacements that are alike as to where they can go."""

    requests: Resources
    nodes: Mask  # those that would do, had they the room
    example: Pod
    alone: bool = False  # no two on one node
    anywhere: bool = False  # it takes no room that the model needs to count


@dataclass(eq=False)
class UnitCost:
    """What it costs to stop a pod, or a gang however few of its members change their node."""

    size: int
    charges: Counter[Budget]
    lost_work: int


@dataclass(eq=False)
class Group:
    """Victims on one node that are alike: one integer variable of the model."""

    source: int
    replacement_class: ReplacementClass
    frees: Resources
    charges: tuple[Budget, ...]
    disruption: float
    lost_work: int = 0  # by each, in GPU-seconds
    gang: UnitCost | None = None  # which then has the charges and the lost work
    pods: list[Pod] = field(default_factory=list)


class Victims:
    """It is valid for one state of the simulation, so call `changed` after each fix."""

    def __init__(
        self, simulation: Simulation, evaluator: GoalEvaluator, budgets: BudgetTracker
    ) -> None:
        self.simulation = simulation
        self.placement = simulation.placement
        self.evaluator = evaluator
        self.budgets = budgets
        self.capacity = Capacity(self.placement)
        self.ruled_out: dict[str, Blocker] = {}  # by the checker
        self.last_resort_banned = False  # for some class
        self.priority: int | None = None  # of the waiting pods that the victims would serve
        self._attraction_required = False
        self._steerable: set[str] = set()  # found so once; the checker sees if that has changed
        self._out_of_reach = simulation.placement.nowhere()
        self._protected: dict[str, Blocker | None] = {}
        self._unit_costs: dict[str, UnitCost] = {}
        self._harms: dict[str, tuple[int, bool]] = {}
        self._classes: dict[Hashable, ReplacementClass | Blocker] = {}
        self._alike_classes: dict[Hashable, ReplacementClass] = {}

    @classmethod
    def for_waiting_pods(cls, simulation: Simulation) -> "Victims":
        """With the policy's whole budgets, for a question that is asked outside a search."""
        budgets = BudgetTracker(simulation.policy.budgets)
        return cls(simulation, GoalEvaluator(simulation, simulation.pending), budgets)

    def changed(self) -> None:
        self._classes.clear()
        self._unit_costs.clear()
        self._harms.clear()
        self._alike_classes.clear()
        self.capacity = Capacity(self.placement)

    def give_up(self, targets: list[int]) -> None:
        """Takes these nodes from the classes of the pods that they repel."""
        self._out_of_reach[targets] = True
        self.changed()

    def require_attraction(self) -> None:
        """From now on, leaves out every pod that could return to its node as things stand.

        That costs a prediction a pod, and another order of moves might have kept it away.
        """
        self._attraction_required = True
        self.changed()

    def repelling(self, victim: Pod) -> Mask:
        """The nodes with more soft taints against its replacement than some node open to it."""
        pod = self.simulation.replacement(victim).pod
        taints = self.placement.shared(NodeRules).soft_taints(pod.spec.tolerations)
        fewest = taints[self.simulation.scheduler.open_to(pod)].min(initial=taints.max())
        return np.greater(taints, int(fewest))

    def protection(self, pod: Pod) -> Blocker | None:
        if pod.key not in self._protected or self.placement.pod(pod.key) is not pod:
            self._protected[pod.key] = self.simulation.refusal(pod, self.evaluator.goal)
        if self._protected[pod.key] or self.priority is None:
            return self._protected[pod.key]
        return self.simulation.outranking(pod, self.priority)

    def lost_work(self, *pods: Pod) -> int:
        """The work that is lost if the pods go, with the rest of their gangs."""
        return sum(each.lost_work for each in self._costs(pods))

    def harm(self, pod: Pod) -> tuple[int, bool]:
        """The work that its going would lose, and whether it is its workload's only replica."""
        if pod.key not in self._harms:
            is_alone = self.placement.shared(Health).is_only_replica(pod)
            self._harms[pod.key] = self.lost_work(pod), is_alone
        return self._harms[pod.key]

    def over_budget(self, *pods: Pod) -> Blocker | None:
        charges = sum((each.charges for each in self._costs(pods)), Counter[Budget]())
        return self.budgets.refusal("", charges, self.lost_work(*pods))

    def _costs(self, pods: Iterable[Pod]) -> list[UnitCost]:
        """The cost of each unit that one of the pods is in."""
        simulation, costs = self.simulation, {}
        for pod in pods:
            gang = simulation.units.gang_of(pod)
            name, members = (gang.name, gang.members) if gang else (pod.key, (pod,))
            if name not in self._unit_costs:
                charges = Counter(
                    c for each in members for c in simulation.charges(self.budgets, each)
                )
                self._unit_costs[name] = UnitCost(
                    len(members), charges, simulation.lost_work(members)
                )
            costs[name] = self._unit_costs[name]
        return list(costs.values())

    def refusal(self, pod: Pod) -> Blocker | None:
        return self.ruled_out.get(pod.key) or self.protection(pod) or self.over_budget(pod)

    def replacement_class(self, pod: Pod, *, improving: bool) -> ReplacementClass | Blocker:
        """`improving` keeps only the nodes where this move alone would improve the goal."""
        key = pod.key, improving
        if key not in self._classes:
            self._classes[key] = self._find_class(pod, improving=improving)
        return self._classes[key]

    def obstacle(self, pod: Pod, *, improving: bool) -> Blocker | None:
        """Why the pod cannot move as things stand, budgets aside."""
        if refused := self.ruled_out.get(pod.key) or self.protection(pod):
            return refused
        return self.lack_of_spot(pod, improving=improving)

    def lack_of_spot(self, pod: Pod, *, improving: bool) -> Blocker | None:
        """Why the pod's replacement has no spot. It must be one that can be predicted."""
        replacement_class = self.replacement_class(pod, improving=improving)
        if isinstance(replacement_class, Blocker):
            return replacement_class
        elsewhere = replacement_class.nodes & ~self.simulation.mask([pod.node])
        if (
            replacement_class.anywhere
            or self.capacity.replacement_slots(replacement_class.requests)[elsewhere].any()
        ):
            return None
        if banned := self._banned_from_every_spot(pod):
            return banned
        where = "where it would help" if improving else "that it may move to"
        return blocker(Code.NO_SPOT, pod.key, f"no node {where} has room for its replacement")

    def groups(self, pods: list[Pod], *, improving: bool) -> list[Group]:
        groups: dict[Hashable, Group] = {}
        for pod in dict.fromkeys(pods):
            replacement_class = self.replacement_class(pod, improving=improving)
            if isinstance(replacement_class, ReplacementClass):
                source = self.placement.index.get(pod.node, -1)
                cost = disruption(self.placement, pod)
                frees = NO_RESOURCES if pod.finished else needs(pod)
                (unit,) = self._costs([pod])
                gang = unit if self.simulation.units.gang_of(pod) else None
                charges, lost = ((), 0) if gang else (tuple(unit.charges), unit.lost_work)
                key = source, replacement_class, equivalence_key(pod), frees, cost, lost, gang
                group = groups.setdefault(
                    key, Group(source, replacement_class, frees, charges, cost, lost, gang)
                )
                group.pods.append(pod)
        return list(groups.values())

    def _banned_from_every_spot(self, victim: Pod) -> Blocker | None:
        move = Transition(self.simulation, victim)
        spots = self.simulation.scheduler.feasible(move.replacement)
        left = self._allowed(GoalMove(move, self.evaluator.goal), spots)
        return left if isinstance(left, Blocker) else None

    def _allowed(self, eviction: GoalMove, nodes: Mask) -> Mask | Blocker:
        """A companion may go if the pods that need it go first. The checker sees that they do."""
        found = allowed(eviction, nodes)
        if not isinstance(found, Blocker) or found.code != Code.COMPANION_NEEDED:
            return found
        movable = [
            pod
            for pod in list(self.placement.pods_on(eviction.source))
            if pod.spec.affinity and pod is not eviction.victim and not self.protection(pod)
            if np.delete(feasible_nodes(Transition(self.simulation, pod)), eviction.source).any()
        ]
        with self.placement.trial():
            for pod in movable:
                self.placement.remove(pod)
            return allowed(eviction, nodes)

    def _find_class(self, victim: Pod, *, improving: bool) -> ReplacementClass | Blocker:
        simulation, evaluator = self.simulation, self.evaluator
        if victim.finished:
            return ReplacementClass(
                NO_RESOURCES, self.placement.everywhere(), victim, anywhere=True
            )
        move = Transition(simulation, victim)
        pod, departure = move.replacement, evaluator.departure(victim)
        nodes = feasible_nodes(move, ignoring=("NodeResourcesFit",))
        with self.placement.trial():
            move.depart()
            effect = combined(departure, evaluator.arrival(pod))
        source = simulation.mask([] if evaluator.goal.may_return else [victim.node])
        eviction = GoalMove(move, evaluator.goal)
        self.last_resort_banned |= any((ban.nodes & nodes).any() for ban in last_resorts(eviction))
        elsewhere = self._allowed(eviction, nodes & ~source)
        if isinstance(elsewhere, Blocker):
            return elsewhere
        helps = evaluator.gain(effect) > 0 if improving else self.placement.everywhere()
        if not (elsewhere & helps).any():
            return self._closed(victim, pod, helps & ~source)
        elsewhere &= helps & evaluator.harmless(effect)
        if not elsewhere.any():
            message = (
                f"wherever it could go, it would worsen {' or '.join(evaluator.harmed(effect))}"
            )
            return blocker(Code.NOT_BETTER, victim.key, message)
        if self._out_of_reach.any():
            elsewhere &= ~(self._out_of_reach & self.repelling(victim))
            if not elsewhere.any():
                message = "each node that would do has a soft taint, which no fence outweighs"
                return blocker(Code.NOT_ATTRACTED, victim.key, message)
        is_proven = victim.key in self._steerable or simulation.units.gang_of(victim)
        if self._attraction_required and source.any() and not is_proven:
            found = fence_in(move, ~source, self.placement.nowhere())
            if isinstance(found, Blocker):
                return found
            self._steerable.add(victim.key)
        # With its own node left in, victims on different nodes share a class.
        nodes = elsewhere if improving else elsewhere | (nodes & source)
        alone = one_per_node(pod)
        replacement_class = ReplacementClass(
            needs(pod), nodes, pod, alone, anywhere=evaluator.goal.may_return
        )
        kind = equivalence_key(pod) if improving or alone else replacement_class.requests
        return self._alike_classes.setdefault(
            (kind, np.packbits(nodes).tobytes()), replacement_class
        )

    def _closed(self, victim: Pod, pod: Pod, helpful: Mask) -> Blocker:
        if not helpful.any():
            message = f"moving it would not improve {self.evaluator.goal.name}"
            return blocker(Code.NOT_BETTER, victim.key, message)
        with self.placement.trial():
            self.placement.remove(victim)
            reasons = funnel.in_words(self.simulation.scheduler, pod, helpful)
        reasons = reasons or "it must leave its own place first"
        return blocker(Code.NO_SPOT, victim.key, f"no better node would take it: {reasons}")
