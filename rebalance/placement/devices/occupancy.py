"""Which devices are in use on each node, as pods come and go in a simulation.

A real pod uses the devices that its claims name. A predicted one may use any that it could have
been given, so a node can be in several states, and only what is true in all of them is proven.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from rebalance.model.device_claims import generated_claims, own_claims, spec_of
from rebalance.model.devices import CLASS_PREFIX, ClaimSpec, DeviceRequest, ResourceClaim
from rebalance.model.nodes import Node
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.devices.allocator import Allocator, Claims, TooManyWays, Used, with_use
from rebalance.placement.devices.inventory import Candidate, Unmodelled, Use, inventory_of

_MOST_STATES = 500  # of one node
_REMEMBERED = 200_000


class Fit(NamedTuple):
    """Whether one pod's claims can be allocated, by node."""

    surely: Mask
    possibly: Mask
    choices: Counts  # the most that it may fall behind its first choices, added up


class _Residents(NamedTuple):
    known: frozenset[tuple[str, Use]] = frozenset()  # by pod
    predicted: tuple[tuple[str, Claims], ...] = ()
    opaque: frozenset[str] = frozenset()  # pods that use devices, and we cannot tell which


class Occupancy:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._nodes = snapshot, snapshot.nodes
        self.inventory = inventory_of(snapshot)
        classes = sorted(snapshot.device_classes.values(), key=lambda each: each.name)
        self.resources = {each.resource: each for each in classes}
        self._extended = {name: c.name for name, c in self.resources.items() if c.extended_resource}
        self._residents = [_Residents() for _ in self._nodes]
        self._changes = np.zeros(len(self._nodes), np.int64)
        self._columns: dict[Hashable, tuple[Counts, Counts]] = {}
        self._answers: dict[Hashable, Sequence[int]] = {}
        self._owned = own_claims(snapshot, (p for p in snapshot.pods if p.node and not p.finished))
        self._allocated = defaultdict[str, dict[str, ResourceClaim]](dict)  # by node
        for claim in (snapshot.resource_claims or {}).values():
            for node in self.nodes_of(claim):
                self._allocated[node][claim.key] = claim
        self._unowned = {node.name: self._unowned_use(node.name) for node in self._nodes}
        self.served = cache(self._served)
        self.total = cache(self._total)

    def change(self, pod: Pod, position: int, sign: int) -> None:
        """Notes a pod that came or went, as a placement's watcher."""
        claims = self.claims_of(pod, self._nodes[position])
        if claims == () and not pod.generated_claims:
            return
        old, key = self._residents[position], pod.key
        known = frozenset(each for each in old.known if each[0] != key)
        predicted = tuple(each for each in old.predicted if each[0] != key)
        opaque = old.opaque - {key}
        own = generated_claims(self._snapshot, pod)
        unlisted = self._snapshot.resource_claims is None
        if sign > 0 and own and all(claim.devices is not None for claim in own):
            known |= {(key, tuple(self._uses(own)))}
        elif sign > 0 and claims is not None and not self.fault(claims):
            predicted = tuple(sorted((*predicted, (key, claims)), key=lambda each: each[0]))
        elif sign > 0 and any(entry.template or unlisted for entry in pod.spec.device_claims):
            opaque |= {key}
        self._residents[position] = _Residents(known, predicted, opaque)
        self._changes[position] += 1

    def nodes_of(self, claim: ResourceClaim | None) -> set[str]:
        """The nodes whose devices are allocated to the claim."""
        return {self.inventory.node_of(each.device) for each in (claim and claim.devices) or ()}

    def follow(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        """Notes a live cluster's change to a claim. Then `recount` the nodes of both."""
        if old:
            self._owned.discard(old.key)
            for node in self.nodes_of(old):
                self._allocated[node].pop(old.key, None)
        if new:
            for node in self.nodes_of(new):
                self._allocated[node][new.key] = new

    def recount(self, position: int, pods: Collection[Pod]) -> None:
        """Works a node out afresh, from its pods and the claims that the snapshot has now."""
        node = self._nodes[position].name
        self._owned.difference_update(self._allocated[node])
        self._owned.update(own_claims(self._snapshot, pods))
        if (unowned := self._unowned_use(node)) != self._unowned[node]:
            self._unowned[node] = unowned
            self._answers.clear()
        self._residents[position] = _Residents()
        self._changes[position] += 1
        for pod in pods:
            self.change(pod, position, 1)

    def _unowned_use(self, node: str) -> Used:
        """What no eviction frees on the node."""
        used: Used = Counter()
        for key, claim in self._allocated[node].items():
            for each in () if key in self._owned else claim.devices or ():
                if self.inventory.node_of(each.device) == node:
                    used = with_use(used, self.inventory.use_of(each))
        return used

    def claims_of(self, pod: Pod, node: Node | None = None) -> Claims | None:
        """The pod's claims, also for extended resources the node lacks. None if one is unknown."""
        specs = [spec_of(self._snapshot, pod, entry) for entry in pod.spec.device_claims]
        claims = tuple(filter(None, specs))
        if len(claims) < len(specs):
            return None
        for name, count in pod.spec.class_requests.items():
            claims += (ClaimSpec(((DeviceRequest(CLASS_PREFIX + name, name, count),),)),)
        for name, device_class in self._extended.items():
            count = requests(pod).get(name, 0) - pod.spec.device_amounts.get(name, 0)
            if count and not (node and node.allocatable.get(name)):
                claims += (ClaimSpec(((DeviceRequest(name, device_class, count),),)),)
        return claims

    def fault(self, claims: Claims) -> str:
        """Why their allocation cannot be predicted; empty if it can."""
        for request in (request for claim in claims for request in claim.choices()):
            try:
                self.inventory.candidates(request)
            except Unmodelled as error:
                return f"its device request {request.name} {error}"
        return ""

    def fit(self, pod: Pod, *, if_empty: bool = False) -> Fit | None:
        """Where the pod's claims fit; None if it has none, or they cannot be predicted."""
        claims = self.claims_of(pod)
        if not claims or self.fault(claims):
            return None

        def answer(position: int, residents: _Residents) -> Sequence[int]:
            own = self.claims_of(pod, self._nodes[position]) or ()
            return self._fit(position, own, None if if_empty else residents)

        question = claims, len(pod.spec.device_claims), if_empty
        surely, possibly, choices = self._by_node(question, 3, answer, follows=not if_empty).T
        return Fit(surely > 0, possibly > 0, choices.copy())

    def fits_on(self, claims: Claims, position: int) -> bool:
        return bool(self._fit(position, claims, self._residents[position])[0])

    def free(self, resource: str) -> Counts:
        """The class's devices that are sure to be available."""

        def answer(position: int, residents: _Residents) -> Sequence[int]:
            candidates = self._any_candidates(resource).get(self._nodes[position].name)
            if not candidates:
                return (0,)
            allocator = self._allocator(position, self._one_of(resource), residents)
            uses = [
                tuple((c, 1) for c, _ in use) if device.shared else use
                for device, use in candidates
            ]
            try:
                states = self._states(position, allocator, residents)
            except TooManyWays:
                return (0,)
            return (min(sum(allocator.has_room(used, use) for use in uses) for used in states),)

        return self._by_node(resource, 1, answer, follows=True)[:, 0].copy()

    def partly_free(self, resource: str, nodes: Mask) -> float:
        """What is left of the class's devices of which some partitions are in use."""
        candidates, limits, left = self._any_candidates(resource), self.inventory.limits, 0.0
        for position in np.flatnonzero(nodes).tolist():
            used = self._known_use(position, self._residents[position])
            for device, use in candidates.get(self._nodes[position].name, ()):
                parts = [c for c, _ in use if c != device.id and limits.get(c)]
                shares = [1 - used[counter] / limits[counter] for counter in parts]
                if not device.shared and not used[device.id] and min(shares, default=1) < 1:
                    left += sum(shares) / len(shares)
        return left

    def _total(self, resource: str) -> Counts:
        known = not self.fault(self._one_of(resource))
        selected = self.inventory.selected(self.resources[resource].name, ()) if known else {}
        return np.array([len(selected.get(node.name, ())) for node in self._nodes], np.int64)

    def _served(self, resource: str) -> Mask:
        """The nodes where DRA serves the resource. One that advertises it has a device plugin."""
        return np.array([not node.allocatable.get(resource) for node in self._nodes], np.bool_)

    def any_of(self, resource: str) -> DeviceRequest:
        return DeviceRequest(resource, self.resources[resource].name)

    def _one_of(self, resource: str) -> Claims:
        return (ClaimSpec(((self.any_of(resource),),)),)

    def _any_candidates(self, resource: str) -> dict[str, list[Candidate]]:
        """By node, the devices of the resource's class; none if their use cannot be predicted."""
        known = not self.fault(self._one_of(resource))
        return self.inventory.candidates(self.any_of(resource)) if known else {}

    def _uses(self, claims: Iterable[ResourceClaim]) -> Iterator[tuple[Hashable, int]]:
        for claim in claims:
            if claim.key in self._owned:
                for each in claim.devices or ():
                    yield from self.inventory.use_of(each)

    def _known_use(self, position: int, residents: _Residents) -> Used:
        """What the claims that are allocated in the snapshot use on this node."""
        amounts = tuple(amount for _, use in residents.known for amount in use)
        return with_use(self._unowned[self._nodes[position].name], amounts)

    def _by_node(
        self,
        question: Hashable,
        width: int,
        answer: Callable[[int, _Residents], Sequence[int]],
        *,
        follows: bool,
    ) -> Counts:
        """A row for each node. Only the nodes that have changed since the last call are asked."""
        if question not in self._columns:
            size = len(self._nodes)
            self._columns[question] = np.full(size, -1), np.zeros((size, width), np.int64)
        seen, rows = self._columns[question]
        if len(self._answers) > _REMEMBERED:
            self._answers.clear()
        for position in np.flatnonzero(seen != self._changes if follows else seen < 0).tolist():
            key = question, position, self._residents[position]
            if key not in self._answers:
                self._answers[key] = answer(position, self._residents[position])
            rows[position] = self._answers[key]
        seen[:] = self._changes
        return rows

    def _fit(self, position: int, claims: Claims, residents: _Residents | None) -> Sequence[int]:
        name = self._nodes[position].name
        if not claims or name not in self.inventory.on:
            return not claims, not claims, 0
        allocator = self._allocator(position, claims, residents or _Residents())
        try:
            states = self._states(position, allocator, residents) if residents else [Counter()]
            found = [allocator.best_choices(claims, used) for used in states]
        except TooManyWays:
            return False, True, 0
        fitting = [sum(choices) for choices in found if choices is not None]
        is_sure = len(fitting) == len(found) and not (residents and self._may_leak(name, claims))
        return is_sure, bool(fitting), max(fitting, default=0)

    def _may_leak(self, node: str, claims: Claims) -> bool:
        """Whether the scheduler may miss a solution (kubernetes#140436): a partition that a
        constraint or a taint rejects keeps its counters for the rest of the search."""
        selected = self.inventory.selected
        return any(
            device.counters and (device.taints or any(c.covers(request) for c in claim.constraints))
            for claim in claims
            for request in claim.choices()
            for device in selected(request.device_class, request.selectors).get(node, ())
        )

    def _allocator(self, position: int, claims: Claims, residents: _Residents) -> Allocator:
        earlier = (claim for _, each in residents.predicted for claim in each)
        return Allocator(self.inventory, self._nodes[position].name, (*claims, *earlier))

    def _states(self, position: int, allocator: Allocator, residents: _Residents) -> list[Used]:
        """Each use that the node may be in. Raises TooManyWays, also if that cannot be told."""
        states = [self._known_use(position, residents)]
        for _, claims in residents.predicted:
            after = (outcome for used in states for outcome in allocator.outcomes(claims, used))
            states = list({frozenset(each.items()): each for each in after}.values())
            if len(states) > _MOST_STATES:
                raise TooManyWays
        if residents.opaque or not states:
            raise TooManyWays
        return states
