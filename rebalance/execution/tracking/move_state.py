"""The state of one move, and how its pods change it. It needs no cluster and no clock."""

from dataclasses import dataclass, replace
from enum import StrEnum

from msgspec import structs

from rebalance.checker.overlap import Awaited
from rebalance.execution.halts import Halted
from rebalance.execution.tracking.pod_faults import replacement_fault, states
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.conventions.gangs import RAY_GROUP
from rebalance.model.pods import Owner, Pod
from rebalance.model.suspensions import Suspendable
from rebalance.model.values.durations import format_duration
from rebalance.model.workloads import Workload
from rebalance.plan.plan import Move
from rebalance.protection.jobs import is_job_pod
from rebalance.results.run import DETACHED, EVICTED, UNDONE, Eviction

_INDEX = "batch.kubernetes.io/job-completion-index"


class Phase(StrEnum):
    """What a move waits for. Each value completes "waits for ..."."""

    EVICTING = "the eviction to take effect"
    CREATING = "its controller to make the replacement"
    SCHEDULING = "the scheduler"
    STARTING = "the replacement to be Ready"
    OVERLAPPING = "the replacement to stay Ready, and the PDB to allow the eviction"
    SUSPENDED = "the job's old pods to end, and the waiting pods to be placed"
    TERMINATING = "the victim to end, and free its devices"
    SETTLING = "the replacement to stay Ready"
    DONE = "nothing"


