"""A snapshot's pods by name, by node and by what they have in common. Nothing may change it."""

from collections.abc import Hashable, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from rebalance.model.nodes import Node
from rebalance.model.pods import Pod


class AlikePods(NamedTuple):
    """Pods that agree in namespace, spec, labels, size, and whether they wait or terminate."""

    first: Pod
    bound: dict[str, Pod]  # by key, those that are on one of the nodes
    positions: list[int]  # of those pods' nodes
    others: list[Pod]


class PodIndex:
    """An index of the unfinished pods. Other indexes start from `alike`, which is far shorter."""

    def __init__(self, nodes: Sequence[Node], pods: Iterable[Pod]) -> None:
        self.positions = {node.name: position for position, node in enumerate(nodes)}
        self.by_key = {pod.key: pod for pod in pods if not pod.finished}
        self.on: list[dict[str, Pod]] = [{} for _ in nodes]
        groups: dict[Hashable, AlikePods] = {}
        last = None
        for key, pod in self.by_key.items():
            position = self.positions.get(pod.node)
            traits = pod.spec, pod.labels, pod.namespace, pod.resized, pod.terminating, not pod.node
            if traits != last:  # replicas mostly follow each other, and comparing beats hashing
                last, new = traits, AlikePods(pod, {}, [], [])
                _, bound, positions, others = groups.setdefault(traits, new)
            if position is not None:
                self.on[position][key] = bound[key] = pod
                positions.append(position)
            else:
                others.append(pod)
        self.alike = list(groups.values())
        self.examples = [each.first for each in self.alike]
        unbound = (pod for each in self.alike for pod in each.others)
        self.waiting = {
            pod.key: pod
            for pod in sorted(unbound, key=attrgetter("namespace", "name"))
            if pod.waiting
        }
