"""The pods that would have to leave a node to make room there, with the least harm."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rebalance.controllers.owners import belongs_to_node
from rebalance.explanation.obstacles import Harm, Obstacle, Obstacles, total_harm
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.solver.bounds.eviction_lower_bounds import EvictionLowerBounds, share
from rebalance.solver.capacity import amount, needs
from rebalance.solver.victims import Victims

_VISITS = 200
_OTHER_NODES = 20  # that are examined beyond those that the need takes


class Clearing(NamedTuple):
    """Each of its pods has a spot on another node, though not always all together."""

    node: int
    pods: tuple[Pod, ...]
    obstacles: tuple[Obstacle, ...]
    room: int  # the most pods of the need that could fit there

    @property
    def price(self) -> tuple[Harm, int]:
        return total_harm(self.obstacles), len(self.pods)


class Clearings:
    def __init__(self, victims: Victims) -> None:
        self._victims, self._placement = victims, victims.placement
        self._obstacles = Obstacles(victims.simulation, victims.evaluator.goal)

    def cheapest(self, bounds: EvictionLowerBounds, lacking: int) -> list[Clearing] | Blocker:
        """Clearings with room for so many more pods, or else why there are too few."""
        found, stuck = list[Clearing](), list[Blocker]()
        for node in self._nodes(bounds, lacking):
            clearing = self._of(bounds, node)
            if isinstance(clearing, Clearing):
                found.append(clearing)
            elif clearing:
                stuck.append(clearing)
            if sum(each.room for each in found if not each.obstacles) >= lacking:
                break
        chosen = []
        for clearing in sorted(found, key=lambda each: each.price):
            chosen.append(clearing)
            if (lacking := lacking - clearing.room) <= 0:
                return chosen
        message = "no move would help, as the pods in its way are as large or belong to their nodes"
        return stuck[0] if stuck else blocker(Code.NO_SPOT, "", message, "add nodes")

    def _nodes(self, bounds: EvictionLowerBounds, lacking: int) -> Iterator[int]:
        """First the nodes that need no protection lifted, and then those with the fewest pods."""
        free = (each.node for each in bounds.cheapest(spotted=True, visits=_VISITS))
        likeliest = bounds.likeliest_nodes()[: _VISITS + lacking]
        others = (node for node in likeliest if bounds.on(node, self._candidates(bounds, node)))
        seen = set[int]()
        for nodes in (free, others):
            most = len(seen) + lacking + _OTHER_NODES
            for node in (each for each in nodes if each not in seen):
                seen.add(node)
                yield node
                if len(seen) == most:
                    break

    def _candidates(self, bounds: EvictionLowerBounds, node: int) -> list[Pod]:
        is_counted_free = self._placement.own_pod is not None
        pods = bounds.helpful(node, spotted=False)
        return [pod for pod in pods if not (belongs_to_node(pod) or (pod.own and is_counted_free))]

    def _of(self, bounds: EvictionLowerBounds, node: int) -> Clearing | Blocker | None:
        lacking = bounds.lacking(node, 1)
        pods = sorted(self._candidates(bounds, node), key=lambda pod: -share(needs(pod), lacking))
        placed, stuck = list[Pod](), list[Blocker]()
        for pod in sorted(pods, key=self._harm):
            if why := self._without_spot(pod):
                stuck.append(why.replace(culprit=pod.title, node=self._placement.nodes[node].name))
                continue
            placed.append(pod)
            if _covers(placed, lacking):
                break
        else:
            return next(iter(stuck), None)
        for pod in reversed(placed.copy()):
            if _covers(fewer := [each for each in placed if each is not pod], lacking):
                placed = fewer
        obstacles = tuple(filter(None, map(self._obstacle, placed)))
        harm = max(map(self._harm, placed), default=Harm())
        most = bounds.on(node, [pod for pod in pods if self._harm(pod) <= harm])
        return Clearing(node, tuple(placed), obstacles, most.pods if most else 1)

    def _obstacle(self, pod: Pod) -> Obstacle | None:
        refused = self._victims.protection(pod)
        return self._obstacles.of(pod, refused) if refused else None

    def _harm(self, pod: Pod) -> Harm:
        obstacle = self._obstacle(pod)
        return obstacle.harm if obstacle else Harm()

    def _without_spot(self, pod: Pod) -> Blocker | None:
        if (protection := self._victims.protection(pod)) is None:
            return self._victims.obstacle(pod, improving=False)
        is_pinned = protection.code == Code.TOPOLOGY_PINNED  # Kueue would lift its node selector
        return None if is_pinned else lack_of_spot(self._victims, pod)


def lack_of_spot(victims: Victims, pod: Pod) -> Blocker | None:
    """It also answers for a pod that may not move. If nothing would replace it, it stands in."""
    simulation = victims.simulation
    made = simulation.replacements.of(pod)
    if not (isinstance(made, Blocker) or simulation.scheduler.unmodelled(made.pod)):
        return victims.lack_of_spot(pod, improving=False)
    nodes = simulation.scheduler.open_to(pod) & ~simulation.mask([pod.node])
    if simulation.placement.slots(needs(pod))[nodes].any():
        return None
    message = "no node that it may move to has room for its replacement"
    return blocker(Code.NO_SPOT, pod.key, message)


def _covers(pods: Sequence[Pod], lacking: Mapping[str, int]) -> bool:
    return all(sum(amount(needs(p), name) for p in pods) >= n for name, n in lacking.items())
