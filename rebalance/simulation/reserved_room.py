"""The nodes to reserve for the pods of a request's manifests."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from rebalance.controllers.owners import belongs_to_node
from rebalance.kubelet.node_needs import misplacement
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.placement import Placement
from rebalance.scheduler import starting
from rebalance.simulation.simulation import Simulation


def reserved_nodes(simulation: Simulation) -> dict[str, Counter[str]]:
    """The nodes with whose fences all the pods start, whichever comes first; empty if none will do.

    Each node has the requests of the pods that it is for, if that is known.
    """
    known, state = simulation.placement.shared(_by_state), simulation.placement.state
    if state not in known:
        known[state] = _choose(simulation)
    return known[state]


def _by_state(_placement: Placement) -> dict[int, dict[str, Counter[str]]]:
    """The answers so far. Each placement has its own, so the checker never sees the solver's."""
    return {}


def _choose(simulation: Simulation) -> dict[str, Counter[str]]:
    """A small pod likes an empty node best, unless that is fenced and the one for it is not."""
    placement, waiter = simulation.placement, simulation.pending.manifest_waiter
    pods = waiter.demand.pods
    if waiter.blocked:
        return {node: Counter() for node in simulation.pending.expected_for(waiter.demand.subject)}
    with placement.trial(), placement.after_run():
        for placed in filter(None, [placement.pod(pod.key) for pod in pods]):
            placement.remove(placed)
        ordered = starting.hardest_first(placement, pods)
        by_kind = defaultdict[starting.EquivalenceKey, set[str]](set)
        asked = defaultdict[str, Counter[str]](Counter)
        with placement.trial():
            fit = _start_on_own(simulation, ordered) or starting.start_all(
                simulation.scheduler, pods
            )
            if not fit or misplacement(placement, waiter.demand.subject, pods):
                return {}
            started = [placement.pod(pod.key) or pod for pod in ordered]
            for pod in started:
                asked[pod.node].update(requests(pod))
            for pod in _worth_a_fence(placement, started):
                by_kind[starting.equivalence_key(pod)].add(pod.node)
        kinds, orders = list(by_kind.values()), (pods, ordered[::-1])
        is_uniform = len({*map(starting.equivalence_key, pods)}) == 1
        for count in range(len(kinds), 0, -1):
            nodes = sorted(set().union(*kinds[:count]))
            if is_uniform or all(
                _all_start(simulation, order, nodes, ordered[0]) for order in orders
            ):
                return {node: asked[node] for node in nodes}
    return {}


def _worth_a_fence(placement: Placement, pods: Sequence[Pod]) -> list[Pod]:
    """A fence on every node repels no pod, so a DaemonSet has one only where its room is tight."""
    slots = cache(placement.slots)

    def spare(pod: Pod) -> int:
        return int(slots(requests(pod))[placement.index[pod.node]])

    tight = [pod for pod in pods if not (belongs_to_node(pod) and spare(pod))]
    return tight or sorted(pods, key=spare)[:1]


def _start_on_own(simulation: Simulation, pods: Sequence[Pod]) -> bool:
    """Starts the pods on the nodes already reserved for them, if those still have the room."""
    placement, mark = simulation.placement, simulation.placement.checkpoint()
    own = placement.mask(simulation.snapshot.reserved(subject=simulation.request.subject, own=True))
    for pod in pods:
        if not (own.any() and (spots := simulation.scheduler.feasible(pod) & own).any()):
            placement.rollback(mark)
            return False
        starting.start_on(placement, pod, int(spots.argmax()))
    return True


def _all_start(
    simulation: Simulation, pods: Sequence[Pod], reserved: Sequence[str], hardest: Pod
) -> bool:
    """Whether the pods start in this order, each where it leaves the least for the hardest."""
    placement = simulation.placement
    earlier = simulation.snapshot.reserved(subject=simulation.request.subject, own=True)
    fenced = placement.held & ~placement.mask(earlier)
    fenced |= placement.mask(reserved if simulation.most_fences else earlier)
    with placement.trial():
        while pods:
            waiting = []  # perhaps for a later one, which its affinity needs
            for pod in pods:
                nodes = simulation.scheduler.landing(pod, fenced).nodes
                if nodes.any():
                    lost = placement.slots_lost(requests(hardest), requests(pod))
                    starting.start_on(placement, pod, int(np.argmax(np.where(nodes, lost, -1))))
                else:
                    waiting.append(pod)
            if len(waiting) == len(pods):
                return False
            pods = waiting
    return True
