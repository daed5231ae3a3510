"""How many nodes could have all their GPUs free again, under the policy and with more allowed."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from rebalance.explanation.emptying import Emptying
from rebalance.explanation.obstacles import Obstacles, flags_for, overrides_for
from rebalance.explanation.pinned_nodes import PinnedNode
from rebalance.model.blockers import Code
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Counts, Mask
from rebalance.policy.overriding import overridden
from rebalance.protection.protections import LIFTED_BY
from rebalance.results.pool_members import pool_members
from rebalance.results.stamps import stamp_of
from rebalance.results.waste import Pin, Regainable
from rebalance.simulation.simulation import Simulation
from rebalance.solver.capacity import needs


def regainable(
    simulation: Simulation, nodes: Sequence[PinnedNode], obstacles: Obstacles, pins: Sequence[Pin]
) -> tuple[Regainable, ...]:
    """The policy's own figure, then one for each protection that keeps a pod, then for all."""
    lifted_by: dict[int, list[tuple[frozenset[str], ...]]] = {}
    for node in (each for each in nodes if each.to_move):
        kept = filter(None, map(obstacles.of, node.to_move))
        lifted_by[node.position] = [tuple(filter(None, (o.keys, o.gentlest))) for o in kept]
    ways = [way for node in lifted_by.values() for pod in node for way in pod]
    # This protection closes nodes to a pod, so it is no obstacle to the pod's leaving.
    bans = {LIFTED_BY[Code.ON_DEMAND] for pin in pins if pin.code == Code.ON_DEMAND}
    every = frozenset(bans).union(*ways)
    singles = (frozenset([key]) for key in sorted(every))
    rows: dict[tuple[str, ...], Regainable] = {}
    unprotected = None
    for keys in dict.fromkeys([frozenset[str](), *singles, every] if nodes else []):
        candidates = [
            node
            for node in nodes
            if node.position in lifted_by
            and all(any(way <= keys for way in pod) for pod in lifted_by[node.position])
        ]
        opens_no_node = len(candidates) == unprotected and bans.isdisjoint(keys)
        if opens_no_node:
            found, moved = replace(rows[()], flags=flags_for(keys)), list[Pod]()
        else:
            found, moved = _regain(simulation, keys, candidates)
        if not keys:
            unprotected = len(candidates)
        elif len(keys) > 1:  # it names only those that its moves need
            needed = (each.gentlest for each in map(obstacles.of, moved) if each)
            found = replace(found, flags=flags_for(bans.union(*needed)))
        rows.setdefault(found.flags, found)
    return tuple(rows.values())


def _regain(
    given: Simulation, keys: frozenset[str], nodes: Sequence[PinnedNode]
) -> tuple[Regainable, list[Pod]]:
    """The figure with these keys lifted, and the pods that change their node for it."""
    policy = overridden(given.policy, overrides_for(keys))
    simulation = Simulation(given.snapshot, policy, history=given.history)
    placement = simulation.placement
    resources = {resource for resource, _ in pool_members(placement, policy)}

    def free_gpus() -> Counts:
        return sum(map(placement.free, resources), np.zeros(len(placement.nodes), np.int64))

    def may_use(pod: Pod) -> Mask | bool:
        """A pod with no GPU could strand those of the node that it goes to."""
        return not resources.isdisjoint(needs(pod)) or free_gpus() <= 0

    def price(node: PinnedNode) -> tuple[int, int]:
        members = given.units.with_members(node.to_move)
        return given.lost_work(members), len(members)

    candidates = placement.nowhere()
    candidates[[node.position for node in nodes]] = True
    # A node that has no GPU in use is as good as a regained one, so no pod may go there.
    whole = (free_gpus() > 0) & (free_gpus() == sum(map(placement.allocatable, resources)))
    emptying = Emptying(simulation, candidates, whole, may_use)
    freed = [
        each for each in sorted(nodes, key=price) if emptying.clear(each.position, each.to_move)
    ]
    found = Regainable(
        flags=flags_for(keys),
        nodes=tuple(sorted(placement.nodes[node.position].name for node in freed)),
        gpus=sum(node.gpus for node in freed),
        evictions=len(emptying.stopped),
        lost_gpu_seconds=given.lost_work(emptying.stopped.values()),
        outages=tuple(emptying.outages),
        **stamp_of(simulation.snapshot),
    )
    return found, [pod for node in freed for pod in node.to_move]
