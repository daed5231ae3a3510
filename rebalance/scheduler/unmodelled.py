"""Pods whose placement we cannot predict, and why."""

from collections.abc import Iterator

from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.placement.claims import claims_of, volumes_of
from rebalance.placement.placement import Placement
from rebalance.scheduler.plugins import dynamic_resources
from rebalance.scheduler.plugins.volume_binding import claim_fault
from rebalance.scheduler.profiles import Profile
from rebalance.scheduler.provisioning import Provisioning

_Causes = Iterator[tuple[Code, str]]


def unmodelled(placement: Placement, profile: Profile | None, pod: Pod) -> Blocker | None:
    snapshot = placement.snapshot
    for causes in (
        _of_scheduler(profile, pod),
        _of_spec(snapshot, pod),
        _of_volumes(placement, pod),
        dynamic_resources.unmodelled(placement, pod),
    ):
        for code, message in causes:
            return blocker(code, pod.key, message)
    return None


def _of_scheduler(profile: Profile | None, pod: Pod) -> _Causes:
    name = pod.spec.scheduler_name
    if profile is None:
        yield Code.UNKNOWN_SCHEDULER, f"the policy does not describe its scheduler, {name}"
        return
    if profile.unmodelled:
        yield Code.UNMODELLED_PLUGIN, f"its scheduler, {name}, {profile.unmodelled}"
    for extender in profile.extenders:
        containers = pod.spec.containers + pod.spec.init_containers
        named = {resource for each in containers for resource in (*each.requests, *each.limits)}
        managed = {resource.name for resource in extender.managed_resources}
        if not managed or managed & named:
            yield Code.UNMODELLED_PLUGIN, f"its scheduler, {name}, consults an extender about it"


def _of_spec(snapshot: Snapshot, pod: Pod) -> _Causes:
    spec = pod.spec
    if spec.scheduling_gates:
        yield Code.GATED, f"it is blocked by the gate {', '.join(spec.scheduling_gates)}"
    if spec.scheduling_group:
        yield Code.UNMODELLED_PLUGIN, f"it is scheduled with its group, {spec.scheduling_group}"
    if spec.node_feature:
        yield Code.UNMODELLED_PLUGIN, f"it needs a node that declares {spec.node_feature}"
    for toleration in spec.tolerations:
        if toleration.operator not in ("", "Equal", "Exists"):
            yield Code.UNMODELLED_PLUGIN, f"it has a toleration with operator {toleration.operator}"
    if "Namespace" in snapshot.missing_kinds:
        for term in spec.affinity + spec.anti_affinity:
            if term.namespace_selector and term.namespace_selector.requirements:
                yield Code.PARTIAL_SNAPSHOT, "it selects namespaces, which the snapshot lacks"


def _of_volumes(placement: Placement, pod: Pod) -> _Causes:
    snapshot = placement.snapshot
    if fault := claim_fault(snapshot, pod):
        yield Code.VOLUME_UNPREDICTABLE, fault
    for volume in pod.spec.ephemeral_volumes:
        is_made = f"{pod.key}-{volume}" in snapshot.claims
        if pod.simulated or not (pod.waiting and is_made):
            message = f"its ephemeral volume {volume} is made anew for each pod"
            yield Code.VOLUME_UNPREDICTABLE, message
    for claim in claims_of(snapshot, pod):
        if not claim.bound and (fault := placement.shared(Provisioning).fault_for(pod, claim)):
            yield Code.VOLUME_UNPREDICTABLE, fault
    for bound in volumes_of(snapshot, pod):
        if (driver := snapshot.csi_drivers.get(bound.driver)) and driver.node_bound:
            message = f"its CSI driver {bound.driver} keeps pods off the nodes that lack it"
            yield Code.VOLUME_UNPREDICTABLE, message
