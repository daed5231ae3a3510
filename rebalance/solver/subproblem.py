"""Whether a model can have every pod that matters as a candidate, or has to be pruned."""

from collections.abc import Callable, Iterable

import numpy as np

from rebalance.controllers.owners import belongs_to_node
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.placement.placement import Placement
from rebalance.solver.bounds.relaxation import open_nodes
from rebalance.solver.victims import Victims

_MOST_NODES = 24  # that run such pods; idle nodes are only targets, and do not count
_MOST_PODS = 80


def occupied_nodes(placement: Placement) -> list[int] | None:
    """The nodes that run pods other than their own. None if they or those pods are too many."""
    return _small_closure(placement, range(len(placement.nodes)), lambda _: ())


def subproblem(victims: Victims, wanted: Mask) -> list[int] | None:
    """The occupied nodes whose pods could help on the `wanted` ones, by any chain of moves.

    None if they or their pods are too many.
    """

    def targets(pod: Pod) -> list[int]:
        return list(map(int, np.flatnonzero(open_nodes(victims, pod))))

    return _small_closure(victims.placement, np.flatnonzero(wanted).tolist(), targets)


def _small_closure(
    placement: Placement, start: Iterable[int], targets: Callable[[Pod], Iterable[int]]
) -> list[int] | None:
    queue, occupied, count = list(start), [], 0
    seen = set(queue)
    for node in queue:
        pods = [pod for pod in placement.pods_on(node) if not belongs_to_node(pod)]
        occupied += [node] if pods else []
        count += len(pods)
        if len(occupied) > _MOST_NODES or count > _MOST_PODS:
            return None
        new = {target for pod in pods for target in targets(pod)} - seen
        seen |= new
        queue += sorted(new)
    return sorted(occupied)
