"""Starting waiting pods in a simulation, as the scheduler would once they fit."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from functools import cache
from typing import TypeAlias

from msgspec.structs import replace

from rebalance.model.base import HOSTNAME, Labels
from rebalance.model.kueue import POD_SET_NAME
from rebalance.model.pods import Pod, PodSpec
from rebalance.model.requests import requests
from rebalance.model.values.selectors import Selector
from rebalance.placement.cutoff import check_cutoff
from rebalance.placement.placement import Placement
from rebalance.scheduler.framework import Scheduler, likeliest
from rebalance.scheduler.kueue_topology import SAME_DOMAIN, domains_by_room

EquivalenceKey: TypeAlias = tuple[str, Labels, PodSpec]

_MANY_PODS = 50
_OUTCOMES_KEPT = 4


def equivalence_key(pod: Pod) -> EquivalenceKey:
    """A key that is equal for pods that the scheduler cannot tell apart."""
    return pod.namespace, pod.labels, pod.spec


def one_per_node(pod: Pod) -> bool:
    """Whether the pod keeps its own like off its node."""
    return pod.spec.has_host_ports or any(
        not term.weight
        and term.topology_key == HOSTNAME
        and term.selector is not None
        and term.selector.matches(pod.labels)
        for term in pod.spec.anti_affinity
    )


def start_on(placement: Placement, pod: Pod, position: int, *, ready: bool = True) -> None:
    node, now = placement.nodes[position].name, placement.snapshot.taken_at
    running = replace(
        pod, node=node, predicted=True, phase="Running", ready=ready, nominated_node="", started=now
    )
    placement.add(running)


def start(scheduler: Scheduler, pod: Pod, *, ready: bool = True) -> bool:
    """Puts the pod on a node that the scheduler could give it, if there is one."""
    placement = scheduler.placement
    if not (pod.spec.has_device_claims or placement.slots(requests(pod)).any()):
        return False
    landing = scheduler.landing(pod, placement.held)
    if not landing.nodes.any():
        return False
    start_on(placement, pod, likeliest(landing.nodes, landing.scores), ready=ready)
    return True


def hardest_first(placement: Placement, pods: Collection[Pod]) -> list[Pod]:
    """The pods in order of how few of their size the cluster has room for."""
    room = cache(lambda asked: int(placement.slots(asked).sum()))
    return sorted(pods, key=lambda pod: room(requests(pod)))


def start_all(scheduler: Scheduler, pods: Collection[Pod]) -> bool:
    """Starts the pods, and stops at one that does not fit.

    The hardest to place go first, unless their affinity needs another of them.
    """
    if len(pods) < _MANY_PODS:
        return _start_all(scheduler, pods)
    # Many steps of a plan ask about the same pods in one state, and predicting is what is slow.
    placement, known = scheduler.placement, scheduler.placement.shared(_outcomes)
    if (key := (scheduler, placement.state, *pods)) in known:
        fit, started = known[key]
        for pod in started:
            placement.add(pod)
        return fit
    mark = placement.checkpoint()
    fit = _start_all(scheduler, pods)
    if len(known) == _OUTCOMES_KEPT:
        del known[next(iter(known))]
    known[key] = fit, list(filter(None, map(placement.pod, placement.changed_since(mark))))
    return fit


def _outcomes(_placement: Placement) -> dict[Hashable, tuple[bool, list[Pod]]]:
    """The latest outcomes. Each placement has its own, so the checker never sees the solver's."""
    return {}


def _start_all(scheduler: Scheduler, pods: Collection[Pod]) -> bool:
    placement, labels = scheduler.placement, {pod.labels for pod in pods}

    @cache
    def selects_one(selector: Selector) -> bool:
        check_cutoff()
        return any(map(selector.matches, labels))

    def joins_others(pod: Pod) -> bool:
        needed = (term.selector for term in pod.spec.affinity if term.selector and not term.weight)
        return any(not each.matches(pod.labels) and selects_one(each) for each in needed)

    ordered = sorted(hardest_first(placement, pods), key=joins_others)
    groups: defaultdict[Hashable, list[Pod]] = defaultdict(list)
    for pod in ordered:
        pod_set = pod.simulated, pod.labels.get(POD_SET_NAME)
        groups[pod_set if SAME_DOMAIN in pod.annotations else None].append(pod)
    free = groups.pop(None, [])
    return all(_start_in_one_domain(scheduler, each) for each in groups.values()) and all(
        start(scheduler, pod) for pod in free
    )


def _start_in_one_domain(scheduler: Scheduler, pods: Sequence[Pod]) -> bool:
    """Starts the pods of one pod set in the tightest domain that fits them, as Kueue would."""
    placement, first = scheduler.placement, pods[0]
    slots = placement.slots(requests(first)) * scheduler.feasible(first)
    for room, nodes in domains_by_room(placement, slots, first.annotations[SAME_DOMAIN]):
        if room < len(pods):
            continue
        mark = placement.checkpoint()
        for pod in pods:
            if not (spots := scheduler.feasible(pod) & nodes).any():
                break
            start_on(placement, pod, int(spots.argmax()))
        else:
            return True
        placement.rollback(mark)
    return False
