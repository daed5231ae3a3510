"""The nodes that are needed for more than the pods that a drain would move."""

from collections import defaultdict
from collections.abc import Iterator

from rebalance.controllers.owners import belongs_to_node
from rebalance.demand.conflicts import ROOM_FILTER
from rebalance.model.conventions.platforms import KEPT_BY
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.arrays import Mask
from rebalance.scenarios.node_pools import has_accelerators, node_pools, of_control_plane
from rebalance.scheduler.node_rules import NodeRules
from rebalance.scheduler.starting import equivalence_key
from rebalance.simulation.simulation import Simulation


def needed_nodes(simulation: Simulation) -> Mask:
    placement = simulation.placement
    needed: Mask = placement.held | simulation.closed_nodes | of_control_plane(simulation.snapshot)
    needed |= placement.mask(
        node.name
        for node in placement.nodes
        if any(node.annotations.get(key) == "true" for key in KEPT_BY.values())
    )
    needed |= placement.mask(simulation.pending.expected_nodes)
    needed |= _for_their_own_pods(simulation)
    for nodes in _wanted(simulation):
        needed |= nodes
    for nodes, has_data in near_volumes(simulation):
        needed |= nodes & has_data
    return needed


def near_volumes(simulation: Simulation) -> Iterator[tuple[Mask, bool]]:
    """The nodes that can reach each claimed volume, and whether it names them one by one.

    A volume that does is kept on those nodes' disks.
    """
    snapshot, placement = simulation.snapshot, simulation.placement
    claimed = (snapshot.volumes.get(claim.volume) for claim in snapshot.claims.values())
    for terms in {volume.required_nodes for volume in claimed if volume and volume.required_nodes}:
        domains = [placement.domains(each.key) for term in terms for each in term.expressions]
        by_name = any(len(each.names) == each.labelled.sum() for each in domains)
        yield placement.shared(NodeRules).any_term(terms), by_name or any(t.fields for t in terms)


def _wanted(simulation: Simulation) -> Iterator[Mask]:
    """A node is not spare while a pod waits that would fit it once it is empty."""
    placement, pods = simulation.placement, simulation.wanted.values()
    waiting = (pod for pod in pods if not ((now := placement.pod(pod.key)) and now.node))
    for pod in {equivalence_key(pod): pod for pod in waiting}.values():
        nodes = simulation.scheduler.feasible(pod, ignoring=ROOM_FILTER)
        yield nodes & placement.large_enough(requests(pod))


def _for_their_own_pods(simulation: Simulation) -> Mask:
    """The nodes whose DaemonSet or static pod is their purpose, such as an ingress controller.

    It is, if few nodes of the pool run it, or if the pool has no other work and no other pool runs
    it. The drivers and exporters of an idle GPU pool are no purpose.
    """
    snapshot, placement = simulation.snapshot, simulation.placement
    running, in_use = defaultdict[tuple[str, str], Mask](placement.nowhere), placement.nowhere()
    for group in placement.initial.alike:
        nodes = running[_program(group.first)] if belongs_to_node(group.first) else in_use
        nodes[group.positions] = True
    in_use |= has_accelerators(snapshot, simulation.policy)
    needed, pools = placement.nowhere(), node_pools(snapshot, simulation.policy)
    for members in pools.values():
        is_idle = len(pools) > 1 and not in_use[members].any()
        for nodes in running.values():
            here = nodes[members].sum()
            if 2 * here <= len(members) or (is_idle and here == nodes.sum()):
                needed[members] |= nodes[members]
    return needed


def _program(pod: Pod) -> tuple[str, str]:
    """A static pod's name ends in that of its node."""
    is_daemon = pod.owner and pod.owner.kind == "DaemonSet"
    name = pod.owner.name if pod.owner and is_daemon else pod.name.removesuffix(pod.node)
    return pod.namespace, name
