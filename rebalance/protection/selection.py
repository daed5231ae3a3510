"""The policy's `select`: which pods may be evicted at all."""

from rebalance.controllers.admission import priority_of
from rebalance.model.errors import InputError
from rebalance.model.pods import Pod
from rebalance.model.values.durations import format_duration
from rebalance.model.values.selector_syntax import parse_selector
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Select
from rebalance.protection.health import replica_count


class Selection:
    def __init__(self, placement: Placement, select: Select) -> None:
        self._placement = placement
        self._select = select
        self._labels = parse_selector(select.labels)
        self._namespace_labels = parse_selector(select.namespace_labels)
        self._nodes = placement.nodes_matching(parse_selector(select.node_labels))
        self._priority_below = self._threshold(select.priority_below)

    def excludes(self, pod: Pod) -> str:
        """Why the pod is not selected; empty if it is."""
        select, placement = self._select, self._placement
        if not self._takes_namespace(pod.namespace):
            return f"namespace {pod.namespace} is not selected"
        if not self._labels.matches(pod.labels):
            return f"its labels do not match {self._labels}"
        position = placement.index.get(pod.node)
        if select.node_labels and (position is None or not self._nodes[position]):
            return f"its node does not match select.nodeLabels, {select.node_labels}"
        if self._priority_below is not None and pod.spec.priority >= self._priority_below:
            limit = self._priority_below
            return f"its priority {pod.spec.priority} is not below select.priorityBelow, {limit}"
        age = placement.snapshot.taken_at - (pod.started or pod.created)
        if select.min_age and age < select.min_age:
            return f"it is younger than select.minAge, {format_duration(select.min_age)}"
        if select.min_replicas > 1 and replica_count(placement, pod) < select.min_replicas:
            return f"its workload has fewer pods than select.minReplicas, {select.min_replicas}"
        return ""

    def _takes_namespace(self, name: str) -> bool:
        select = self._select
        if name in select.exclude_namespaces or name not in (select.namespaces or (name,)):
            return False
        if not select.namespace_labels:
            return True
        # Without its labels, a selector such as !protected would take any namespace.
        found = self._placement.snapshot.namespaces.get(name)
        return bool(found and self._namespace_labels.matches(found.labels))

    def _threshold(self, given: int | str | None) -> int | None:
        if not isinstance(given, str):
            return given
        value = priority_of(self._placement.snapshot, given)
        if value is None:
            raise InputError(f"select.priorityBelow: the cluster has no PriorityClass {given!r}")
        return value
