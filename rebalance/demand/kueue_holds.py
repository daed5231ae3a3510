"""Which of Kueue's gates holds a job, other than the nodes and our own check."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

from rebalance.demand.flavors import FlavorFit
from rebalance.model import kueue
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.kueue import ClusterQueue, FlavorQuota, KueueWorkload
from rebalance.model.quantities import format_resources
from rebalance.scheduler.placement import Placement

_Cause = tuple[Code, str]


class KueueHolds:
    """Use `placement.shared(Gates)`."""

    def __init__(self, placement: Placement) -> None:
        self._kueue = placement.snapshot.kueue
        self._now = placement.snapshot.taken_at
        self._fit = placement.shared(FlavorFit)

    def holding(self, workload: KueueWorkload) -> Blocker | None:
        """None if it has quota, and waits for nothing but nodes or our own check."""
        for code, message in self._causes(workload):
            return blocker(code, workload.subject, message)
        return None

    def _causes(self, workload: KueueWorkload) -> Iterator[_Cause]:
        yield from self._sent_back(workload)
        if never := self._fit.never(workload):
            yield Code.KUEUE_NEVER_FITS, never
        if not workload.holds_quota:
            yield from self._queued(workload)
        if self._kueue.runs_elsewhere(workload):
            yield Code.KUEUE_CHECK, "MultiKueue runs it on another cluster"
        for check in () if workload.admitted else workload.checks:
            controller = self._kueue.controller_of(check)
            if check.state != kueue.READY and controller != kueue.OUR_CONTROLLER:
                by = f" of {controller}" if controller else ""
                message = f"it has quota, and waits for the admission check {check.name}{by}"
                yield Code.KUEUE_CHECK, _quoting(message, check.message)

    def _sent_back(self, workload: KueueWorkload) -> Iterator[_Cause]:
        for check in workload.checks:
            if check.state == kueue.REJECTED:
                message = f"the admission check {check.name} rejected it"
                yield Code.KUEUE_REJECTED, _quoting(message, check.message)
        if not workload.active:
            if workload.eviction_reason.endswith("AdmissionCheck"):
                code, message = Code.KUEUE_REJECTED, "an admission check rejected it"
            else:
                code, message = Code.KUEUE_INACTIVE, "its Workload is deactivated"
            yield code, _quoting(message, workload.eviction_message)
        until = ""
        if workload.requeue_at and workload.requeue_at > self._now:
            until = f" until {datetime.fromtimestamp(workload.requeue_at, UTC):%F %T} UTC"
        for check in workload.checks:
            if check.state == kueue.RETRY:
                message = f"the admission check {check.name} said Retry, so it is held back{until}"
                yield Code.KUEUE_CHECK, _quoting(message, check.message)
        if until or (workload.evicted and workload.reserved_at is not None):
            message = f"Kueue evicted it, and holds it back{until}"
            yield Code.KUEUE_QUEUE, _quoting(message, workload.eviction_message)

    def _queued(self, workload: KueueWorkload) -> Iterator[_Cause]:
        name = workload.local_queue
        local = self._kueue.local_queues.get(f"{workload.namespace}/{name}")
        queue = self._kueue.queue_of(workload)
        if local is None:
            message = f"its LocalQueue {name} was not found"
        elif local.stopped:
            message = f"its LocalQueue {name} is stopped"
        elif queue is None:
            message = f"its ClusterQueue {local.cluster_queue} was not found"
        elif queue.inactive:
            message = f"its ClusterQueue {queue.name} admits nothing: {queue.inactive}"
        else:
            yield from self._short_of_quota(workload, queue)
            order = ", which admits strictly in order" if queue.strict_order else ""
            message = f"it waits for its turn in ClusterQueue {queue.name}{order}"
        yield Code.KUEUE_QUEUE, _quoting(message, workload.quota_message)

    def _short_of_quota(self, workload: KueueWorkload, queue: ClusterQueue) -> Iterator[_Cause]:
        """Only where every flavor that a pod set may use is short; Kueue tries them all."""
        taken: Counter[tuple[str, str]] = Counter()
        for pod_set in workload.pod_sets:
            each, count = self._fit.requests(workload, pod_set), pod_set.min_count or pod_set.count
            for group in self._fit.choices(workload, pod_set, queue):
                causes = []
                for quota in group:
                    asked = {
                        name: taken[quota.flavor, name] + amount * count
                        for name, amount in each.items()
                        if name in quota.nominal
                    }
                    shortages = (self._shortage(queue, quota, *item) for item in asked.items())
                    if (cause := next(filter(None, shortages), None)) is None:
                        for name, amount in asked.items():
                            taken[quota.flavor, name] = amount
                        break
                    causes.append(cause)
                else:
                    if causes:
                        yield causes[0][0], "; ".join(message for _, message in causes)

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


def _quoting(message: str, theirs: str) -> str:
    return f"{message} ({theirs})" if theirs else message
