"""Divides a solution of the room model into fixes, each of which is worth making by itself."""

from typing import NamedTuple

from rebalance.goals.findings import RoomWanted
from rebalance.placement.placement import Placement
from rebalance.solver.capacity import Capacity
from rebalance.solver.linked_moves import linked_moves
from rebalance.solver.milp.assignment import Draft
from rebalance.solver.milp.formulation import Proposal


class Allocation(NamedTuple):
    room: RoomWanted
    nodes: list[int]  # one for each of its pods


def group_into_fixes(
    placement: Placement, allocations: list[Allocation], drafts: list[Draft]
) -> list[Proposal]:
    """Small demand goes first, as it would take the gaps meant for large. Then cheap fixes do."""
    capacity = Capacity(placement)
    ranked = []
    for nodes, moves in linked_moves(placement, drafts, [each.nodes for each in allocations]):
        served = [each for each in allocations if each.nodes[0] in nodes]
        rooms = tuple(dict.fromkeys(each.room for each in served))
        # The model caps only the sum, in which a cheap slot would pay for a dear one.
        cap = rooms[0].most_victims if rooms else 0
        if cap is None or len(moves) <= cap * len(served):
            proposal = Proposal(
                findings=rooms,
                drafts=tuple(moves),
                serves=tuple(pod for room in rooms for pod in room.pods),
                queues=frozenset(room.queue for room in rooms) - {""},
                clears=tuple(sorted({node for each in served for node in each.nodes})),
            )
            size = max(capacity.size(need.requests) for room in rooms for need in room.needs)
            turn = next(i for i, each in enumerate(allocations) if each is served[0])
            ranked.append(((size, len(moves), turn), proposal))
    return [proposal for _, proposal in sorted(ranked, key=lambda each: each[0])]
