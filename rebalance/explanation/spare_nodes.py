"""Guesses which nodes could be given back. A drain's plan has to prove it."""

from collections import defaultdict
from typing import NamedTuple

from rebalance.controllers.owners import belongs_to_node
from rebalance.explanation.emptying import Emptying
from rebalance.explanation.needed_nodes import near_volumes, needed_nodes
from rebalance.model.base import ZONE
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.scenarios.node_pools import node_pools
from rebalance.simulation.simulation import Simulation

_MOST_FAILURES = 200


class SpareNodes(NamedTuple):
    nodes: list[str]  # the cheapest first
    is_capped: bool


def spare_nodes(simulation: Simulation, most_evictions: int) -> SpareNodes:
    """It changes the simulation. The nodes that lose no work and have the fewest pods go first."""
    placement = simulation.placement
    candidates, left = placement.in_service & ~needed_nodes(simulation), placement.in_service.copy()
    reaching = [nodes for nodes, has_data in near_volumes(simulation) if not has_data]
    residents = {n: _residents(simulation, n) for n in candidates.nonzero()[0].tolist()}

    # Among nodes of one price, the zones of a pool give one in turn, and the largest begins.
    turns, last = _turns(simulation)
    candidates &= ~last

    def price(node: int) -> tuple[int, int, int]:
        members = simulation.units.with_members(residents[node])
        return simulation.lost_work(members), len(members), turns[node]

    prices = {node: price(node) for node in residents if candidates[node]}
    emptying = Emptying(simulation, candidates, placement.nowhere())
    spare, failures, is_capped = list[str](), 0, False
    for node in sorted(prices, key=prices.__getitem__):
        if len(spare) + 1 == placement.in_service.sum() or failures == _MOST_FAILURES:
            break
        if any(nodes[node] and (nodes & left).sum() == 1 for nodes in reaching):
            continue
        is_within = len(emptying.stopped) + prices[node][1] <= most_evictions
        if not emptying.clear(node, residents[node]):
            failures += 1
        elif is_within:
            spare.append(placement.nodes[node].name)
            left[node] = False
        else:
            is_capped = True
            break
    return SpareNodes(spare, is_capped)


def _turns(simulation: Simulation) -> tuple[dict[int, int], Mask]:
    """Each node's turn, and the fullest node of each zone of a pool that is in use, which stays."""
    placement, turns = simulation.placement, dict[int, int]()
    last = placement.nowhere()
    for members in node_pools(simulation.snapshot, simulation.policy).values():
        pods = {n: len(_residents(simulation, n)) for n in members if placement.in_service[n]}
        by_zone = defaultdict(list)
        for node in sorted(pods, key=pods.__getitem__):
            by_zone[placement.nodes[node].labels.get(ZONE)].append(node)
        for nodes in by_zone.values():
            turns |= {node: turn - len(nodes) for turn, node in enumerate(nodes)}
            last[nodes[-1]] = any(pods.values())
    return turns, last


def _residents(simulation: Simulation, node: int) -> list[Pod]:
    pods = simulation.placement.pods_on(node)
    return [pod for pod in pods if not (belongs_to_node(pod) or pod.leaving)]
