"""The only writes to a pod: those that begin a surge, and those that undo it."""

from http import HTTPStatus

from rebalance.cluster.client.api import Api, Query
from rebalance.cluster.client.replies import Object, Reply
from rebalance.cluster.reads.fresh import read_kind
from rebalance.model.errors import ClusterError
from rebalance.model.pods import DELETION_COST, SURGE_LABEL, TEMPLATE_HASH, Owner, Pod
from rebalance.model.surge_records import SURGE_RECORD, SurgeRecord
from rebalance.snapshot.kinds import POD

_STRATEGIC = "application/strategic-merge-patch+json"  # it merges owner references by UID
_REFUSALS = (400, 403, 404, 409, 422)
_MOST_CONFLICTS = 10


def detach(
    api: Api, pod: Pod, deployment: Owner, record: SurgeRecord, *, dry_run: bool = False
) -> Reply:
    """The Deployment becomes an owner, so that the pod is collected with it and is not pruned."""
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment.name}
    changes = {
        "labels": {TEMPLATE_HASH: None, SURGE_LABEL: pod.labels[TEMPLATE_HASH]},
        "annotations": {SURGE_RECORD: str(record)},
        "ownerReferences": [owner | {"uid": deployment.uid}],
    }
    return _patch(api, pod, changes, {"dryRun": "All"} if dry_run else {})


def attach(api: Api, pod: Pod) -> bool:
    """Returns whether the pod stays. It is harmless for one that was never detached.

    The patch and a detached pod's eviction each need the pod unchanged, so only one of them lands.
    """
    for _ in range(_MOST_CONFLICTS):
        metadata = (api.find(_path(pod)) or {}).get("metadata", {})
        if metadata.get("uid") != pod.uid or "deletionTimestamp" in metadata:
            return False
        if (template_hash := metadata.get("labels", {}).get(SURGE_LABEL)) is None:
            return True
        changes: Object = {
            "resourceVersion": metadata["resourceVersion"],
            "labels": {TEMPLATE_HASH: template_hash, SURGE_LABEL: None},
            "annotations": {SURGE_RECORD: None},
        }
        if ours := [
            {"$patch": "delete", "uid": each["uid"]}
            for each in metadata.get("ownerReferences", ())
            if each["kind"] == "Deployment" and not each.get("controller")
        ]:
            changes["ownerReferences"] = ours
        if (reply := _patch(api, pod, changes, {})).ok:
            return True
        if reply.is_denial or reply.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            raise reply.refusal()
    raise ClusterError(f"{pod.key} changed under each attempt to give it back")


def set_cost(api: Api, pod: Pod, cost: int | str | None) -> bool:
    """Sets or removes the pod's deletion cost. Returns whether that was allowed."""
    value = None if cost is None else str(cost)
    return _patch(api, pod, {"annotations": {DELETION_COST: value}}, {}).ok


def detached_pods(api: Api) -> list[Pod]:
    pods = read_kind(api, POD, query={"labelSelector": SURGE_LABEL}).pods
    return [pod for pod in pods if pod.detached and not pod.finished]


def pods_with_hash(api: Api, template_hash: str) -> tuple[Pod, ...]:
    """A detached pod has lost this label, so it is not among them."""
    return read_kind(api, POD, query={"labelSelector": f"{TEMPLATE_HASH}={template_hash}"}).pods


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
