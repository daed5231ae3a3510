"""The controllers that make pods, and the PDBs that protect them."""

from typing import Literal, NamedTuple

from rebalance.model.base import NO_LABELS, Frozen, Labels, Namespaced
from rebalance.model.pods import Owner, Template
from rebalance.model.suspensions import SuspensionRecord
from rebalance.model.values.selectors import Selector


class WorkloadId(NamedTuple):
    """Tells a workload from a namesake of another kind, and from an earlier one of its name."""

    key: str  # namespace/name
    kind: str = ""  # empty, like the UID, in what release 0.2.0 stored
    uid: str = ""

    def covers(self, other: "WorkloadId") -> bool:
        """Whether this stands for `other`. With only a name, it stands for every namesake."""
        return self in (other, WorkloadId(other.key))


class FailureRule(Frozen, frozen=True):
    """One rule of a Job's podFailurePolicy."""

    action: str
    on_disruption: bool = False  # it matches the DisruptionTarget condition
    exit_operator: str = ""  # In or NotIn; empty for a rule on conditions
    exit_codes: tuple[int, ...] = ()


class JobTerms(Frozen, frozen=True):
    backoff_limit: int = 6
    backoff_limit_per_index: int | None = None
    failed: int = 0
    succeeded: int = 0
    completions: int | None = None
    is_ring: bool = False  # it is Indexed, and its pods find each other by a subdomain
    replaces_while_terminating: bool = True  # podReplacementPolicy: TerminatingOrFailed
    failure_rules: tuple[FailureRule, ...] = ()
    deadline: int | None = None  # activeDeadlineSeconds
    started: float = 0


class StatefulTerms(Frozen, frozen=True):
    current_revision: str = ""
    update_revision: str = ""
    on_delete: bool = False
    partition: int = 0
    first_ordinal: int = 0
    ordered: bool = True  # podManagementPolicy: OrderedReady


class Workload(Namespaced, frozen=True):
    """A Deployment, ReplicaSet, ReplicationController, StatefulSet or DaemonSet, or a job."""

    kind: str
    uid: str = ""
    owner: Owner | None = None
    labels: Labels = NO_LABELS
    replicas: int = 1  # a Job's parallelism
    selector: Selector | None = None
    template: Template | None = None
    terminating: bool = False
    unobserved: bool = False  # its controller reports an older generation
    failure: str = ""  # the message of a ReplicaFailure condition
    may_surge: bool = False  # a Deployment whose own rollout runs an extra pod
    min_ready_seconds: int = 0
    job: JobTerms | None = None
    stateful: StatefulTerms | None = None
    # These are for a Job, and for the other kinds of `conventions/job_kinds.py`.
    checkpoint: str = ""
    suspended: bool = False
    suspending: bool = False  # its controller has yet to finish suspending it
    may_suspend: bool = True
    suspension: SuspensionRecord | None = None  # set while a run has it suspended
    ended: Literal["", "completed", "failed"] = ""

    @property
    def id(self) -> WorkloadId:
        return WorkloadId(self.key, self.kind, self.uid)

    @property
    def in_order(self) -> StatefulTerms | None:
        """Its terms, if it makes each pod only once the earlier ones are available."""
        return self.stateful if self.stateful and self.stateful.ordered else None


class Pdb(Namespaced, frozen=True):
    selector: Selector | None = None
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    unobserved: bool = False
    always_allow_unhealthy: bool = False
    forbids_all: bool = False  # maxUnavailable: 0 or minAvailable: 100%


class NetworkPolicy(Namespaced, frozen=True):
    """A policy that selects pods by their template's hash, which a surge takes away."""

    selectors: tuple[Selector, ...]
