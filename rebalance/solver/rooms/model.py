"""The model of making room: which waiting pods or slots to serve, and on which nodes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np

from rebalance.goals.findings import Need, Room
from rebalance.model.base import PODS, Resources
from rebalance.model.blockers import Blocker
from rebalance.solver.assignment import Assignment
from rebalance.solver.formulation import Formulation, Price, Solved, affordable
from rebalance.solver.program import Program
from rebalance.solver.rooms.blockers import RoomBlockers
from rebalance.solver.rooms.candidates import RoomCandidates, Want, least_of
from rebalance.solver.rooms.clearings import Clearings
from rebalance.solver.rooms.fixes import Booking, group_into_fixes, size
from rebalance.solver.spare import Spare, amount
from rebalance.solver.victims import Victims

_UNPRUNED_NODES = 24
_UNPRUNED_PODS = 80
_UNPRUNED_PHASES = 3
_MOST_KINDS = 40  # of finding in one round; the others have later rounds
_KINDS_BOUNDED_APART = 3
_PLENTY = 40
_MANY_SLOTS = 1000


@dataclass(eq=False)
class _Kind:
    """Findings that ask for the same, in the order in which to serve them."""

    wants: dict[Want, int]
    rooms: list[Room]

    @property
    def times(self) -> int:
        return len(self.rooms) if self.rooms[0].pods else _MANY_SLOTS


class Rooms(Formulation[Room]):
    def __init__(self, victims: Victims, findings: Sequence[Room]) -> None:
        super().__init__(victims, findings)
        self.spare = Spare(self.placement, findings[0].keeps)
        self._blockers = RoomBlockers(victims, self.spare)
        alike: defaultdict[Hashable, list[Room]] = defaultdict(list)
        for room in findings:
            alike[room.kind].append(room)
        self._alike = {
            k: rooms for k, rooms in alike.items() if not self._blockers.shortfall(rooms[0])
        }

    def solve(
        self, cuts: Sequence[Collection[str]], deadline: float, *, wide: bool
    ) -> Solved | None:
        nodes = self.placement.nodes
        whole = (
            len(nodes) <= _UNPRUNED_NODES
            and sum(len(self.placement.pods_on(n)) for n in range(len(nodes))) <= _UNPRUNED_PODS
            and len(self._alike) <= _MOST_KINDS
        )
        candidates = RoomCandidates(self.victims, self.spare)
        kinds = self._choose_kinds(candidates, whole=whole, wide=wide)
        if not kinds:
            return Solved([], 0, 0 if whole else None)
        if wide and not whole:
            candidates.take_helpers()
        assignment = Assignment(
            self.victims,
            self.spare,
            self.victims.groups(list(candidates.pods.values()), improving=False),
            cuts,
            phases=min(self.budget, _UNPRUNED_PHASES if whole else 1 + wide),
        )
        contested = self.placement.nowhere()
        contested[[node for kind in kinds for want in kind.wants for node in want.nodes]] = True
        assignment.route(min(self.budget, _PLENTY), contested)
        served = self._add_demand(assignment, kinds)
        booked = self._add_bookings(assignment, served)
        solution = assignment.program.solve(deadline)
        if solution is None:
            return None
        spots = {
            want: [node for node, y in nodes.items() for _ in range(solution.values[y])]
            for want, nodes in booked.items()
        }
        bookings = [
            Booking(
                kind.rooms[min(turn, len(kind.rooms) - 1)],
                [spots[want].pop() for want, count in kind.wants.items() for _ in range(count)],
            )
            for kind, variable in served.items()
            for turn in range(solution.values[variable])
        ]
        proposals = group_into_fixes(self.placement, bookings, assignment.drafts(solution))
        partial = bool(proposals) and len(kinds) == _MOST_KINDS
        return Solved(proposals, solution.gain, solution.bound if whole else None, partial)

    def bound(self, evictions: int) -> int:
        rooms = [room for alike in self._alike.values() for room in alike]
        if not rooms or not evictions:
            return 0
        counts: Counter[Hashable] = Counter()
        needs = {need.key: need for room in rooms for need in room.needs}
        for room in rooms:
            for need in room.needs:
                counts[need.key] += need.count if room.pods else _MANY_SLOTS
        together = self._bound(least_of(list(needs.values())), counts.total(), rooms[0], evictions)
        if not 1 < len(needs) <= _KINDS_BOUNDED_APART:
            return together
        apart = sum(self._bound(needs[k], n, rooms[0], evictions) for k, n in counts.items())
        return min(together, apart)

    def why_not(self, finding: Room) -> Blocker:
        return self._blockers.why_not(finding)

    def sought(self) -> Iterator[str]:
        """The nodes that would be cheapest to clear for the waiting pods."""
        for rooms in islice(self._alike.values(), _MOST_KINDS):
            for need in rooms[0].needs if rooms[0].pods else ():
                count = min(self.budget, need.count * len(rooms))
                clearings = Clearings(self.victims, self.spare, need, count)
                for clearing in islice(clearings.cheapest(spotted=True, visits=10 * count), count):
                    yield self.placement.nodes[clearing.node].name

    def _bound(self, need: Need, count: int, room: Room, evictions: int) -> int:
        clearings = Clearings(self.victims, self.spare, need, count)
        fit_now = int(clearings.slots.sum())
        in_total = min(
            (
                int(np.maximum(self.placement.free(name), 0).sum(dtype=float) // asked)
                for name, asked in need.requests.items()
            ),
            default=count,
        )
        prices = [Price(0, fit_now)] if room.pods else []
        spent = units = 0.0
        ledger = self.victims.ledger
        most = min(evictions, ledger.per_node)
        for clearing in clearings.cheapest(
            spotted=False, visits=20 * evictions + 200, most_victims=most
        ):
            too_dear = room.most_victims is not None and clearing.price > room.most_victims
            if spent >= evictions or units >= count or too_dear:
                break
            node = ledger.accounts("", self.placement.nodes[clearing.node].name)[-1]
            if clearing.victims <= ledger.left(node):
                prices.append(Price(clearing.price, clearing.pods))
                spent, units = spent + clearing.price * clearing.pods, units + clearing.pods
        kept = self.placement.slots(need.requests)[room.keeps[-1].nodes].sum() if room.keeps else 0
        return min(affordable(prices, evictions), count, in_total - int(kept))

    def _choose_kinds(self, candidates: RoomCandidates, *, whole: bool, wide: bool) -> list[_Kind]:
        """Those with somewhere to make room, the smallest first if there are too many."""
        counts: Counter[Hashable] = Counter()
        for rooms in self._alike.values():
            for need in rooms[0].needs:
                counts[need.key] += need.count * (len(rooms) if rooms[0].pods else _MANY_SLOTS)
        waiting = list(self._alike.values())
        if len(waiting) > _MOST_KINDS:
            waiting.sort(key=lambda rooms: self._size(rooms[0]))
        wants: dict[Hashable, Want] = {}
        kinds: list[_Kind] = []
        for rooms in waiting[: (6 if wide else 2) * _MOST_KINDS]:
            kind = _Kind(Counter(), rooms)
            for need in rooms[0].needs:
                if (key := need.key) not in wants:
                    clearings = Clearings(self.victims, self.spare, need, counts[key])
                    wants[key] = Want(clearings, counts[key], rooms[0].most_victims)
                    if not whole:
                        candidates.take_cheapest(wants[key], 2 if wide else 1, chains=wide)
                kind.wants[wants[key]] += need.count
            if whole or any(want.nodes for want in kind.wants):
                kinds.append(kind)
            if len(kinds) == _MOST_KINDS:
                break
        if whole:
            candidates.take_everything(wants.values())
        return [kind for kind in kinds if any(want.nodes for want in kind.wants)]

    def _size(self, room: Room) -> float:
        return sum(need.count * size(self.placement, need.requests) for need in room.needs)

    def _add_demand(self, assignment: Assignment, kinds: list[_Kind]) -> dict[_Kind, int]:
        """A variable for how many findings of each kind are served."""
        place = {room: index for index, room in enumerate(self.findings)}
        served = {}
        for kind in kinds:
            pods = sum(kind.wants.values())
            possible = sum(c.pods for want in kind.wants for c in want.nodes.values())
            # Between plans with as many victims, the older demand.
            youth = place[kind.rooms[0]] / len(place) / (2 * self.budget + 2)
            served[kind] = assignment.program.variable(
                min(kind.times, possible), gain=pods, cost=youth
            )
            if cap := kind.rooms[0].most_victims:
                evictions = [(departure.variable, 1) for departure in assignment.departures]
                assignment.program.require([*evictions, (served[kind], -cap)], most=0)
        return served

    def _add_bookings(
        self, assignment: Assignment, served: dict[_Kind, int]
    ) -> dict[Want, dict[int, int]]:
        """A variable for how many pods of each want go on each node, and the room that takes."""
        program = assignment.program
        for_slots = not next(iter(served)).rooms[0].pods
        booked: dict[Want, dict[int, int]] = {want: {} for kind in served for want in kind.wants}
        on_node: defaultdict[int, list[tuple[Want, int]]] = defaultdict(list)
        for want, variables in booked.items():
            fit_now = want.clearings.slots * (not for_slots)  # slots there are already gain nothing
            for node in {*want.nodes, *np.flatnonzero(fit_now)[: 2 * want.count].tolist()}:
                more = want.nodes[node].pods if node in want.nodes else 0
                variables[node] = program.variable(int(fit_now[node]) + more)
                on_node[node].append((want, variables[node]))
                if more:
                    _tighten(assignment, want, node, variables[node], int(fit_now[node]))
            if want.clearings.need.together:
                booked[want] = self._keep_together(program, want.clearings.need, variables)
            asked = [(served[kind], -kind.wants[want]) for kind in served if want in kind.wants]
            program.require([*((y, 1) for y in variables.values()), *asked], least=0, most=0)
        for node, bookings in on_node.items():
            for name in sorted({PODS, *(n for want, _ in bookings for n in _asked(want))}):
                free = int(self.placement.free(name)[node])
                if for_slots:
                    want = bookings[0][0]
                    free -= int(want.clearings.slots[node]) * amount(_asked(want), name)
                terms = [(y, amount(_asked(want), name)) for want, y in bookings]
                # An overcommitted node's debt is `_tighten`'s to collect, if anything is booked.
                program.require(terms + assignment.net_arrivals(node, name), most=max(0, free))
        return booked

    def _keep_together(
        self, program: Program, need: Need, booked: dict[int, int]
    ) -> dict[int, int]:
        """Each domain takes whole jobs. Returns the bookings sorted by domain."""
        domain_of = self.placement.domains(need.together).ids
        ordered = sorted(booked.items(), key=lambda booking: int(domain_of[booking[0]]))
        for _, inside in groupby(ordered, key=lambda booking: int(domain_of[booking[0]])):
            jobs = program.variable(len(self.findings))
            program.require([*((y, 1) for _, y in inside), (jobs, -need.count)], least=0, most=0)
        return dict(ordered)


def _tighten(assignment: Assignment, want: Want, node: int, booked: int, fit_now: int) -> None:
    """Rows that whole numbers imply. Without them, half a pod fits half a node's free room."""
    program, clearing = assignment.program, want.nodes[node]
    cleared = booked
    if fit_now or clearing.pods > 1:
        cleared = program.variable(1)
        program.require([(booked, 1), (cleared, -clearing.pods)], most=fit_now)
    leaving = assignment.leaving.get(node, ())
    program.require([*((d.variable, 1) for d in leaving), (cleared, -clearing.victims)], least=0)
    for name, missing in want.clearings.lacking(node, 1).items():
        freed = [(d.variable, min(missing, amount(d.group.frees, name))) for d in leaving]
        program.require([*freed, (cleared, -missing)], least=0)


def _asked(want: Want) -> Resources:
    return want.clearings.need.requests
