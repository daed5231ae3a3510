"""Why no room is made for a waiting pod or a slot."""

from collections import Counter
from collections.abc import Hashable
from itertools import islice

import numpy as np

from rebalance.goals.findings import Need, Room
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.quantities import format_amount
from rebalance.model.requests import requests
from rebalance.protection.budgets import Account
from rebalance.solver.formulation import about, unproven
from rebalance.solver.rooms.clearings import Clearing, Clearings
from rebalance.solver.spare import Spare, amount
from rebalance.solver.victims import Victims

_VISITS = 200
_NODES_EXAMINED = 5
_MOST_EXAMINED = 50  # kinds of finding; past that, a spent budget is reason enough


class RoomBlockers:
    def __init__(self, victims: Victims, spare: Spare) -> None:
        self._spare = spare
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
                self._free[name] = np.maximum(self._placement.free(name), 0).sum(dtype=float)
            if total > self._free[name]:
                free = format_amount(name, int(self._free[name]))
                return blocker(Code.SHORT_OF_CAPACITY, "", f"the cluster has {free} {name} free")
        return None

    def why_not(self, room: Room) -> Blocker:
        key = room.kind
        if key not in self._causes:
            self._causes[key] = self.shortfall(room) or self._cause(room)
        cause = self._causes[key]
        return about(room, cause, named=False) if cause else unproven(room)

    def _cause(self, room: Room) -> Blocker | None:
        ledger = self._victims.ledger
        if not ledger.left() and len(self._causes) > _MOST_EXAMINED:
            return ledger.refusal("", ledger.accounts("", ""))
        plan: list[tuple[Clearings, Clearing]] = []
        for need in room.needs:
            clearings = Clearings(self._victims, self._spare, need, need.count)
            if clearings.fits_no_node:
                message = "no node that it may use is that large"
                if (need.nodes & self._victims.simulation.closed_nodes).any():
                    message += ", but for any that are not Ready or are being removed"
                return blocker(Code.SHORT_OF_CAPACITY, "", message)
            lacking = need.count - (int(clearings.slots.sum()) if room.pods else 0)
            for clearing in clearings.cheapest(spotted=False, visits=_VISITS):
                if lacking <= 0:
                    break
                plan.append((clearings, clearing))
                lacking -= clearing.pods
            if lacking > 0:
                return self._in_the_way(clearings, need)
        return self._too_dear(room, plan) or self._without_spot(plan)

    def _too_dear(self, room: Room, plan: list[tuple[Clearings, Clearing]]) -> Blocker | None:
        victims, charges = self._victims, list[Account]()
        for clearings, clearing in plan:
            if room.most_victims is not None and clearing.price > room.most_victims:
                message = f"one more takes {clearing.victims} evictions or more"
                return blocker(Code.TOO_COSTLY, "", message)
            for pod in clearings.movable(clearing.node, spotted=False)[: clearing.victims]:
                charges += victims.simulation.charges(victims.ledger, pod)
        return victims.ledger.refusal("", charges)

    def _without_spot(self, plan: list[tuple[Clearings, Clearing]]) -> Blocker | None:
        for clearings, clearing in plan:
            for pod in clearings.movable(clearing.node, spotted=False):
                if obstacle := self._victims.obstacle(pod, improving=False):
                    return self._on_node(clearing.node, obstacle)
        return None

    def _in_the_way(self, clearings: Clearings, need: Need) -> Blocker | None:
        """A pod that must stay, on one of the nodes that come nearest to having the room."""
        nodes = clearings.likeliest_nodes()[: need.count + _NODES_EXAMINED]
        stuck = (n for n in nodes if not clearings.on(n, clearings.movable(n, spotted=False)))
        for node in islice(stuck, _NODES_EXAMINED):
            lacking = clearings.lacking(node, 1)
            for pod in sorted(
                self._placement.pods_on(node),
                key=lambda pod: -sum(amount(requests(pod), n) / lacking[n] for n in lacking),
            ):
                if obstacle := self._victims.obstacle(pod, improving=False):
                    return self._on_node(node, obstacle)
        return None

    def _on_node(self, node: int, obstacle: Blocker) -> Blocker:
        name = self._placement.nodes[node].name
        message = f"{obstacle.subject} is in the way on {name}: {obstacle.message}"
        return Blocker(obstacle.code, "", message, obstacle.remedy)
