"""Why no room is made for a waiting pod or a slot."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from rebalance.demand.room_verdicts import LACKS_ROOM, VerdictCode
from rebalance.demand.verdicts import joint_verdict
from rebalance.explanation.clearings import Clearing, Clearings
from rebalance.explanation.obstacles import adding
from rebalance.goals.findings import Need, RoomWanted
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.model.values.quantities import format_resources
from rebalance.model.values.wording import counted
from rebalance.solver.bounds.eviction_lower_bounds import EvictionLowerBounds
from rebalance.solver.capacity import Capacity
from rebalance.solver.victims import Victims

_MOST_EXAMINED = 50  # kinds of finding; past that, a spent budget is reason enough


class RoomCauses:
    def __init__(self, victims: Victims, capacity: Capacity) -> None:
        self._capacity = capacity
        self._victims = victims
        self._placement = victims.placement
        self._clearings = Clearings(victims)
        self._causes: dict[Hashable, Blocker | None] = {}

    def of(self, room: RoomWanted) -> Blocker | None:
        key = room.kind
        if key not in self._causes:
            self._causes[key] = self._cause(room)
        return self._causes[key]

    def _cause(self, room: RoomWanted) -> Blocker | None:
        budgets, simulation = self._victims.budgets, self._victims.simulation
        if name := self._capacity.scarce_resource(room.needs):
            free = format_resources({name: int(self._capacity.free_in_all(name))})
            is_later = len(simulation.earlier_moves) > len(simulation.history.made)
            when = "after this plan's fixes, " if is_later else ""
            return self._beyond_moves(room, f"{when}the cluster has {free} free")
        if not budgets.left() and len(self._causes) > _MOST_EXAMINED:
            return budgets.refusal("", budgets.charged_for("", ""))
        clearings = list[Clearing]()
        for need in _merged(room.needs):
            bounds = EvictionLowerBounds(self._victims, self._capacity, need, need.count)
            if bounds.fits_no_node:
                message = "no node that it may use is that large"
                if (need.nodes & simulation.closed_nodes).any():
                    message += ", but for any that are not Ready, are sick or are being removed"
                elif not room.pods and self._is_large_elsewhere(need):
                    remedy = "let such pods use the large nodes, with a toleration or a selector"
                    return blocker(Code.HELD_BY_CONSTRAINT, "", message, remedy)
                return self._beyond_moves(room, message)
            if (lacking := need.count - (int(bounds.slots.sum()) if room.pods else 0)) > 0:
                found = self._clearings.cheapest(bounds, lacking)
                if isinstance(found, Blocker):
                    return found
                clearings += found
        return self._protected(clearings) or self._too_dear(room, clearings)

    def _is_large_elsewhere(self, need: Need) -> bool:
        placement = self._placement
        return bool((placement.large_enough(need.requests) & placement.in_service).any())

    def _beyond_moves(self, room: RoomWanted, shortage: str) -> Blocker:
        """A pod that a taint or a rule keeps from the large nodes lacks no capacity."""
        if room.pods:
            found = joint_verdict(self._victims.simulation.scheduler, room.pods)
            if found.code not in (*LACKS_ROOM, VerdictCode.FITS):
                return blocker(Code.HELD_BY_CONSTRAINT, "", found.message, found.remedy)
        return blocker(Code.SHORT_OF_CAPACITY, "", shortage)

    def _protected(self, clearings: Sequence[Clearing]) -> Blocker | None:
        """The hardest obstacle in these clearings, since all of them would have to be lifted."""
        found = [(obstacle, each.node) for each in clearings for obstacle in each.obstacles]
        if not found:
            return None
        worst, node = max(found, key=lambda pair: pair[0].harm)
        cause = worst.blocker.replace(
            culprit=worst.pod.title, node=self._placement.nodes[node].name
        )
        keys = frozenset[str]().union(*(obstacle.gentlest for obstacle, _ in found))
        if not worst.gentlest or keys == worst.gentlest:
            return cause
        others = counted(len(found) - 1, "more protected pod is", "more protected pods are")
        return cause.replace(cause=f"{cause.cause}; {others} too", remedy=adding(keys))

    def _too_dear(self, room: RoomWanted, clearings: Sequence[Clearing]) -> Blocker | None:
        for each in clearings:
            if room.most_victims is not None and len(each.pods) > room.most_victims * each.room:
                message = f"one more takes {len(each.pods)} evictions"
                return blocker(Code.TOO_COSTLY, "", message)
        return self._victims.over_budget(*(pod for each in clearings for pod in each.pods))


def _merged(needs: Iterable[Need]) -> list[Need]:
    """A gang's pods often differ only in a label, and would each be given the same node."""
    alike: dict[Hashable, list[Need]] = {}
    for need in needs:
        alike.setdefault(need.key, []).append(need)
    return [replace(each[0], count=sum(need.count for need in each)) for each in alike.values()]


def in_the_way(victims: Victims, node: int, pods: Iterable[Pod]) -> Blocker | None:
    """The first of these pods that cannot leave the node, as the culprit of a blocker."""
    for pod in (each for each in pods if not (each.own and victims.placement.own_pod)):
        if obstacle := victims.obstacle(pod, improving=False):
            return obstacle.replace(culprit=pod.title, node=victims.placement.nodes[node].name)
    return None
