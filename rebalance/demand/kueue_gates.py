"""Which of Kueue's gates blocks a job, other than the nodes and our own check."""

from collections.abc import Hashable, Iterator
from datetime import UTC, datetime
from functools import cache, cached_property

from rebalance.demand.flavors import FlavorFit
from rebalance.demand.kueue_quota import KueueQuota
from rebalance.model import kueue
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.kueue import ClusterQueue, KueueWorkload
from rebalance.placement.placement import Placement


class KueueGates:
    def __init__(self, placement: Placement) -> None:
        self._kueue = placement.snapshot.kueue
        self._now = placement.snapshot.taken_at
        self._fit = placement.shared(FlavorFit)
        self._quota = placement.shared(KueueQuota)
        self.waiting_for_topology = cache(self._waiting_for_topology)

    def blocker_of(self, workload: KueueWorkload) -> Blocker | None:
        """The first gate that blocks it; None if it waits only for nodes, topology or our check."""
        return next(self._causes(workload), None)

    def _waiting_for_topology(self, workload: KueueWorkload) -> KueueWorkload | None:
        """The Workload with the flavors that it would get, if it lacks only room in a topology."""
        queue = self._kueue.queue_of(workload)
        # Kueue can be set to count quota in ways that no object shows, so it must name this cause.
        if queue is None or workload.reserved_at or not self._is_refused_for_topology(workload):
            return None
        local = self._kueue.local_queues[f"{workload.namespace}/{workload.local_queue}"]
        if local.stopped or self._closed(queue) or self._quota.is_behind_another(workload):
            return None
        if any(self._sent_back(workload)) or self._fit.never(workload):
            return None
        assigned = self._quota.assigned(workload)
        return None if isinstance(assigned, Blocker) else assigned

    def _is_refused_for_topology(self, workload: KueueWorkload) -> bool:
        """Kueue does not try the twins of a Workload that did not fit, and may not tell them."""
        if _names_topology(workload):
            return True
        may_be_twin = workload.quota_reason in kueue.QUEUED_REASONS and bool(self._refused_shapes)
        return may_be_twin and self._shape(workload) in self._refused_shapes

    @cached_property
    def _refused_shapes(self) -> set[Hashable]:
        waiting = (each for each in self._kueue.workloads.values() if each.waits_for_quota)
        return {self._shape(each) for each in waiting if _names_topology(each)}

    def _shape(self, workload: KueueWorkload) -> Hashable:
        """A key that is equal for the Workloads of a ClusterQueue that Kueue treats as alike."""
        queue = self._kueue.queue_of(workload)
        pod_sets = (
            (
                *(each.name, each.count, each.min_count, self._fit.requests(workload, each)),
                *(each.required_level, each.preferred_level, each.has_subgroups),
                *(spec.node_selector, spec.required_nodes, spec.tolerations),
            )
            for each in workload.pod_sets
            for spec in (each.template.spec,)
        )
        return queue and queue.name, workload.priority, *pod_sets

    def _closed(self, queue: ClusterQueue) -> str:
        """Why the queue admits nothing; empty if it is open."""
        if self._kueue.is_below_a_cycle(queue.cohort):
            return f"the parents of its cohort {queue.cohort} form a cycle"
        return queue.inactive

    def _unmodelled_placement(self, assigned: KueueWorkload) -> Iterator[Blocker]:
        for pod_set in assigned.pod_sets:
            levels = self._kueue.levels_of(pod_set.flavors)
            asked = pod_set.required_level or pod_set.preferred_level
            if not levels:
                message = "it waits for room in a Topology that was not read"
                yield _gate(assigned, Code.KUEUE_UNKNOWN, message)
            elif asked not in ("", *levels):
                message = f"it asks for the level {asked}, which its Topology lacks"
                yield _gate(assigned, Code.KUEUE_QUEUE, message)
            elif pod_set.has_subgroups:
                message = "it waits for room for slices or a group of pod sets"
                yield _gate(assigned, Code.UNMODELLED_PLUGIN, message)

    def _causes(self, workload: KueueWorkload) -> Iterator[Blocker]:
        yield from self._sent_back(workload)
        if never := self._fit.never(workload):
            yield _gate(workload, Code.KUEUE_NEVER_FITS, never)
        if assigned := self.waiting_for_topology(workload):
            yield from self._unmodelled_placement(assigned)
        elif not workload.has_quota:
            yield from self._queued(workload)
        if self._kueue.runs_elsewhere(workload):
            yield _gate(workload, Code.KUEUE_CHECK, "MultiKueue runs it on another cluster")
        if workload.admitted or not workload.has_quota:
            return
        for check in workload.checks:
            controller = self._kueue.controller_of(check)
            if check.state != kueue.READY and controller != kueue.OUR_CONTROLLER:
                by = f" of {controller}" if controller else ""
                message = f"it has quota, and waits for the admission check {check.name}{by}"
                yield _gate(workload, Code.KUEUE_CHECK, message, check.message)

    def _sent_back(self, workload: KueueWorkload) -> Iterator[Blocker]:
        for check in workload.checks:
            if check.state == kueue.REJECTED:
                message = f"the admission check {check.name} rejected it"
                yield _gate(workload, Code.KUEUE_REJECTED, message, check.message)
        if not workload.active:
            if workload.reactivate_at:
                code = Code.KUEUE_CHECK
                message = f"`admit` has deactivated it{_until(workload.reactivate_at)}"
                if workload.is_overdue(self._now):
                    message += ", which has passed: `rebalance release` reactivates it"
            elif workload.eviction_reason.endswith("AdmissionCheck"):
                code, message = Code.KUEUE_REJECTED, "an admission check rejected it"
            else:
                code, message = Code.KUEUE_INACTIVE, "its Workload is deactivated"
            yield _gate(workload, code, message, workload.eviction_message)
        until = ""
        if workload.requeue_at and workload.requeue_at > self._now:
            until = _until(workload.requeue_at)
        for check in workload.checks:
            if check.state == kueue.RETRY:
                message = (
                    f"the admission check {check.name} said Retry, so it is kept waiting{until}"
                )
                yield _gate(workload, Code.KUEUE_CHECK, message, check.message)
        if until or (workload.evicted and workload.reserved_at is not None):
            message = f"Kueue evicted it, and keeps it waiting{until}"
            yield _gate(workload, Code.KUEUE_QUEUE, message, workload.eviction_message)

    def _queued(self, workload: KueueWorkload) -> Iterator[Blocker]:
        name = workload.local_queue
        local = self._kueue.local_queues.get(f"{workload.namespace}/{name}")
        queue = self._kueue.queue_of(workload)
        if local is None:
            message = f"its LocalQueue {name} was not found"
        elif local.stopped:
            message = f"its LocalQueue {name} is stopped"
        elif queue is None:
            message = f"its ClusterQueue {local.cluster_queue} was not found"
        elif closed := self._closed(queue):
            message = f"its ClusterQueue {queue.name} admits nothing: {closed}"
        else:
            if isinstance(short := self._quota.assigned(workload), Blocker):
                yield short
            order = ", which admits strictly in order" if queue.strict_order else ""
            message = f"it waits for its turn in ClusterQueue {queue.name}{order}"
        yield _gate(workload, Code.KUEUE_QUEUE, message, workload.quota_message)


def _names_topology(workload: KueueWorkload) -> bool:
    return "topology" in workload.quota_message or workload.quota_reason == kueue.TOPOLOGY_FAILED


def _gate(workload: KueueWorkload, code: Code, message: str, theirs: str = "") -> Blocker:
    """`theirs` is what Kueue or a check has said, which is quoted."""
    return blocker(code, workload.subject, f"{message} ({theirs})" if theirs else message)


def _until(time: float) -> str:
    return f" until {datetime.fromtimestamp(time, UTC):%F %T} UTC"
