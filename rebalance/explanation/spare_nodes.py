"""Guesses which nodes could be given back. A drain's plan has to prove it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rebalance.controllers.owners import belongs_to_node
from rebalance.demand.conflicts import ROOM_FILTER
from rebalance.explanation.emptying import Emptying
from rebalance.model.base import ZONE
from rebalance.model.conventions.platforms import KEPT_BY
from rebalance.model.conventions.well_known import CONTROL_PLANE_LABELS
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.arrays import Mask
from rebalance.scenarios.node_pools import node_pools
from rebalance.scheduler.node_rules import NodeRules
from rebalance.scheduler.starting import equivalence_key
from rebalance.simulation.simulation import Simulation

_MOST_FAILURES = 200


class SpareNodes(NamedTuple):
    nodes: list[str]  # the cheapest first
    is_capped: bool


def spare_nodes(simulation: Simulation, most_evictions: int) -> SpareNodes:
    """It changes the simulation. The nodes that lose no work and have the fewest pods go first."""
    placement, candidates = simulation.placement, _candidates(simulation)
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
        is_within = len(emptying.stopped) + prices[node][1] <= most_evictions
        if not emptying.clear(node, residents[node]):
            failures += 1
        elif is_within:
            spare.append(placement.nodes[node].name)
        else:
            is_capped = True
            break
    return SpareNodes(spare, is_capped)


def _turns(simulation: Simulation) -> tuple[dict[int, int], Mask]:
    """Each node's turn, and the fullest node of each zone of a pool that is in use, which stays."""
    placement, turns = simulation.placement, dict[int, int]()
    last = placement.nowhere()
    for members in node_pools(placement.nodes, simulation.policy).values():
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


def _candidates(simulation: Simulation) -> Mask:
    placement = simulation.placement
    kept = placement.mask(
        node.name
        for node in placement.nodes
        if any(key in node.labels for key in CONTROL_PLANE_LABELS)
        or any(node.annotations.get(key) == "true" for key in KEPT_BY.values())
    )
    nodes: Mask = placement.in_service & ~(kept | placement.held | simulation.closed_nodes)
    for needed in (*_wanted(simulation), *_with_local_volumes(simulation)):
        nodes &= ~needed
    return nodes


def _wanted(simulation: Simulation) -> Iterator[Mask]:
    """A node is not spare while a pod waits that would fit it once it is empty."""
    placement, pods = simulation.placement, simulation.wanted.values()
    waiting = (pod for pod in pods if not ((now := placement.pod(pod.key)) and now.node))
    for pod in {equivalence_key(pod): pod for pod in waiting}.values():
        nodes = simulation.scheduler.feasible(pod, ignoring=ROOM_FILTER)
        yield nodes & placement.large_enough(requests(pod))


def _with_local_volumes(simulation: Simulation) -> Iterator[Mask]:
    """The data of a volume that only one node can reach would go with that node."""
    snapshot, rules = simulation.snapshot, simulation.placement.shared(NodeRules)
    claimed = (snapshot.volumes.get(claim.volume) for claim in snapshot.claims.values())
    for terms in {volume.required_nodes for volume in claimed if volume and volume.required_nodes}:
        if (nodes := rules.any_term(terms)).sum() == 1:
            yield nodes
