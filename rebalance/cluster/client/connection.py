"""Connecting, and finding out to which cluster and as whom."""

from pathlib import Path

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.credentials import Credentials
from rebalance.cluster.client.kubeconfig import resolve
from rebalance.model.snapshot import IN_CLUSTER, Origin

_FIRST_ANSWER_SECONDS = 15


def connect(kubeconfig: str | Path | None = None, context: str | None = None) -> Api:
    """A client with the context's credentials. Nothing is sent yet."""
    target = resolve(kubeconfig, context)
    # Pinned, so that a `kubectl config use-context` in another terminal cannot redirect a run.
    pinned = context if target.context == IN_CLUSTER else target.context
    return Api(Credentials(target, lambda: resolve(kubeconfig, pinned)))


def identify(api: Api) -> Origin:
    """Which cluster this is. It has no identity, so the UID of kube-system stands in."""
    version = api.request("GET", "/version", timeout=_FIRST_ANSWER_SECONDS).json()
    # A list, since that is the permission that a snapshot needs anyway.
    found = api.get("/api/v1/namespaces", {"fieldSelector": "metadata.name=kube-system"})
    uid = "".join(item["metadata"]["uid"] for item in found.get("items", ()))
    return Origin(uid, api.context, api.server, str(version.get("gitVersion", "")))


def who_am_i(api: Api) -> str:
    """The user's name as the server sees it; empty before Kubernetes 1.28, or if it won't say."""
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    reply = api.request("POST", path, review, allow=(403, 404))
    return str(reply.json()["status"]["userInfo"].get("username", "")) if reply.ok else ""
