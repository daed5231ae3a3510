"""The fewest victims that could make room for a need on each node, wherever they would go.

It ranks the candidates, so that the model's size follows the budget and not the cluster.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from rebalance.goals.findings import Need
from rebalance.model.base import PODS, Resources
from rebalance.model.pods import Pod
from rebalance.placement.cutoff import check_cutoff
from rebalance.placement.usage import TOO_LARGE
from rebalance.solver.bounds.largest_pods import Floats, LargestPods
from rebalance.solver.capacity import Capacity, amount, needs
from rebalance.solver.victims import Victims

_FINAL = 2  # steps to a node's price
_MOST_PODS_A_NODE = 16  # more than this are found in later rounds


class NodeBound(NamedTuple):
    price: float  # evictions for each pod that would fit, at best
    node: int
    pods: int  # how many more could fit
    victims: int  # for the first of them


class EvictionLowerBounds:
    """Unless `relaxed`, it leaves out victims that are not worth trying, and so bounds no plan."""

    def __init__(
        self,
        victims: Victims,
        capacity: Capacity,
        need: Need,
        wanted: int,
        *,
        relaxed: bool = False,
    ) -> None:
        self._relaxed = relaxed
        self._capacity = capacity
        self._victims = victims
        self._placement = placement = victims.placement
        self.need = need
        self._counts_one_resource = relaxed and is_single_resource(need)
        asked = need.requests if self._counts_one_resource else {**need.requests, PODS: 1}
        self._asked = {name: min(each, TOO_LARGE) for name, each in asked.items()}
        self.free = {name: capacity.free(name) for name in self._asked}
        most = np.minimum.reduce([capacity.total(n) // a for n, a in self._asked.items()])
        # A victim as large as the need is worth a chain if it can use nodes that the need cannot.
        self._prunes_large = not (most > 0)[~need.nodes & placement.in_service].any()
        slots = np.minimum.reduce([self.free[name] // a for name, a in self._asked.items()])
        self.slots = np.where(need.nodes, slots.clip(0), 0)
        most = np.where(need.nodes, np.minimum(most, 1) if need.alone else most, 0)
        self.slots = np.minimum(self.slots, most)
        most = np.where(victims.simulation.closed_nodes, self.slots, most)
        self._all = np.minimum(most - self.slots, wanted)
        self._more = np.minimum(self._all, _MOST_PODS_A_NODE)
        self._helpful = cache(self._find_helpful)
        self._is_worth_moving = cache(self._judge_size)
        self._first, self._guess = self._guess_prices()

    @property
    def fits_no_node(self) -> bool:
        return not (self._more.any() or self.slots.any())

    def likeliest_nodes(self, most_victims: float = math.inf) -> list[int]:
        """The nodes by their price if every pod could move. Those that arrivals block are last."""
        nodes = np.flatnonzero((self._first <= most_victims) & (self._more > 0))
        return [*nodes[np.argsort(self._guess[nodes], kind="stable")].tolist()]

    def cheapest(
        self, *, spotted: bool, visits: int, most_victims: float = math.inf
    ) -> Iterator[NodeBound]:
        """Yields nodes by price. With `spotted`, only victims that fit elsewhere now count.

        A node's price is raised in steps, each dearer to work out: the guess, the price if no pod
        were protected, and the price. After `visits` nodes the rest are given at the guess.
        """
        guesses = self._guess.tolist()
        queue: list[tuple[float, bool, int, int, NodeBound | None]] = [  # sorted, and so a heap
            (guesses[node], False, node, 0, None)
            for node in self.likeliest_nodes(most_victims)
            if guesses[node] < math.inf
        ]
        while queue:
            price, _, node, step, found = heapq.heappop(queue)
            if step == _FINAL and found:
                yield found
            elif not step and (visits := visits - 1) < 0:
                if not spotted:
                    yield NodeBound(price, node, int(self._more[node]), int(self._first[node]))
            else:
                if found:
                    found, outage = self._priced(found, spotted=spotted)
                else:
                    found, outage = self.on(node, self.helpful(node, spotted=spotted)), False
                if found and found.victims <= most_victims:
                    heapq.heappush(queue, (found.price, outage, node, step + 1, found))

    def _priced(self, best: NodeBound, *, spotted: bool) -> tuple[NodeBound | None, bool]:
        """The node's price, and whether that needs an only replica. `best` heeds no protection.

        If a few pods that may go are enough for `best`, the protections of the rest do not matter.
        """
        movable = self.movable(best.node, spotted=spotted)
        pods = list(islice(movable, best.victims * best.pods + 1))
        if self.on(best.node, pods) == best and not self._takes_only_replica(best, pods):
            return best, False
        pods += movable
        found = self.on(best.node, pods)
        return found, found is not None and self._takes_only_replica(found, pods)

    def _takes_only_replica(self, found: NodeBound, pods: list[Pod]) -> bool:
        others = [pod for pod in pods if not self._victims.harm(pod)[1]]
        if len(others) == len(pods):
            return False
        without = self.on(found.node, others)
        return without is None or without.price > found.price

    def movable(self, node: int, *, spotted: bool) -> Iterator[Pod]:
        """The pods on the node that may go and whose going would help, the most helpful first.

        Protections are dear to judge, so a pod's are judged only as its turn comes.
        """
        victims, lacking = self._victims, self.lacking(node, 1)
        pods = self.helpful(node, spotted=spotted)
        shares = {size: share(size, lacking) for size in set(map(needs, pods))}
        by_share = defaultdict[float, list[Pod]](list)
        for pod in pods:
            if self._relaxed or pod.key not in victims.ruled_out:
                by_share[shares[needs(pod)]].append(pod)
        for each in sorted(by_share, reverse=True):
            allowed = (pod for pod in by_share[each] if not victims.protection(pod))
            yield from sorted(allowed, key=lambda pod: (victims.harm(pod), pod.key))

    def helpful(self, node: int, *, spotted: bool) -> list[Pod]:
        """The pods on the node whose going would help, whether or not they may go."""
        return self._helpful(node, spotted)

    def _find_helpful(self, node: int, spotted: bool) -> list[Pod]:
        lacking = self.lacking(node, int(self._more[node]))
        sizes = [(pod, needs(pod)) for pod in self._placement.pods_on(node)]
        helpful = {
            size
            for size in {size for _, size in sizes}
            if self._is_worth_moving(size, spotted) and any(amount(size, name) for name in lacking)
        }
        return [pod for pod, size in sizes if size in helpful]

    def on(self, node: int, pods: list[Pod]) -> NodeBound | None:
        sizes = [needs(pod) for pod in pods]
        costs = []
        for count in range(1, int(self._more[node]) + 1):
            if (fewest := _fewest(sizes, self.lacking(node, count))) is None:
                break
            costs.append(fewest)
        if not costs:
            return None
        return NodeBound(min(c / n for n, c in enumerate(costs, 1)), node, len(costs), costs[0])

    def uncapped(self, found: NodeBound) -> NodeBound:
        """A node is priced for only so many pods. Any more are taken to cost nothing further."""
        most = int(self._all[found.node])
        if found.pods < _MOST_PODS_A_NODE or found.pods == most:
            return found
        return found._replace(price=found.price * found.pods / most, pods=most)

    @property
    def is_capped(self) -> bool:
        return bool((self._all > self._more).any())

    def lacking(self, node: int, more: int) -> dict[str, int]:
        """What the node lacks for so many more pods than fit now."""
        check_cutoff()
        pods = int(self.slots[node]) + more
        short = {name: pods * a - int(self.free[name][node]) for name, a in self._asked.items()}
        return {name: missing for name, missing in short.items() if missing > 0}

    def _judge_size(self, size: Resources, spotted: bool) -> bool:
        asked = self.need.requests
        if self._relaxed:
            # Such a pod takes just as many slots where it lands as it frees.
            return not (
                self._counts_one_resource and all(size.get(n, 0) % asked[n] == 0 for n in asked)
            )
        # Making room for one that is as large as the need is the same problem over again.
        names = [name for name in asked if "/" in name] or asked
        as_large = self._prunes_large and all(size.get(n, 0) >= asked[n] for n in names)
        return not (spotted or as_large) or bool(self._capacity.fits(size).any())

    def _guess_prices(self) -> tuple[Floats, Floats]:
        """The victims for the first pod, and the price, if each resource alone decided."""
        largest = self._placement.shared(LargestPods)
        first = best = np.full(len(self._more), math.inf)
        for count in range(1, int(self._more.max(initial=0)) + 1):
            victims = np.where(self._more >= count, 0, math.inf)
            for name, asked in self._asked.items():
                lacking = (self.slots + count) * float(asked) - self.free[name]
                if (lacking[self._more >= count] > 0).any():
                    victims = np.maximum(victims, largest.fewest(name, lacking))
            first, best = victims if count == 1 else first, np.minimum(best, victims / count)
        return first, best


def is_single_resource(need: Need) -> bool:
    """Whether the need fits on any node, as many times as one resource there allows."""
    return len(need.requests) == 1 and bool(need.nodes.all()) and not need.alone


def share(amounts: Resources, lacking: Mapping[str, int]) -> float:
    """How much of what is lacking the amounts cover, with 1 for each resource in full."""
    return sum(min(1, amount(amounts, name) / missing) for name, missing in lacking.items())


def _fewest(sizes: list[Resources], lacking: Mapping[str, int]) -> int | None:
    """A lower bound on victims: the pods that must go, then the largest for each resource."""
    surplus = {n: sum(amount(s, n) for s in sizes) - missing for n, missing in lacking.items()}
    if min(surplus.values(), default=0) < 0:
        return None
    optional = [s for s in sizes if all(amount(s, name) <= surplus[name] for name in surplus)]
    others = 0
    for name, left_over in surplus.items():
        amounts = sorted((amount(size, name) for size in optional), reverse=True)
        missing = sum(amounts) - left_over
        others = max(others, sum(freed < missing for freed in accumulate(amounts, initial=0)))
    return len(sizes) - len(optional) + others
