"""The nodes on which a replacement could get a GPU that does not stand in for its victim's."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

from rebalance.model.device_claims import generated_claims
from rebalance.model.devices import Device, DeviceRequest
from rebalance.model.gpus.resources import DRA_DRIVERS, is_gpu, may_be_gpu
from rebalance.model.gpus.strength import Gpu, Strength, compare, gpu_of_device, gpu_of_node
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.placement.arrays import Mask
from rebalance.placement.devices.inventory import Unmodelled
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Gpus

_Want: TypeAlias = str | DeviceRequest  # an extended resource, or a request of a claim


class _Change(NamedTuple):
    gpu: Gpu
    nodes: Mask
    strength: Strength
    reason: str


class GpuChanges:
    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._offers = cache(self._find_offers)
        self._changes = cache(self._find_changes)

    def refused(
        self, settings: Gpus, victim: Pod, replacement: Pod, healthy: Callable[[], Sequence[Pod]]
    ) -> Iterator[tuple[Mask, str]]:
        """The banned nodes, each with a reason that completes "a node ...".

        `healthy` gives the siblings whose GPUs can vouch for an unknown one.
        """
        if settings.allow_model_change == "any":
            return
        labels, own_model = settings.model_labels, not settings.allow_model_change
        for want, used in self._gpus_of(settings, victim):
            for gpu, nodes, strength, reason in self._changes(want, used, labels):
                if own_model or strength is Strength.WEAKER:
                    yield nodes, reason
                elif strength is Strength.UNKNOWN and not gpu.is_named_by(replacement.spec, used):
                    theirs = (g for pod in healthy() for _, g in self._gpus_of(settings, pod))
                    if all(compare(each, gpu)[0] > Strength.NO_WEAKER for each in theirs):
                        yield nodes, reason

    def _gpus_of(self, settings: Gpus, pod: Pod) -> Iterator[tuple[_Want, Gpu]]:
        """The GPUs of a pod on a node, each with what its replacement would ask for instead."""
        placement, labels = self._placement, settings.model_labels
        position, devices = placement.index[pod.node], placement.devices
        node = placement.nodes[position]
        for resource, amount in requests(pod).items():
            is_extended = amount > pod.spec.device_amounts.get(resource, 0)
            if is_extended and (is_gpu(resource, settings.resources) or may_be_gpu(resource)):
                offers = self._offers(resource, labels).items()
                own = [gpu for gpu, nodes in offers if nodes[position]]
                yield from ((resource, g) for g in own or [gpu_of_node(node, resource, labels)])
        if devices is None or not pod.spec.has_device_claims:
            return
        on_node = {device.id: device for device in devices.inventory.on.get(node.name, ())}
        claims = generated_claims(placement.snapshot, pod)
        allocated = (
            (request, on_node[each.device])
            for claim in claims
            for request in claim.spec.choices()
            for each in claim.devices or ()
            if each.request == request.name and each.device in on_node
        )
        for request, device in allocated:
            device_class = placement.snapshot.device_classes.get(request.device_class)
            counted = device_class and is_gpu(device_class.resource, settings.resources)
            if counted or device.id[0] in DRA_DRIVERS:
                yield request, gpu_of_device(device, node, labels)

    def _find_changes(self, want: _Want, used: Gpu, labels: tuple[str, ...]) -> list[_Change]:
        offers = self._offers(want, labels).items()
        changes = (_Change(gpu, nodes, *compare(used, gpu)) for gpu, nodes in offers)
        return [each for each in changes if each.strength is not Strength.SAME]

    def _find_offers(self, want: _Want, labels: tuple[str, ...]) -> dict[Gpu, Mask]:
        """The nodes on which each kind of GPU could be given. One node may have several kinds."""
        offers = defaultdict[Gpu, Mask](self._placement.nowhere)
        devices = self._devices(want)
        for position, node in enumerate(self._placement.nodes):
            if isinstance(want, str) and node.allocatable.get(want):
                offers[gpu_of_node(node, want, labels)][position] = True
            else:
                for device in devices.get(node.name, ()):
                    offers[gpu_of_device(device, node, labels)][position] = True
        return offers

    def _devices(self, want: _Want) -> dict[str, Iterable[Device]]:
        """By node, the devices that the allocator could choose."""
        devices = self._placement.devices
        if devices is None or (isinstance(want, str) and want not in devices.resources):
            return {}
        request = devices.any_of(want) if isinstance(want, str) else want
        try:
            candidates = devices.inventory.candidates(request)
        except Unmodelled:  # such a pod is not moved at all
            return {}
        return {node: [each.device for each in found] for node, found in candidates.items()}
