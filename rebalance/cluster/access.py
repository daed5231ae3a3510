"""Asks the server what we may do, before any of it is done."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from rebalance.cluster.client.api import Api
from rebalance.cluster.reads.discovery import locate
from rebalance.model.errors import ClusterError
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.kinds import KINDS


@dataclass(frozen=True)
class Permission:
    verb: str
    resource: str  # such as pods/eviction
    group: str = ""
    namespace: str = ""  # empty: in every namespace
    name: str = ""

    def __str__(self) -> str:
        resource = f"{self.resource}.{self.group}" if self.group else self.resource
        place = f"in {self.namespace}" if self.namespace else ""
        return " ".join(filter(None, (self.verb, resource, self.name, place)))


def to_read(api: Api, verb: str = "list", kinds: Iterable[Kind] = KINDS) -> list[Permission]:
    """The rights to read each kind that is read. A plan only lists; a run also watches."""
    needed = (kind for kind in readable(api, kinds) if kind.watched or verb == "list")
    return [Permission(verb, kind.plural, kind.group, kind.namespace) for kind in needed]


def readable(api: Api, kinds: Iterable[Kind]) -> dict[Kind, str]:
    """The version of each served kind, without the dispensable ones that we may not list."""
    versions = locate(api, kinds)
    asked = {Permission("list", k.plural, k.group): k for k in versions if k.dispensable}
    forbidden = {asked[each] for each in missing(api, asked)}
    return {kind: version for kind, version in versions.items() if kind not in forbidden}


def to_evict(namespace: str = "") -> list[Permission]:
    return [
        Permission("get", "pods", namespace=namespace),
        Permission("create", "pods/eviction", namespace=namespace),
    ]


def to_fence() -> list[Permission]:
    return [Permission(verb, "nodes") for verb in ("get", "patch")]


def to_surge(namespace: str = "") -> list[Permission]:
    return [Permission("patch", "pods", namespace=namespace)]


def to_guard(namespace: str, name: str) -> list[Permission]:
    """The rights to the Lease and the ConfigMap that the policy's `guards` name."""
    return [
        Permission(verb, resource, group, namespace, name)
        for resource, group in (("leases", "coordination.k8s.io"), ("configmaps", ""))
        for verb in ("get", "create", "patch")
    ]


def missing(api: Api, permissions: Iterable[Permission]) -> list[Permission]:
    wanted = list(permissions)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda permission: _is_allowed(api, permission), wanted))
    return [permission for permission, allowed in zip(wanted, answers, strict=True) if not allowed]


def require(api: Api, permissions: Iterable[Permission]) -> None:
    if lacking := "; ".join(map(str, missing(api, permissions))):
        raise ClusterError(
            f"nothing was changed, as permissions are missing: {lacking}. "
            "docs/security.md lists the roles."
        )


def _is_allowed(api: Api, permission: Permission) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    attributes = vars(permission) | {"resource": resource, "subresource": subresource}
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": attributes},
    }
    reply = api.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review)
    return bool(reply.json()["status"]["allowed"])
