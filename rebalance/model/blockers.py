"""Why a finding is not fixed. Codes are a public contract; the wording may change."""

from enum import StrEnum
from typing import Final

from rebalance.cli.flags import Flag
from rebalance.model.base import Frozen


def _lifted_by(key: str) -> str:
    return f'annotate the pod with rebalance/evict: "true", or add {Flag.ALLOW} {key}'


class Code(StrEnum):
    """A blocker's stable code, with its usual remedy."""

    remedy: str
    remedy_now: str  # for a request that a later run could not take further

    def __new__(cls, code: str, remedy: str, later: str = "") -> "Code":
        member = str.__new__(cls, code)
        member._value_ = code
        member.remedy, member.remedy_now = f"{remedy}, or {later}" if later else remedy, remedy
        return member

    # Budgets.
    BUDGET_TOTAL = "budget_total", f"raise {Flag.MAX_EVICTIONS}", "run again"
    BUDGET_NODE = "budget_node", f"raise {Flag.MAX_PER_NODE}"
    BUDGET_NAMESPACE = "budget_namespace", f"raise {Flag.MAX_PER_NAMESPACE}", "run again"
    BUDGET_CLUSTER_QUEUE = "budget_cluster_queue", "raise budgets.perClusterQueue", "run again"
    BUDGET_LOST_WORK = "budget_lost_work", "raise budgets.lostGpuHours", "run again"
    TIME_LIMIT = "time_limit", f"raise {Flag.TIME_LIMIT}"
    TOO_COSTLY = "too_costly", "raise maxEvictionsPerSlot in the policy"

    # Slots that are not worth making now.
    EMPTYING = "emptying", "wait, or lower goals.gpuFragmentation.holdWait"
    SLOTS_REFILLED = "slots_refilled", "set goals.gpuFragmentation.hold to true, so that slots last"
    AUTOSCALED = (
        "autoscaled",
        "if the pool keeps empty nodes, set gpuFragmentation.autoscaled: false",
    )
    # The proof.
    NO_SPOT = "no_spot", "add room where it is needed"
    NOT_FOUND = "not_found", NO_SPOT[1]  # as NO_SPOT, where no bound rules a fix out
    NOT_ATTRACTED = "not_attracted", "make the rule hard, or weaken what pulls the pod back"
    NOT_BETTER = "not_better", "relax one of the rules that conflict"
    GAP_TAKEN = "gap_taken", "give the pod a higher priority than the pods that would take its room"
    WOULD_PREEMPT = "would_preempt", "let the scheduler preempt, or set preemptionPolicy: Never"
    TOO_MANY_OUTCOMES = "too_many_outcomes", "allow more fences, or free more room"
    MODEL_CHANGE = "model_change", "if it runs well there, set gpus.allowModelChange to any"
    JUST_PLACED = "just_placed", "run again once it has started"
    INVALID_PLAN = "invalid_plan", "make a new plan"
    STALE = "stale", "make a new plan"
    PARTIAL_SNAPSHOT = (
        "partial_snapshot",
        f"take a full one with `rebalance snapshot {Flag.OUT} full.json`",
    )

    # Moves that the scheduler would allow, and that would do harm.
    OTHER_PLATFORM = "other_platform", "if its image runs there, name that in its node affinity"
    CLAIM_IN_USE = "claim_in_use", "give each pod its own claim, or use ReadWriteMany"
    COMPANION_NEEDED = "companion_needed", "run a second such pod there, or move both by hand"
    WOULD_GATHER = "would_gather", "add room on another node"
    SICK_NODE = "sick_node", "repair that node, or add room on another"
    NODE_LACKS = "node_lacks", "give that node what it lacks, or add room on another"
    AVOIDED_NODE = "avoided_node", "wait until the taint is gone, or let the pod tolerate it"
    ON_DEMAND = "on_demand", _lifted_by("onDemand")

    # Waiting pods that need no eviction, or not yet.
    ROOM_EXPECTED = "room_expected", "wait for it"
    LOW_PRIORITY = "low_priority", f"serve it with {Flag.FOR}, or lower goals.pending.minPriority"
    WAITED_BRIEFLY = "waited_briefly", f"wait, or serve it now with {Flag.FOR}"

    # Waiting pods that no eviction would start.
    SHORT_OF_CAPACITY = "short_of_capacity", "add nodes, or lower the pod's requests"
    HELD_BY_CONSTRAINT = "held_by_constraint", "relax that constraint, or add a node that meets it"
    WORKLOAD_CRASHES = "workload_crashes", "look at the logs of its pods, and repair the workload"
    GATED = "gated", "wait for the controller that owns the gate to remove it"
    PREEMPTING = "preempting", "wait for the preempted pods to go"
    GANG_INCOMPLETE = "gang_incomplete", "find out why its other pods are not created"
    NOT_CREATED = "not_created", "look at the events of its controller"

    # Jobs that Kueue keeps waiting.
    KUEUE_QUEUE = "kueue_queue", "wait for its turn, or look at its queue's status"
    KUEUE_QUOTA = "kueue_quota", "wait for running jobs to end, or raise the nominalQuota"
    KUEUE_BORROWING_LIMIT = "kueue_borrowing_limit", "raise the borrowingLimit or the nominalQuota"
    KUEUE_CHECK = "kueue_check", "look at the controller of that admission check"
    KUEUE_REJECTED = "kueue_rejected", "resolve the cause, then set spec.active on its Workload"
    KUEUE_INACTIVE = "kueue_inactive", "set spec.active to true on its Workload"
    KUEUE_NEVER_FITS = "kueue_never_fits", "ask for less in each pod, or add a flavor that fits it"
    KUEUE_MAY_PREEMPT = (
        "kueue_may_preempt",
        f"wait for Kueue, serve it with {Flag.FOR}, or set goals.pending.leaveToKueue to false",
    )

    # Pods that a gang or Kueue binds.
    GANG_MEMBER = "gang_member", "wait for the gang to finish, or restart it as a whole"
    MULTI_POD_WORKLOAD = "multi_pod_workload", "wait for the job to finish, or requeue all of it"
    GANG_STRANDED = "gang_stranded", "add room, or wait until fewer pods are waiting"
    TOPOLOGY_PINNED = "topology_pinned", "requeue the whole job, so that Kueue places it again"
    WOULD_REQUEUE = "would_requeue", "restart it yourself when its queue has quota to spare"
    LEAVES_FLAVOR = "leaves_flavor", "requeue the job, so that it gets the flavor's present labels"
    KUEUE_UNKNOWN = "kueue_unknown", "take a snapshot that includes Kueue's objects"

    # Pods whose placement the scheduler's model cannot predict.
    UNKNOWN_SCHEDULER = "unknown_scheduler", "describe it under scheduler.profiles in the policy"
    UNMODELLED_PLUGIN = "unmodelled_plugin", "do without that feature, or move the pod by hand"
    DEVICE_CLAIM = "device_claim", "resolve the cause, or move the pod by hand"
    WORSE_DEVICE = "worse_device", "free a device of its present choice on another node"
    VOLUME_UNPREDICTABLE = "volume_unpredictable", "give the pod only claims that are bound"

    # Goals that need more than placement.
    NO_USAGE = "no_usage", "plan on the live cluster, or take the snapshot with this policy"

    # Protections, and replacements that cannot be predicted.
    NO_CONTROLLER = "no_controller", "run the pod under a controller, or move it by hand"
    UNKNOWN_OWNER = "unknown_owner", "add the kind to `owners`, if it recreates its pods"
    NOT_RECREATED = "not_recreated", "wait until its controller has settled"
    NODE_BOUND = "node_bound", "none: such a pod belongs to its node"
    TERMINATING = "terminating", "wait until it is gone"
    OWN_POD = "own_pod", "run rebalance on another node, with nodeSelector in the chart"
    DETACHED = "detached", "if no run is in progress, `rebalance release` ends the surge"
    TWO_PDBS = "two_pdbs", "change the selectors so that one PDB covers the pod"
    JOB_WOULD_FAIL = (
        "job_would_fail",
        "wait for it to end, and give the next Job a podFailurePolicy that ignores disruptions",
    )
    NOT_SELECTED = (
        "not_selected",
        f"widen `select` in the policy, or {Flag.NAMESPACE} and {Flag.SELECTOR}",
    )
    COOLING = "cooling_down", "wait, or lower guards.cooldown"
    PDB_EXHAUSTED = "pdb_exhausted", "wait for the pods to be Ready, or loosen the PDB"
    SYSTEM_CRITICAL = "system_critical", _lifted_by("systemCritical")
    KUBE_SYSTEM = "kube_system", _lifted_by("kubeSystem")
    LOCAL_STORAGE = "local_storage", _lifted_by("localStorage")
    HAS_CLAIM = "persistent_volume_claim", _lifted_by("persistentVolumeClaims")
    JOB_POD = "job_pod", _lifted_by("jobs")
    ONLY_REPLICA = "only_replica", f"run a second replica, or add {Flag.ALLOW} onlyReplica"
    STATEFUL_SET = "stateful_set", f"give the StatefulSet a PDB, or add {Flag.ALLOW} statefulSets"
    DEGRADED = "degraded", f"wait for the pods to be Ready, or add {Flag.ALLOW} degraded"
    ROLLING_OUT = "rolling_out", f"wait for the rollout, or add {Flag.ALLOW} rollouts"
    WOULD_UPGRADE = "would_upgrade", f"finish the update, or add {Flag.ALLOW} upgrades"
    OPTED_OUT = "opted_out", f"remove the marker, or add {Flag.ALLOW} optOuts"
    NO_PDB = "no_pdb", f"give the workload a PDB, or add {Flag.ALLOW} withoutPdb"
    TEMPLATE_PINNED = "template_pinned", "replace nodeName in the template with a nodeSelector"
    TEMPLATE_UNKNOWN = "template_unknown", "finish the update"
    TEMPLATE_GATED = "template_gated", "remove schedulingGates from the template"
    NOT_ADMITTED = "not_admitted", "change the pod's template, or the rule that refuses it"
    QUOTA_EXCEEDED = "quota_exceeded", "raise the ResourceQuota"

    # Fixes that a run skips or drops.
    BUDGET_DAY = "budget_day", "wait, or raise budgets.perDay"
    OUTSIDE_WINDOW = "outside_window", "run inside one of guards.windows"
    OUT_OF_TIME = "out_of_time", "start earlier, or allow more time"
    EVICTION_REFUSED = "eviction_refused", "remove the cause that the server names, and run again"
    SURGE_REFUSED = "surge_refused", "allow rebalance to patch the pod: rbac.surge in the chart"
    SUSPENSION_REFUSED = (
        "suspension_refused",
        "allow rebalance to patch the job: rbac.suspend in the chart",
    )
    MISSED_LANDING = "missed_landing", "compare the policy's `scheduler` with the cluster's"
    NOT_STARTED = "not_started", "look at the pod's events, and at `rebalance status`"

    # Why a run halts.
    LEASE_HELD = "lease_held", "wait for the other run, or end it with `rebalance stop`"
    LEASE_LOST = "lease_lost", "find out who took the Lease, and run again"
    STOPPED = "stopped", "allow runs again with `rebalance resume`"
    INTERRUPTED = "interrupted", "watch the pods in flight, and run again"
    EARLIER_HALT = (
        "earlier_halt",
        "remove its cause; `rebalance status` says if it needs a `resume`",
    )
    NOT_REPLACED = "not_replaced", "look at the events of its controller"
    JOB_ENDED = "job_ended", "look at the job's status and its checkpoint, and submit it again"
    GANG_SPLIT = "gang_split", "look at the job, and restart its other pods if it hangs"
    STAYS_PENDING = "stays_pending", "look at the pod's events"
    NOT_READY = "not_ready", f"look at the pod's logs, or raise {Flag.READY_TIMEOUT}"
    TURNED_UNREADY = "turned_unready", "look at the pod's logs and events"
    RESTARTED = "restarted", "look at the pod's logs, with --previous"
    REJECTED = "rejected", "look at the pod's status and at that kubelet, since the pod has no logs"
    VICTIM_STUCK = "victim_stuck", "look at the pod's finalizers and at its node"
    NEWLY_PENDING = "newly_pending", "look at the pod's events"
    NODES_UNREADY = "nodes_unready", "look at the node"
    OVER_BUDGET = "over_budget", "wait for the service to recover"
    HEALTH_UNKNOWN = "health_unknown", "correct the query or the connection; see `rebalance doctor`"
    TOO_MANY_MISSES = "too_many_misses", "compare the policy's `scheduler` with the cluster's"
    FAILED = "failed", "see `rebalance doctor`"


