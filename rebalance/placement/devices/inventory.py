"""The devices that each node has, and which of them a request could use. No eviction alters it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

from msgspec.structs import replace

from rebalance.model.devices import (
    Allocated,
    Device,
    DeviceCapacity,
    DeviceClass,
    DeviceId,
    DeviceRequest,
    DeviceTaintRule,
    ResourceSlice,
    qualified,
)
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.versions import parse_version

Use: TypeAlias = tuple[tuple[Hashable, int], ...]
"""Amounts of counters. A whole device is a counter of one, and a shared one has its capacities."""


class Candidate(NamedTuple):
    device: Device
    use: Use


class Unmodelled(Exception):
    """Where a request's devices go cannot be predicted. The message completes "its request ..."."""


def inventory_of(snapshot: Snapshot) -> "Inventory":
    """Evaluating selectors is slow, so the snapshots and simulations of one cluster share it."""
    classes, version = tuple(snapshot.device_classes.values()), snapshot.origin.version
    return _shared(snapshot.resource_slices, classes, snapshot.device_taint_rules, version)


class Inventory:
    def __init__(
        self,
        published: Iterable[ResourceSlice],
        classes: Iterable[DeviceClass],
        taint_rules: Sequence[DeviceTaintRule],
        version: str,
    ) -> None:
        self._classes = {each.name: each for each in classes}
        self.on: defaultdict[str, list[Device]] = defaultdict(list)  # by node; under "", the rest
        self.limits: dict[Hashable, int] = {}
        self.incomplete: set[str] = set()  # nodes with a pool that lacks slices
        self._devices: dict[DeviceId, Device] = {}
        # 1.34 checks a share against another device of its slice (kubernetes issue 133705).
        self._miscounted: set[DeviceId] = set()
        strict = parse_version(version) >= (1, 35)
        for slices in _current_pools(published):
            if len(slices) != slices[0].slices_in_pool:
                self.incomplete.update(each.node for each in slices)
                if strict:
                    continue
            for each in slices:
                self.limits |= {
                    (each.driver, each.pool, n, ""): v for n, v in each.counters.items()
                }
                for device in each.devices:
                    self._add(device, taint_rules)
                    if device.shared and len(each.devices) > 1 and not strict:
                        self._miscounted.add(device.id)
        self.selected = cache(self._selected)
        self.candidates = cache(self._candidates)

    def _add(self, device: Device, taint_rules: Iterable[DeviceTaintRule]) -> None:
        ruled = tuple(
            rule.taint
            for rule in taint_rules
            if all(part in ("", own) for part, own in zip(rule.selects, device.id, strict=True))
        )
        device = replace(device, taints=device.taints + ruled) if ruled else device
        self._devices[device.id] = device
        self.on[device.node].append(device)
        self.limits[device.id] = 1
        self.limits |= {(device.id, name): each.value for name, each in device.capacities.items()}

    def use_of(self, allocated: Allocated) -> Use:
        """What an allocation uses; nothing if its device is no longer listed."""
        device = self._devices.get(allocated.device)
        if device is None:
            return ()
        if not device.shared:
            return _whole(device)
        consumed = {
            qualified(n, device.id[0]): each for n, each in (allocated.consumed or {}).items()
        }
        amounts = consumed or {name: each.value for name, each in device.capacities.items()}
        return tuple(((device.id, name), each) for name, each in amounts.items())

    def node_of(self, device: DeviceId) -> str:
        return self._devices[device].node if device in self._devices else ""

    def _selected(self, device_class: str, selectors: tuple[str, ...]) -> dict[str, list[Device]]:
        """The selected devices by node. Raises Unmodelled, even for one that is never tried."""
        from rebalance.placement.devices.cel.evaluation import SelectorError, selects

        if device_class not in self._classes:
            raise Unmodelled(f"names the DeviceClass {device_class}, which does not exist")
        among = self.selected(device_class, ()) if selectors else self.on
        expressions = selectors or self._classes[device_class].selectors
        try:
            found = {
                node: [d for d in own if all(selects(each, d) for each in expressions)]
                for node, own in among.items()
            }
        except SelectorError as error:
            raise Unmodelled(f"has a selector that fails: {error}") from error
        return {node: own for node, own in found.items() if own}

    def _candidates(self, request: DeviceRequest) -> dict[str, list[Candidate]]:
        """By node, the devices that the request could get. Raises Unmodelled."""
        selected = self.selected(request.device_class, request.selectors)
        if "" in selected:
            raise Unmodelled("may get a device that several nodes share")
        devices = [device for each in selected.values() for device in each]
        if any(each.waits_to_bind or (each.shared and each.counters) for each in devices):
            raise Unmodelled("may get a device with binding conditions, or a shared partition")
        if any(each.id in self._miscounted for each in devices):
            raise Unmodelled("may share one of a slice's several devices, which 1.34 miscounts")
        if request.count is None and self.incomplete:
            raise Unmodelled("wants all devices, and a pool lacks some of its slices")
        return {node: list(_usable(request, each)) for node, each in selected.items()}


_shared = lru_cache(2)(Inventory)


def _current_pools(slices: Iterable[ResourceSlice]) -> Iterator[list[ResourceSlice]]:
    pools = defaultdict[tuple[str, str], list[ResourceSlice]](list)
    for each in slices:
        pools[each.driver, each.pool].append(each)
    for pool in pools.values():
        newest = max(each.generation for each in pool)
        yield [each for each in pool if each.generation == newest]


def _usable(request: DeviceRequest, devices: Iterable[Device]) -> Iterator[Candidate]:
    """The devices that the request may use. If it wants all, one that is barred leaves none."""
    found = []
    for device in devices:
        if (use := _use(request, device)) is None:
            continue
        if all(any(t.tolerates(taint) for t in request.tolerations) for taint in device.taints):
            # Admin access may use a device that is taken, but not counters that are.
            counters = () if device.shared else use[1:]
            found.append(Candidate(device, counters if request.admin else use))
        elif request.count is None:
            return
    yield from found


def _use(request: DeviceRequest, device: Device) -> Use | None:
    """What the request would use of the device; None if the device is too small."""
    asked = {qualified(name, device.id[0]): amount for name, amount in request.capacity.items()}
    if not asked.keys() <= device.capacities.keys():
        return None
    amounts = {name: _rounded(asked.get(name), each) for name, each in device.capacities.items()}
    if any(amounts[name] > each.value for name, each in device.capacities.items()):
        return None
    if not device.shared:
        return _whole(device)
    return tuple(((device.id, name), amount) for name, amount in amounts.items())


def _rounded(asked: int | None, capacity: DeviceCapacity) -> int:
    """The amount as the policy rounds it up; more than the capacity if it allows none such."""
    if asked is None:
        return capacity.value if capacity.default is None else capacity.default
    too_much = capacity.value + 1
    if capacity.valid:
        return next((each for each in capacity.valid if each >= asked), too_much)
    asked = max(asked, capacity.least)
    asked += -(asked - capacity.least) % capacity.step if capacity.step else 0
    return too_much if capacity.most is not None and asked > capacity.most else asked


def _whole(device: Device) -> Use:
    driver, pool, _ = device.id
    return ((device.id, 1), *(((driver, pool, name, ""), n) for name, n in device.counters.items()))
