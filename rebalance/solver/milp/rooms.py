"""The model of making room: which waiting pods or slots to serve, and on which nodes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np

from rebalance.goals.findings import Need, RoomWanted
from rebalance.model.base import PODS, Resources
from rebalance.placement.arrays import Mask
from rebalance.solver.bounds.eviction_lower_bounds import EvictionLowerBounds
from rebalance.solver.bounds.relaxation import Relaxation
from rebalance.solver.bounds.rooms import add_relaxed_rooms, counting_bound, slots_wanted
from rebalance.solver.capacity import Capacity, amount
from rebalance.solver.milp.assignment import Assignment
from rebalance.solver.milp.formulation import Formulation, Solved
from rebalance.solver.milp.program import Program
from rebalance.solver.milp.room_candidates import DemandClass, RoomCandidates
from rebalance.solver.milp.room_fixes import Allocation, group_into_fixes
from rebalance.solver.victims import Victims

_UNPRUNED_PHASES = 3
_MOST_KINDS = 40  # of finding in one round; the others have later rounds
_KINDS_WITH_CHAINS = 3
_OVERDUE_TRIED = 3
_PLENTY = 40


@dataclass(eq=False)
class _Kind:
    """Findings that ask for the same, in the order in which to serve them."""

    demands: dict[DemandClass, int]
    rooms: list[RoomWanted]

    @property
    def times(self) -> int:
        return len(self.rooms) if self.rooms[0].pods else slots_wanted(self.rooms[0])


class RoomModel(Formulation[RoomWanted]):
    bars_nodes = True

    def __init__(self, victims: Victims, findings: Sequence[RoomWanted]) -> None:
        super().__init__(victims, findings)
        self.capacity = Capacity(self.placement, findings[0].keeps)
        alike: defaultdict[Hashable, list[RoomWanted]] = defaultdict(list)
        for room in findings:
            alike[room.kind].append(room)
        self._alike = {
            k: rooms
            for k, rooms in alike.items()
            if not self.capacity.scarce_resource(rooms[0].needs)
        }
        self._rooms = [room for rooms in self._alike.values() for room in rooms]

    def solve(
        self, cuts: Sequence[Collection[str]], deadline: float, *, wide: bool
    ) -> Solved | None:
        whole = bool(self.unpruned) and len(self._alike) <= _MOST_KINDS
        if whole or not wide or len(self._alike) <= _KINDS_WITH_CHAINS:
            return self._solve(cuts, deadline, whole=whole, wide=wide)
        # Chains for many kinds at once make a model that HiGHS takes a minute over.
        kinds = sorted(self._alike.values(), key=lambda rooms: self._size(rooms[0]))
        solved = None
        for first in range(0, min(len(kinds), 6 * _MOST_KINDS), _KINDS_WITH_CHAINS):
            some = [room for rooms in kinds[first : first + _KINDS_WITH_CHAINS] for room in rooms]
            solved = RoomModel(self.victims, some).solve(cuts, deadline, wide=True)
            if solved is None or solved.proposals:
                break
        return solved

    def _solve(
        self,
        cuts: Sequence[Collection[str]],
        deadline: float,
        *,
        whole: bool,
        wide: bool,
    ) -> Solved | None:
        candidates = RoomCandidates(self.victims, self.capacity)
        kinds = self._choose_kinds(candidates, whole=whole, wide=wide)
        if not kinds:
            return Solved([], 0, not whole)
        if wide and not whole:
            candidates.take_helpers()
        assignment = Assignment(
            self.victims,
            self.capacity,
            self.victims.groups(list(candidates.pods.values()), improving=False),
            cuts,
            is_pruned=not self.unpruned,
            phases=min(self.budget, _UNPRUNED_PHASES if whole else 1 + wide),
        )
        contested = self.placement.nowhere()
        contested[[node for kind in kinds for demand in kind.demands for node in demand.nodes]] = (
            True
        )
        assignment.route(min(self.budget, _PLENTY), contested)
        served = self._add_demand(assignment, kinds)
        allocated = self._add_allocations(assignment, served)
        solution = assignment.program.solve(deadline, self.to_beat)
        if solution is None:
            return None
        spots = {
            demand: [node for node, y in nodes.items() for _ in range(solution.values[y])]
            for demand, nodes in allocated.items()
        }
        allocations = [
            Allocation(
                kind.rooms[min(turn, len(kind.rooms) - 1)],
                [
                    spots[demand].pop()
                    for demand, count in kind.demands.items()
                    for _ in range(count)
                ],
            )
            for kind, variable in served.items()
            for turn in range(solution.values[variable])
        ]
        proposals = group_into_fixes(self.placement, allocations, assignment.drafts(solution))
        partial = bool(proposals) and len(kinds) == _MOST_KINDS
        return Solved(
            proposals, solution.gain, not whole, solution.timed_out, partial, len(solution.values)
        )

    def bound(self, evictions: int) -> int:
        return counting_bound(self.victims, self.capacity, self._rooms, evictions, relaxed=True)

    def estimate(self, evictions: int) -> int:
        whole = bool(self.unpruned)
        return counting_bound(self.victims, self.capacity, self._rooms, evictions, relaxed=whole)

    def wanted_nodes(self) -> Mask:
        nodes = self.placement.nowhere()
        for need in (need for rooms in self._alike.values() for need in rooms[0].needs):
            nodes |= need.nodes & self.placement.large_enough(need.requests)
        return nodes if len(self._alike) <= _MOST_KINDS else self.placement.nowhere()

    def add_relaxed_gain(self, relaxation: Relaxation) -> None:
        for rooms in self._alike.values():
            add_relaxed_rooms(self.victims, relaxation, rooms)

    def urgent(self) -> Sequence[RoomWanted]:
        """Overdue jobs go first, or cheap small ones would take every run's budget."""
        kinds = {room.kind: room for room in reversed(self.findings)}
        overdue = [room for room in self.findings if room.overdue and kinds[room.kind] is room]
        return overdue[:_OVERDUE_TRIED] if len(kinds) > 1 else ()

    @classmethod
    def without_nodes(cls, findings: Sequence[RoomWanted], nodes: Mask) -> list[RoomWanted]:
        narrowed = {
            kind: tuple(replace(need, nodes=need.nodes & ~nodes) for need in room.needs)
            for kind, room in {room.kind: room for room in findings}.items()
        }
        return [replace(room, needs=narrowed[room.kind]) for room in findings]

    def sought(self) -> Iterator[str]:
        """The nodes that would be cheapest to clear for the waiting pods."""
        for rooms in islice(self._alike.values(), _MOST_KINDS):
            if not rooms[0].pods:
                continue
            for need in rooms[0].needs:
                count = min(self.budget, need.count * len(rooms))
                lower_bounds = EvictionLowerBounds(self.victims, self.capacity, need, count)
                for node_bound in islice(
                    lower_bounds.cheapest(spotted=True, visits=10 * count), count
                ):
                    yield self.placement.nodes[node_bound.node].name

    def _choose_kinds(self, candidates: RoomCandidates, *, whole: bool, wide: bool) -> list[_Kind]:
        """The kinds that have somewhere to make room, the smallest first if there are too many."""
        counts: Counter[Hashable] = Counter()
        for rooms in self._alike.values():
            for need in rooms[0].needs:
                counts[need.key] += need.count * (
                    len(rooms) if rooms[0].pods else slots_wanted(rooms[0])
                )
        waiting = list(self._alike.values())
        if len(waiting) > _MOST_KINDS:
            waiting.sort(key=lambda rooms: self._size(rooms[0]))
        demands: dict[Hashable, DemandClass] = {}
        kinds: list[_Kind] = []
        for rooms in waiting[: 2 * _MOST_KINDS]:
            kind = _Kind(Counter(), rooms)
            for need in rooms[0].needs:
                if (key := need.key) not in demands:
                    lower_bounds = EvictionLowerBounds(
                        self.victims, self.capacity, need, counts[key]
                    )
                    demands[key] = DemandClass(lower_bounds, counts[key], rooms[0].most_victims)
                    if not whole:
                        candidates.take_cheapest(demands[key], 2 if wide else 1, chains=wide)
                kind.demands[demands[key]] += need.count
            if whole or any(demand.nodes for demand in kind.demands):
                kinds.append(kind)
            if len(kinds) == _MOST_KINDS:
                break
        if whole:
            candidates.take_everything(self.unpruned, demands.values())
        return [kind for kind in kinds if any(demand.nodes for demand in kind.demands)]

    def _size(self, room: RoomWanted) -> float:
        return sum(need.count * self.capacity.size(need.requests) for need in room.needs)

    def _add_demand(self, assignment: Assignment, kinds: list[_Kind]) -> dict[_Kind, int]:
        """Adds a variable for how many findings of each kind are served."""
        place = {room: index for index, room in enumerate(self.findings)}
        served = {}
        for kind in kinds:
            pods = sum(kind.demands.values())
            possible = sum(c.pods for demand in kind.demands for c in demand.nodes.values())
            # Between plans with as many victims, the older demand.
            youth = place[kind.rooms[0]] / len(place) / (2 * self.budget + 2)
            served[kind] = assignment.program.variable(
                min(kind.times, possible), gain=pods, cost=youth
            )
            if cap := kind.rooms[0].most_victims:
                evictions = [(departure.variable, 1) for departure in assignment.departures]
                assignment.program.require([*evictions, (served[kind], -cap)], most=0)
        return served

    def _add_allocations(
        self, assignment: Assignment, served: dict[_Kind, int]
    ) -> dict[DemandClass, dict[int, int]]:
        """Adds a variable for how many pods of each class go on each node, and limits its room."""
        program = assignment.program
        for_slots = not next(iter(served)).rooms[0].pods
        allocated: dict[DemandClass, dict[int, int]] = {
            demand: {} for kind in served for demand in kind.demands
        }
        on_node: defaultdict[int, list[tuple[DemandClass, int]]] = defaultdict(list)
        for demand, variables in allocated.items():
            fit_now = demand.lower_bounds.slots * (
                not for_slots
            )  # slots there are already gain nothing
            with_room = np.flatnonzero(fit_now)[: 2 * demand.count]
            if key := demand.lower_bounds.need.together:
                ids = self.placement.domains(key).ids
                with_room = np.flatnonzero(fit_now * np.isin(ids, ids[list(demand.nodes)]))
            for node in {*demand.nodes, *with_room.tolist()}:
                more = demand.nodes[node].pods if node in demand.nodes else 0
                variables[node] = program.variable(int(fit_now[node]) + more)
                on_node[node].append((demand, variables[node]))
                if more:
                    _tighten(assignment, demand, node, variables[node], int(fit_now[node]))
            if demand.lower_bounds.need.together:
                allocated[demand] = self._keep_together(
                    program, demand.lower_bounds.need, variables
                )
            asked = [
                (served[kind], -kind.demands[demand]) for kind in served if demand in kind.demands
            ]
            program.require([*((y, 1) for y in variables.values()), *asked], least=0, most=0)
        for node, allocations in on_node.items():
            for name in sorted({PODS, *(n for demand, _ in allocations for n in _asked(demand))}):
                free = int(self.capacity.free(name)[node])
                if for_slots:
                    demand = allocations[0][0]
                    free -= int(demand.lower_bounds.slots[node]) * amount(_asked(demand), name)
                terms = [(y, amount(_asked(demand), name)) for demand, y in allocations]
                # `_tighten` requires what an overcommitted node lacks, if it is used.
                program.require(terms + assignment.net_arrivals(node, name), most=max(0, free))
        return allocated

    def _keep_together(
        self, program: Program, need: Need, allocated: dict[int, int]
    ) -> dict[int, int]:
        """Each domain takes whole jobs. Returns the allocations sorted by domain."""
        domain_of = self.placement.domains(need.together).ids
        ordered = sorted(allocated.items(), key=lambda allocation: int(domain_of[allocation[0]]))
        for _, inside in groupby(ordered, key=lambda allocation: int(domain_of[allocation[0]])):
            jobs = program.variable(len(self.findings))
            program.require([*((y, 1) for _, y in inside), (jobs, -need.count)], least=0, most=0)
        return dict(ordered)


def _tighten(
    assignment: Assignment, demand: DemandClass, node: int, allocated: int, fit_now: int
) -> None:
    """Adds valid inequalities. Without them, half a pod fits half a node's free room."""
    program, node_bound = assignment.program, demand.nodes[node]
    cleared = allocated
    if fit_now or node_bound.pods > 1:
        cleared = program.variable(1)
        program.require([(allocated, 1), (cleared, -node_bound.pods)], most=fit_now)
    leaving = assignment.leaving.get(node, ())
    program.require([*((d.variable, 1) for d in leaving), (cleared, -node_bound.victims)], least=0)
    for name, missing in demand.lower_bounds.lacking(node, 1).items():
        freed = [(d.variable, min(missing, amount(d.group.frees, name))) for d in leaving]
        program.require([*freed, (cleared, -missing)], least=0)


def _asked(demand: DemandClass) -> Resources:
    return demand.lower_bounds.need.requests
