"""Where a cluster serves each kind. Asking first tells an absent kind from a forbidden one."""

from collections.abc import Iterable
from functools import cache

from rebalance.cluster.client.api import Api
from rebalance.snapshot.kind import Kind


def locate(api: Api, kinds: Iterable[Kind]) -> dict[Kind, str]:
    """The version to use for each kind, without the optional kinds that are not served."""

    @cache
    def group_versions() -> set[str]:
        groups = api.get("/apis").get("groups", ())
        return {entry["groupVersion"] for group in groups for entry in group["versions"]}

    @cache
    def plurals(group_version: str) -> set[str]:
        found = api.find(f"/apis/{group_version}") if group_version in group_versions() else None
        return {resource["name"] for resource in (found or {}).get("resources", ())}

    located: dict[Kind, str] = {}
    for kind in kinds:
        for version in kind.versions:
            if not kind.optional or kind.plural in plurals(kind.api_version(version)):
                located[kind] = version
                break
    return located
