"""Whether a ClusterQueue has quota for a Workload, and in which flavors."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache, cached_property, partial

from msgspec.structs import replace

from rebalance.demand.flavors import FlavorFit
from rebalance.demand.quota_tree import QuotaTree
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.kueue import ClusterQueue, FlavorQuota, KueueWorkload
from rebalance.model.values.quantities import format_resources
from rebalance.placement.placement import Placement

_Cause = tuple[Code, str]
_Taken = defaultdict[tuple[str, str], Counter[str]]  # by flavor and resource, then by ClusterQueue


class KueueQuota:
    def __init__(self, placement: Placement) -> None:
        self._kueue = placement.snapshot.kueue
        self._fit = placement.shared(FlavorFit)
        self._tree = cache(partial(QuotaTree, self._kueue))

    def assigned(
        self, workload: KueueWorkload, after: Iterable[KueueWorkload] = ()
    ) -> KueueWorkload | Blocker:
        """The Workload at its smallest, in the first flavors that have quota and large nodes.

        `after` are assigned Workloads that get their quota first.
        """
        workload = self._kueue.added_by(workload)
        queue = self._kueue.queue_of(workload) or ClusterQueue("")
        others, pod_sets = self._taken(after), []
        taken: Counter[tuple[str, str]] = Counter()  # by its earlier pod sets
        for pod_set in workload.pod_sets:
            each, count = self._fit.requests(workload, pod_set), pod_set.min_count or pod_set.count
            flavors = []
            for group in self._fit.choices(workload, pod_set, queue):
                causes = []
                for quota in self._fit.large_first(workload, pod_set, group):
                    asked = {
                        name: taken[quota.flavor, name] + amount * count
                        for name, amount in each.items()
                        if name in quota.nominal
                    }
                    shortages = (
                        self._shortage(queue, quota, name, amount, others)
                        for name, amount in asked.items()
                    )
                    if (cause := next(filter(None, shortages), None)) is None:
                        for name, amount in asked.items():
                            taken[quota.flavor, name] = amount
                        flavors.append(quota.flavor)
                        break
                    causes.append(cause)
                else:
                    if causes:
                        message = "; ".join(message for _, message in causes)
                        return blocker(causes[0][0], workload.subject, message)
            pod_sets.append(replace(pod_set, count=count, flavors=tuple(sorted(flavors))))
        return replace(workload, pod_sets=tuple(pod_sets))

    def is_behind_another(self, workload: KueueWorkload) -> bool:
        """Whether another Workload is ahead of it, in a queue that admits strictly in order."""
        queue = self._kueue.queue_of(workload)
        head = self.heads.get(queue.name) if queue and queue.strict_order else None
        return head is not None and head.key != workload.key

    @cached_property
    def heads(self) -> dict[str, KueueWorkload]:
        """By ClusterQueue, the first of the Workloads that wait for quota."""
        waiting = (each for each in self._kueue.workloads.values() if each.waits_for_quota)
        last_first = sorted(waiting, key=lambda each: each.queue_order, reverse=True)
        return {queue.name: each for each in last_first if (queue := self._kueue.queue_of(each))}

    def _taken(self, workloads: Iterable[KueueWorkload]) -> _Taken:
        taken: _Taken = defaultdict(Counter)
        for workload in workloads:
            if (queue := self._kueue.queue_of(workload)) is None:
                continue
            for pod_set in workload.pod_sets:
                for name, amount in self._fit.requests(workload, pod_set).items():
                    for flavor in pod_set.flavors:
                        taken[flavor, name][queue.name] += amount * pod_set.count
        return taken

    def _shortage(
        self, queue: ClusterQueue, quota: FlavorQuota, resource: str, asked: int, others: _Taken
    ) -> _Cause | None:
        taken = others[quota.flavor, resource]
        tree = self._tree(quota.flavor, resource)
        if asked <= max(0, available := tree.available(queue.name, taken)):
            return None
        nominal = quota.nominal[resource]
        reserved = quota.reserved.get(resource, 0) + taken[queue.name]
        limit = quota.borrowing_limit.get(resource) if queue.cohort else 0
        spare = tree.available(queue.name, taken, limited=False)
        code = Code.KUEUE_BORROWING_LIMIT if asked <= spare else Code.KUEUE_QUOTA

        def amount(value: int) -> str:
            return format_resources({resource: value}) if value > 0 else "none"

        message = (
            f"it waits for quota: it needs {amount(asked)} of flavor {quota.flavor}, and "
            f"ClusterQueue {queue.name} has {amount(nominal - reserved)} unused "
            f"out of {amount(nominal)}"
        )
        if limit is not None and reserved + asked > nominal + limit:
            if limit:
                return code, f"{message}, with a borrowing limit of {amount(limit)}"
            return Code.KUEUE_QUOTA, f"{message} and may not borrow"
        if asked <= spare:
            whose = f"the borrowing limit of cohort {queue.cohort} or one above it"
            return code, f"{message}, and {whose} leaves it {amount(available)}"
        return code, f"{message}, while cohort {queue.cohort} has {amount(spare)} unused for it"
