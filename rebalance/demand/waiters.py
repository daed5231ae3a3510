"""What waits, grouped into what must be served whole, and what no room would start."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rebalance.controllers.quota import quota_refusal
from rebalance.demand.crashes import Crashes
from rebalance.demand.kueue_gates import KueueGates
from rebalance.demand.kueue_preemption import kueue_may_preempt
from rebalance.demand.pod_sets import pods_by_workload, pods_to_come, released_pods
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.conventions.gangs import Gang
from rebalance.model.kueue import KueueWorkload
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.placement.placement import Placement
from rebalance.placement.usage import TOO_LARGE
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import equivalence_key, one_per_node, start_all

# A controller makes an admitted job's pods in seconds. After this long, room would be made in vain.
_CREATION_SECONDS = 300


@dataclass(frozen=True)
class Demand:
    """Pods that are served whole or not at all."""

    subject: str
    pods: tuple[Pod, ...]
    priority: int  # a Kueue job's is its Workload's, which may differ from its pods'
    since: float
    queue: str = ""  # its ClusterQueue
    exists: bool = True  # False if the pods were built from a Workload's pod sets
    names: frozenset[str] = frozenset()  # every namespace/name by which a user may mean it
    unplaced: KueueWorkload | None = None  # set if Kueue gives it no quota until it has room
    kueue_preemption: Blocker | None = None  # set if Kueue may make its room itself


@dataclass(frozen=True)
class Waiter:
    """A pending job or pod. It is demand unless something other than room blocks it."""

    demand: Demand  # without pods, if a gate blocks it before it has any
    blocked: Blocker | None = None
    workload: KueueWorkload | None = None
    to_come: tuple[Pod, ...] = ()  # built from the Workload; the demand, unless real pods wait

    @property
    def size(self) -> int:
        return len(self.demand.pods) or (self.workload.size if self.workload else 0)

    @property
    def unschedulable_since(self) -> float:
        """When the scheduler first refused one of its pods, or a queued job got its quota."""
        if not self.demand.exists:
            return (self.workload and self.workload.reserved_at) or self.demand.since
        return min(
            next((c.since for c in pod.conditions if c.type == "PodScheduled"), pod.created)
            for pod in self.demand.pods
        )


def find_waiters(scheduler: Scheduler) -> Iterator[Waiter]:
    placement = scheduler.placement
    snapshot = placement.snapshot
    present = pods_by_workload(snapshot, placement.pods())
    for workload in snapshot.kueue.workloads.values():
        pods = present.get(workload.key, [])
        if not workload.finished and (waiter := _queued(scheduler, workload, pods)):
            yield waiter
    for (subject, gang), pods in _groups(placement).items():
        blocked = _obstacle(scheduler, subject if gang else snapshot.workload_key(pods[0]), pods)
        if gang and gang.present < gang.needs:
            blocked = _incomplete(subject, gang.present, gang.needs)
        names = {subject, *names_of(snapshot, pods), *([gang.key] if gang else [])}
        priority, since = min(p.spec.priority for p in pods), min(p.created for p in pods)
        yield Waiter(Demand(subject, tuple(pods), priority, since, names=frozenset(names)), blocked)


def _groups(placement: Placement) -> dict[tuple[str, Gang | None], list[Pod]]:
    """The waiting pods that have no Workload, by subject."""
    snapshot = placement.snapshot
    groups: dict[tuple[str, Gang | None], list[Pod]] = defaultdict(list)
    for pod in placement.waiting():
        if snapshot.kueue_workload(pod):
            continue
        if gang := snapshot.gangs.of(pod):
            groups[gang.key, gang].append(pod)
        elif pod.owner and pod.owner.kind == "Job" and _is_parallel(snapshot, pod):
            groups[f"{pod.namespace}/{pod.owner.name}", None].append(pod)
        else:
            groups[pod.key, None].append(pod)
    return groups


def _is_parallel(snapshot: Snapshot, pod: Pod) -> bool:
    job = snapshot.workload(pod.namespace, pod.owner)
    return job is None or job.replicas > 1


def _queued(scheduler: Scheduler, workload: KueueWorkload, present: Sequence[Pod]) -> Waiter | None:
    snapshot, subject = scheduler.placement.snapshot, workload.subject
    waiting = tuple(pod for pod in released_pods(workload, present) if pod.waiting)
    started = workload.pods_ready or snapshot.kueue.runs_elsewhere(workload)
    to_come: tuple[Pod, ...] | Blocker = ()
    if workload.has_quota and not (workload.admitted and started):
        to_come = pods_to_come(snapshot, workload, present)
    gates = scheduler.placement.shared(KueueGates)
    if unplaced := gates.waiting_for_topology(workload):
        to_come = pods_to_come(snapshot, unplaced, present)
    if not waiting and not to_come and (workload.has_quota or unplaced or not workload.size):
        return None

    blocked = gates.blocker_of(workload)
    if isinstance(to_come, Blocker):
        blocked, to_come = blocked or to_come, ()
    if to_come and not present and not workload.replaces:
        blocked = blocked or over_quota(scheduler.placement, subject, to_come)
    if to_come and unplaced:
        blocked = blocked or _doubled_up(scheduler, subject, to_come)
    if to_come and workload.admitted:
        overdue = snapshot.taken_at - (workload.admitted_at or 0) > _CREATION_SECONDS
        if waiting or overdue:
            blocked = blocked or _incomplete(subject, workload.size - len(to_come), workload.size)
    pods = waiting or to_come
    names = {subject, workload.key, *names_of(snapshot, present)}
    job = snapshot.workload(workload.namespace, workload.job)
    if job and job.owner:
        names.add(f"{job.namespace}/{job.owner.name}")
    queue = snapshot.kueue.queue_of(workload)
    demand = Demand(
        subject,
        pods,
        workload.priority,
        workload.created,
        queue.name if queue else workload.cluster_queue,
        exists=bool(waiting),
        names=frozenset(names),
        unplaced=unplaced,
        kueue_preemption=None if waiting else kueue_may_preempt(snapshot.kueue, workload),
    )
    blocked = blocked or _obstacle(scheduler, subject, pods)
    return Waiter(demand, blocked, snapshot.kueue.added_by(workload), to_come)


def _doubled_up(scheduler: Scheduler, subject: str, pods: Sequence[Pod]) -> Blocker | None:
    """Kueue fills a node by room alone, and the scheduler would then refuse the second pod."""
    kinds = Counter(map(equivalence_key, pods))
    for pod in {equivalence_key(pod): pod for pod in pods}.values():
        if kinds[equivalence_key(pod)] > 1 and one_per_node(pod):
            nodes = scheduler.open_to(pod)
            for name, amount in requests(pod).items():
                nodes &= scheduler.placement.allocatable(name) // 2 >= min(amount, TOO_LARGE)
            if nodes.any():
                message = "its pods may not share a node, and Kueue could put two on one"
                return blocker(Code.UNMODELLED_PLUGIN, subject, message, "ask for whole nodes")
    return None


def _obstacle(scheduler: Scheduler, subject: str, pods: Sequence[Pod]) -> Blocker | None:
    for pod in pods:
        if blocked := scheduler.unmodelled(pod) or preempting(pod):
            return blocked.replace(subject=subject)
    for pod in {pod.owner: pod for pod in pods}.values():
        if sibling := scheduler.placement.shared(Crashes).sibling_of(pod):
            message = f"room would not help, as all its workload's pods crash, like {sibling.name}"
            return blocker(Code.WORKLOAD_CRASHES, subject, message)
    return None


def all_fit(scheduler: Scheduler, pods: Sequence[Pod]) -> bool:
    with scheduler.placement.trial():
        return start_all(scheduler, pods)


def preempting(pod: Pod) -> Blocker | None:
    if not pod.nominated_node:
        return None
    message = f"it is about to start on {pod.nominated_node}, where the scheduler keeps room for it"
    return blocker(Code.PREEMPTING, pod.key, message)


def over_quota(placement: Placement, subject: str, pods: Sequence[Pod]) -> Blocker | None:
    """Whether a ResourceQuota would refuse one of these pods, which do not exist yet."""
    if pods[0].namespace not in placement.snapshot.quotas:
        return None
    with placement.trial():
        for pod in pods:
            if refused := quota_refusal(placement, pod, None, overlaps=False):
                return refused.replace(subject=subject)
            placement.add(pod)
    return None


def _incomplete(subject: str, present: int, needed: int) -> Blocker:
    if not present:
        return blocker(Code.NOT_CREATED, subject, "it is admitted, but its pods were not created")
    message = f"only {present} of the {needed} pods that it needs exist"
    return blocker(Code.GANG_INCOMPLETE, subject, message)


def names_of(snapshot: Snapshot, pods: Sequence[Pod]) -> set[str]:
    """The namespace/name of each pod, of its controller and of its workload."""
    names = {pod.key for pod in pods}
    for owner, pod in {pod.owner: pod for pod in pods if pod.owner}.items():
        names |= {f"{pod.namespace}/{owner.name}", snapshot.workload_key(pod)}
    return names
