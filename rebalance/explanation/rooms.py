"""Why no room is made for a waiting pod or a slot."""

from collections import Counter
from collections.abc import Hashable
from itertools import islice

import numpy as np

from rebalance.demand.requeueing import requeueing
from rebalance.goals.findings import Need, Room
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.values.quantities import format_amount
from rebalance.protection.budgets import Budget
from rebalance.solver.bounds.eviction_lower_bounds import EvictionLowerBounds, NodeBound
from rebalance.solver.capacity import Capacity, amount, needs
from rebalance.solver.milp.formulation import about, unproven
from rebalance.solver.victims import Victims

_VISITS = 200
_NODES_EXAMINED = 5
_MOST_EXAMINED = 50  # kinds of finding; past that, a spent budget is reason enough


class RoomBlockers:
    def __init__(self, victims: Victims, capacity: Capacity) -> None:
        self._capacity = capacity
        self._victims = victims
        self._placement = victims.placement
        self._free: dict[str, float] = {}
        self._causes: dict[Hashable, Blocker | None] = {}

    def shortfall(self, room: Room) -> Blocker | None:
        """Moves free nothing in total, so what the cluster lacks as a whole no plan can give."""
        asked: Counter[str] = Counter()
        for need in room.needs:
            asked.update({name: each * need.count for name, each in need.requests.items()})
        for name, total in asked.items():
            if name not in self._free:
                self._free[name] = np.maximum(self._capacity.free(name), 0).sum(dtype=float)
            if total > self._free[name]:
                free = format_amount(name, int(self._free[name]))
                return blocker(Code.SHORT_OF_CAPACITY, "", f"the cluster has {free} {name} free")
        return None

    def why_not(self, room: Room) -> Blocker:
        key = room.kind
        if key not in self._causes:
            cause = self.shortfall(room) or self._cause(room)
            if room.pods and cause and self._placement.snapshot.kueue.workloads and _lasts(cause):
                cause = requeueing(self._victims.simulation.scheduler, room.pods) or cause
            self._causes[key] = cause
        cause = self._causes[key]
        return about(room, cause, named=False) if cause else unproven(room)

    def _cause(self, room: Room) -> Blocker | None:
        budgets = self._victims.budgets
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
                return self._in_the_way(lower_bounds, need)
        return self._too_dear(room, plan) or self._without_spot(plan)

    def _too_dear(
        self, room: Room, plan: list[tuple[EvictionLowerBounds, NodeBound]]
    ) -> Blocker | None:
        victims, charges = self._victims, list[Budget]()
        for lower_bounds, node_bound in plan:
            if room.most_victims is not None and node_bound.price > room.most_victims:
                message = f"one more takes {node_bound.victims} evictions or more"
                return blocker(Code.TOO_COSTLY, "", message)
            for pod in lower_bounds.movable(node_bound.node, spotted=False)[: node_bound.victims]:
                charges += victims.simulation.charges(victims.budgets, pod)
        return victims.budgets.refusal("", charges)

    def _without_spot(self, plan: list[tuple[EvictionLowerBounds, NodeBound]]) -> Blocker | None:
        for lower_bounds, node_bound in plan:
            for pod in lower_bounds.movable(node_bound.node, spotted=False):
                if obstacle := self._victims.obstacle(pod, improving=False):
                    return self._on_node(node_bound.node, obstacle)
        return None

    def _in_the_way(self, lower_bounds: EvictionLowerBounds, need: Need) -> Blocker | None:
        """A pod that must stay, on one of the nodes that come nearest to having the room."""
        nodes = lower_bounds.likeliest_nodes()[: need.count + _NODES_EXAMINED]
        stuck = (n for n in nodes if not lower_bounds.on(n, lower_bounds.movable(n, spotted=False)))
        for node in islice(stuck, _NODES_EXAMINED):
            lacking = lower_bounds.lacking(node, 1)
            for pod in sorted(
                self._placement.pods_on(node),
                key=lambda pod: -sum(amount(needs(pod), n) / lacking[n] for n in lacking),
            ):
                if obstacle := self._victims.obstacle(pod, improving=False):
                    return self._on_node(node, obstacle)
        return None

    def _on_node(self, node: int, obstacle: Blocker) -> Blocker:
        name = self._placement.nodes[node].name
        message = f"{obstacle.subject} is in the way on {name}: {obstacle.message}"
        return Blocker(obstacle.code, "", message, obstacle.remedy)


def _lasts(cause: Blocker) -> bool:
    """Whether neither a later run nor any other placement would get past it."""
    return not (cause.code.startswith("budget_") or cause.code == Code.SHORT_OF_CAPACITY)
