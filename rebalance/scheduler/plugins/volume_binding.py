"""VolumeBinding: a pod goes only where its volumes are, or can be made."""

from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.selectors import NodeTerm, Requirement
from rebalance.model.volumes import Claim, StorageClass
from rebalance.placement.arrays import Mask
from rebalance.placement.claims import claims_of, volumes_of
from rebalance.scheduler.attempt import Attempt, Objections
from rebalance.scheduler.node_rules import NodeRules
from rebalance.scheduler.provisioning import Provisioning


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

    # Where `Provisioning` finds a fault with a claim, this is only an upper bound.
    reason = "node(s) didn't find available persistent volumes to bind"
    for claim in claims_of(snapshot, attempt.pod):
        if _waits_for_pod(snapshot, claim):
            yield reason, ~_served(attempt, snapshot.storage_classes[claim.storage_class])
            if claim.selected_node:
                yield reason, ~rules.names.accepted(Requirement("", "In", (claim.selected_node,)))
    for new in attempt.pod.spec.new_volumes:
        yield reason, ~_served(attempt, new)


def _served(attempt: Attempt, storage_class: StorageClass) -> Mask:
    """The nodes for which the class can make a volume, or has one available."""
    placement = attempt.placement
    rules = placement.shared(NodeRules)
    nodes = rules.any_term(storage_class.allowed_topologies or None) & storage_class.provisions
    for volume in placement.shared(Provisioning).available[storage_class.name]:
        terms = volume.required_nodes
        nodes |= rules.any_term(terms and tuple(map(_on_labels_alone, terms)))
    return nodes


def _on_labels_alone(term: NodeTerm) -> NodeTerm:
    """The term without its fields, which the scheduler skips when it matches a volume."""
    return NodeTerm(term.expressions, (Requirement("", "Exists"),)) if term.fields else term
