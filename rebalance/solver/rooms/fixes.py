"""Divides a solution of the room model into fixes, each of which is worth making by itself."""

from collections import defaultdict
from typing import NamedTuple

from rebalance.goals.findings import Room
from rebalance.model.base import Resources
from rebalance.model.requests import requests
from rebalance.scheduler.placement import Placement
from rebalance.solver.assignment import Draft
from rebalance.solver.formulation import Proposal


class Allocation(NamedTuple):
    room: Room
    nodes: list[int]  # one for each of its pods


def group_into_fixes(
    placement: Placement, allocations: list[Allocation], drafts: list[Draft]
) -> list[Proposal]:
    """Small demand first, since it would take the gaps meant for large; then cheap fixes first."""
    from scipy.cluster.hierarchy import DisjointSet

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
        return draft.phase, -size(placement, requests(draft.victim)), draft.victim.key

    def precedence(root: int) -> tuple[float, int]:
        needs = [need for allocation in served[root] for need in allocation.room.needs]
        return max(size(placement, need.requests) for need in needs), len(moves[root])

    def is_worth_it(root: int) -> bool:
        """The model caps only the sum, in which a cheap slot would pay for a dear one."""
        cap = served[root][0].room.most_victims
        return cap is None or len(moves[root]) <= cap * len(served[root])

    return [
        Proposal(
            findings=tuple(dict.fromkeys(allocation.room for allocation in served[root])),
            drafts=tuple(sorted(moves[root], key=turn)),
            clears=tuple(
                sorted({node for allocation in served[root] for node in allocation.nodes})
            ),
        )
        for root in sorted(served, key=precedence)
        if moves[root] and is_worth_it(root)
    ]


def size(placement: Placement, amounts: Resources) -> float:
    """The shares that it takes of the largest node's resources, added up."""
    return sum(n / max(1, int(placement.allocatable(name).max())) for name, n in amounts.items())
