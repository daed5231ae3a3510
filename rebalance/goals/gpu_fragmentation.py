"""The `gpuFragmentation` goal: more slots for multi-GPU pods, before any of them waits."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from frozendict import frozendict
from msgspec import Meta, field

from rebalance.demand.crashes import Crashes
from rebalance.demand.expected_room import coming_room
from rebalance.goals.findings import Need, RoomWanted
from rebalance.goals.goal import Costs, Goal, GoalSettings, Measures
from rebalance.kubelet.node_health import NodeHealth
from rebalance.kubelet.node_needs import NodeFacts, unmet_needs
from rebalance.model.base import Resources
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.conventions.platforms import autoscalers
from rebalance.model.gpus.resources import gpu_model, is_gpu
from rebalance.model.pods import Pod, PodSpec
from rebalance.model.requests import requests
from rebalance.model.values.quantities import amount_from_millis
from rebalance.model.values.selectors import Selector
from rebalance.model.values.wording import counted, listed
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.placement import Placement
from rebalance.policy import values
from rebalance.policy.decoding import PolicyError
from rebalance.policy.schema import Policy
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.node_rules import NodeRules
from rebalance.scheduler.starting import start


class ShapeSettings(values.Section, frozen=True):
    requests: Annotated[dict[values.ResourceName, values.Quantity], Meta(min_length=1)]
    node_selector: dict[values.LabelKey, values.LabelValue] = field(default_factory=dict)
    keep_free: values.Count | None = None  # none: the goal's

    def __post_init__(self) -> None:
        if min(self.requests.values(), default=0) <= 0:
            raise ValueError("each request of a shape must be above 0")


class GpuFragmentationSettings(GoalSettings, frozen=True):
    shapes: tuple[ShapeSettings, ...] = ()  # none: the multi-GPU shapes in the cluster
    max_evictions_per_slot: values.Positive | None = None  # none: the shape's GPUs
    keep_free: values.Count | None = 1  # the slots wanted of each shape; none: all that can be had
    hold: bool = False
    hold_for: values.Duration = values.Duration(3 * 3600)  # unless a run renews it
    hold_wait: values.Duration = values.Duration(3600)  # for a held node to empty by itself
    emptying_nodes: values.Count = 5
    max_held_nodes: values.Count = 50
    max_held_percent: Annotated[int, Meta(ge=0, le=100)] = 30  # of the nodes with the resource
    autoscaled: bool | None = None  # whether empty nodes are removed; none: detected

    def check(self, policy: Policy) -> None:
        if self.hold and policy.steering == "none":
            raise PolicyError("goals.gpuFragmentation.hold", "it needs steering: fence")


@dataclass(frozen=True, eq=False)
class Shape:
    label: str  # such as "8 nvidia.com/gpu"
    resource: str
    gpus: int
    need: Need
    keep_free: float

    def large_nodes(self, placement: Placement) -> Mask:
        """The shape's nodes that would have a slot of it if they were empty."""
        return self.need.nodes & placement.large_enough(self.need.requests)


