"""Whether a pod may be a victim, and if not, the one reason most worth telling."""

from collections.abc import Iterator, Mapping
from functools import cache

from frozendict import frozendict

from rebalance.cli.flags import Flag
from rebalance.controllers import owners
from rebalance.model.admission import BUILT_IN_PRIORITIES
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.conventions.job_kinds import ON_STOP
from rebalance.model.pods import Pod
from rebalance.model.values.durations import format_duration
from rebalance.model.workloads import Pdb, WorkloadId
from rebalance.placement.claims import exclusive_claims
from rebalance.placement.placement import Placement
from rebalance.plan.strategy import Strategy
from rebalance.policy.schema import Policy, Select
from rebalance.protection import lost_work, markers
from rebalance.protection.gangs import GangRules
from rebalance.protection.health import Health
from rebalance.protection.jobs import early_start, is_job_pod, job_failure
from rebalance.protection.pdbs import PdbIndex, denial
from rebalance.protection.queues import pinning_refusal, queue_refusal
from rebalance.protection.selection import Selection
from rebalance.protection.storage import protected_volumes
from rebalance.protection.units import Units

_CRITICAL_PRIORITY = min(BUILT_IN_PRIORITIES.values())

LIFTED_BY = {
    Code.SYSTEM_CRITICAL: "systemCritical",
    Code.KUBE_SYSTEM: "kubeSystem",
    Code.LOCAL_STORAGE: "localStorage",
    Code.HAS_CLAIM: "persistentVolumeClaims",
    Code.ONLY_REPLICA: "onlyReplica",
    Code.ON_DEMAND: "onDemand",
    Code.STATEFUL_SET: "statefulSets",
    Code.JOB_POD: "jobs",
    Code.DEGRADED: "degraded",
    Code.ROLLING_OUT: "rollouts",
    Code.WOULD_UPGRADE: "upgrades",
    Code.OPTED_OUT: "optOuts",
    Code.NO_PDB: "withoutPdb",
    Code.DEVICE_CLAIM: "resourceClaims",
}
"""The key of `protect` behind each code that an override can lift."""

_Reasons = Iterator[tuple[Code, str]]
"""Each protection with what it has against the pod, which is empty if it has nothing."""