class BlockerRecord(Frozen, frozen=True):
    code: str
    subject: str
    message: str
    remedy: str = ""
    goal: str = ""


class Blocker:
    """Why something is not done. Documents store it as a `BlockerRecord`.

    msgspec would write every field of a Struct or a dataclass, so this is a plain class.
    """

    def __init__(
        self,
        code: str,
        subject: str,
        cause: str,
        remedy: str = "",
        goal: str = "",
        problem: str = "",
        culprit: str = "",
        node: str = "",
    ) -> None:
        self.code: Final = str(code)
        self.subject: Final = subject  # namespace/name of a pod or workload, or a node's name
        self.problem: Final = problem  # completes "<subject> ...", such as "needs 8 GPUs"
        self.culprit: Final = culprit  # the pod that the cause is about, if not the subject
        self.node: Final = node  # where the culprit is in the way
        self.cause: Final = cause
        self.remedy: Final = remedy
        self.goal: Final = goal

    @property
    def record(self) -> BlockerRecord:
        return BlockerRecord(self.code, self.subject, self.message, self.remedy, self.goal)

    @property
    def reason(self) -> str:
        """The cause with its culprit, which many subjects may have in common."""
        where = f" is in the way on {self.node}" if self.node else ""
        return f"{self.culprit}{where}: {self.cause}" if self.culprit else self.cause

    @property
    def message(self) -> str:
        return f"{self.problem}; {self.reason}" if self.problem else self.reason

    def replace(self, **changes: str) -> "Blocker":
        return Blocker(**vars(self) | changes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blocker) and self.record == other.record

    def __hash__(self) -> int:
        return hash(self.record)

    def __repr__(self) -> str:
        return repr(self.record)


def blocker(code: Code, subject: str, cause: str, remedy: str = "") -> Blocker:
    """A blocker with its code's usual remedy, unless another is given."""
    return Blocker(code, subject, cause, remedy or code.remedy)
