"""The only writes to a pod: taking it from its ReplicaSet for a surge, and giving it back."""

from http import HTTPStatus

from rebalance.cluster.api import Api, Query
from rebalance.cluster.listing import list_pages
from rebalance.cluster.replies import Object, Reply
from rebalance.model.pods import SURGE_LABEL, TEMPLATE_HASH, Owner, Pod
from rebalance.model.snapshot import Origin
from rebalance.snapshot.builder import SnapshotBuilder
from rebalance.snapshot.kinds import POD

_STRATEGIC = "application/strategic-merge-patch+json"  # it merges owner references by UID
_REFUSALS = (400, 403, 404, 409, 422)


def detach(api: Api, pod: Pod, deployment: Owner, *, dry_run: bool = False) -> Reply:
    """The reference lets the Deployment's deletion collect the pod. Admission may refuse it."""
    labels = {"labels": {TEMPLATE_HASH: None, SURGE_LABEL: pod.labels[TEMPLATE_HASH]}}
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment.name}
    references = {"ownerReferences": [owner | {"uid": deployment.uid}]}
    query: Query = {"dryRun": "All"} if dry_run else {}
    reply = _patch(api, pod, labels | references, query)
    return reply if reply.ok else _patch(api, pod, labels, query)


def attach(api: Api, pod: Pod) -> None:
    """Harmless for a pod that is gone, or was never detached."""
    seen = api.find(_path(pod))
    metadata = seen["metadata"] if seen else {}
    template_hash = metadata.get("labels", {}).get(SURGE_LABEL)
    if metadata.get("uid") != pod.uid or template_hash is None:
        return
    changes: Object = {"labels": {TEMPLATE_HASH: template_hash, SURGE_LABEL: None}}
    if ours := [
        {"$patch": "delete", "uid": each["uid"]}
        for each in metadata.get("ownerReferences", ())
        if each["kind"] == "Deployment" and not each.get("controller")
    ]:
        changes["ownerReferences"] = ours
    reply = _patch(api, pod, changes, {})
    if reply.is_denial or not (reply.ok or reply.status == HTTPStatus.NOT_FOUND):
        raise reply.refusal()


def detached_pods(api: Api) -> list[Pod]:
    """Read afresh."""
    builder = SnapshotBuilder()
    builder.replace(list_pages(api, POD, query={"labelSelector": SURGE_LABEL}))
    return builder.build(Origin(), taken_at=0).detached


def _patch(api: Api, pod: Pod, changes: Object, query: Query) -> Reply:
    body = {"metadata": {"uid": pod.uid, **changes}}  # a UID cannot change, so no namesake is hit
    return api.request(
        "PATCH",
        _path(pod),
        body,
        query=query,
        allow=_REFUSALS,
        allow_denial=True,
        content_type=_STRATEGIC,
    )


def _path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"
