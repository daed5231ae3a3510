"""Which flavors a Kueue job may use, and whether any node of theirs could ever fit its pods."""

from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from rebalance.demand.pod_sets import example_pod
from rebalance.model import kueue
from rebalance.model.base import NO_RESOURCES, Resources
from rebalance.model.blockers import Blocker
from rebalance.model.kueue import ClusterQueue, Flavor, FlavorQuota, KueueWorkload, PodSet
from rebalance.model.nodes import PREFER_NO_SCHEDULE
from rebalance.model.pods import Pod, PodSpec
from rebalance.model.requests import requests
from rebalance.model.values.quantities import format_resources
from rebalance.placement.arrays import Counts
from rebalance.placement.placement import Placement
from rebalance.placement.usage import LARGEST_AMOUNT
from rebalance.scheduler.node_rules import NodeRules, tolerated

_BRING_OTHER_NODES = {kueue.MULTIKUEUE_CONTROLLER, kueue.PROVISIONING_CONTROLLER}


class FlavorFit:
    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._snapshot = placement.snapshot
        self._requests: dict[tuple[str, PodSpec], Resources] = {}
        self._too_large: dict[tuple[str, PodSpec, tuple[str, ...]], str] = {}
        self._size = cache(self._find_size)

    def requests(self, workload: KueueWorkload, pod_set: PodSet) -> Resources:
        """What one pod of the set requests."""
        key = (workload.namespace, pod_set.template.spec)
        if key not in self._requests:
            pod = example_pod(self._snapshot, workload, pod_set, ())
            self._requests[key] = NO_RESOURCES if isinstance(pod, Blocker) else requests(pod)
        return self._requests[key]

    def choices(
        self, workload: KueueWorkload, pod_set: PodSet, queue: ClusterQueue
    ) -> list[list[FlavorQuota]]:
        """For each resource group that the pods draw on, the flavors that suit them."""
        asked, flavors = self.requests(workload, pod_set), self._snapshot.kueue.flavors

        def may_use(name: str) -> bool:
            if workload.elastic and pod_set.flavors:  # a job that scales up keeps its flavors
                return name in pod_set.flavors
            return _suits(flavors.get(name), pod_set.template.spec)

        return [
            [quota for quota in group if may_use(quota.flavor)]
            for group in queue.resource_groups
            if any(name in quota.nominal for quota in group for name in asked)
        ]

    def large_first(
        self, workload: KueueWorkload, pod_set: PodSet, group: list[FlavorQuota]
    ) -> list[FlavorQuota]:
        """The group's flavors, with those whose nodes are all too small for the pods last."""
        return sorted(group, key=lambda each: bool(self._misfit(workload, pod_set, (each.flavor,))))

    def never(self, workload: KueueWorkload) -> str:
        """Why no flavor of its queue could fit one of its pods, even on an empty node.

        The number of nodes is never a reason, since a pool may grow, even from zero.
        """
        queue = self._snapshot.kueue.queue_of(workload)
        controllers = map(self._snapshot.kueue.controller_of, workload.checks)
        if queue is None or not _BRING_OTHER_NODES.isdisjoint(controllers):
            return ""
        for pod_set in (each for each in workload.pod_sets if each.count):
            options = {pod_set.flavors} if pod_set.flavors else set()
            if not workload.admitted:
                groups = self.choices(workload, pod_set, queue)
                options |= {tuple(q.flavor for q in each) for each in product(*groups)}
            if not options and not workload.has_quota:
                return f"no flavor of ClusterQueue {queue.name} suits its selectors and tolerations"
            reasons = [self._misfit(workload, pod_set, each) for each in sorted(options)]
            if reasons and all(reasons):
                return "no flavor can ever fit it: " + "; ".join(reasons)
        return ""

    def _misfit(self, workload: KueueWorkload, pod_set: PodSet, flavors: tuple[str, ...]) -> str:
        key = (workload.namespace, pod_set.template.spec, flavors)
        if key not in self._too_large:
            pod = example_pod(self._snapshot, workload, pod_set, flavors)
            reason = "" if isinstance(pod, Blocker) else self._larger_than_nodes(pod, flavors)
            self._too_large[key] = reason
        return self._too_large[key]

    def _larger_than_nodes(self, pod: Pod, flavors: Sequence[str]) -> str:
        asked = requests(pod)
        # A node without the resource says nothing about the pool that has it, which may be empty.
        pool = self._placement.shared(NodeRules).selected(pod.spec).copy()
        enough = self._placement.everywhere()
        for name, amount in asked.items():
            pool &= self._size(name) > 0
            enough &= self._size(name) >= amount
        if not pool.any() or (pool & enough).any():
            return ""
        nodes = f"of flavor {'+'.join(flavors)}" if flavors else "that it may use"
        largest = {name: int(self._size(name)[pool].max()) for name in asked}
        if short := {name: most for name, most in largest.items() if most < asked[name]}:
            needs, has = format_resources({n: asked[n] for n in short}), format_resources(short)
            return f"a pod needs {needs}, and the largest node {nodes} has {has}"
        return f"no node {nodes} has {format_resources(asked)} together"

    def _find_size(self, resource: str) -> Counts:
        """What each node offers at best: an unhealthy device may come back."""
        allocatable, nodes = self._placement.allocatable(resource), self._placement.nodes
        if "/" not in resource:
            return allocatable
        capacity = [min(node.capacity.get(resource, 0), LARGEST_AMOUNT) for node in nodes]
        return np.maximum(np.array(capacity, np.int64), allocatable)


def _suits(flavor: Flavor | None, spec: PodSpec) -> bool:
    """Kueue compares a pod only with the labels and taints that the flavor declares."""
    if flavor is None:
        return True
    labels, tolerations = flavor.node_labels, spec.tolerations + flavor.tolerations
    hard = (taint for taint in flavor.node_taints if taint.effect != PREFER_NO_SCHEDULE)
    terms = (
        all(each.accepts(labels[each.key]) for each in term.expressions if each.key in labels)
        for term in spec.required_nodes or ()
    )
    return (
        all(tolerated(tolerations, taint) for taint in hard)
        and all(labels.get(key, value) == value for key, value in spec.node_selector.items())
        and (not spec.required_nodes or any(terms))
    )
