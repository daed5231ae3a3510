"""Why no room is made for a waiting pod or a slot."""

from collections.abc import Hashable, Iterable
from itertools import islice

from rebalance.goals.findings import Need, RoomWanted
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.model.values.quantities import format_amount
from rebalance.solver.bounds.eviction_lower_bounds import EvictionLowerBounds, NodeBound
from rebalance.solver.capacity import Capacity, amount, needs
from rebalance.solver.victims import Victims

_VISITS = 200
_NODES_EXAMINED = 5
_MOST_EXAMINED = 50  # kinds of finding; past that, a spent budget is reason enough


class RoomCauses:
    def __init__(self, victims: Victims, capacity: Capacity) -> None:
        self._capacity = capacity
        self._victims = victims
        self._placement = victims.placement
        self._causes: dict[Hashable, Blocker | None] = {}

    def of(self, room: RoomWanted) -> Blocker | None:
        key = room.kind
        if key not in self._causes:
            self._causes[key] = self._cause(room)
        return self._causes[key]

    def _cause(self, room: RoomWanted) -> Blocker | None:
        budgets = self._victims.budgets
        if name := self._capacity.scarce_resource(room.needs):
            free = format_amount(name, int(self._capacity.free_in_all(name)))
            return blocker(Code.SHORT_OF_CAPACITY, "", f"the cluster has {free} {name} free")
        if not budgets.left() and len(self._causes) > _MOST_EXAMINED:
            return budgets.refusal("", budgets.charged_for("", ""))
        plan: list[tuple[EvictionLowerBounds, NodeBound]] = []
        for need in room.needs:
            lower_bounds = EvictionLowerBounds(self._victims, self._capacity, need, need.count)
            if lower_bounds.fits_no_node:
                message = "no node that it may use is that large"
                if (need.nodes & self._victims.simulation.closed_nodes).any():
                    message += ", but for any that are not Ready, are sick or are being removed"
                return blocker(Code.SHORT_OF_CAPACITY, "", message)
            lacking = need.count - (int(lower_bounds.slots.sum()) if room.pods else 0)
            for node_bound in lower_bounds.cheapest(spotted=False, visits=_VISITS):
                if lacking <= 0:
                    break
                plan.append((lower_bounds, node_bound))
                lacking -= node_bound.pods
            if lacking > 0:
                return self._stuck_pod(lower_bounds, need)
        return self._too_dear(room, plan) or self._without_spot(plan)

    def _too_dear(
        self, room: RoomWanted, plan: list[tuple[EvictionLowerBounds, NodeBound]]
    ) -> Blocker | None:
        pods = list[Pod]()
        for lower_bounds, node_bound in plan:
            if room.most_victims is not None and node_bound.price > room.most_victims:
                message = f"one more takes {node_bound.victims} evictions or more"
                return blocker(Code.TOO_COSTLY, "", message)
            pods += lower_bounds.movable(node_bound.node, spotted=False)[: node_bound.victims]
        return self._victims.over_budget(*pods)

    def _without_spot(self, plan: list[tuple[EvictionLowerBounds, NodeBound]]) -> Blocker | None:
        for lower_bounds, node_bound in plan:
            pods = lower_bounds.movable(node_bound.node, spotted=False)
            if cause := in_the_way(self._victims, node_bound.node, pods):
                return cause
        return None

    def _stuck_pod(self, lower_bounds: EvictionLowerBounds, need: Need) -> Blocker | None:
        """A pod that must stay, on one of the nodes that come nearest to having the room."""
        nodes = lower_bounds.likeliest_nodes()[: need.count + _NODES_EXAMINED]
        stuck = (n for n in nodes if not lower_bounds.on(n, lower_bounds.movable(n, spotted=False)))
        causes = []
        for node in islice(stuck, _NODES_EXAMINED):
            lacking = lower_bounds.lacking(node, 1)
            pods = sorted(
                self._placement.pods_on(node),
                key=lambda pod: -sum(amount(needs(pod), n) / lacking[n] for n in lacking),
            )
            causes += filter(None, [in_the_way(self._victims, node, pods)])
        # A job that Kueue could place anew is named first, since moving it lifts no protection.
        requeueable = (each for each in causes if each.code == Code.TOPOLOGY_PINNED)
        return next(requeueable, causes[0] if causes else None)


def in_the_way(victims: Victims, node: int, pods: Iterable[Pod]) -> Blocker | None:
    """The first of these pods that cannot leave the node, as the culprit of a blocker."""
    for pod in (each for each in pods if not (each.own and victims.placement.own_pod)):
        if obstacle := victims.obstacle(pod, improving=False):
            return obstacle.replace(culprit=pod.title, node=victims.placement.nodes[node].name)
    return None
