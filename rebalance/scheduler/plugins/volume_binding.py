"""VolumeBinding: a pod goes only where its volumes are, or can be made."""

from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.selectors import NodeTerm, Requirement
from rebalance.model.volumes import Claim
from rebalance.placement.claims import claims_of, volumes_of
from rebalance.scheduler.attempt import Attempt, Objections
from rebalance.scheduler.node_rules import NodeRules


def claim_fault(snapshot: Snapshot, pod: Pod) -> str:
    """Why the pod's claims keep it off every node, or nothing."""
    for name in pod.spec.claims:
        if f"{pod.namespace}/{name}" not in snapshot.claims:
            return f'persistentvolumeclaim "{name}" not found'
    claims = claims_of(snapshot, pod)
    for claim in claims:
        subject = f'persistentvolumeclaim "{claim.name}"'
        if claim.lost:
            return f'{subject} bound to non-existent persistentvolume "{claim.volume}"'
        if claim.terminating:
            return f"{subject} is being deleted"
    if not all(claim.bound or _waits_for_pod(snapshot, claim) for claim in claims):
        return "pod has unbound immediate PersistentVolumeClaims"
    for claim in claims:
        if claim.bound and claim.volume not in snapshot.volumes:
            return f'persistentvolume "{claim.volume}" not found'
    return ""


def _waits_for_pod(snapshot: Snapshot, claim: Claim) -> bool:
    storage_class = snapshot.storage_classes.get(claim.storage_class)
    return bool(storage_class and storage_class.waits_for_consumer and not claim.volume)


def unusable_claims(attempt: Attempt) -> Objections:
    if fault := claim_fault(attempt.placement.snapshot, attempt.pod):
        yield fault, attempt.placement.everywhere()


def objections(attempt: Attempt) -> Objections:
    snapshot, rules = attempt.placement.snapshot, attempt.placement.shared(NodeRules)
    reason = "node(s) didn't match PersistentVolume's node affinity"
    if attempt.placement.kubernetes < (1, 33):
        reason = "node(s) had volume node affinity conflict"
    for volume in volumes_of(snapshot, attempt.pod):
        if volume.required_nodes is not None:
            yield reason, ~rules.any_term(tuple(map(_on_labels_alone, volume.required_nodes)))

    # For a claim that is not bound yet, this is an upper bound: see `unmodelled`.
    reason = "node(s) didn't find available persistent volumes to bind"
    for claim in claims_of(snapshot, attempt.pod):
        if _waits_for_pod(snapshot, claim):
            allowed = snapshot.storage_classes[claim.storage_class].allowed_topologies
            yield reason, ~rules.any_term(allowed or None)
            if claim.selected_node:
                yield reason, ~rules.names.accepted(Requirement("", "In", (claim.selected_node,)))


def _on_labels_alone(term: NodeTerm) -> NodeTerm:
    """The term without its fields, which the scheduler skips when it matches a volume."""
    return NodeTerm(term.expressions, (Requirement("", "Exists"),)) if term.fields else term
