"""A cluster's placement at one moment: the only thing that planning knows about the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from rebalance.model.admission import Limit, Namespace, PriorityClass, Quota, RuntimeClass
from rebalance.model.base import Frozen, Resources
from rebalance.model.conventions.gangs import COMPUTE_DOMAIN_CLASS, Gangs, PodGroup
from rebalance.model.conventions.job_kinds import KUEUE_WORKLOAD, job_kind
from rebalance.model.devices import DeviceClass, DeviceTaintRule, ResourceClaim, ResourceSlice
from rebalance.model.kueue import Kueue, KueueWorkload
from rebalance.model.nodes import RESERVATION, Fence, Node, NodeLease, name_number
from rebalance.model.pod_index import PodIndex
from rebalance.model.pods import Owner, Pod
from rebalance.model.suspensions import Suspendable, SuspensionRecord
from rebalance.model.training import TrainingRuntimes
from rebalance.model.values.selectors import Selector
from rebalance.model.volumes import Attachment, Claim, CsiDriver, StorageClass, Volume
from rebalance.model.what_if import WhatIf
from rebalance.model.workloads import NetworkPolicy, Pdb, Workload, WorkloadId

IN_CLUSTER = "in-cluster"  # the context of a command that runs in a pod, with no kubeconfig
_MOST_OWNERS = 8  # ends the climb if owner references form a loop


class Origin(Frozen, frozen=True, rename="camel"):
    """Which cluster a snapshot shows, as its file stores it. A dump may tell none of this."""

    cluster_id: str = ""  # the UID of the kube-system namespace
    context: str = ""
    server: str = ""
    version: str = ""  # such as v1.34.3; for a dump, the newest kubelet's


class PublishedScheduler(Frozen, frozen=True):
    """What a platform's own API says of its scheduler."""

    platform: str
    text: str  # a KubeSchedulerConfiguration from AKS, or the name of a profile from OpenShift


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A cluster's objects. Namespaced kinds are keyed by namespace, or by namespace/name."""

    taken_at: float = 0
    origin: Origin = field(default_factory=Origin)
    nodes: tuple[Node, ...] = ()  # sorted by name
    node_leases: tuple[NodeLease, ...] = ()
    pods: tuple[Pod, ...] = ()  # sorted by namespace and name
    namespaces: Mapping[str, Namespace] = field(default_factory=dict)
    # By kind, namespace and name.
    workloads: Mapping[tuple[str, str, str], Workload] = field(default_factory=dict)
    pdbs: Mapping[str, tuple[Pdb, ...]] = field(default_factory=dict)
    services: Mapping[str, tuple[Selector, ...]] = field(default_factory=dict)
    network_policies: tuple[NetworkPolicy, ...] | None = None  # none if they were not listed
    quotas: Mapping[str, tuple[Quota, ...]] = field(default_factory=dict)
    limits: Mapping[str, tuple[Limit, ...]] = field(default_factory=dict)
    claims: Mapping[str, Claim] = field(default_factory=dict)
    volumes: Mapping[str, Volume] = field(default_factory=dict)
    storage_classes: Mapping[str, StorageClass] = field(default_factory=dict)
    attachments: tuple[Attachment, ...] = ()
    priority_classes: Mapping[str, PriorityClass] = field(default_factory=dict)
    runtime_classes: Mapping[str, RuntimeClass] = field(default_factory=dict)
    kueue: Kueue = field(default_factory=Kueue)
    pod_groups: tuple[PodGroup, ...] = ()
    resource_slices: tuple[ResourceSlice, ...] = ()
    device_classes: Mapping[str, DeviceClass] = field(default_factory=dict)
    device_taint_rules: tuple[DeviceTaintRule, ...] = ()
    resource_claims: Mapping[str, ResourceClaim] | None = None  # none if they were not listed
    claim_templates: Mapping[str, ResourceClaim] = field(default_factory=dict)
    published_schedulers: tuple[PublishedScheduler, ...] = ()
    csi_drivers: Mapping[str, CsiDriver] = field(default_factory=dict)
    training_runtimes: TrainingRuntimes = field(default_factory=dict)
    node_usage: Mapping[str, Resources] = field(default_factory=dict)  # measured, when asked for
    pod_usage: Mapping[str, Resources] = field(default_factory=dict)
    from_dump: bool = False  # then `taken_at` is only the latest time that an object shows
    missing_kinds: tuple[str, ...] = ()  # kinds that a dump may have left out
    partial: str = ""  # why the pods or nodes seem incomplete, so that nothing is proven
    doubt: str = ""  # the assumption that reports lead with, where that cannot be told
    assumptions: tuple[str, ...] = ()  # sentences for the report
    what_if: WhatIf | None = None  # set if nodes were added or removed, so that it is not real

    def workload(self, namespace: str, owner: Owner | None) -> Workload | None:
        """The controller that `owner` names, if it is here and is not a namesake."""
        if owner is None:
            return None
        found = self.workloads.get((owner.kind, namespace, owner.name))
        if found is None or (found.uid and owner.uid and found.uid != owner.uid):
            return None
        return found

    def owners_from(self, namespace: str, owner: Owner | None) -> list[Owner]:
        """The owner, and each controller that is known above it."""
        chain: list[Owner] = []
        while owner and len(chain) <= _MOST_OWNERS:
            chain.append(owner)
            workload = self.workload(namespace, owner)
            owner = workload.owner if workload else None
        return chain

    def top_owner(self, pod: Pod) -> Owner | None:
        """The highest controller known above a pod: its Deployment rather than its ReplicaSet."""
        return self.owners_from(pod.namespace, pod.owner)[-1] if pod.owner else None

    def workload_key(self, pod: Pod) -> str:
        """What people call the pod's workload: namespace/name, the pod's own if it has no owner."""
        owner = self.top_owner(pod)
        return f"{pod.namespace}/{owner.name}" if owner else pod.key

    def workload_id(self, pod: Pod) -> WorkloadId:
        owner = self.top_owner(pod) or Owner("Pod", pod.name, pod.uid)
        return WorkloadId(f"{pod.namespace}/{owner.name}", owner.kind, owner.uid)

    def min_ready_seconds(self, pod: Pod) -> int:
        """How long its workload wants a pod to be Ready before it counts as available."""
        controller = self.workload(pod.namespace, pod.owner)
        if controller is None:
            return 0
        above = self.workload(pod.namespace, controller.owner) or controller
        return max(controller.min_ready_seconds, above.min_ready_seconds)

    def kueue_workload(self, pod: Pod) -> KueueWorkload | None:
        return self.kueue.workload_of(pod, self.top_owner(pod)) if self.kueue.workloads else None

    @cached_property
    def has_devices(self) -> bool:
        """Whether it shows enough of DRA to tell which devices are free."""
        return bool(self.resource_slices and self.device_classes) and (
            self.resource_claims is not None or not any(p.generated_claims for p in self.pods)
        )

    @property
    def fences(self) -> dict[str, Fence]:
        return {node.name: node.fence for node in self.nodes if node.fence}

    @property
    def holds(self) -> dict[str, Fence]:
        """The fences that are meant to stay between runs, and have not expired."""
        return {name: each for name, each in self.fences.items() if each.holds_at(self.taken_at)}

    def reserved(self, *, subject: str = "", own: bool = False) -> list[str]:
        """The nodes that are reserved for other manifests than the subject's, or for its own."""
        return [
            name
            for name, each in self.holds.items()
            if each.kind == RESERVATION and own == (each.owner == name_number(subject))
        ]

    @property
    def detached(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.detached and not pod.finished]

    @cached_property
    def suspensions(self) -> dict[Suspendable, SuspensionRecord]:
        """The jobs and Kueue Workloads on which a run has left its record."""
        found = {}
        for each in self.workloads.values():
            if each.suspension and (kind := job_kind(job := Owner(each.kind, each.name, each.uid))):
                found[Suspendable(kind, each.namespace, each.name, each.uid, job)] = each.suspension
        for queued in self.kueue.workloads.values():
            if queued.suspension and queued.job:
                names = queued.namespace, queued.name, queued.uid
                found[Suspendable(KUEUE_WORKLOAD, *names, queued.job)] = queued.suspension
        return found

    @cached_property
    def own_pod(self) -> Pod | None:
        """The pod in which this snapshot was taken, if the command was told of one."""
        return next((pod for pod in self.pods if pod.own and not pod.finished), None)

    @cached_property
    def pod_index(self) -> PodIndex:
        return PodIndex(self.nodes, self.pods)

    @cached_property
    def gangs(self) -> Gangs:
        return Gangs(self.pods, self.pod_groups, self._compute_domains())

    def _compute_domains(self) -> set[tuple[str, str]]:
        """The namespace and name of each template that claims a ComputeDomain's channel."""
        return {
            (template.namespace, template.name)
            for template in self.claim_templates.values()
            if any(each.device_class == COMPUTE_DOMAIN_CLASS for each in template.spec.choices())
        }
