"""Prunes the search for room to the nodes and victims that a plan within the budget could use."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from frozendict import frozendict

from rebalance.goals.findings import Need
from rebalance.model.pods import Pod
from rebalance.solver.rooms.clearings import Clearing, Clearings
from rebalance.solver.spare import Spare
from rebalance.solver.victims import Lane, Victims

_SPARE_NODES = 6  # beyond twice what the budget could clear
_SPARE_VICTIMS = 6  # on one node, beyond twice the fewest
_VISITS_A_NODE = 10  # nodes looked at for each that is wanted
_WANTS_A_NODE = 2
_HELPERS_A_VICTIM = 3
_MOST_HELPED = 20


@dataclass(eq=False)
class Want:
    """One need, however many findings have it."""

    clearings: Clearings
    count: int
    most_victims: int | None
    nodes: dict[int, Clearing] = field(default_factory=dict)  # the candidates


class RoomCandidates:
    def __init__(self, victims: Victims, spare: Spare) -> None:
        self._spare = spare
        self._victims = victims
        self._placement = victims.placement
        self._wanted_by: Counter[int] = Counter()
        self.pods: dict[str, Pod] = {}

    def take_everything(self, wants: Iterable[Want]) -> None:
        nodes = range(len(self._placement.nodes))
        for node in nodes:
            self._add(self._placement.pods_on(node))
        for want in wants:
            for node in nodes:
                pods = [pod for pod in self._placement.pods_on(node) if pod.key in self.pods]
                if (clearing := want.clearings.on(node, pods)) and self._affordable(want, clearing):
                    want.nodes[node] = clearing

    def take_cheapest(self, want: Want, width: int, *, chains: bool) -> None:
        budget = self._victims.ledger.left()
        room = width * (2 * min(want.count, budget) + min(want.count, _SPARE_NODES))
        evictions = width * (2 * budget + _SPARE_NODES)
        visits = _VISITS_A_NODE * (room + _SPARE_NODES)
        most = min(budget, self._victims.ledger.per_node)
        for clearing in want.clearings.cheapest(
            spotted=not chains, visits=visits, most_victims=most
        ):
            if room <= 0 or evictions <= 0 or clearing.price > (want.most_victims or most):
                break
            if self._wanted_by[clearing.node] >= _WANTS_A_NODE:
                continue
            if not self._affordable(want, clearing):
                continue
            if found := self._take_node(want.clearings, clearing.node, chains=chains):
                want.nodes[found.node] = found
                self._wanted_by[found.node] += 1
                room, evictions = room - 1, evictions - found.victims

    def take_helpers(self) -> None:
        """For victims that have no spot, the pods whose moving would give them one."""
        victims = self._victims
        stuck = (pod for pod in self.pods.values() if not self._has_spot(pod))
        lanes = Counter(victims.lane(pod, improving=False) for pod in stuck)
        for lane, count in lanes.most_common(_MOST_HELPED):
            if isinstance(lane, Lane):
                clearings = Clearings(victims, self._spare, Need(lane.requests, lane.nodes), 1)
                wanted = _HELPERS_A_VICTIM * min(count, _MOST_HELPED)
                for clearing in clearings.cheapest(spotted=True, visits=_VISITS_A_NODE * wanted):
                    wanted -= bool(self._take_node(clearings, clearing.node, chains=False))
                    if not wanted:
                        break

    def _take_node(self, clearings: Clearings, node: int, *, chains: bool) -> Clearing | None:
        """Adds the node's most helpful victims, if they could make the room."""
        victims, usable = self._victims, list[Pod]()
        clearing = None
        for pod in clearings.movable(node, spotted=not chains):
            if clearing and len(usable) >= 2 * clearing.victims + _SPARE_VICTIMS:
                break
            if victims.over_budget(pod) or not isinstance(victims.lane(pod, improving=False), Lane):
                continue
            if chains or self._has_spot(pod):
                usable.append(pod)
                clearing = clearings.on(node, usable)
        if clearing:
            self._add(usable)
        return clearing

    def _has_spot(self, pod: Pod) -> bool:
        lane = self._victims.lane(pod, improving=False)
        if not isinstance(lane, Lane):
            return False
        spots = lane.nodes & self._spare.fits(lane.requests)
        return int(spots.sum()) > int(spots[self._placement.index[pod.node]])

    def _affordable(self, want: Want, clearing: Clearing) -> bool:
        ledger = self._victims.ledger
        accounts = ledger.accounts("", self._placement.nodes[clearing.node].name)
        within_cap = want.most_victims is None or clearing.price <= want.most_victims
        return within_cap and clearing.victims <= min(map(ledger.left, accounts))

    def _add(self, pods: Iterable[Pod]) -> None:
        self.pods |= {pod.key: pod for pod in pods if not self._victims.refusal(pod)}


def least_of(needs: Sequence[Need]) -> Need:
    """A need that fits wherever any of these does."""
    shared = set.intersection(*(set(need.requests) for need in needs))
    amounts = {name: min(need.requests[name] for need in needs) for name in sorted(shared)}
    return Need(frozendict(amounts), np.logical_or.reduce([need.nodes for need in needs]))
