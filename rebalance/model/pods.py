"""Pods. What identical pods have in common is one shared PodSpec."""

import re
from typing import Literal

from rebalance.model.base import NO_LABELS, NO_RESOURCES, Frozen, Labels, Namespaced, Resources
from rebalance.model.devices import ClaimSpec
from rebalance.model.nodes import Toleration
from rebalance.model.values.selectors import NodeTerm, Selector
from rebalance.model.volumes import StorageClass

DEFAULT_SCHEDULER = "default-scheduler"
TEMPLATE_HASH = "pod-template-hash"
SURGE_LABEL = "rebalance/surge"  # has the hash of a pod that a surge took from its ReplicaSet
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
LATELY_SECONDS = 30 * 60
_HASH = re.compile(r"(?=.*[0-9]|[^aeiou]*$)[a-z0-9]{5,}")  # a pod template's, and not a word
POD_LEVEL = ""  # in `Pod.resized`, the name of the entry that stands for spec.resources


class HostPort(Frozen, frozen=True):
    port: int
    protocol: str = "TCP"
    address: str = "0.0.0.0"


class Container(Frozen, frozen=True):
    """A container as written: in a template, no limit is copied to a missing request yet."""

    name: str
    image: str = ""
    requests: Resources = NO_RESOURCES
    limits: Resources = NO_RESOURCES
    host_ports: tuple[HostPort, ...] = ()  # with hostNetwork, every container port
    sidecar: bool = False  # an init container with restartPolicy Always
    never_pulls: bool = False  # imagePullPolicy: Never


class PodTerm(Frozen, frozen=True):
    """One pod affinity or anti-affinity term."""

    topology_key: str
    selector: Selector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    match_label_keys: tuple[str, ...] = ()  # merged into the selector when a pod is created
    mismatch_label_keys: tuple[str, ...] = ()
    weight: int = 0  # 0 for a required term


class PreferredNodeTerm(Frozen, frozen=True):
    weight: int
    term: NodeTerm


class SpreadConstraint(Frozen, frozen=True):
    topology_key: str
    max_skew: int = 1
    hard: bool = True  # whenUnsatisfiable: DoNotSchedule
    selector: Selector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


class InlineDisk(Frozen, frozen=True):
    """A GCE, EBS, iSCSI or RBD disk named in the pod itself."""

    kind: str
    identity: str
    read_only: bool = False


class LocalVolume(Frozen, frozen=True):
    """A hostPath or an emptyDir."""

    name: str
    scratch: bool = False  # an emptyDir that is known to have no data


class PodClaim(Frozen, frozen=True):
    """An entry of resourceClaims."""

    name: str
    template: str = ""  # empty if it names a claim that exists by itself
    claim: str = ""  # that claim
    spec: ClaimSpec | None = None  # for a manifest's pod, that of a claim which it alone will use


