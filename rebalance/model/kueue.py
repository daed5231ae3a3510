"""Kueue's objects, as far as they decide whether and where a job's pods will run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from rebalance.model.base import NO_LABELS, NO_RESOURCES, Frozen, Labels, Namespaced, Resources
from rebalance.model.nodes import Taint, Toleration
from rebalance.model.pods import Owner, Pod, Template
from rebalance.model.suspensions import SuspensionRecord

GROUP = "kueue.x-k8s.io"
OUR_CONTROLLER = "rebalance/fit"
MULTIKUEUE_CONTROLLER = f"{GROUP}/multikueue"
PROVISIONING_CONTROLLER = f"{GROUP}/provisioning-request"

# Labels, annotations and scheduling gates of pods.
QUEUE_NAME = f"{GROUP}/queue-name"
CLUSTER_QUEUE_NAME = f"{GROUP}/cluster-queue-name"
WORKLOAD_NAME = f"{GROUP}/workload"
POD_SET_NAME = f"{GROUP}/podset"
MANAGED = f"{GROUP}/managed"
POD_GROUP_NAME = f"{GROUP}/pod-group-name"
POD_GROUP_SIZE = f"{GROUP}/pod-group-total-count"
TOPOLOGY_REQUESTS = tuple(
    f"{GROUP}/podset-{kind}-topology" for kind in ("required", "preferred", "unconstrained")
)
GATES = frozenset(f"{GROUP}/{name}" for name in ("admission", "topology", "elastic-job"))

# Annotations of an elastic job's Workloads. Kueue makes a new one each time that the job scales up.
ELASTIC = f"{GROUP}/elastic-job"
REPLACES = f"{GROUP}/workload-slice-replacement-for"
FIRST_SLICE = f"{GROUP}/workload-slice-name"  # on its pods too

# An annotation of a ClusterQueue, from Kueue 0.20.
PREEMPTION_CONFIG = f"{GROUP}/preemption-config-name"

# Our annotations on a Workload that `admit` has deactivated.
REACTIVATE_AT = "rebalance/reactivate-at"  # in seconds since 1970
DEACTIVATIONS = "rebalance/deactivations"

KEYS = GATES | {
    REACTIVATE_AT,
    DEACTIVATIONS,
    REPLACES,
    FIRST_SLICE,
    QUEUE_NAME,
    CLUSTER_QUEUE_NAME,
    WORKLOAD_NAME,
    POD_SET_NAME,
    MANAGED,
    PREEMPTION_CONFIG,
    *TOPOLOGY_REQUESTS,
}

# The states of an admission check.
PENDING, READY, RETRY, REJECTED = "Pending", "Ready", "Retry", "Rejected"

# Reasons for having no quota.
TOPOLOGY_FAILED = "TopologyPlacementFailed"
# Kueue leaves one of these in place when it skips a Workload. Any other is a cause of its own.
QUEUED_REASONS = frozenset(
    {"", "Pending", "PendingEvaluation", "WaitingForQuota", "ExceedsMaxQuota", "NoMatchingFlavor"}
)


class TopologyDomain(Frozen, frozen=True):
    """Where topology-aware scheduling sends some of a pod set's pods."""

    node_labels: Labels
    count: int


class PodSet(Frozen, frozen=True):
    name: str
    template: Template  # with what admission checks add, but not what the flavors add
    count: int = 1  # the pods still to run: as admitted once quota is reserved, else as asked
    asked: int = 1  # more than `count` after a partial admission
    min_count: int | None = None  # set if it may be admitted in part
    flavors: tuple[str, ...] = ()  # assigned with the quota
    domains: tuple[TopologyDomain, ...] = ()
    required_level: str = ""  # the node label of which all its pods must share a value
    preferred_level: str = ""
    has_subgroups: bool = False  # it asks for slices, or to be placed with another pod set


class CheckState(Frozen, frozen=True):
    name: str
    state: str = PENDING
    message: str = ""
    since: float = 0
    retries: int = 0