@dataclass(frozen=True)
class MoveState:
    """One move that has begun. Apart from `at`, its times are seconds since `began`."""

    move: Move
    victim: Pod
    controller: Workload | None  # as it was at the eviction
    ready_timeout: float
    settle_seconds: float = 0
    reason: str = ""  # for the journal and the Event
    top_controller: Owner | None = None  # it gets the Events too
    delay: float = 0  # the longest that its controller may take to make the replacement
    job: Owner | None = None  # set if the move stops all of that job's pods
    awaited: Awaited | None = None  # set if its replacement may be scheduled beside others
    suspended: Suspendable | None = None  # until it is resumed
    inherited: bool = False  # an earlier run began it
    awaits_readiness: bool = True  # not so for the replacement of a pod that was not Ready itself
    at: float = 0  # epoch seconds
    began: float = 0  # on the monotonic clock
    answer: str = EVICTED  # the API's, or "unknown" if none came
    victim_left: bool = False  # it was seen terminating, or gone
    pod_gone: bool = False
    exited_cleanly: bool = False  # the victim was seen to end with status 0
    claims: frozenset[str] = frozenset()  # the victim's that still have devices
    scaled_down: bool = False
    # These four are for a move that replaces first.
    evicted_after: float = 0
    unanswered: bool = False  # its eviction was sent, and no answer came
    seen_detached: bool = False
    reattached: bool = False  # by someone else
    replacement: Pod | None = None
    landed: Pod | None = None  # the first replacement that was bound
    missed: bool = False  # the checker refused that landing
    seconds_to_create: float | None = None
    seconds_to_schedule: float | None = None
    seconds_to_ready: float | None = None
    ready_after: float | None = None  # when the present replacement turned Ready
    relapsed_after: float = 0  # when a replacement that had been Ready was first deleted
    settled: bool = False
    fault: Blocker | None = None  # the first thing that a replacement did wrong

    @property
    def phase(self) -> Phase:
        if self.suspended:
            return Phase.SUSPENDED
        if not (self.victim_left or self.is_undoable):
            return Phase.EVICTING
        if self.victim_left and self.restored:
            if not self.victim_gone:
                return Phase.TERMINATING
            is_done = self.settled or self.unreplaced or not self.awaits_readiness
            return Phase.DONE if is_done else Phase.SETTLING
        if self.replacement is None:
            return Phase.CREATING
        if self.restored:
            return Phase.OVERLAPPING
        return Phase.STARTING if self.replacement.node else Phase.SCHEDULING

    @property
    def victim_gone(self) -> bool:
        """Whether the victim's room is free, its devices included."""
        return self.pod_gone and not self.claims

    @property
    def unreplaced(self) -> bool:
        """Whether no replacement is to be expected."""
        return not self.move.target or (self.scaled_down and self.replacement is None)

    @property
    def placed(self) -> bool:
        """Whether the scheduler has nothing more to decide for it."""
        begun = self.victim_left or self.move.strategy.replaces_first
        return self.reattached or (begun and (self.unreplaced or self.landed is not None))

    @property
    def is_undoable(self) -> bool:
        """Whether its victim is detached and still runs, so that it can be given back."""
        return self.answer == DETACHED and not self.victim_left

    def is_available(self, now: float) -> bool:
        """Whether its replacement has been Ready for minReadySeconds, as its controller counts."""
        seconds = self.move.min_ready_seconds
        return self._has_been_ready_for(seconds and seconds + 1, now)  # which is in whole seconds

    def is_due_to_settle(self, now: float) -> bool:
        lasted = self.is_available(now) and self._has_been_ready_for(self.settle_seconds, now)
        return lasted and self.awaits_readiness and not (self.settled or self.fault)

    def _has_been_ready_for(self, seconds: float, now: float) -> bool:
        if self.replacement and self.replacement.phase == "Succeeded":
            return True
        if self.ready_after is None:
            return False
        # `now` may be the start of the very look at the cluster that found it Ready.
        return not seconds or now >= self.began + self.ready_after + seconds

    @property
    def result(self) -> str:
        if not self.move.strategy.replaces_first:
            return EVICTED if self.victim_left else self.answer
        if self.answer == DETACHED and self.victim_left:
            return EVICTED if self.unanswered else "pod_gone"
        return self.answer

    @property
    def restored(self) -> bool:
        """Whether the workload has all that it wants back."""
        pod = self.replacement
        if pod and pod.node and not self.awaits_readiness:
            return True
        return self.unreplaced or (pod is not None and (pod.ready or pod.phase == "Succeeded"))

    @property
    def unpredicted(self) -> bool:
        return self.landed is not None and self.landed.node not in self.move.landing_set

    def is_replaced_by(self, pod: Pod) -> bool:
        """Whether this new pod is the replacement. A bound one stands in for one that waits."""
        own = self.replacement
        if self.phase is Phase.DONE:
            return False
        if not self.move.target or pod.terminating or (own and (own.node or not pod.node)):
            return False
        return pod.namespace == self.victim.namespace and self._has_place_of_victim(pod)

    def _has_place_of_victim(self, pod: Pod) -> bool:
        victim, old, new = self.victim, self.victim.owner, pod.owner
        if self.controller and self.controller.stateful:
            return pod.name == victim.name
        if not (old and new and old.kind == new.kind):
            return False
        if old.kind == "RayCluster":  # a RayJob makes a new one, with another suffix
            names = {each.name.rpartition("-")[0] if self.job else each.name for each in (old, new)}
            return len(names) == 1 and pod.labels.get(RAY_GROUP) == victim.labels.get(RAY_GROUP)
        if pod.labels.get(_INDEX) != victim.labels.get(_INDEX):
            return False
        if not self.move.is_of_gang:
            return old == new
        # A gang's controllers may be made again. Kubeflow's operators give a pod its old name.
        return old.name == new.name and (self.controller is not None or pod.name == victim.name)

    def record(self) -> Eviction:
        pod = self.replacement or self.landed
        return Eviction(
            pod=self.victim.key,
            uid=self.victim.uid,
            workload=self.move.workload,
            goal=self.move.goal,
            source=self.move.source,
            target=self.move.target,
            result=self.result,
            strategy=self.move.strategy,
            unit=self.move.unit or self.move.pod,
            lost_gpu_seconds=self.move.lost_gpu_seconds,
            checkpoint=self.move.checkpoint,
            at=self.at,
            replacement=pod.key if pod else "",
            landed_on=self.landed.node if self.landed else "",
            missed=self.missed,
            surprise=self.unpredicted and not self.missed,
            seconds_to_schedule=self.seconds_to_schedule,
            seconds_to_ready=self.seconds_to_ready,
            settled=self.settled and not self.fault,
            not_needed=bool(self.move.target) and self.unreplaced,
        )


def with_victim(state: MoveState, pod: Pod | None) -> MoveState:
    """Takes in a change of the victim, which is None once it is gone."""
    # A victim that had finished before its eviction has not left by finishing.
    left = pod is None or pod.terminating or pod.finished > state.victim.finished
    state = replace(state, pod_gone=pod is None or (pod.finished and left), victim_left=left)
    if pod and left and pod.exit_codes == (0,):
        state = replace(state, exited_cleanly=True)
    if pod and state.is_undoable:
        back = state.seen_detached and not pod.detached
        return replace(state, seen_detached=pod.detached, reattached=state.reattached or back)
    return state


