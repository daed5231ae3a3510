"""Chooses the nodes to hold between runs, on the cluster as the plan's moves leave it."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from msgspec.structs import replace

from rebalance.controllers.owners import belongs_to_node
from rebalance.goals.gpu_fragmentation import GpuFragmentation, Shape
from rebalance.holds.candidates import autoscaler_warnings, holdable_nodes, holding_goal, most_held
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.arrays import Mask
from rebalance.plan.plan import Hold, Plan
from rebalance.protection.jobs import is_job_pod
from rebalance.simulation.reserved_room import reserved_nodes
from rebalance.simulation.simulation import Simulation

_LASTING_POD = 4  # what a pod that neither ends by itself nor may be evicted counts for
_ALREADY_HELD = 0.5  # a held node's head start, so that holds do not wander
_MOST_EXAMINED = 100


def with_holds(simulation: Simulation, plan: Plan) -> Plan:
    if simulation.snapshot.partial:
        return plan
    if simulation.request.hold_seconds:
        return _with_reservation(simulation, plan)
    if (goal := holding_goal(simulation)) is None:
        return plan
    holds, seconds = _choose(simulation, goal), round(goal.settings.hold_for)
    warnings = (*plan.warnings, *autoscaler_warnings(goal, holds))
    return replace(plan, holds=holds, hold_seconds=seconds, warnings=warnings)


def _with_reservation(simulation: Simulation, plan: Plan) -> Plan:
    request, nodes = simulation.request, reserved_nodes(simulation)
    if nodes and simulation.most_fences:
        holds = tuple(Hold(node=node, reason="reserved", shape=request.subject) for node in nodes)
        return replace(plan, holds=holds, hold_seconds=request.hold_seconds)
    if nodes:
        warning = "without fences, nothing holds the room"
    elif not plan.blockers:
        warning = "a small pod that comes first may take a larger one's room, so none is held"
    else:
        return plan
    return replace(plan, warnings=(*plan.warnings, warning))


def _choose(simulation: Simulation, goal: GpuFragmentation) -> tuple[Hold, ...]:
    taken = {*simulation.snapshot.reserved(), *simulation.names(simulation.fixed_fences)}
    chosen: dict[str, Hold] = {}
    for hold in _in_order_of_worth(simulation, goal):
        if hold.node not in taken:
            chosen.setdefault(hold.node, hold)
    return tuple(islice(chosen.values(), most_held(goal)))


def _in_order_of_worth(simulation: Simulation, goal: GpuFragmentation) -> Iterator[Hold]:
    placement, chosen = simulation.placement, simulation.placement.nowhere()
    nodes = {shape: holdable_nodes(goal, shape) for shape in goal.shapes if shape.keep_free}
    for shape, by_reason in nodes.items():
        free, slots = by_reason["free"] & ~simulation.closed_nodes, goal.slots(shape)
        for node in sorted(np.flatnonzero(free).tolist(), key=lambda n: not placement.held[n]):
            if slots[chosen].sum() < shape.keep_free:
                chosen[node] = True
                yield Hold(node=placement.nodes[node].name, reason="free", shape=shape.label)
    # Of the shapes that were only seen, the smaller ones would claim most of the pool.
    largest = {shape.resource: shape for shape in reversed(nodes)}.values()
    for shape in nodes if goal.settings.shapes else largest:
        candidates = nodes[shape]["emptying"] & ~chosen & ~simulation.closed_nodes
        for node in _nearest(simulation, shape, candidates)[: goal.settings.emptying_nodes]:
            yield Hold(node=placement.nodes[node].name, reason="emptying", shape=shape.label)
        for name in simulation.names(nodes[shape]["in_use"]):
            yield Hold(node=name, reason="in_use", shape=shape.label)


def _nearest(simulation: Simulation, shape: Shape, candidates: Mask) -> list[int]:
    """The nodes, by the pods that have to go before each has a slot."""
    placement = simulation.placement
    positions = np.flatnonzero(candidates).tolist()
    free = {name: placement.free(name) for name in shape.need.requests}
    positions.sort(key=lambda node: (not placement.held[node], -free[shape.resource][node]))

    def weight(pod: Pod) -> int:
        ends = pod.terminating or is_job_pod(pod) or not simulation.refusal(pod, simulation.pending)
        return 1 if ends else _LASTING_POD

    def distance(node: int) -> float:
        lacking = {name: n - int(free[name][node]) for name, n in shape.need.requests.items()}
        pods = [pod for pod in placement.pods_on(node) if not belongs_to_node(pod)]
        total = -_ALREADY_HELD * placement.held[node]
        for pod in sorted(pods, key=lambda pod: -requests(pod).get(shape.resource, 0)):
            if any(missing > 0 and name in requests(pod) for name, missing in lacking.items()):
                lacking = {name: n - requests(pod).get(name, 0) for name, n in lacking.items()}
                total += weight(pod)
        return float(total) if max(lacking.values()) <= 0 else np.inf

    distances = {node: distance(node) for node in positions[:_MOST_EXAMINED]}
    return sorted((n for n in distances if distances[n] < np.inf), key=distances.__getitem__)
