"""Divides a solution of the room model into fixes, each of which is worth making by itself."""

from collections import defaultdict
from typing import NamedTuple

from rebalance.goals.findings import Room
from rebalance.scheduler.placement import Placement
from rebalance.solver.assignment import Draft
from rebalance.solver.capacity import Capacity, needs
from rebalance.solver.formulation import Proposal


class Allocation(NamedTuple):
    room: Room
    nodes: list[int]  # one for each of its pods


def group_into_fixes(
    placement: Placement, allocations: list[Allocation], drafts: list[Draft]
) -> list[Proposal]:
    """Small demand first, since it would take the gaps meant for large; then cheap fixes first."""
    from scipy.cluster.hierarchy import DisjointSet

    capacity = Capacity(placement)
    sources = {draft: placement.index[draft.victim.node] for draft in drafts}
    linked = DisjointSet(
        [*sources.values(), *(n for allocation in allocations for n in allocation.nodes)]
    )
    for allocation in allocations:
        for node in allocation.nodes:
            linked.merge(allocation.nodes[0], node)
    for draft, source in sources.items():
        if draft.target is not None and draft.target in linked:
            linked.merge(source, draft.target)
    moves: defaultdict[int, list[Draft]] = defaultdict(list)
    for draft, source in sources.items():
        moves[linked[source]].append(draft)
    served: defaultdict[int, list[Allocation]] = defaultdict(list)
    for allocation in allocations:
        served[linked[allocation.nodes[0]]].append(allocation)

    def turn(draft: Draft) -> tuple[int, float, str]:
        """The hardest to place go while there is most choice."""
        return draft.phase, -capacity.size(needs(draft.victim)), draft.victim.key

    def precedence(root: int) -> tuple[float, int]:
        asked = [need for allocation in served[root] for need in allocation.room.needs]
        return max(capacity.size(need.requests) for need in asked), len(moves[root])

    def rooms(root: int) -> tuple[Room, ...]:
        return tuple(dict.fromkeys(allocation.room for allocation in served[root]))

    def is_worth_it(root: int) -> bool:
        """The model caps only the sum, in which a cheap slot would pay for a dear one."""
        cap = served[root][0].room.most_victims
        return cap is None or len(moves[root]) <= cap * len(served[root])

    return [
        Proposal(
            findings=rooms(root),
            drafts=tuple(sorted(moves[root], key=turn)),
            serves=tuple(pod for room in rooms(root) for pod in room.pods),
            queues=frozenset(room.queue for room in rooms(root)) - {""},
            clears=tuple(
                sorted({node for allocation in served[root] for node in allocation.nodes})
            ),
        )
        for root in sorted(served, key=precedence)
        if moves[root] and is_worth_it(root)
    ]