class Protections:
    """A policy's protections, judged on the placement as it is at each call.

    `cooling` gives, by workload, the end of its cooldown after a move that failed.
    """

    def __init__(
        self,
        placement: Placement,
        policy: Policy,
        cooling: Mapping[WorkloadId, float] = frozendict(),
        *,
        takes_unready: bool = False,
    ) -> None:
        self._takes_unready = takes_unready
        self._placement = placement
        self._snapshot = placement.snapshot
        self._policy = policy
        self._cooling = cooling
        self._health = placement.shared(Health)
        self._pdbs = placement.shared(PdbIndex)
        self._gangs = GangRules(placement, policy)
        selects = (policy.select, *policy.also_select)
        self._selections = [Selection(placement, each) for each in selects if each != Select()]
        self._marker_of = cache(self._find_marker)

    def refusal(
        self,
        pod: Pod,
        strategy: Strategy = Strategy.EVICT,
        *,
        sick: bool = False,
        for_slot: bool = False,
        may_restart: bool = False,
    ) -> Blocker | None:
        """Why the pod may not be a victim now.

        With `sick`, the pod's own unreadiness does not count against its workload.
        `for_slot` says that the eviction would free room that nobody waits for.
        With `may_restart`, it may be a member of a gang, whose other members must pass too.
        """
        if pod.terminating:
            return blocker(Code.TERMINATING, pod.key, "it is already terminating")
        if pod.own:
            sidecar = "" if pod.ends_with_run else ", which its sidecar may keep running"
            return blocker(Code.OWN_POD, pod.key, f"it is this run's own pod{sidecar}")
        if pod.detached:
            message = "a surge has detached it from its ReplicaSet"
            return blocker(Code.DETACHED, pod.key, message)
        if not pod.finished and pod.node not in self._placement.index:
            return blocker(Code.STALE, pod.key, "its node is gone", "wait until it is collected")
        if refused := self._group_refusal(pod, strategy, may_restart):
            return refused
        kept_bare = pod.owner is None and self._policy.protect.finished_bare_pods
        if (owners.belongs_to_node(pod) or kept_bare or not pod.finished) and (
            refused := owners.never_recreated(self._snapshot, self._policy.owners, pod)
        ):
            return refused
        if for_slot and self._placement.shared(Units).job_of(pod) and not pod.finished:
            message = "it is a Job's pod, and no work is lost for a slot that nobody waits for"
            return blocker(Code.JOB_POD, pod.key, message, "wait for the Job to end")
        for code, why in self._reasons(pod, strategy, sick):
            if why:
                return blocker(code, pod.key, why, self.remedy(code, pod))
        return None

    def all_reasons(self, pod: Pod, strategy: Strategy) -> list[tuple[Code, str]]:
        """Every protection that keeps a pod, if it would be recreated and no group binds it."""
        return [(code, why) for code, why in self._reasons(pod, strategy, sick=False) if why]

    def lasting_refusal(self, pod: Pod) -> Blocker | None:
        """Why the pod may not be evicted however its workload fares, and whatever replaces it."""
        reasons = list(self._of_its_own(pod))
        if pod.ready and not pod.finished and (pdb := self.pdb(pod)) and pdb.forbids_all:
            reasons.append((Code.PDB_EXHAUSTED, f"PDB {pdb.name} asks for no evictions at all"))
        found = (blocker(c, pod.key, why, self.remedy(c, pod)) for c, why in reasons if why)
        return next(found, None)

    def may_pass(self, pod: Pod, strategy: Strategy) -> bool:
        """Whether something keeps the pod now, and all of that may pass by itself."""
        codes = {code for code, _ in self.all_reasons(pod, strategy)}
        now = self._snapshot.taken_at

        def is_on_its_way(other: Pod) -> bool:
            return not other.is_available(self._snapshot.min_ready_seconds(other), now)

        passing = {Code.DEGRADED, Code.ROLLING_OUT, Code.NOT_RECREATED}
        if self._is_short(pod) or any(map(is_on_its_way, self._health.replicas(pod))):
            passing.add(Code.ONLY_REPLICA)
        if self._pdb_may_pass(pod):
            passing.add(Code.PDB_EXHAUSTED)
        return bool(codes) and codes <= passing

    def _is_short(self, pod: Pod) -> bool:
        counts = self._health.replica_counts(pod)
        return counts.ready < counts.wanted and counts.wanted > 1

    def _pdb_may_pass(self, pod: Pod) -> bool:
        """Whether the pod's PDB may allow more by itself, as pods become Ready."""
        if not (pdb := self.pdb(pod)) or pdb.selector is None or pdb.forbids_all:
            return False
        covered = self._placement.members(pod.namespace, pdb.selector)
        return self._is_short(pod) or pdb.unobserved or pdb.current_healthy < len(covered)

    def keeps_off_spot(self, pod: Pod) -> bool:
        return self._policy.protect.on_demand and not markers.opts_in(pod)

    def pdb(self, pod: Pod) -> Pdb | None:
        return next(iter(self._pdbs.covering(pod)), None)

    def _group_refusal(self, pod: Pod, strategy: Strategy, may_restart: bool) -> Blocker | None:
        placement = self._placement
        if owners.belongs_to_node(pod):
            return None
        return (
            (None if strategy is Strategy.SUSPEND else pinning_refusal(self._snapshot, pod))
            or self._gangs.refusal(pod, strategy, may_restart=may_restart)
            or queue_refusal(placement, pod)
        )

    def _price(self, pod: Pod) -> lost_work.Price:
        return lost_work.price(self._placement, self._policy, pod)

    def remedy(self, code: Code, pod: Pod) -> str:
        """The narrowest remedy for this pod; empty for the code's usual one."""
        lifted = f"add {Flag.ALLOW} {LIFTED_BY.get(code)}"
        if code is Code.DEVICE_CLAIM:
            return lifted
        if code is Code.JOB_POD and not pod.finished:
            return lost_work.remedy(self._policy, [self._price(pod)])
        if code is Code.PDB_EXHAUSTED and (pdb := self.pdb(pod)) and not self._pdb_may_pass(pod):
            return "loosen the PDB" if pdb.forbids_all else "run more replicas or loosen the PDB"
        if code is Code.ONLY_REPLICA and self._health.replicas(pod):
            return f"wait until another of its pods is healthy, or {lifted}"
        if code is Code.LOCAL_STORAGE:
            marker = f'{markers.DISPOSABLE_VOLUMES}: "{",".join(self._protected_volumes(pod))}"'
            return f"if it can lose that, annotate it with {marker}, or {lifted}"
        if code is Code.HAS_CLAIM and not exclusive_claims(self._snapshot, pod):
            return "set protect.persistentVolumeClaims to exclusive"
        return ""

    def _protected_volumes(self, pod: Pod) -> list[str]:
        return protected_volumes(pod, only_data=self._policy.protect.local_storage == "data")

    def _reasons(self, pod: Pod, strategy: Strategy, sick: bool) -> _Reasons:
        """What lasts comes before what passes, so that nobody waits in vain.

        A pod's consent says that it may go, and not that now is a safe time.
        """
        if not pod.finished:
            yield from self._never(pod, strategy)
        yield from self._of_its_own(pod)
        consents = markers.opts_in(pod)
        if not pod.finished:
            yield from self._by_workload(pod, sick, consents)
            if not consents:
                yield Code.ONLY_REPLICA, "" if strategy.replaces_first else self._outage(pod)
                yield Code.STATEFUL_SET, self._unknown_quorum(pod)
            yield from self._for_now(pod, strategy)

    def _of_its_own(self, pod: Pod) -> _Reasons:
        for selection in self._selections:
            yield Code.NOT_SELECTED, selection.excludes(pod)
        if not markers.opts_in(pod):
            yield from self._by_standing(pod)
            yield from self._by_accounting(pod) if pod.finished else self._by_loss(pod)

    def _never(self, pod: Pod, strategy: Strategy) -> _Reasons:
        if len(pdbs := self._pdbs.covering(pod)) > 1:
            names = " and ".join(pdb.name for pdb in pdbs)
            yield Code.TWO_PDBS, f"PDBs {names} cover it, and the API evicts no such pod"
        if strategy is not Strategy.SUSPEND:
            yield Code.JOB_WOULD_FAIL, job_failure(self._placement, pod)
            if self._price(pod).checkpoint == ON_STOP:
                yield Code.JOB_WOULD_FAIL, early_start(self._placement, pod)
        counts = self._health.replica_counts(pod)
        if counts.active > counts.wanted:
            surplus = f"has {counts.active} pods and wants {counts.wanted}"
            yield Code.NOT_RECREATED, f"its controller {surplus}, so it would make no other"

    def _by_standing(self, pod: Pod) -> _Reasons:
        protect, spec = self._policy.protect, pod.spec
        if protect.opt_outs:
            yield Code.OPTED_OUT, self._opt_out(pod)
        critical = spec.priority >= _CRITICAL_PRIORITY or spec.priority_class in BUILT_IN_PRIORITIES
        if protect.system_critical and critical:
            yield Code.SYSTEM_CRITICAL, "it has a system-critical priority"
        if protect.kube_system and pod.namespace == "kube-system":
            yield Code.KUBE_SYSTEM, "it runs in kube-system"

    def _by_accounting(self, pod: Pod) -> _Reasons:
        is_protected = self._policy.protect.jobs and is_job_pod(pod)
        if is_protected and self._health.replica_counts(pod).active:
            yield Code.JOB_POD, "its Job still runs, and may not have counted this pod yet"

    def _by_loss(self, pod: Pod) -> _Reasons:
        protect = self._policy.protect
        if protect.local_storage and (volumes := self._protected_volumes(pod)):
            yield Code.LOCAL_STORAGE, f"it would lose what is in its volume {volumes[0]}"
        claims = list(pod.spec.claims) if protect.persistent_volume_claims else []
        if protect.persistent_volume_claims == "exclusive":
            claims = exclusive_claims(self._snapshot, pod)
        if claims:
            yield Code.HAS_CLAIM, f"it uses the PersistentVolumeClaim {claims[0]}"
        if protect.resource_claims and pod.spec.has_device_claims:
            yield Code.DEVICE_CLAIM, "it claims devices through DRA"
        if why := lost_work.objection(self._policy, [self._price(pod)]):
            yield Code.JOB_POD, f"it is a Job's pod, and {why}"
        if protect.without_pdb and not self._pdbs.covering(pod):
            yield Code.NO_PDB, "no PDB covers it"

    def _by_workload(self, pod: Pod, sick: bool, consents: bool) -> _Reasons:
        protect = self._policy.protect
        if protect.rollouts:
            yield Code.ROLLING_OUT, self._health.rollout(pod)
        workload = owners.controller_of(self._snapshot, pod)
        if protect.upgrades and not consents and workload and owners.would_upgrade(workload, pod):
            changed = f"the template of {workload.kind} {workload.name} has changed"
            yield Code.WOULD_UPGRADE, f"{changed}, so an eviction would update it"
        if protect.degraded and not (self._takes_unready and self._is_no_loss(pod)):
            yield Code.DEGRADED, self._health.degradation(pod, sick=sick)

    def _is_no_loss(self, pod: Pod) -> bool:
        """Whether it serves nobody, and is not a workload's best hope of serving again soon."""
        if pod.ready:
            return False
        pdb, node = self.pdb(pod), self._placement.index[pod.node]
        return bool(
            (pdb and pdb.always_allow_unhealthy)
            or self._health.replica_counts(pod).ready
            or pod.phase == "Pending"
            or "CrashLoopBackOff" in pod.states
            or not self._placement.ready[node]
        )

    def _outage(self, pod: Pod) -> str:
        if not (self._policy.protect.only_replica and self._health.is_only_replica(pod)):
            return ""
        workload = self._snapshot.workload_key(pod)
        if sibling := next((each for each in self._health.replicas(pod) if each.ready), None):
            flaw = self._health.flaw(sibling, beside=pod)
            return f"{workload} would have no healthy pod without it, as {sibling.title} {flaw}"
        return f"it is the only Ready pod of {workload}"

    def _unknown_quorum(self, pod: Pod) -> str:
        if self._policy.protect.stateful_sets and owners.is_stateful(pod) and not self.pdb(pod):
            return "it is a StatefulSet's pod, and no PDB says how many of those must stay"
        return ""

    def _for_now(self, pod: Pod, strategy: Strategy) -> _Reasons:
        yield Code.NOT_RECREATED, self._health.creation_delay(pod)
        if self._cooling:
            workload = self._snapshot.workload_id(pod)
            ends = (end for each, end in self._cooling.items() if each.covers(workload))
            if (left := max(ends, default=0) - self._snapshot.taken_at) > 0:
                rest = format_duration(-(-left // 60) * 60)
                yield Code.COOLING, f"its workload rests for {rest} more after a move that failed"
        if pdb := self.pdb(pod):
            yield Code.PDB_EXHAUSTED, denial(pdb, pod, strategy)

    def _opt_out(self, pod: Pod) -> str:
        marker = markers.opt_out(pod.labels, pod.annotations)
        if marker := marker or markers.timed_opt_out(pod, self._snapshot.taken_at):
            return f"it opts out with {marker}"
        for kind, name in (("namespace", pod.namespace), ("node", pod.node)):
            if marker := self._marker_of(kind, name):
                return f"its {kind} {name} opts out with {marker}"
        return ""

    def _find_marker(self, kind: str, name: str) -> str:
        if kind == "namespace":
            namespace = self._snapshot.namespaces.get(name)
            return markers.opt_out(namespace.labels, namespace.annotations) if namespace else ""
        if (position := self._placement.index.get(name)) is None:
            return ""
        node = self._placement.nodes[position]
        return markers.opt_out(node.labels, node.annotations)
