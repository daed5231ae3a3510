"""Which pods a selector matches, and which selectors match a pod, without trying them all."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from rebalance.model.base import Frozen
from rebalance.model.pod_index import AlikePods
from rebalance.model.pods import Pod
from rebalance.model.values.selectors import Requirement, Selector
from rebalance.placement.arrays import NodeCounts

_Item = TypeVar("_Item")
_Pods = dict[str, Pod]
_CLUSTER = ""  # the scope of a query that spans namespaces


class Query(Frozen, frozen=True):
    """The pods that match a selector in some namespaces; None stands for every namespace."""

    namespaces: frozenset[str] | None
    selector: Selector

    @classmethod
    def within(cls, namespace: str, selector: Selector) -> "Query":
        return cls(frozenset([namespace]), selector)

    def matches(self, pod: Pod) -> bool:
        inside = self.namespaces is None or pod.namespace in self.namespaces
        return inside and self.selector.matches(pod.labels)

    @property
    def scope(self) -> str:
        return min(self.namespaces) if self.namespaces and len(self.namespaces) == 1 else _CLUSTER

    @property
    def anchors(self) -> list[Requirement]:
        """The requirements that name a label's values, and so can be looked up."""
        return [each for each in self.selector.requirements if each.operator == "In"]


class QueryIndex(Generic[_Item]):
    """Items filed under queries, to be found again by a pod that the query matches."""

    def __init__(self) -> None:
        self._scopes: set[str] = set()
        self._anchored: dict[tuple[str, str, str], list[tuple[Query, _Item]]] = {}
        self._loose: dict[str, list[tuple[Query, _Item]]] = {}

    def add(self, query: Query, item: _Item) -> None:
        scope = query.scope
        self._scopes.add(scope)
        choices = [[(scope, each.key, value) for value in {*each.values}] for each in query.anchors]
        if not choices:
            self._loose.setdefault(scope, []).append((query, item))
            return
        # The emptiest bucket, so that a label common to all workloads does not gather them all.
        for bucket in min(choices, key=lambda s: sum(len(self._anchored.get(k, ())) for k in s)):
            self._anchored.setdefault(bucket, []).append((query, item))

    def matching(self, pod: Pod) -> Iterator[_Item]:
        for scope in (pod.namespace, _CLUSTER):
            if scope not in self._scopes:
                continue
            buckets = [self._anchored.get((scope, *label), ()) for label in pod.labels.items()]
            for bucket in (*buckets, self._loose.get(scope, ())):
                yield from (item for query, item in bucket if query.matches(pod))


class Members:
    """The bound pods that one query matches. Most are never counted by node, so that waits."""

    __slots__ = ("_counters", "_positions", "pods")

    def __init__(self, pods: _Pods, positions: Mapping[str, int]) -> None:
        self.pods = pods
        self._positions = positions
        self._counters: tuple[NodeCounts, NodeCounts] | None = None

    @property
    def present(self) -> NodeCounts:
        return self._counted()[0]

    @property
    def staying(self) -> NodeCounts:
        """The pods on each node, without those that are terminating."""
        return self._counted()[1]

    def change(self, key: str, pod: Pod, sign: int) -> None:
        _file(self.pods, key, pod, sign)
        if self._counters:
            self._count(self._counters, pod, sign)

    def _counted(self) -> tuple[NodeCounts, NodeCounts]:
        if self._counters is None:
            self._counters = NodeCounts(len(self._positions)), NodeCounts(len(self._positions))
            for pod in self.pods.values():
                self._count(self._counters, pod, 1)
        return self._counters

    def _count(self, counters: tuple[NodeCounts, NodeCounts], pod: Pod, sign: int) -> None:
        position = self._positions[pod.node]
        counters[0].add(position, sign)
        if not pod.terminating:
            counters[1].add(position, sign)


class Membership:
    """Answers each query once, from a label index, and then keeps the answer up to date."""

    def __init__(self, groups: Iterable[AlikePods], positions: Mapping[str, int]) -> None:
        self._positions = positions
        self._scopes: defaultdict[str, _Pods] = defaultdict(dict)
        for group in groups:
            self._scopes[group.first.namespace] |= group.bound
            self._scopes[_CLUSTER] |= group.bound
        self._labels: defaultdict[str, dict[str, defaultdict[str, _Pods]]] = defaultdict(dict)
        self._answers: dict[Query, Members] = {}
        self._queries: QueryIndex[Members] = QueryIndex()

    def members(self, query: Query) -> Members:
        members = self._answers.get(query)
        if members is None:
            found: _Pods = {}
            for pods in self._candidates(query):
                # Replicas share one Labels object, so one of them answers for all.
                examples = {(pod.namespace, id(pod.labels)): pod for pod in pods.values()}
                matching = {kind for kind, pod in examples.items() if query.matches(pod)}
                if len(matching) == len(examples):
                    found |= pods
                else:
                    found |= {
                        k: p for k, p in pods.items() if (p.namespace, id(p.labels)) in matching
                    }
            members = self._answers[query] = Members(found, self._positions)
            self._queries.add(query, members)
        return members

    def change(self, key: str, pod: Pod, sign: int) -> None:
        if pod.node not in self._positions:
            return
        for scope in (pod.namespace, _CLUSTER):
            _file(self._scopes[scope], key, pod, sign)
            for label, by_value in self._labels[scope].items():
                if label in pod.labels:
                    _file(by_value[pod.labels[label]], key, pod, sign)
        for members in self._queries.matching(pod):
            members.change(key, pod, sign)

    def _candidates(self, query: Query) -> Collection[_Pods]:
        choices = [[self._scopes[query.scope]]]
        for anchor in query.anchors:
            by_value = self._by_value(query.scope, anchor.key)
            choices.append([by_value.get(value, {}) for value in dict.fromkeys(anchor.values)])
        return min(choices, key=lambda groups: sum(map(len, groups)))

    def _by_value(self, scope: str, label: str) -> Mapping[str, _Pods]:
        if label not in self._labels[scope]:
            by_value = self._labels[scope][label] = defaultdict(dict)
            for key, pod in self._scopes[scope].items():
                if label in pod.labels:
                    by_value[pod.labels[label]][key] = pod
        return self._labels[scope][label]


def _file(pods: _Pods, key: str, pod: Pod, sign: int) -> None:
    if sign > 0:
        pods[key] = pod
    else:
        del pods[key]
