"""Pods and their status. This runs 150,000 times for a large cluster, so it allocates little."""

from sys import intern

from frozendict import frozendict
from msgspec import field
from msgspec.structs import replace

from rebalance.model.base import NO_LABELS, Resources
from rebalance.model.conventions.node_problems import is_rejection
from rebalance.model.pods import POD_LEVEL, Condition, Container, Pod, PodSpec
from rebalance.snapshot.wire.base import Amounts, Int32, Object, Shared, Time, Wire, seconds
from rebalance.snapshot.wire.specs import Spec, pod_spec


class WireCondition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: Time = None


class Cause(Wire):
    reason: str = ""
    exit_code: int = 0
    finished_at: Time = None


class State(Wire):
    waiting: Cause | None = None
    terminated: Cause | None = None


class Actual(Wire):
    requests: Amounts = {}


class ContainerStatus(Wire):
    name: str = ""
    restart_count: Int32 = 0
    state: State | None = None
    last_state: State | None = None
    resources: Actual | None = None
    allocated_resources: Amounts | None = None


class GeneratedClaim(Wire):
    name: str = ""
    resource_claim_name: str = ""


class PodStatus(Wire):
    phase: str = ""
    reason: str = ""
    nominated_node_name: str = ""
    start_time: Time = None
    resize: str = ""  # what the PodResizePending condition was before 1.33
    resources: Actual | None = None
    allocated_resources: Amounts | None = None
    conditions: list[WireCondition] = []
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[GeneratedClaim, ...] = ()
    extended_resource_claim_status: GeneratedClaim | None = None


class WirePod(Object):
    spec: Spec = field(default_factory=Spec)
    status: PodStatus = field(default_factory=PodStatus)


_RUNNING = State()


def pod(wire: WirePod, shared: Shared) -> Pod:
    metadata, status, past = wire.metadata, wire.status, shared.past
    spec = shared.defaulted(pod_spec(wire.spec, shared))  # for dumps made by hand
    ready_at = scheduled_at = None
    ready, infeasible = False, status.resize == "Infeasible"
    notable: tuple[Condition, ...] = ()
    for condition in status.conditions:
        kind, is_true = condition.type, condition.status == "True"
        if condition.reason or not is_true:
            since = past(condition.last_transition_time)
            notable += (Condition(kind, condition.status, condition.reason, since),)
            if kind == "PodResizePending":
                infeasible = condition.reason == "Infeasible"
        if kind == "Ready":
            ready, ready_at = is_true, condition.last_transition_time if is_true else None
        elif is_true and kind == "PodScheduled":
            scheduled_at = condition.last_transition_time
    restarts, eventful = 0, bool(status.reason or status.init_container_statuses)
    for each in status.container_statuses:
        restarts += each.restart_count
        eventful = eventful or each.state != _RUNNING or restarts > 0
    made = Pod(
        metadata.namespace,
        metadata.name,
        spec,
        metadata.uid,
        node=intern(wire.spec.node_name),
        labels=shared.labels(metadata.labels),
        annotations=shared.labels(metadata.annotations) if metadata.annotations else NO_LABELS,
        owner=shared.owner(metadata.owner_references),
        phase=intern(status.phase or "Pending"),
        ready=ready,
        terminating=metadata.deletion_timestamp is not None,
        grace_ends=seconds(metadata.deletion_timestamp),
        nominated_node=status.nominated_node_name,
        resized=_resized(wire, spec, shared, infeasible) if status.container_statuses else (),
        created=past(metadata.creation_timestamp),
        started=past(status.start_time) if status.start_time else None,
        scheduled_at=past(scheduled_at) if scheduled_at else None,
        ready_at=past(ready_at) if ready_at else None,
        restarts=restarts,
        conditions=notable,
        own=metadata.uid == shared.own_pod != "",
    )
    if spec.pod_requests and status.resources is not None:
        reported = status.resources.requests, status.allocated_resources or {}
        made = _with_pod_level_resize(made, _taken(spec.pod_requests, reported, shared, infeasible))
    if status.resource_claim_statuses or status.extended_resource_claim_status:
        claims = (*status.resource_claim_statuses, status.extended_resource_claim_status)
        names = {each.name: each.resource_claim_name for each in claims if each}
        made = replace(made, generated_claims=frozendict(names))
    return _with_states(made, status, shared) if eventful else made


def _with_states(made: Pod, status: PodStatus, shared: Shared) -> Pod:
    reasons, exit_codes = _causes(status.container_statuses)
    init_reasons, init_exit_codes = _causes(status.init_container_statuses)
    # An init container that has succeeded at last will not run again.
    unfinished = (
        each
        for each in status.init_container_statuses
        if not (each.state and each.state.terminated and not each.state.terminated.exit_code)
    )
    ends = [
        shared.past(each.last_state.terminated.finished_at)
        for each in (*status.container_statuses, *unfinished)
        if each.restart_count and each.last_state and each.last_state.terminated
    ]
    has_containers = bool(status.container_statuses)
    rejected = made.phase == "Failed" and is_rejection(status.reason, has_containers=has_containers)
    return replace(
        made,
        restarted_at=max(ends, default=None),
        rejection=status.reason if rejected else "",
        init_restarts=sum(each.restart_count for each in status.init_container_statuses),
        states=shared.one(tuple(sorted({status.reason, *reasons} - {""}))),
        exit_codes=shared.one(tuple(sorted(exit_codes))),
        init_states=shared.one(tuple(sorted(init_reasons - {""}))),
        init_exit_codes=shared.one(tuple(sorted(init_exit_codes))),
    )


def _causes(statuses: tuple[ContainerStatus, ...]) -> tuple[set[str], set[int]]:
    """Why containers wait or have ended, and their exit codes."""
    reasons, exit_codes = set(), set()
    for each in statuses:
        state = each.state or _RUNNING
        if state.waiting:
            reasons.add(state.waiting.reason)
        if state.terminated:
            reasons.add(state.terminated.reason)
            exit_codes.add(state.terminated.exit_code)
    return reasons, exit_codes


def _resized(
    wire: WirePod, spec: PodSpec, shared: Shared, infeasible: bool
) -> tuple[Container, ...]:
    """The containers that use something other than their spec says, because of a resize."""
    resized: tuple[Container, ...] = ()
    for status in wire.status.container_statuses + wire.status.init_container_statuses:
        if status.resources is None:
            continue
        actual, allocated = status.resources.requests, status.allocated_resources or {}
        for index, written in enumerate(wire.spec.containers + wire.spec.init_containers):
            if written.name != status.name or actual == allocated == written.resources.requests:
                continue
            container = (spec.containers + spec.init_containers)[index]
            taken = _taken(container.requests, (actual, allocated), shared, infeasible)
            runs_on = index < len(spec.containers) or container.sidecar
            if runs_on and taken != container.requests:
                resized += (replace(container, requests=taken),)
    return resized


def _with_pod_level_resize(made: Pod, taken: Resources) -> Pod:
    """The status counts only for the resources that the pod requests as a whole."""
    asked = made.spec.pod_requests
    now = frozendict({name: taken.get(name, 0) for name in asked})
    if now == asked:
        return made
    return replace(made, resized=(*made.resized, Container(POD_LEVEL, requests=now)))


def _taken(
    asked: Resources, reported: tuple[Amounts, ...], shared: Shared, infeasible: bool
) -> Resources:
    """The largest of the spec and the kubelet's reports. An infeasible spec does not count."""
    taken = {} if infeasible else dict(asked)
    for amounts in reported:
        for name, amount in shared.resources(amounts).items():
            taken[name] = max(amount, taken.get(name, 0))
    return frozendict(taken)