class PodSpec(Frozen, frozen=True):
    """What placement depends on, apart from the node's name."""

    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    pod_requests: Resources = NO_RESOURCES  # spec.resources
    pod_limits: Resources = NO_RESOURCES
    overhead: Resources = NO_RESOURCES
    node_selector: Labels = NO_LABELS
    required_nodes: tuple[NodeTerm, ...] | None = None  # any one term; () matches no node
    preferred_nodes: tuple[PreferredNodeTerm, ...] = ()
    affinity: tuple[PodTerm, ...] = ()  # required and preferred, told apart by weight
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[SpreadConstraint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    claims: tuple[str, ...] = ()  # PersistentVolumeClaims, by name
    ephemeral_volumes: tuple[str, ...] = ()  # volume names; each has the claim <pod>-<volume>
    new_volumes: tuple[StorageClass, ...] = ()  # for a manifest's claims that do not exist yet
    read_only_claims: tuple[str, ...] = ()  # those of `claims` that it mounts so
    local_volumes: tuple[LocalVolume, ...] = ()
    inline_drivers: tuple[str, ...] = ()  # the drivers of CSI volumes written in the pod itself
    inline_disks: tuple[InlineDisk, ...] = ()
    image_volumes: tuple[str, ...] = ()
    device_claims: tuple[PodClaim, ...] = ()
    class_requests: Resources = NO_RESOURCES  # by DeviceClass: requests that become a claim
    device_amounts: Resources = NO_RESOURCES  # the least that those two ask of each class
    scheduling_gates: tuple[str, ...] = ()
    scheduling_group: str = ""
    node_feature: str = ""  # one that a node must declare
    scheduler_name: str = DEFAULT_SCHEDULER
    priority: int = 0
    priority_class: str = ""
    may_preempt: bool = True
    runtime_class: str = ""
    has_deadline: bool = False  # activeDeadlineSeconds, which quota scopes call Terminating
    grace_seconds: int = 30
    startup_seconds: int = 0  # the longest that its startup probes let it take

    @property
    def has_host_ports(self) -> bool:
        """Whether any of its main containers has a host port."""
        return any(container.host_ports for container in self.containers)

    @property
    def has_device_claims(self) -> bool:
        """Whether it gets devices through DRA on any node that it may go to."""
        return bool(self.device_claims or self.class_requests)

    def named_values(self, key: str, *, preferred_only: bool = False) -> set[str]:
        """The values of a node label that it requires or prefers."""
        terms = [each.term for each in self.preferred_nodes]
        if not preferred_only:
            terms += self.required_nodes or ()
        asked = (each for term in terms for each in term.expressions if each.operator == "In")
        named = {value for each in asked if each.key == key for value in each.values}
        selected = None if preferred_only else self.node_selector.get(key)
        return named if selected is None else named | {selected}


class Template(Frozen, frozen=True):
    spec: PodSpec
    labels: Labels = NO_LABELS
    annotations: Labels = NO_LABELS
    node: str = ""  # a nodeName here bypasses the scheduler


class Owner(Frozen, frozen=True):
    """The controller that an object names; the object itself may be missing from the snapshot."""

    kind: str
    name: str
    uid: str = ""
    group: str = ""  # API group, such as apps


class Condition(Frozen, frozen=True):
    type: str
    status: str
    reason: str = ""
    since: float = 0


class Simulated(Frozen, frozen=True):
    """What a pod that exists only in a simulation was made from."""

    origin: Literal["victim", "pod set", "manifest"]
    key: str  # namespace/name of that victim, Kueue Workload or manifest


class Pod(Namespaced, frozen=True):
    spec: PodSpec
    uid: str = ""
    node: str = ""  # empty while it waits
    labels: Labels = NO_LABELS
    annotations: Labels = NO_LABELS  # only those that some rule reads
    owner: Owner | None = None
    phase: str = "Running"
    ready: bool = True
    terminating: bool = False
    grace_ends: float = 0  # when a terminating pod's grace period ends
    nominated_node: str = ""
    resized: tuple[Container, ...] = ()  # what a resize makes count differently; see POD_LEVEL
    generated_claims: Labels = NO_LABELS  # by entry; under "", that for its extended resources
    created: float = 0
    started: float | None = None
    scheduled_at: float | None = None
    ready_at: float | None = None
    restarts: int = 0
    init_restarts: int = 0
    restarted_at: float | None = None  # when a container that was restarted last ended
    rejection: str = ""  # the reason why its kubelet did not admit it
    states: tuple[str, ...] = ()  # the pod's reason and its containers' waiting or ending reasons
    exit_codes: tuple[int, ...] = ()
    init_states: tuple[str, ...] = ()  # as the two above, for its init containers
    init_exit_codes: tuple[int, ...] = ()
    conditions: tuple[Condition, ...] = ()  # only those that are not True, or that give a reason
    simulated: Simulated | None = None  # none for a real pod
    predicted: bool = False  # only a simulation has put it on its node, so it is never a victim
    own: bool = False  # the command that read the cluster runs in it

    @property
    def title(self) -> str:
        """What a message calls the pod. A simulated pod's name means nothing to a person."""
        if self.simulated is None:
            return self.key
        return f"{'the replacement' if self.victim_key else 'a pod'} of {self.simulated.key}"

    @property
    def victim_key(self) -> str:
        """The namespace/name of the pod that this simulated one replaces; empty for any other."""
        return self.simulated.key if self.simulated and self.simulated.origin == "victim" else ""

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def ends_with_run(self) -> bool:
        """Whether it is our own pod, with no other container that could keep it running."""
        return self.own and len(self.spec.containers) == 1

    @property
    def leaving(self) -> bool:
        """Whether it will leave its node with no eviction, by the end of the run or soon after."""
        return self.terminating or self.ends_with_run

    @property
    def active(self) -> bool:
        """Whether its controller counts it as one of the pods that it wants."""
        return not (self.finished or self.terminating)

    def is_available(self, min_ready_seconds: float, now: float) -> bool:
        steady = not min_ready_seconds or (self.ready_at or 0) + min_ready_seconds <= now
        return self.ready and not self.terminating and steady

    @property
    def has_restarted(self) -> bool:
        """Whether a container has restarted, other than an init container that then succeeded."""
        return bool(self.restarts or self.restarted_at)

    def has_restarted_lately(self, now: float, seconds: float = LATELY_SECONDS) -> bool:
        """Whether it restarted within `seconds`, or got Ready then if its status has no time."""
        return self.has_restarted and now - (self.restarted_at or self.ready_at or now) < seconds

    @property
    def detached(self) -> bool:
        """Whether a surge has taken it from its ReplicaSet, and has yet to evict it."""
        value = self.labels.get(SURGE_LABEL)
        if not value or self.terminating or TEMPLATE_HASH in self.labels:
            return False
        # Someone else may set the label, as if it were a switch, and then the pod is not ours.
        return self.owner.name.endswith(value) if self.owner else bool(_HASH.fullmatch(value))

    @property
    def waiting(self) -> bool:
        """Whether it still needs a node."""
        return not (self.node or self.finished or self.terminating)