def with_replacement(state: MoveState, pod: Pod | None, now: float) -> MoveState:
    """Takes in a change of the replacement, which is None once it is gone."""
    age, was_restored, last = round(now - state.began, 3), state.restored, state.replacement
    # The watch drops a pod that succeeds, and shows one that is deleted as terminating first.
    if pod is None and last and last.node and is_job_pod(last):
        pod = structs.replace(last, phase="Succeeded")
    if pod is None or pod.terminating:  # its controller makes another, or wants fewer
        state = replace(state, replacement=None, ready_after=None, settled=False)
    else:
        state = _timed(replace(with_fault_of(state, pod), replacement=pod), pod, age)
    if was_restored and not (state.restored or state.relapsed_after):
        return replace(state, relapsed_after=age)
    return state


def with_fault_of(state: MoveState, pod: Pod) -> MoveState:
    """Notes the first fault of the move's replacement, even if that has settled."""
    if not (state.awaits_readiness or pod.rejection):
        return state
    was_ready = state.ready_after is not None
    fault = state.fault or replacement_fault(state.victim, pod, was_ready=was_ready)
    return replace(state, fault=fault)


def _timed(state: MoveState, pod: Pod, age: float) -> MoveState:
    if state.seconds_to_create is None:
        state = replace(state, seconds_to_create=age)
    if pod.node and state.landed is None:
        state = replace(state, landed=pod, seconds_to_schedule=age)
    if state.restored and state.awaits_readiness and state.seconds_to_ready is None:
        state = replace(state, seconds_to_ready=age)
    if state.restored and state.ready_after is None:
        state = replace(state, ready_after=age)
    return state


def fault_halt(state: MoveState) -> Halted | None:
    """The halt for a replacement's fault, which is harmless if the move can still be undone."""
    if state.fault is None or state.answer == UNDONE:
        return None
    pod = state.replacement or state.landed
    nodes = (pod.node,) if pod and state.fault.code == Code.REJECTED else ()
    harmful = not state.is_undoable
    return Halted(state.fault, harmful=harmful, workload=state.move.workload_id, nodes=nodes)


def overdue(state: MoveState, now: float) -> Halted | None:
    """The halt for a replacement or a victim that has had its time."""
    undoable = state.is_undoable
    if state.answer != EVICTED and not (state.victim_left or undoable):
        return None
    victim, pod, age = state.victim, state.replacement, now - state.began
    late, created = f"after {format_duration(state.ready_timeout)}", state.seconds_to_create

    def halt(code: Code, subject: str, message: str) -> Halted:
        why = blocker(code, subject, message)
        return Halted(why, harmful=not undoable, workload=state.move.workload_id)

    if created is None:
        created = state.delay
    elif state.move.is_of_gang:  # a member may wait for the room of another's old pod
        created = max(created, state.delay)
    settling = max(state.settle_seconds, state.move.min_ready_seconds)
    if undoable and state.scaled_down and age > created + 2 * state.ready_timeout + settling:
        return halt(Code.NOT_REPLACED, victim.key, f"the rollout has not replaced {victim.key}")
    is_missing = not (state.restored or state.suspended)
    if is_missing and age > max(created, state.relapsed_after) + state.ready_timeout:
        if pod and pod.node:
            message = f"{pod.key}, which replaces {victim.name}, is not Ready {late}{states(pod)}"
            return halt(Code.NOT_READY, pod.key, message)
        if pod:
            message = f"{pod.key}, which replaces {victim.name}, is still Pending {late}"
            return halt(Code.STAYS_PENDING, pod.key, message)
        if state.victim_gone or undoable:
            message = f"{victim.key} has no running replacement {late}"
            return halt(Code.NOT_REPLACED, victim.key, message)
    allowed = state.evicted_after + victim.spec.grace_seconds + state.ready_timeout
    if not (state.victim_gone or undoable) and age > allowed:
        what = "still has devices" if state.pod_gone else "is still"
        message = f"{victim.key} {what} on {victim.node} {late} beyond its grace period"
        return halt(Code.VICTIM_STUCK, victim.key, message)
    return None