class GpuFragmentation(Goal[GpuFragmentationSettings]):
    name = "gpuFragmentation"
    rank = 60
    settings_type = GpuFragmentationSettings
    gains = "free {} more slots"
    higher_is_better = True
    makes_room = True
    makes_slots = True

    def __init__(
        self,
        scheduler: Scheduler,
        policy: Policy,
        settings: GpuFragmentationSettings,
        seen_in: Placement | None = None,
    ) -> None:
        """The pods of `seen_in`, if it is given, decide the shapes and who could use them."""
        super().__init__(scheduler, policy, settings)
        self._seen_in = seen_in or self.placement

    def figures(self) -> dict[str, int]:
        return {f"Slots of {shape.label}": int(self.slots(shape).sum()) for shape in self.shapes}

    def findings(self) -> Iterator[RoomWanted]:
        for tier, shape in enumerate(self.shapes):
            lacking = self._lacking(shape)
            lacking -= lacking and len(self._emptying(shape)) + len(self._coming[shape.label])
            if lacking <= 0 or self._refilled or self._only_autoscaled(shape):
                continue
            slots = int(self.slots(shape).sum())
            nodes = self.usable_nodes[shape] & ~self._autoscaled(shape)
            larger = [each for each in self.shapes[:tier] if each.resource == shape.resource]
            yield RoomWanted(
                subject=shape.label,
                problem=f"has {counted(slots, 'slot')}, with {self._free(shape)} GPUs free",
                remedy=f"make room on {{clears}} for {shape.label}",
                tier=tier,
                needs=(Need(shape.need.requests, nodes),),
                keeps=(*(each.need for each in larger), shape.need),
                most_victims=self._price(shape),
                most_slots=None if math.isinf(lacking) else int(lacking),
            )

    def blockers(self) -> Iterator[Blocker]:
        for shape in filter(self._lacking, self.shapes):
            if refilled := self._refilled:
                slots = counted(refilled, "slot")
                message = f"small pods refilled {slots} made within a day, so no more are made"
                yield blocker(Code.SLOTS_REFILLED, shape.label, message)
            elif self._only_autoscaled(shape):
                yield blocker(Code.AUTOSCALED, shape.label, self._what_it_saves(shape))
            elif nodes := self._emptying(shape):
                message = f"it waits for held nodes to empty by themselves: {listed(nodes, 3)}"
                yield blocker(Code.EMPTYING, shape.label, message)
            elif causes := self._coming[shape.label]:
                message = f"a slot is about to be free with no eviction: {causes[0][1]}"
                yield blocker(Code.ROOM_EXPECTED, shape.label, message)

    def measure(self, pods: Collection[Pod]) -> Measures:
        return {shape: -int(min(self.slots(shape).sum(), shape.keep_free)) for shape in self.shapes}

    def improvement(self, change: Measures) -> int:
        """The largest shape that changes decides."""
        return next((-change[shape] for shape in self.shapes if change[shape]), 0)

    def most_evictions(self, change: Measures) -> float:
        return next(-change[shape] * self._price(shape) for shape in self.shapes if change[shape])

    def node_classes(self, pod: Pod) -> Iterator[Counts]:
        return (self._slots_lost(shape, pod) for shape in self.shapes)

    def arrival_cost(self, pod: Pod) -> Costs:
        return {
            shape: np.maximum(self._slots_lost(shape, pod) - self._surplus(shape), 0)
            for shape in self.shapes
        }

    def forbidden_nodes(self, victim: Pod) -> Iterator[tuple[Mask, str]]:
        if nodes := [node for slots in self._coming.values() for node, _ in slots]:
            yield self.placement.mask(nodes), "where a slot is about to be free"

    def order(self, costs: Costs) -> list[Counts]:
        nothing = np.zeros(1, np.int64)
        return [costs.get(shape, nothing) for shape in self.shapes] or [nothing]

    def slots(self, shape: Shape) -> Counts:
        return self.placement.slots(shape.need.requests, after_run=True) * shape.need.nodes

    @cached_property
    def shapes(self) -> list[Shape]:
        """The policy's shapes, or else those seen in the cluster, the largest first."""
        given = [(_amounts(s), s.node_selector, s.keep_free) for s in self.settings.shapes]
        shapes: dict[str, Shape] = {}
        for amounts, selector, own in given or [(each, {}, None) for each in self._seen_shapes()]:
            resource = max(amounts, key=lambda name: (self._is_gpu(name), "/" in name))
            label = f"{amounts[resource]} {resource}"
            label += f" on {Selector.of(selector)}" if selector else ""
            label += f" (shape {len(shapes) + 1})" if label in shapes else ""
            nodes = self.placement.nodes_matching(Selector.of(selector)) & self.placement.in_service
            nodes &= self._whole(resource, amounts[resource])
            for sick in self.placement.shared(NodeHealth).sick.values():
                nodes &= ~sick
            keep_free = next(n for n in (own, self.settings.keep_free, math.inf) if n is not None)
            need = Need(amounts, nodes)
            shapes[label] = Shape(label, resource, amounts[resource], need, keep_free)
        return sorted(shapes.values(), key=lambda shape: -shape.gpus)

    @cached_property
    def usable_nodes(self) -> dict[Shape, Mask]:
        """By shape, the nodes on which some pod could use a slot of it."""
        return {shape: shape.need.nodes & self._open_to(shape) for shape in self.shapes}

    def _open_to(self, shape: Shape) -> Mask:
        """A policy's shape has no pods to go by, so any pod with its resource speaks for it."""
        rules, given = self.placement.shared(NodeRules), bool(self.settings.shapes)
        users = [p for p, _ in self._seen_in.shared(_examples) if requests(p).get(shape.resource)]
        nodes, devices = np.full(len(self.placement.nodes), not users), self.placement.devices
        for pod in users:
            if given:
                nodes |= rules.tolerable(pod.spec.tolerations)
            elif requests(pod)[shape.resource] == shape.gpus:
                fit = devices.fit(pod, if_empty=True) if devices else None
                open_to = rules.tolerable(pod.spec.tolerations) & rules.selected(pod.spec)
                for lacking, code, _ in unmet_needs(self.placement, pod):
                    open_to &= ~lacking | (code is not Code.NODE_LACKS)
                nodes |= open_to & (fit.surely if fit else True) & self._is_plain(pod)
        return nodes

    @property
    def _refilled(self) -> int:
        can_hold = self.settings.hold and self.policy.steering == "fence"
        return 0 if can_hold else self.history.refilled_slots

    def _free(self, shape: Shape) -> int:
        """Victims may leave the shape's own nodes, so GPUs that are free elsewhere count too."""
        free = np.maximum(self.placement.free(shape.resource), 0)
        return int(free[self.placement.in_service & self._whole(shape.resource, shape.gpus)].sum())

    def _whole(self, resource: str, gpus: int) -> Mask:
        """The nodes that can give a pod so many GPUs. Slices of a shared one are not several."""
        return ~self.placement.shared(NodeFacts).sliced(resource) | (gpus == 1)

    def _lacking(self, shape: Shape) -> float:
        """The slots that are wanted, if the cluster could have one more."""
        slots = int(self.slots(shape).sum())
        if slots >= min(shape.keep_free, self._free(shape) // shape.gpus):
            return 0
        return shape.keep_free - slots if not slots or self._could_fit_more(shape) else 0

    def _surplus(self, shape: Shape) -> int:
        if math.isinf(shape.keep_free):
            return 0
        return max(0, int(self.slots(shape).sum() - shape.keep_free))

    def _emptying(self, shape: Shape) -> list[str]:
        """The held nodes that may yet become its slots with no eviction."""
        if not self.settings.hold or math.isinf(shape.keep_free):
            return []
        snapshot, index = self.placement.snapshot, self.placement.index
        could = self.usable_nodes[shape] & (self.slots(shape) == 0)
        could &= self.placement.allocatable(shape.resource) >= shape.gpus
        return [
            name
            for name, fence in snapshot.holds.items()
            if fence.since is not None and could[index[name]]
            if snapshot.taken_at - fence.since < self.settings.hold_wait
        ]

    @cached_property
    def _coming(self) -> defaultdict[str, list[tuple[str, str]]]:
        """By shape, the node and cause of each slot that needs no eviction and will stay free."""
        causes = defaultdict[str, list[tuple[str, str]]](list)
        limited = [shape for shape in self.shapes if not math.isinf(shape.keep_free)]
        own = self.placement.own_pod  # its room is in the slots already
        ignored = {*self.history.own_victims, *([own.uid] if own else [])}
        if not (coming := limited and coming_room(self.scheduler, ignored)):
            return causes
        # A shape stays one when its last pod has gone.
        later = GpuFragmentation(coming.later, self.policy, self.settings, seen_in=self.placement)
        for pod in list(later.placement.waiting()):
            start(coming.later, pod)
        then = {each.label: later.slots(each) * later.usable_nodes[each] for each in later.shapes}
        for shape in (each for each in limited if each.label in then):
            more = then[shape.label] - self.slots(shape)
            for node, cause in coming.causes.items():
                causes[shape.label] += [(node, cause)] * int(more[self.placement.index[node]])
        return causes

    @cached_property
    def autoscalers(self) -> dict[str, str]:
        if self.settings.autoscaled is None:
            return autoscalers(self.placement.snapshot)
        nodes = self.placement.index if self.settings.autoscaled else ()
        return dict.fromkeys(nodes, "the autoscaler")

    def _autoscaled(self, shape: Shape) -> Mask:
        """The nodes on which a slot is the whole node, which an autoscaler would remove."""
        whole: Mask = self.placement.allocatable(shape.resource) == shape.gpus
        return whole & self.placement.mask(self.autoscalers)

    def _only_autoscaled(self, shape: Shape) -> bool:
        large = self.placement.allocatable(shape.resource) >= shape.gpus
        nodes = self.usable_nodes[shape] & large
        return bool(nodes.any()) and not (nodes & ~self._autoscaled(shape)).any()

    def hourly_price(self, resource: str, model: str) -> float | None:
        prices = self.policy.gpus.hourly_prices
        return prices.get(model, prices.get(resource))

    def _what_it_saves(self, shape: Shape) -> str:
        node = self.placement.nodes[int(np.argmax(self._autoscaled(shape)))]
        price = self.hourly_price(shape.resource, gpu_model(node, self.policy.gpus.model_labels))
        cost = "" if price is None else f", or {price * shape.gpus:.2f} an hour"
        return (
            f"{self.autoscalers[node.name]} would remove an emptied node, which leaves no slot and"
            f" saves {shape.gpus} GPUs{cost}; the packing goal empties nodes for that"
        )

    def _is_plain(self, pod: Pod) -> bool:
        """A slot is a count of devices, and of no use to a pod that needs them aligned."""
        claims = self.placement.devices.claims_of(pod) if self.placement.devices else ()
        return claims is not None and not any(claim.constraints for claim in claims)

    def _could_fit_more(self, shape: Shape) -> bool:
        placement, asked = self.placement, shape.need.requests
        if_empty = np.minimum.reduce([placement.allocatable(n) // a for n, a in asked.items()])
        return bool((if_empty > self.slots(shape))[self.usable_nodes[shape]].any())

    def _seen_shapes(self) -> list[Resources]:
        """For each count of each GPU resource, the commonest requests that go with it."""
        seen: Counter[Resources] = Counter()
        for pod, count in self._seen_in.shared(_examples):
            seen[requests(pod)] += count
        shapes: dict[tuple[str, int], Resources] = {}
        for amounts in sorted(seen, key=lambda amounts: (-seen[amounts], sorted(amounts.items()))):
            for name, amount in amounts.items():
                if amount > 1 and self._is_gpu(name):
                    shapes.setdefault((name, amount), amounts)
        return list(dict.fromkeys(shapes[key] for key in sorted(shapes)))

    def _slots_lost(self, shape: Shape, pod: Pod) -> Counts:
        lost = self.placement.slots_lost(shape.need.requests, requests(pod), after_run=True)
        return lost * shape.need.nodes

    def _price(self, shape: Shape) -> int:
        return self.settings.max_evictions_per_slot or shape.gpus

    def _is_gpu(self, resource: str) -> bool:
        return is_gpu(resource, self.policy.gpus.resources)


def _examples(placement: Placement) -> list[tuple[Pod, int]]:
    """A pod of each spec, and how many there are, without workloads that only crash."""
    examples, counts = dict[PodSpec, Pod](), Counter[PodSpec]()
    crashes = placement.shared(Crashes)
    for first, bound, _, others in placement.initial.alike:
        if not crashes.sibling_of(first):
            examples[first.spec] = first
            counts[first.spec] += len(bound) + len(others)
    return [(examples[spec], count) for spec, count in counts.items()]


def _amounts(shape: ShapeSettings) -> Resources:
    return frozendict({key: amount_from_millis(key, int(n)) for key, n in shape.requests.items()})
