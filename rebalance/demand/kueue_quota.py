"""Whether a ClusterQueue has quota for a Workload, and in which flavors."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from rebalance.demand.flavors import FlavorFit
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.kueue import ClusterQueue, FlavorQuota, KueueWorkload
from rebalance.model.quantities import format_resources
from rebalance.scheduler.placement import Placement

_Cause = tuple[Code, str]


class KueueQuota:
    """Use `placement.shared(KueueQuota)`."""

    def __init__(self, placement: Placement) -> None:
        self._kueue = placement.snapshot.kueue
        self._fit = placement.shared(FlavorFit)

    def assigned(
        self, workload: KueueWorkload, after: Iterable[KueueWorkload] = ()
    ) -> KueueWorkload | Blocker:
        """With its smallest counts, in the first flavors that have the quota and large nodes.

        `after` are assigned Workloads that get their quota first.
        """
        workload = self._kueue.added_by(workload)
        queue = self._kueue.queue_of(workload) or ClusterQueue("")
        taken, pod_sets = self._taken(queue, after), []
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
                    shortages = (self._shortage(queue, quota, *item) for item in asked.items())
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
        """In a queue that admits strictly in order."""
        queue = self._kueue.queue_of(workload)
        head = self.heads.get(queue.name) if queue and queue.strict_order else None
        return head is not None and head.key != workload.key

    @cached_property
    def heads(self) -> dict[str, KueueWorkload]:
        """By ClusterQueue, the first of the Workloads that wait for quota."""
        waiting = (each for each in self._kueue.workloads.values() if each.waits_for_quota)
        last_first = sorted(waiting, key=lambda each: each.queue_order, reverse=True)
        return {queue.name: each for each in last_first if (queue := self._kueue.queue_of(each))}

    def _taken(
        self, queue: ClusterQueue, workloads: Iterable[KueueWorkload]
    ) -> Counter[tuple[str, str]]:
        """By flavor and resource. What the rest of its cohort takes counts as the queue's own."""
        taken: Counter[tuple[str, str]] = Counter()
        for workload in workloads:
            other = self._kueue.queue_of(workload)
            shares = other is queue or (other and queue.cohort and other.cohort == queue.cohort)
            for pod_set in workload.pod_sets if shares else ():
                for name, amount in self._fit.requests(workload, pod_set).items():
                    taken.update({(each, name): amount * pod_set.count for each in pod_set.flavors})
        return taken

    def _shortage(
        self, queue: ClusterQueue, quota: FlavorQuota, resource: str, asked: int
    ) -> _Cause | None:
        nominal, reserved = quota.nominal[resource], quota.reserved.get(resource, 0)
        limit = quota.borrowing_limit.get(resource) if queue.cohort else 0
        spare = self._unused_in_cohort(queue, quota.flavor, resource)
        within_limit = limit is None or reserved + asked <= nominal + limit
        if within_limit and asked <= spare:
            return None

        def amount(value: int) -> str:
            return format_resources({resource: value}) if value > 0 else "none"

        message = (
            f"it waits for quota: it needs {amount(asked)} of flavor {quota.flavor}, and "
            f"ClusterQueue {queue.name} has {amount(nominal - reserved)} unused "
            f"out of {amount(nominal)}"
        )
        if limit and not within_limit:
            code = Code.KUEUE_BORROWING_LIMIT if asked <= spare else Code.KUEUE_QUOTA
            return code, f"{message}, with a borrowing limit of {amount(limit)}"
        if limit == 0 and not within_limit:
            return Code.KUEUE_QUOTA, f"{message} and may not borrow"
        return (
            Code.KUEUE_QUOTA,
            f"{message}, while cohort {queue.cohort} has {amount(spare)} unused",
        )

    def _unused_in_cohort(self, queue: ClusterQueue, flavor: str, resource: str) -> int:
        return sum(
            quota.nominal.get(resource, 0) - quota.reserved.get(resource, 0)
            for member in self._kueue.cluster_queues.values()
            if member is queue or (queue.cohort and member.cohort == queue.cohort)
            for group in member.resource_groups
            for quota in group
            if quota.flavor == flavor
        )
