"""From a pod to its claims, and from those to volumes."""

from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.volumes import Claim, Volume


def claim_names(snapshot: Snapshot, pod: Pod) -> tuple[str, ...]:
    """The claims that the pod names, and those already made for its ephemeral volumes."""
    made = (f"{pod.name}-{volume}" for volume in pod.spec.ephemeral_volumes)
    return pod.spec.claims + tuple(n for n in made if f"{pod.namespace}/{n}" in snapshot.claims)


def claims_of(snapshot: Snapshot, pod: Pod) -> list[Claim]:
    """The pod's claims, without those that the snapshot lacks."""
    if not (pod.spec.claims or pod.spec.ephemeral_volumes):
        return []
    keys = (f"{pod.namespace}/{name}" for name in claim_names(snapshot, pod))
    return [snapshot.claims[key] for key in keys if key in snapshot.claims]


def volumes_of(snapshot: Snapshot, pod: Pod) -> list[Volume]:
    names = (claim.volume for claim in claims_of(snapshot, pod))
    return [snapshot.volumes[name] for name in names if name in snapshot.volumes]


def exclusive_claims(snapshot: Snapshot, pod: Pod) -> list[str]:
    """The pod's claims that only one node can mount at a time, or that the snapshot lacks."""
    return [
        name
        for name in pod.spec.claims
        if not (claim := snapshot.claims.get(f"{pod.namespace}/{name}"))
        or not claim.spans_nodes(read_only=name in pod.spec.read_only_claims)
    ]
