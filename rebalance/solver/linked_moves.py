"""Divides a solution's moves into the sets that depend on each other."""

from collections import defaultdict
from collections.abc import Sequence

from rebalance.model.pods import Pod
from rebalance.placement.placement import Placement
from rebalance.protection.units import Units
from rebalance.solver.capacity import Capacity, needs
from rebalance.solver.milp.assignment import Draft


def linked_moves(
    placement: Placement, drafts: Sequence[Draft], together: Sequence[Sequence[int]]
) -> list[tuple[set[int], list[Draft]]]:
    """Each set's nodes, and its moves in order. The nodes of each of `together` share a set."""
    from scipy.cluster.hierarchy import DisjointSet

    capacity = Capacity(placement)
    sources = {draft: placement.index[draft.victim.node] for draft in drafts}
    linked = DisjointSet([*sources.values(), *(node for nodes in together for node in nodes)])
    for nodes in together:
        for node in nodes:
            linked.merge(nodes[0], node)
    units, gangs = placement.shared(Units), dict[str, int]()
    for draft, source in sources.items():
        if gang := units.gang_of(draft.victim):
            linked.merge(source, gangs.setdefault(gang.name, source))
        if draft.target is not None and draft.target in linked:
            linked.merge(source, draft.target)
    moves: defaultdict[int, list[Draft]] = defaultdict(list)
    for draft, source in sources.items():
        moves[linked[source]].append(draft)

    def order(draft: Draft) -> tuple[int, bool, float, str]:
        return draft.phase, *turn(capacity, draft.victim)

    return [(linked.subset(root), sorted(own, key=order)) for root, own in moves.items()]


def turn(capacity: Capacity, victim: Pod) -> tuple[bool, float, str]:
    """A pod goes before its companion, and the hardest to place while there is most choice."""
    is_free = all(term.weight for term in victim.spec.affinity)
    return is_free, -capacity.size(needs(victim)), victim.key
