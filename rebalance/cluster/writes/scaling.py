"""Stopping a Deployment, so that its pods write nothing more."""

import time

from rebalance.cluster.client.api import Api, pauses
from rebalance.model.errors import ClusterError

_STOP_SECONDS = 90  # the chart gives its pods 60 to end


def scale_to_zero(api: Api, namespace: str, name: str) -> bool:
    """Scales it down, and waits until its pods have ended. False if it does not exist."""
    path = f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}"
    scale = api.request("PATCH", f"{path}/scale", {"spec": {"replicas": 0}}, allow=(404,))
    if not scale.ok:
        return False
    query = {"labelSelector": scale.json()["status"]["selector"]}
    end, waits = time.monotonic() + _STOP_SECONDS, pauses(0.1, 1)
    while _may_make_pods(api, namespace, query) or _has_pods(api, namespace, query):
        if time.monotonic() > end:
            raise ClusterError(f"the pods of Deployment {namespace}/{name} have not ended")
        time.sleep(next(waits))
    return True


def _may_make_pods(api: Api, namespace: str, query: dict[str, str]) -> bool:
    return any(
        each["spec"]["replicas"]
        or each["status"].get("observedGeneration", 0) < each["metadata"]["generation"]
        for each in api.get(f"/apis/apps/v1/namespaces/{namespace}/replicasets", query)["items"]
    )


def _has_pods(api: Api, namespace: str, query: dict[str, str]) -> bool:
    pods = api.get(f"/api/v1/namespaces/{namespace}/pods", query)["items"]
    return any(pod["status"].get("phase") not in ("Succeeded", "Failed") for pod in pods)
