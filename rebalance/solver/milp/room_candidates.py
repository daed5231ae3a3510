"""Prunes the search for room to the nodes and victims that a plan within the budget could use."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from rebalance.goals.findings import Need
from rebalance.model.pods import Pod
from rebalance.solver.bounds.eviction_lower_bounds import EvictionLowerBounds, NodeBound
from rebalance.solver.capacity import Capacity
from rebalance.solver.victims import ReplacementClass, Victims

_SPARE_NODES = 6  # beyond twice what the budget could clear
_SPARE_DOMAINS = 3
_SPARE_VICTIMS = 6  # on one node, beyond twice the fewest
_VISITS_A_NODE = 10  # nodes looked at for each that is wanted
_WANTS_A_NODE = 2
_HELPERS_A_VICTIM = 3
_MOST_HELPED = 20
_MOST_PRICED = 300  # nodes whose lost work is added up


@dataclass(eq=False)
class DemandClass:
    """One need, however many findings have it."""

    lower_bounds: EvictionLowerBounds
    count: int
    most_victims: int | None
    nodes: dict[int, NodeBound] = field(default_factory=dict)  # the candidates


class RoomCandidates:
    def __init__(self, victims: Victims, capacity: Capacity) -> None:
        self._capacity = capacity
        self._victims = victims
        self._placement = victims.placement
        self._wanted_by: Counter[int] = Counter()
        self.pods: dict[str, Pod] = {}

    def take_everything(self, nodes: Sequence[int], demands: Iterable[DemandClass] = ()) -> None:
        for node in nodes:
            self._add(self._placement.pods_on(node))
        for demand in demands:
            for node in nodes:
                pods = [pod for pod in self._placement.pods_on(node) if pod.key in self.pods]
                if (node_bound := demand.lower_bounds.on(node, pods)) and self._affordable(
                    demand, node_bound
                ):
                    demand.nodes[node] = node_bound

    def take_cheapest(self, demand: DemandClass, width: int, *, chains: bool) -> None:
        budget = self._victims.budgets.left()
        room = width * (2 * min(demand.count, budget) + min(demand.count, _SPARE_NODES))
        evictions = width * (2 * budget + _SPARE_NODES)
        visits = _VISITS_A_NODE * (room + _SPARE_NODES)
        most = min(budget, self._victims.budgets.per_node)
        if demand.lower_bounds.need.together:
            self._take_domains(demand, width, most, chains=chains)
            return
        for node_bound in demand.lower_bounds.cheapest(
            spotted=not chains, visits=visits, most_victims=most
        ):
            if room <= 0 or evictions <= 0 or node_bound.price > (demand.most_victims or most):
                break
            if self._wanted_by[node_bound.node] >= _WANTS_A_NODE:
                continue
            if not self._affordable(demand, node_bound):
                continue
            if found := self._take_node(demand.lower_bounds, node_bound.node, chains=chains):
                demand.nodes[found.node] = found
                self._wanted_by[found.node] += 1
                room, evictions = room - 1, evictions - found.victims
        if any(map(self._victims.lost_work, self.pods.values())) and not chains:
            self._take_gentlest(demand, width * min(2 * demand.count, budget), most)

    def _take_gentlest(self, demand: DemandClass, wanted: int, most: int) -> None:
        """Adds the nodes that cost the least work, which may not be those with fewest victims."""
        bounds, victims, priced = demand.lower_bounds, self._victims, []
        for found in bounds.cheapest(spotted=True, visits=_MOST_PRICED, most_victims=most):
            usable = (p for p in bounds.movable(found.node, spotted=True) if self._is_usable(p))
            pods: list[Pod] = []
            for pod in sorted(usable, key=victims.lost_work):
                pods.append(pod)
                if (bound := bounds.on(found.node, pods)) and self._affordable(demand, bound):
                    priced.append((victims.lost_work(*pods), bound.victims, found.node, pods))
                    break
        # The fewest victims for a node with no more work lost may be all that the budget pays for.
        frugal = sorted(priced, key=lambda each: (each[1], each[0], each[2]))
        for _, _, node, pods in (*sorted(priced)[:wanted], *frugal[:wanted]):
            self._add(pods)
            taken = [pod for pod in self._placement.pods_on(node) if pod.key in self.pods]
            if bound := bounds.on(node, taken):
                demand.nodes[node] = bound

    def _take_domains(self, demand: DemandClass, width: int, most: float, *, chains: bool) -> None:
        """Takes whole domains, since the cheapest nodes may each be in another and fit no job."""
        bounds, need = demand.lower_bounds, demand.lower_bounds.need
        domains = self._placement.domains(need.together)
        fit_now = domains.totals(bounds.slots)
        inside: defaultdict[int, list[NodeBound]] = defaultdict(list)
        for found in bounds.cheapest(spotted=not chains, visits=len(need.nodes), most_victims=most):
            if self._affordable(demand, found):
                inside[int(domains.ids[found.node])].append(found)

        def price(nodes: list[NodeBound]) -> float:
            lacking = need.count - int(fit_now[nodes[0].node]) % need.count
            prices = [each.price for each in nodes for _ in range(each.pods)]
            return sum(prices[:lacking]) if len(prices) >= lacking else math.inf

        budget = self._victims.budgets.left()
        jobs = min(demand.count // need.count, budget)
        for nodes in sorted(inside.values(), key=price)[: width * (jobs + _SPARE_DOMAINS)]:
            if price(nodes) > budget:
                break
            for each in nodes[: demand.count + _SPARE_NODES]:
                if taken := self._take_node(bounds, each.node, chains=chains):
                    demand.nodes[taken.node] = taken

    def take_helpers(self, *, for_all: bool = False) -> None:
        """Adds the pods whose moving would give a spot to victims that have none.

        `for_all` is for victims that each have one, but may all need the same.
        """
        victims = self._victims
        stuck = (pod for pod in self.pods.values() if for_all or not self._has_spot(pod))
        classes = Counter(victims.replacement_class(pod, improving=False) for pod in stuck)
        for replacement_class, count in classes.most_common(_MOST_HELPED):
            if isinstance(replacement_class, ReplacementClass):
                lower_bounds = EvictionLowerBounds(
                    victims,
                    self._capacity,
                    Need(replacement_class.requests, replacement_class.nodes),
                    1,
                )
                wanted = _HELPERS_A_VICTIM * min(count, _MOST_HELPED)
                for node_bound in lower_bounds.cheapest(
                    spotted=True, visits=_VISITS_A_NODE * wanted
                ):
                    wanted -= bool(self._take_node(lower_bounds, node_bound.node, chains=False))
                    if not wanted:
                        break

    def _take_node(
        self, lower_bounds: EvictionLowerBounds, node: int, *, chains: bool
    ) -> NodeBound | None:
        """Adds the node's most helpful victims, if they could make the room."""
        usable, node_bound = list[Pod](), None
        for pod in lower_bounds.movable(node, spotted=not chains):
            if node_bound and len(usable) >= 2 * node_bound.victims + _SPARE_VICTIMS:
                break
            if self._is_usable(pod, chains=chains):
                usable.append(pod)
                node_bound = lower_bounds.on(node, usable)
        if node_bound:
            self._add(usable)
        return node_bound

    def _is_usable(self, pod: Pod, *, chains: bool = False) -> bool:
        if self._victims.over_budget(pod):
            return False
        found = self._victims.replacement_class(pod, improving=False)
        return isinstance(found, ReplacementClass) and (chains or self._has_spot(pod))

    def _has_spot(self, pod: Pod) -> bool:
        replacement_class = self._victims.replacement_class(pod, improving=False)
        if not isinstance(replacement_class, ReplacementClass):
            return False
        spots = replacement_class.nodes & self._capacity.fits(replacement_class.requests)
        return int(spots.sum()) > int(spots[self._placement.index[pod.node]])

    def _affordable(self, demand: DemandClass, node_bound: NodeBound) -> bool:
        budgets = self._victims.budgets
        charges = budgets.charged_for("", self._placement.nodes[node_bound.node].name)
        within_cap = demand.most_victims is None or node_bound.price <= demand.most_victims
        return within_cap and node_bound.victims <= min(map(budgets.left, charges))

    def _add(self, pods: Iterable[Pod]) -> None:
        self.pods |= {pod.key: pod for pod in pods if not self._victims.refusal(pod)}
