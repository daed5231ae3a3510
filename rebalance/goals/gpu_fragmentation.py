"""The `gpuFragmentation` goal: more slots for multi-GPU pods, before any of them waits."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from frozendict import frozendict
from msgspec import Meta, field

from rebalance.goals.findings import Need, Room
from rebalance.goals.goal import Costs, Goal, GoalSettings, Measures
from rebalance.model.base import Resources
from rebalance.model.gpus import is_gpu
from rebalance.model.pods import Pod
from rebalance.model.quantities import amount_from_millis
from rebalance.model.requests import requests
from rebalance.model.selectors import Selector
from rebalance.model.wording import counted
from rebalance.policy.values import (
    LabelKey,
    LabelValue,
    Positive,
    Quantity,
    ResourceName,
    Section,
)
from rebalance.scheduler.arrays import Counts, Mask
from rebalance.scheduler.node_rules import NodeRules


class ShapeSettings(Section, frozen=True):
    requests: Annotated[dict[ResourceName, Quantity], Meta(min_length=1)]
    node_selector: dict[LabelKey, LabelValue] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if min(self.requests.values(), default=0) <= 0:
            raise ValueError("each request of a shape must be above 0")


class GpuFragmentationSettings(GoalSettings, frozen=True):
    shapes: tuple[ShapeSettings, ...] = ()  # none: the multi-GPU shapes in the cluster
    max_evictions_per_slot: Positive | None = None  # none: the shape's GPUs


@dataclass(frozen=True, eq=False)
class Shape:
    label: str  # such as "8 nvidia.com/gpu"
    resource: str
    gpus: int
    need: Need


class GpuFragmentation(Goal[GpuFragmentationSettings]):
    name = "gpuFragmentation"
    rank = 60
    settings_type = GpuFragmentationSettings
    gains = "free {} more slots"
    higher_is_better = True
    makes_room = True
    makes_slots = True

    def figures(self) -> dict[str, int]:
        return {f"Slots of {shape.label}": int(self.slots(shape).sum()) for shape in self.shapes}

    def findings(self) -> Iterator[Room]:
        for tier, shape in enumerate(self.shapes):
            # Victims may leave the shape's own nodes, so GPUs that are free elsewhere count too.
            free = int(
                np.maximum(self.placement.free(shape.resource), 0)[self.placement.in_service].sum()
            )
            slots = int(self.slots(shape).sum())
            larger = [each for each in self.shapes[:tier] if each.resource == shape.resource]
            wanted = self._wanted[shape]
            if free // shape.gpus > slots and (not slots or self._could_fit_more(wanted)):
                yield Room(
                    subject=shape.label,
                    problem=f"has {counted(slots, 'slot')}, with {free} GPUs free",
                    remedy=f"make room on {{clears}} for {shape.label}",
                    tier=tier,
                    needs=(wanted,),
                    keeps=(*(each.need for each in larger), shape.need),
                    most_victims=self._price(shape),
                )

    def measure(self, pods: Collection[Pod]) -> Measures:
        return {shape: -int(self.slots(shape).sum()) for shape in self.shapes}

    def improvement(self, change: Measures) -> int:
        """The largest shape that changes decides."""
        return next((-change[shape] for shape in self.shapes if change[shape]), 0)

    def most_evictions(self, change: Measures) -> float:
        return next(-change[shape] * self._price(shape) for shape in self.shapes if change[shape])

    def node_classes(self, pod: Pod) -> Iterator[Counts]:
        return (self._slots_lost(shape, pod) for shape in self.shapes)

    def arrival_cost(self, pod: Pod) -> Costs:
        return {shape: self._slots_lost(shape, pod) for shape in self.shapes}

    def order(self, costs: Costs) -> list[Counts]:
        nothing = np.zeros(1, np.int64)
        return [costs.get(shape, nothing) for shape in self.shapes] or [nothing]

    def slots(self, shape: Shape) -> Counts:
        return self.placement.slots(shape.need.requests) * shape.need.nodes

    @cached_property
    def shapes(self) -> list[Shape]:
        """Largest first."""
        given = [(_amounts(each), each.node_selector) for each in self.settings.shapes]
        shapes: dict[str, Shape] = {}
        for amounts, selector in given or [(amounts, {}) for amounts in self._seen_shapes()]:
            resource = max(amounts, key=lambda name: (self._is_gpu(name), "/" in name))
            label = f"{amounts[resource]} {resource}"
            label += f" on {Selector.of(selector)}" if selector else ""
            label += f" (shape {len(shapes) + 1})" if label in shapes else ""
            nodes = self.placement.nodes_matching(Selector.of(selector)) & self.placement.in_service
            shapes[label] = Shape(label, resource, amounts[resource], Need(amounts, nodes))
        return sorted(shapes.values(), key=lambda shape: -shape.gpus)

    @cached_property
    def _examples(self) -> list[tuple[Pod, int]]:
        """A pod of each spec, and how many there are."""
        pods = self.placement.snapshot.pods
        examples = {id(pod.spec): pod for pod in pods}
        counts = Counter(id(pod.spec) for pod in pods if not pod.finished)
        return [(examples[spec], count) for spec, count in counts.items()]

    @cached_property
    def _wanted(self) -> dict[Shape, Need]:
        """Each shape on the nodes where some pod could use a slot of it."""
        return {s: Need(s.need.requests, s.need.nodes & self._open_to(s)) for s in self.shapes}

    def _open_to(self, shape: Shape) -> Mask:
        """A policy's shape has no pods to go by, so any pod with its resource speaks for it."""
        rules, given = self.placement.shared(NodeRules), bool(self.settings.shapes)
        users = [pod for pod, _ in self._examples if requests(pod).get(shape.resource)]
        nodes = np.full(len(self.placement.nodes), not users)
        for pod in users:
            if given:
                nodes |= rules.tolerable(pod.spec.tolerations)
            elif requests(pod)[shape.resource] == shape.gpus:
                nodes |= rules.tolerable(pod.spec.tolerations) & rules.selected(pod.spec)
        return nodes

    def _could_fit_more(self, need: Need) -> bool:
        amounts = need.requests.items()
        if_empty = np.minimum.reduce([self.placement.allocatable(n) // a for n, a in amounts])
        return bool((if_empty > self.placement.slots(need.requests))[need.nodes].any())

    def _seen_shapes(self) -> list[Resources]:
        """For each count of each GPU resource, the commonest requests that go with it."""
        seen: Counter[Resources] = Counter()
        for pod, count in self._examples:
            seen[requests(pod)] += count
        shapes: dict[tuple[str, int], Resources] = {}
        for amounts in sorted(seen, key=lambda amounts: (-seen[amounts], sorted(amounts.items()))):
            for name, amount in amounts.items():
                if amount > 1 and self._is_gpu(name):
                    shapes.setdefault((name, amount), amounts)
        return list(dict.fromkeys(shapes[key] for key in sorted(shapes)))

    def _slots_lost(self, shape: Shape, pod: Pod) -> Counts:
        return self.placement.slots_lost(shape.need.requests, requests(pod)) * shape.need.nodes

    def _price(self, shape: Shape) -> int:
        return self.settings.max_evictions_per_slot or shape.gpus

    def _is_gpu(self, resource: str) -> bool:
        return is_gpu(resource, self.policy.gpus.resources)


def _amounts(shape: ShapeSettings) -> Resources:
    return frozendict(
        {name: amount_from_millis(name, int(n)) for name, n in shape.requests.items()}
    )
