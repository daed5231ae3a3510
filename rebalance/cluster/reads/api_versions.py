"""The apiVersion under which a cluster serves an owner, of which a snapshot keeps the group."""

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Object
from rebalance.model.errors import ClusterError

_ALWAYS_V1 = ("", "apps", "batch")


def api_version_of(api: Api, group: str, kind: str) -> str:
    """The preferred version that has the kind. Every authenticated caller may ask for it."""
    if group in _ALWAYS_V1:
        return f"{group}/v1".removeprefix("/")
    for served in _ask(api, group).get("versions", ()):  # the preferred one comes first
        api_version: str = served["groupVersion"]
        if any(each["kind"] == kind for each in _ask(api, api_version).get("resources", ())):
            return api_version
    raise ClusterError(f"the cluster serves no {kind} in {group}")


def _ask(api: Api, path: str) -> Object:
    return api.request("GET", f"/apis/{path}", patience=1, timeout=5).json()
