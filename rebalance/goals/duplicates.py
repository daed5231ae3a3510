"""The `duplicates` goal: no node with more than its share of one controller's pods."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property, lru_cache

import numpy as np

from rebalance.controllers.owners import belongs_to_node
from rebalance.goals.findings import Evacuation
from rebalance.goals.goal import Costs, Goal, GoalSettings, Measures
from rebalance.goals.per_pod.base import is_owned_by
from rebalance.model.pods import Owner, Pod
from rebalance.placement.arrays import Counts
from rebalance.policy.schema import Policy
from rebalance.policy.values import Word
from rebalance.scheduler.framework import Scheduler

_Family = tuple[str, Owner]


class DuplicatesSettings(GoalSettings, frozen=True):
    exclude_owner_kinds: tuple[Word, ...] = ()


class Duplicates(Goal[DuplicatesSettings]):
    name = "duplicates"
    rank = 30
    settings_type = DuplicatesSettings
    gains = "part {} more replicas from their twins"
    names_source = True

    def __init__(self, scheduler: Scheduler, policy: Policy, settings: DuplicatesSettings) -> None:
        super().__init__(scheduler, policy, settings)
        self._share = lru_cache(None)(self._find_share)

    def figures(self) -> dict[str, int]:
        return {"Duplicate replicas": sum(found.excess for found in self.findings())}

    def findings(self) -> Iterator[Evacuation]:
        for family, known in self._families.items():
            pods = self._staying(family)
            counts = Counter(pod.node for pod in pods)
            if len(counts) == len(pods):
                continue
            share = self._share(family)
            if excess := sum(max(count - share, 0) for count in counts.values()):
                subject = self.placement.snapshot.workload_key(known[0])
                node, most = counts.most_common(1)[0]
                yield Evacuation(
                    subject=subject,
                    problem=f"has {most} pods on {node}, where a node's share is {share}",
                    remedy=f"spread {subject} from {{source}} over more nodes",
                    relief={pod: 1 for pod in pods if counts[pod.node] > share},
                    excess=excess,
                )

    def measure(self, pods: Collection[Pod]) -> Measures:
        return {
            family: int((self._by_node(family) - self._share(family)).clip(0).sum())
            for family in self._families_of(pods)
        }

    def node_classes(self, pod: Pod) -> Iterator[Counts]:
        return map(self._by_node, self._families_of([pod]))

    def arrival_cost(self, pod: Pod) -> Costs:
        return {
            family: (self._by_node(family) >= self._share(family)).astype(np.int64)
            for family in self._families_of([pod])
        }

    def _families_of(self, pods: Collection[Pod]) -> set[_Family]:
        return {(pod.namespace, pod.owner) for pod in pods if pod.owner} & self._families.keys()

    def _by_node(self, family: _Family) -> Counts:
        positions = [self.placement.index[each.node] for each in self._staying(family)]
        return np.bincount(np.array(positions, np.intp), minlength=len(self.placement.nodes))

    def _staying(self, family: _Family) -> list[Pod]:
        index, owned = self.placement.index, self.placement.owned_by(*family)
        pods = [pod for pod in owned if pod.node in index and not pod.terminating]
        return sorted(pods, key=lambda pod: pod.name)

    @cached_property
    def _families(self) -> dict[_Family, list[Pod]]:
        """The pods of each controller that has several, as the snapshot has them."""
        snapshot = self.placement.snapshot
        families: defaultdict[_Family, list[Pod]] = defaultdict(list)
        for pod in snapshot.pods:
            if pod.owner and pod.active:
                families[pod.namespace, pod.owner].append(pod)
        return {
            family: pods
            for family, pods in families.items()
            if len(pods) > 1
            and not belongs_to_node(pods[0])
            and not is_owned_by(snapshot, pods[0], self.settings.exclude_owner_kinds)
        }

    def _find_share(self, family: _Family) -> int:
        """The family's pods divided by the nodes that any of them may use, rounded up."""
        pods = self._families[family]
        examples = {id(pod.spec): pod for pod in pods}.values()
        usable = np.logical_or.reduce([self.scheduler.open_to(pod) for pod in examples])
        return -(-len(pods) // max(int((usable & self.placement.ready).sum()), 1))
