"""Whether a model can have every pod that matters as a candidate, or has to be pruned."""

import numpy as np

from rebalance.controllers.owners import belongs_to_node
from rebalance.placement.arrays import Mask
from rebalance.placement.placement import Placement
from rebalance.solver.bounds.relaxation import open_nodes
from rebalance.solver.victims import Victims

_MOST_NODES = 24
_MOST_PODS = 80


def is_small(placement: Placement) -> bool:
    pods = (len(placement.pods_on(node)) for node in range(len(placement.nodes)))
    return len(placement.nodes) <= _MOST_NODES and sum(pods) <= _MOST_PODS


def small_subproblem(victims: Victims, wanted: Mask) -> list[int]:
    """The nodes whose pods could help on the `wanted` ones, by any chain of moves.

    It is empty if they or their pods are too many. An idle node is only a target, and never counts.
    """
    queue, seen, occupied, count = np.flatnonzero(wanted).tolist(), wanted.copy(), [], 0
    for node in queue:
        pods = [pod for pod in victims.placement.pods_on(node) if not belongs_to_node(pod)]
        occupied += [node] if pods else []
        count += len(pods)
        if len(occupied) > _MOST_NODES or count > _MOST_PODS:
            return []
        for pod in pods:
            new = open_nodes(victims, pod) & ~seen
            seen |= new
            queue += np.flatnonzero(new).tolist()
    return sorted(occupied)
