"""Whether unbound pods all start, in whatever order they come and wherever each lands."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
from msgspec.structs import replace

from rebalance.model.base import HOSTNAME, PODS
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.claims import claims_of, volumes_of
from rebalance.placement.membership import Query
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import EquivalenceKey, equivalence_key, one_per_node, start_on

_MOST_PREDICTIONS = 4000

_Placed = tuple[tuple[int, int], ...]  # for each pod so far, its kind and its node's position


class FitProofs:
    """Proofs that unbound pods all start. The placement must be the same at every call."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._feasible: dict[EquivalenceKey, tuple[Mask, bytes]] = {}

    def by_counting(self, pods: Sequence[Pod]) -> bool:
        """A proof that is quick for any number of pods, and enough wherever room is not tight."""
        # Where no pod repels another, labels matter only through the nodes that they leave open.
        repelling = any(pod.spec.anti_affinity for pod in pods)
        return _by_counting(self._scheduler, *self._kinds(pods, by_labels=repelling))

    def by_trying(self, pods: Sequence[Pod]) -> bool:
        """An exact proof, which also fails if there are too many outcomes to try."""
        return _by_trying(self._scheduler, *self._kinds(pods, by_labels=True))

    def _kinds(self, pods: Sequence[Pod], *, by_labels: bool) -> tuple[list[list[Pod]], list[Mask]]:
        alike: dict[Hashable, list[Pod]] = {}
        for pod in pods:
            key = pod.namespace, pod.spec, pod.labels if by_labels else self._nodes(pod)[1]
            alike.setdefault(key, []).append(pod)
        return list(alike.values()), [self._nodes(each[0])[0] for each in alike.values()]

    def _nodes(self, pod: Pod) -> tuple[Mask, bytes]:
        if (kind := equivalence_key(pod)) not in self._feasible:
            mask = self._scheduler.feasible(pod)
            self._feasible[kind] = mask, np.packbits(mask).tobytes()
        return self._feasible[kind]


def _by_counting(scheduler: Scheduler, kinds: Sequence[list[Pod]], masks: Sequence[Mask]) -> bool:
    """Whether each kind has enough slots left after the other kinds have done their worst."""
    if not all(_needs_only_room(each[0], kinds) for each in kinds):
        return False
    placement = scheduler.placement
    if _volumes_compete(placement.snapshot, kinds):
        return False
    for own, mask in zip(kinds, masks, strict=True):
        asked = {PODS: 1, **requests(own[0])}
        left = {name: placement.free(name) for name in asked}
        most_lost = 0
        for other, nodes in zip(kinds, masks, strict=True):
            if other is not own and (nodes & mask).any():
                theirs = {PODS: 1, **requests(other[0])}
                most_lost += len(other) * max(-(-theirs.get(n, 0) // asked[n]) for n in asked)
                arriving = np.minimum(placement.slots(requests(other[0])), len(other)) * nodes
                for name in asked:
                    left[name] -= arriving * theirs.get(name, 0)
        limit = 1 if one_per_node(own[0]) else len(own)
        now = placement.slots(requests(own[0])).clip(0, limit)
        crowded: Counts = np.minimum.reduce([left[name] // asked[name] for name in asked])
        surely = max(int(now[mask].sum()) - most_lost, int(crowded.clip(0, limit)[mask].sum()))
        if surely < len(own):
            return False
    return True


def _needs_only_room(pod: Pod, kinds: Sequence[list[Pod]]) -> bool:
    """Keeping its own kind off its node is allowed, since that only caps a node's slots."""
    spec = pod.spec
    others = [each[0] for each in kinds if each[0] is not pod]
    if any(each.host_ports for each in spec.init_containers):
        return False
    if spec.has_host_ports and any(other.spec.has_host_ports for other in others):
        return False
    if any(rule.hard for rule in spec.spread) or not all(term.weight for term in spec.affinity):
        return False
    return all(
        term.topology_key == HOSTNAME
        and not any(term.selector.matches(other.labels) for other in others)
        for term in spec.anti_affinity
        if not term.weight and term.selector is not None
    )


def _volumes_compete(snapshot: Snapshot, kinds: Sequence[list[Pod]]) -> bool:
    """Pods that mount the same shared claims take no more attachments than the first of them."""
    pods = [each[0] for each in kinds]
    if any(pod.spec.ephemeral_volumes or pod.spec.inline_disks for pod in pods):
        return True
    if any("ReadWriteOncePod" in c.access_modes for pod in pods for c in claims_of(snapshot, pod)):
        return True
    limited = {driver for node in snapshot.nodes for driver in node.volume_limits}
    attached = {
        frozenset(volume.name for volume in volumes_of(snapshot, pod) if volume.driver in limited)
        for pod in pods
    }
    return len(attached - {frozenset()}) > 1


def _by_trying(scheduler: Scheduler, kinds: Sequence[list[Pod]], masks: Sequence[Mask]) -> bool:
    """Follows every order and every landing, taking interchangeable nodes as one."""
    placement = scheduler.placement
    classes = _node_classes(scheduler, [each[0] for each in kinds], masks)
    states: list[_Placed] = [()]
    budget = _MOST_PREDICTIONS
    for _ in range(sum(map(len, kinds))):
        following: dict[Hashable, _Placed] = {}
        for state in states:
            budget -= len(kinds)
            with placement.trial():
                used: Counter[int] = Counter()
                for kind, position in state:
                    start_on(placement, kinds[kind][used[kind]], position)
                    used[kind] += 1
                taken = {position for _, position in state}
                steps = {}
                for kind, pods in enumerate(kinds):
                    if used[kind] < len(pods):
                        pod = replace(pods[used[kind]], nominated_node="")
                        landing = scheduler.landing(pod, placement.held)
                        for node in np.flatnonzero(landing.nodes).tolist():
                            steps[kind, node if node in taken else -1 - classes[node]] = node
            if not steps or budget < 0 or len(following) > budget:
                return False
            for (kind, _), position in steps.items():
                after = (*state, (kind, position))
                following.setdefault(_shape(after, classes), after)
        states = list(following.values())
    return True


def _shape(state: _Placed, classes: Sequence[int]) -> Hashable:
    on_node: dict[int, list[int]] = {}
    for kind, position in sorted(state):
        on_node.setdefault(position, []).append(kind)
    return tuple(sorted((classes[position], *kinds) for position, kinds in on_node.items()))


def _node_classes(scheduler: Scheduler, pods: Sequence[Pod], masks: Sequence[Mask]) -> list[int]:
    """A number for each node, equal where these pods see the same room, scores and domains."""
    placement = scheduler.placement
    columns: list[Counts | Mask] = list(masks)
    for pod in pods:
        spec = pod.spec
        columns += [scheduler.landing(pod, placement.held).scores, scheduler.open_to(pod)]
        for name in (PODS, *requests(pod)):
            columns += [placement.free(name), placement.allocatable(name)]
        keys = {term.topology_key for term in spec.affinity + spec.anti_affinity}
        keys |= {rule.topology_key for rule in spec.spread}
        columns += [placement.domains(key).ids for key in sorted(keys - {HOSTNAME})]
        for rule in (each for each in spec.spread if each.topology_key == HOSTNAME):
            if rule.selector is not None:
                query = Query.within(pod.namespace, rule.selector)
                columns.append(placement.matching(query).staying.counts())
    _, classes = np.unique(np.array(columns, np.int64).T, axis=0, return_inverse=True)
    found: list[int] = classes.ravel().tolist()
    return found