class KueueWorkload(Namespaced, frozen=True):
    """Kueue's Workload: one job's claim on quota."""

    uid: str = ""
    owners: tuple[Owner, ...] = ()  # a job, or each pod of a pod group
    local_queue: str = ""
    priority: int = 0
    created: float = 0
    pod_sets: tuple[PodSet, ...] = ()
    active: bool = True
    cluster_queue: str = ""  # set while it has quota
    reserved_at: float | None = None
    admitted_at: float | None = None
    pods_ready: bool = False  # which may stay so while a pod is missing
    waits_for_pods_ready: bool = False  # Kueue evicts it if a pod is missing for too long
    evicted: bool = False
    finished: bool = False  # or being deleted
    checks: tuple[CheckState, ...] = ()
    requeue_at: float | None = None
    check_evictions: int = 0  # how often an admission check has sent it back to its queue
    deactivations: int = 0  # by `admit`
    reactivate_at: float | None = None  # set while `admit` keeps it deactivated
    suspension: SuspensionRecord | None = None  # set while a run has it deactivated
    quota_message: str = ""  # Kueue's words for why it has no quota
    quota_reason: str = ""
    eviction_reason: str = ""
    eviction_message: str = ""
    elastic: bool = False  # its job's pods keep running while it waits to be admitted
    replaces: str = ""  # the key of the Workload from which its job has scaled up
    first_slice: str = ""  # the name of an elastic job's first Workload

    @property
    def waits_for_quota(self) -> bool:
        return self.active and not (self.has_quota or self.finished)

    def is_overdue(self, now: float) -> bool:
        """Whether `admit` has deactivated it, and should have activated it again by now."""
        is_due = self.reactivate_at is not None and self.reactivate_at < now
        return is_due and not (self.active or self.finished)

    @property
    def job(self) -> Owner | None:
        """The job that owns it; None for a pod group, which has only its Workload's name."""
        if len(self.owners) == 1 and (self.owners[0].kind != "Pod" or self.size == 1):
            return self.owners[0]
        return None

    @property
    def subject(self) -> str:
        """What people call it: its job's namespace/name."""
        return f"{self.namespace}/{self.job.name}" if self.job else self.key

    @property
    def size(self) -> int:
        return sum(pod_set.count for pod_set in self.pod_sets)

    @property
    def is_owned_by_pods(self) -> bool:
        """Whether pods own it. Then it ends with them, and a replacement gets a new Workload."""
        return any(owner.kind == "Pod" for owner in self.owners)

    @property
    def queue_order(self) -> tuple[int, float]:
        return -self.priority, self.created

    @property
    def has_quota(self) -> bool:
        """Whether quota is reserved for it, and Kueue is not about to take that back."""
        leaving = self.finished or self.evicted or not self.active
        return self.reserved_at is not None and not leaving

    @property
    def admitted(self) -> bool:
        return self.has_quota and self.admitted_at is not None


class FlavorQuota(Frozen, frozen=True):
    """A ClusterQueue's or a Cohort's quota in one flavor."""

    flavor: str
    nominal: Resources = NO_RESOURCES
    borrowing_limit: Resources = NO_RESOURCES  # a resource left out may borrow without limit
    reserved: Resources = NO_RESOURCES
    lending_limit: Resources = NO_RESOURCES  # all of a resource that is left out may be lent


class ClusterQueue(Frozen, frozen=True):
    name: str
    cohort: str = ""
    resource_groups: tuple[tuple[FlavorQuota, ...], ...] = ()  # a pod set gets one flavor of each
    strict_order: bool = False
    inactive: str = ""  # why it admits nothing
    preemption_config: str = ""  # names further rules by which Kueue preempts for its jobs


class Cohort(Frozen, frozen=True):
    """A cohort that has an object. One that is only named has no parent and no quota of its own."""

    name: str
    parent: str = ""
    resource_groups: tuple[tuple[FlavorQuota, ...], ...] = ()


class LocalQueue(Namespaced, frozen=True):
    cluster_queue: str = ""
    stopped: bool = False


class Flavor(Frozen, frozen=True):
    name: str
    node_labels: Labels = NO_LABELS
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology: str = ""  # set if topology-aware scheduling places its pods


class Topology(Frozen, frozen=True):
    name: str
    levels: tuple[str, ...] = ()  # node labels, the widest first


class AdmissionCheck(Frozen, frozen=True):
    name: str
    controller: str = ""
    active: bool = False


