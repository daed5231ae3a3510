"""Where every pod is in a simulation: a snapshot's pods, with changes that can be undone."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, KeysView, Mapping
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, TypeVar, cast

import numpy as np

from rebalance.model.base import PODS, Resources
from rebalance.model.devices import ClaimChange
from rebalance.model.pods import Owner, Pod
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.selectors import Selector
from rebalance.model.values.versions import parse_version
from rebalance.placement.arrays import CACHED_ARRAYS, Counts, Mask, sealed
from rebalance.placement.cutoff import check_cutoff
from rebalance.placement.devices.occupancy import Occupancy
from rebalance.placement.domains import Domains
from rebalance.placement.membership import Members, Membership, Query
from rebalance.placement.usage import LARGEST_AMOUNT, TOO_LARGE, Usage

_REMEMBERED_STATES = 20_000
_Index = TypeVar("_Index")
Watcher = Callable[[Pod, int, int], None]
"""A callback that is told a pod, its node's position, and 1 if it came or -1 if it went."""


class Placement:
    """Every pod that is not finished, with indexes that are built when first needed.

    The collections returned are live views: copy one before changing the placement in a loop.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.nodes = snapshot.nodes
        self.initial = snapshot.pod_index
        self.index: Mapping[str, int] = self.initial.positions
        self.kubernetes = parse_version(snapshot.origin.version)
        self.version = 0  # rises with every change, a rollback included
        self.state = 0  # equal only after equal changes, so it can be a cache key
        self._states: dict[tuple[int, str, Pod | None], int] = {}
        self._pods = self.initial.by_key.copy()
        self._on = [pods.copy() for pods in self.initial.on]
        self._waiting = self.initial.waiting.copy()
        self._touched: dict[str, None] = {}  # the keys that may differ from `initial`, in order
        self._nominated = {key: pod for key, pod in self._waiting.items() if pod.nominated_node}
        own = snapshot.own_pod
        # Replacements never get this pod's room. Waiting pods and slots do, after the run.
        self.own_pod = own if own and own.ends_with_run and own.node in self.index else None
        self._undo: list[tuple[str, Pod | None, int]] = []
        self._watchers: list[Watcher] = []
        self._owned: defaultdict[tuple[str, str, str], dict[str, Pod]] | None = None
        self._membership: Membership | None = None
        self._allocatable: dict[str, Counts] = {}
        self._domains: dict[str, Domains] = {}
        self._shared: dict[Callable[[Placement], Any], Any] = {}
        self.nodes_matching = lru_cache(CACHED_ARRAYS)(self._nodes_matching)

    # Pods.

    def pod(self, key: str) -> Pod | None:
        return self._pods.get(key)

    def pods(self) -> Iterable[Pod]:
        return self._pods.values()

    def pods_on(self, position: int) -> Collection[Pod]:
        return self._on[position].values()

    def waiting(self) -> Collection[Pod]:
        return self._waiting.values()

    def nominated(self) -> Collection[Pod]:
        """The waiting pods for which the scheduler keeps room on a node."""
        return self._nominated.values()

    def owned_by(self, namespace: str, owner: Owner) -> Collection[Pod]:
        """The pods of this controller, without those of an earlier one of the same name."""
        if self._owned is None:
            self._owned = defaultdict(dict)
            for key, pod in self._pods.items():
                if pod.owner:
                    self._owned[pod.namespace, pod.owner.kind, pod.owner.name][key] = pod
        pods = self._owned.get((namespace, owner.kind, owner.name), {}).values()
        return [p for p in pods if not owner.uid or (p.owner and p.owner.uid in ("", owner.uid))]

    def members(self, namespace: str, selector: Selector) -> Collection[Pod]:
        """The pods on nodes that match: terminating ones too, but none whose node is gone."""
        return self.matching(Query.within(namespace, selector)).pods.values()

    def matching(self, query: Query) -> Members:
        """As `members`, for any namespaces, and with the pods counted by node."""
        if self._membership is None:
            self._membership = Membership(self.initial.alike, self.index)
            for pod, _, sign in self._differences():
                self._membership.change(pod.key, pod, sign)
        return self._membership.members(query)

    # Changes.

    def add(self, pod: Pod) -> None:
        """Adds the pod, in the place of any with the same key."""
        if not pod.finished:
            self._change(pod.key, pod)

    def remove(self, pod: Pod) -> None:
        if not pod.finished:
            self._change(pod.key, None)

    def follow_claims(self, changes: Iterable[ClaimChange], nodes: Iterable[str]) -> None:
        """Takes in changes that the snapshot's claims have had. Pods have changed on `nodes`.

        It cannot be undone, so it has no place in a trial.
        """
        if (devices := self.devices) is None:
            return
        changed = set(nodes)
        for old, new in changes:
            devices.follow(old, new)
            changed |= devices.nodes_of(old) | devices.nodes_of(new)
        for position in (self.index[name] for name in changed if name in self.index):
            devices.recount(position, self.pods_on(position))
            self.state = self.version = self.version + 1

    def checkpoint(self) -> int:
        return len(self._undo)

    def rollback(self, mark: int) -> None:
        while len(self._undo) > mark:
            key, previous, self.state = self._undo.pop()
            self._put(key, previous)

    def changed_since(self, mark: int) -> KeysView[str]:
        """The keys of the pods that came, went or changed after a checkpoint, in that order."""
        return dict.fromkeys(key for key, _, _ in self._undo[mark:]).keys()

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undoes every change made inside."""
        mark = self.checkpoint()
        try:
            yield
        finally:
            self.rollback(mark)

    @contextmanager
    def after_run(self) -> Iterator[None]:
        """Leaves the run's own pod out meanwhile. Other changes made inside are kept."""
        if own := self.own_pod and self.pod(self.own_pod.key):
            self.remove(own)
        yield
        if own:
            self.add(own)

    def _change(self, key: str, pod: Pod | None) -> None:
        check_cutoff()
        self._undo.append((key, self._put(key, pod), self.state))
        if len(self._states) >= _REMEMBERED_STATES:
            self._states.clear()
        self.state = self._states.setdefault((self.state, key, pod), self.version)

    def _put(self, key: str, pod: Pod | None) -> Pod | None:
        self.version += 1
        self._touched[key] = None
        previous = self._pods.pop(key, None)
        if previous is not None:
            self._reindex(key, previous, -1)
        if pod is not None:
            self._pods[key] = pod
            self._reindex(key, pod, 1)
        return previous

    def _reindex(self, key: str, pod: Pod, sign: int) -> None:
        buckets = [self._waiting] if pod.waiting else []
        if pod.waiting and pod.nominated_node:
            buckets.append(self._nominated)
        if (position := self.index.get(pod.node)) is not None:
            buckets.append(self._on[position])
            for watcher in self._watchers:
                watcher(pod, position, sign)
        if pod.owner and self._owned is not None:
            buckets.append(self._owned[pod.namespace, pod.owner.kind, pod.owner.name])
        for bucket in buckets:
            if sign > 0:
                bucket[key] = pod
            else:
                del bucket[key]
        if self._membership is not None:
            self._membership.change(key, pod, sign)

    # Indexes that others keep.

    def shared(self, build: Callable[["Placement"], _Index]) -> _Index:
        """The one `build(self)` of this placement, made on first use."""
        if build not in self._shared:
            self._shared[build] = build(self)
        return cast(_Index, self._shared[build])

    def watch(self, watcher: Watcher) -> None:
        """Tells the watcher of every pod on a node now, and of each that later comes or goes."""
        for position, pods in enumerate(self._on):
            for pod in pods.values():
                watcher(pod, position, 1)
        self._watchers.append(watcher)

    def watch_changes(self, watcher: Watcher) -> None:
        """As `watch`, for one that knows `initial`: it is told only how things differ from that."""
        for difference in self._differences():
            watcher(*difference)
        self._watchers.append(watcher)

    def _differences(self) -> Iterator[tuple[Pod, int, int]]:
        for key in self._touched:
            old, new = self.initial.by_key.get(key), self._pods.get(key)
            if old is new:
                continue
            for pod, sign in ((old, -1), (new, 1)):
                if pod and pod.node in self.index:
                    yield pod, self.index[pod.node], sign

    # Room.

    def usage(self, amounts: Callable[[Pod], Resources]) -> Usage:
        """A new sum over each node's pods, which is then kept up to date."""
        usage = Usage(self.initial, amounts)
        self.watch_changes(usage.change)
        return usage

    @cached_property
    def _usage(self) -> Usage:
        return self.usage(requests)

    @cached_property
    def devices(self) -> Occupancy | None:
        """The use of DRA devices, if there are any. Each class's count as a resource too."""
        if not self.snapshot.has_devices:
            return None
        occupancy = Occupancy(self.snapshot)
        self.watch(occupancy.change)
        return occupancy

    def allocatable(self, resource: str) -> Counts:
        if resource not in self._allocatable:
            amounts = [min(n.allocatable.get(resource, 0), LARGEST_AMOUNT) for n in self.nodes]
            self._allocatable[resource] = np.array(amounts, np.int64)
            if (devices := self.devices) and resource in devices.resources:
                self._allocatable[resource] += devices.total(resource) * devices.served(resource)
        return self._allocatable[resource]

    def free(self, resource: str, *, after_run: bool = False) -> Counts:
        """A new array of each node's room for the resource, negative where it is overcommitted."""
        check_cutoff()
        used = self._usage.pods if resource == PODS else self._usage.sums[resource]
        free = self.allocatable(resource) - used
        if after_run and (own := self.own_pod) and own.key in self._pods:
            free[self.index[own.node]] += 1 if resource == PODS else requests(own).get(resource, 0)
        if (devices := self.devices) and resource in devices.resources:
            return np.where(devices.served(resource), devices.free(resource), free)
        return free

    def large_enough(self, requests: Mapping[str, int]) -> Mask:
        """The nodes that would have room for these requests if they were empty."""
        nodes = self.everywhere()
        for resource, amount in requests.items():
            nodes &= self.allocatable(resource) >= min(amount, TOO_LARGE)
        return nodes

    def slots(self, requests: Mapping[str, int], *, after_run: bool = False) -> Counts:
        """How many more pods of these requests fit on each node, by room alone."""
        slots = self.free(PODS, after_run=after_run)
        for resource, amount in requests.items():
            if amount > 0:
                free = self.free(resource, after_run=after_run)
                np.minimum(slots, free // min(amount, TOO_LARGE), out=slots)
        return np.maximum(slots, 0)

    def slots_lost(
        self, requests: Mapping[str, int], taken: Mapping[str, int], *, after_run: bool = False
    ) -> Counts:
        """How many of those slots each node would lose to one pod that asks for `taken`."""
        slots = self.free(PODS, after_run=after_run)
        left = slots - 1
        for resource, amount in requests.items():
            if amount > 0:
                free, asked = self.free(resource, after_run=after_run), min(amount, TOO_LARGE)
                np.minimum(slots, free // asked, out=slots)
                np.minimum(left, (free - min(taken.get(resource, 0), TOO_LARGE)) // asked, out=left)
        return np.maximum(slots, 0) - np.maximum(left, 0)

    # Nodes.

    def domains(self, topology_key: str) -> Domains:
        """The domains of one label, or of several with commas between them."""
        if topology_key not in self._domains:
            keys = topology_key.split(",")
            paths = ([node.labels.get(key) for key in keys] for node in self.nodes)
            values = [None if None in path else "/".join(map(str, path)) for path in paths]
            self._domains[topology_key] = Domains(values)
        return self._domains[topology_key]

    def mask(self, names: Iterable[str]) -> Mask:
        """The nodes of these names, without any that is no longer there."""
        mask = self.nowhere()
        mask[[self.index[name] for name in names if name in self.index]] = True
        return mask

    def everywhere(self) -> Mask:
        return np.ones(len(self.nodes), np.bool_)

    def nowhere(self) -> Mask:
        return np.zeros(len(self.nodes), np.bool_)

    @cached_property
    def ready(self) -> Mask:
        return sealed(np.array([node.ready for node in self.nodes], np.bool_))

    @cached_property
    def cordoned(self) -> Mask:
        return sealed(np.array([node.unschedulable for node in self.nodes], np.bool_))

    @cached_property
    def held(self) -> Mask:
        """The nodes whose fence stays between runs."""
        return sealed(self.mask(self.snapshot.holds))

    @cached_property
    def in_service(self) -> Mask:
        return sealed(self.ready & ~self.cordoned)

    def _nodes_matching(self, selector: Selector) -> Mask:
        mask = self.everywhere()
        for requirement in selector.requirements:
            mask &= self.domains(requirement.key).accepted(requirement)
        return sealed(mask)
