"""How loaded each node is, by requests or by measured usage, as pods come and go."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from rebalance.model.base import CPU, NO_RESOURCES, PODS
from rebalance.model.conventions.well_known import VIRTUAL_NODE_LABEL, VIRTUAL_NODE_TAINT
from rebalance.model.nodes import Node
from rebalance.model.pods import Owner, Pod
from rebalance.model.requests import requests, scoring_requests
from rebalance.model.values.selector_syntax import parse_selector
from rebalance.placement.arrays import Counts, Mask
from rebalance.placement.placement import Placement

Amounts: TypeAlias = tuple[int, ...]  # in the order of `NodeUtilization.resources`

QUERY = "query"
"""The resource that stands for a Prometheus query's value, which a snapshot has in millionths."""


def pool_of(placement: Placement, node_labels: str) -> Mask:
    """The Ready nodes that a selector matches. A virtual node's size is made up, so it is none."""
    real = np.array([not _is_virtual(node) for node in placement.nodes], np.bool_)
    return real & placement.ready & placement.nodes_matching(parse_selector(node_labels))


def _is_virtual(node: Node) -> bool:
    tainted = any(taint.key == VIRTUAL_NODE_TAINT for taint in node.taints)
    return tainted or VIRTUAL_NODE_LABEL in node.labels.items()


class NodeUtilization:
    """Load by requests. Each array has a row for each resource and a column for each node.

    A terminating pod counts for nothing, since no eviction is needed to be rid of it.
    """

    def __init__(self, placement: Placement, resources: Sequence[str]) -> None:
        self.placement = placement
        self.resources = resources
        names = [CPU if name == QUERY else name for name in resources]
        self.allocatable: Counts = np.array([placement.allocatable(name) for name in names])
        on_nodes = [pod for pod in placement.snapshot.pods if not pod.finished]
        rest = self._beside_pods(on_nodes)
        self.at_snapshot = rest + self._sum([pod for pod in on_nodes if not pod.leaving])
        self.now = rest
        # What pods that are too new to be measured may yet add.
        self.unmeasured = self._sum([pod for pod in on_nodes if not self.is_known(pod)])
        self.unmeasured[[name == PODS for name in resources]] = 0
        placement.watch(self._change)

    @property
    def known(self) -> Mask:
        return self.placement.everywhere()

    def is_known(self, pod: Pod) -> bool:
        return True

    def amounts(self, pod: Pod) -> Amounts:
        """What the pod adds to a node."""
        used = self._used_by(pod)
        return tuple([1 if name == PODS else used.get(name, 0) for name in self.resources])

    def weights(self, pods: Sequence[Pod]) -> Counts:
        """The amounts of each pod, as a column."""
        return np.array(list(map(self.amounts, pods)), np.int64).reshape(-1, len(self.resources)).T

    def limit(self, percentages: Sequence[float]) -> Counts:
        shares = np.array(percentages)[:, None]
        amounts: Counts = np.floor(self.allocatable * shares / 100).astype(np.int64)
        return amounts

    def _used_by(self, pod: Pod) -> Mapping[str, int]:
        return requests(pod)

    def _beside_pods(self, pods: Sequence[Pod]) -> Counts:
        return np.zeros_like(self.allocatable)

    def _sum(self, pods: Sequence[Pod]) -> Counts:
        index = self.placement.index
        bound = [pod for pod in pods if pod.node in index]
        sums = np.zeros_like(self.allocatable)
        positions = np.array([index[pod.node] for pod in bound], np.intp)
        np.add.at(sums.T, positions, self.weights(bound).T)
        return sums

    def _change(self, pod: Pod, position: int, sign: int) -> None:
        if not pod.leaving:
            for row, amount in enumerate(self.amounts(pod)):
                self.now[row, position] += sign * amount


class MeasuredUtilization(NodeUtilization):
    """Load by usage. A replacement is taken to use what its victim did."""

    @property
    def known(self) -> Mask:
        usage, wanted = self.placement.snapshot.node_usage, {*self.resources} - {PODS}
        measured = (usage.get(node.name, NO_RESOURCES).keys() for node in self.placement.nodes)
        return np.array([wanted <= each for each in measured], np.bool_)

    def is_known(self, pod: Pod) -> bool:
        return pod.key in self._usage

    def _used_by(self, pod: Pod) -> Mapping[str, int]:
        own = self._usage.get(pod.victim_key or pod.key)
        if own is None:  # it is too new to be measured
            return self._largest.get((pod.namespace, pod.owner)) or requests(pod)
        return own

    def _beside_pods(self, pods: Sequence[Pod]) -> Counts:
        """The part of each node's usage that is no pod's: the system's own."""
        usage = self.placement.snapshot.node_usage
        by_node = [usage.get(node.name, NO_RESOURCES) for node in self.placement.nodes]
        rows = [[each.get(name, 0) for each in by_node] for name in self.resources]
        measured = np.array(rows, np.int64)
        for row, name in enumerate(self.resources):
            if name == QUERY:
                measured[row] = measured[row] * self.allocatable[row] // 1_000_000
        rest = measured - self._sum(pods)
        rest[[name == PODS for name in self.resources]] = 0
        return rest

    @cached_property
    def _usage(self) -> Mapping[str, Mapping[str, int]]:
        if QUERY not in self.resources:
            return self.placement.snapshot.pod_usage
        # A query gives only a node's figure, which is shared out by the pods' cpu requests.
        snapshot, index = self.placement.snapshot, self.placement.index
        asked: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for pod in snapshot.pods:
            if pod.node in index and not pod.finished:
                asked[pod.node][pod.key] = scoring_requests(pod).get(CPU, 0)
        shares: dict[str, Mapping[str, int]] = {}
        for node, pods in asked.items():
            millionths = snapshot.node_usage.get(node, NO_RESOURCES).get(QUERY, 0)
            whole = millionths * self.placement.nodes[index[node]].allocatable.get(CPU, 0)
            total = 1_000_000 * max(sum(pods.values()), 1)
            shares |= {key: {QUERY: whole * cpu // total} for key, cpu in pods.items()}
        return shares

    @cached_property
    def _largest(self) -> dict[tuple[str, Owner | None], dict[str, int]]:
        """For each controller, the most that any of its pods uses."""
        largest: defaultdict[tuple[str, Owner | None], dict[str, int]] = defaultdict(dict)
        for pod in self.placement.snapshot.pods:
            if pod.owner:
                most = largest[pod.namespace, pod.owner]
                for name, amount in self._usage.get(pod.key, {}).items():
                    most[name] = max(amount, most.get(name, 0))
        return largest