@dataclass(frozen=True)
class Kueue:
    """All of Kueue's objects, if it is installed. Namespaced kinds are keyed by namespace/name."""

    workloads: Mapping[str, KueueWorkload] = field(default_factory=dict)
    cluster_queues: Mapping[str, ClusterQueue] = field(default_factory=dict)
    local_queues: Mapping[str, LocalQueue] = field(default_factory=dict)
    flavors: Mapping[str, Flavor] = field(default_factory=dict)
    checks: Mapping[str, AdmissionCheck] = field(default_factory=dict)
    topologies: Mapping[str, Topology] = field(default_factory=dict)
    cohorts: Mapping[str, Cohort] = field(default_factory=dict)

    def is_below_a_cycle(self, cohort: str) -> bool:
        """Whether the cohort's parents never end. Kueue then admits nothing to its queues."""
        seen = set()
        while cohort in self.cohorts and cohort not in seen:
            seen.add(cohort)
            cohort = self.cohorts[cohort].parent
        return cohort in seen

    def levels_of(self, flavors: Iterable[str]) -> tuple[str, ...]:
        """The levels of the topology in which Kueue places pods of these flavors, if known."""
        names = (self.flavors[name].topology for name in flavors if name in self.flavors)
        return next((self.topologies[n].levels for n in names if n in self.topologies), ())

    def cluster_queue_of(self, pod: Pod) -> str:
        """The ClusterQueue whose quota the pod uses; empty if there is none."""
        workload = self.workload_of(pod)
        return (workload and workload.cluster_queue) or pod.labels.get(CLUSTER_QUEUE_NAME, "")

    def workload_of(self, pod: Pod, top_owner: Owner | None = None) -> KueueWorkload | None:
        """The pod's Workload. A pod that names none needs `top_owner`, such as its JobSet."""
        if not self.workloads:
            return None
        for name in (
            pod.annotations.get(WORKLOAD_NAME),
            pod.labels.get(POD_GROUP_NAME) or pod.annotations.get(POD_GROUP_NAME),
        ):
            named = self.workloads.get(f"{pod.namespace}/{name}") if name else None
            if named and not named.finished:
                return named
        if later := self._later_slice(pod):
            return later
        for owner in (Owner("Pod", pod.name, pod.uid), pod.owner, top_owner):
            if owner and (owned := self.workload_owned_by(pod.namespace, owner)):
                return owned
        return None

    def _later_slice(self, pod: Pod) -> KueueWorkload | None:
        """The Workload that has replaced the one which an elastic job's pod goes on naming."""
        name = pod.annotations.get(FIRST_SLICE) or pod.annotations.get(WORKLOAD_NAME, "")
        return self._by_earlier_slice.get(f"{pod.namespace}/{name}") if name else None

    def added_by(self, workload: KueueWorkload) -> KueueWorkload:
        """What a scale-up still needs quota for: the pods that it adds, in its job's flavors."""
        earlier = self.workloads.get(workload.replaces)
        if earlier is None or not earlier.has_quota:
            return workload
        before = {each.name: each for each in earlier.pod_sets}

        def added(pod_set: PodSet) -> PodSet:
            if (had := before.get(pod_set.name)) is None:
                return pod_set
            return replace(pod_set, count=max(0, pod_set.count - had.count), flavors=had.flavors)

        return replace(workload, replaces="", pod_sets=tuple(map(added, workload.pod_sets)))

    def workload_owned_by(self, namespace: str, owner: Owner) -> KueueWorkload | None:
        """The unfinished Workload of this job or pod, and not of an earlier namesake."""
        for uid, workload in self._by_owner.get((namespace, owner.kind, owner.name), ()):
            if not uid or not owner.uid or uid == owner.uid:
                return workload
        return None

    def queue_of(self, workload: KueueWorkload) -> ClusterQueue | None:
        """The ClusterQueue in which it has quota, or waits for some."""
        local = self.local_queues.get(f"{workload.namespace}/{workload.local_queue}")
        name = workload.cluster_queue or (local.cluster_queue if local else "")
        return self.cluster_queues.get(name)

    def controller_of(self, check: CheckState) -> str:
        known = self.checks.get(check.name)
        return known.controller if known else ""

    @property
    def our_check_names(self) -> list[str]:
        return [name for name, each in self.checks.items() if each.controller == OUR_CONTROLLER]

    def our_checks(self, workload: KueueWorkload) -> list[CheckState]:
        return [check for check in workload.checks if self.controller_of(check) == OUR_CONTROLLER]

    def runs_elsewhere(self, workload: KueueWorkload) -> bool:
        """Whether MultiKueue sends its pods to another cluster."""
        return any(self.controller_of(check) == MULTIKUEUE_CONTROLLER for check in workload.checks)

    @cached_property
    def _unfinished(self) -> list[KueueWorkload]:
        """The unfinished Workloads. Those with quota, on which an elastic job runs, are first."""
        unfinished = (each for each in self.workloads.values() if not each.finished)
        return sorted(unfinished, key=lambda each: not each.has_quota)

    @cached_property
    def _by_earlier_slice(self) -> dict[str, KueueWorkload]:
        index: dict[str, KueueWorkload] = {}
        for each in self._unfinished:
            first = each.first_slice and f"{each.namespace}/{each.first_slice}"
            for key in filter(None, (first, each.replaces)):
                index.setdefault(key, each)
        return index

    @cached_property
    def _by_owner(self) -> dict[tuple[str, str, str], list[tuple[str, KueueWorkload]]]:
        index: dict[tuple[str, str, str], list[tuple[str, KueueWorkload]]] = {}
        for workload in self._unfinished:
            for owner in workload.owners:
                key = (workload.namespace, owner.kind, owner.name)
                index.setdefault(key, []).append((owner.uid, workload))
        return index
