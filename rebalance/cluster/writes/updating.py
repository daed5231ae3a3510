"""Changing an object that others also write, without losing what they wrote."""

import itertools
import time
from collections.abc import Callable, Sequence
from http import HTTPStatus

from rebalance.cluster.client.api import Api, pauses
from rebalance.cluster.client.replies import Object, Reply
from rebalance.model.errors import ClusterError

OUR_LABELS = {"app.kubernetes.io/name": "rebalance"}
_MOST_CONFLICTS = 20


def patch_unchanged(
    api: Api, path: str, seen: Object, patch: Object, *, within: float | None = None
) -> Object | None:
    """Applies a merge patch only if the object is still as `seen`. None if it is not."""
    meta = patch.get("metadata", {}) | {"resourceVersion": seen["metadata"]["resourceVersion"]}
    body, conflicts = patch | {"metadata": meta}, (404, 409)
    reply = api.request("PATCH", path, body, allow=conflicts, patience=within, timeout=within or 15)
    return reply.json() if reply.ok else None


def update(
    api: Api, path: str, change: Callable[[Object], Object | None], subresource: str = ""
) -> Object | None:
    """Reads, patches, and starts again on a conflict. Returns the result; None if it is gone.

    `change` gives the merge patch for an object, or None if it needs none.
    """
    for pause in itertools.islice(pauses(0.02, 0.5), _MOST_CONFLICTS):
        seen = api.find(path)
        if seen is None or (patch := change(seen)) is None:
            return seen
        if result := patch_unchanged(api, path + subresource, seen, patch):
            return result
        time.sleep(pause)
    raise ClusterError(f"{path} changed under each of {_MOST_CONFLICTS} attempts to update it")


def is_written_with(seen: Object, field: Sequence[str], annotation: str) -> bool:
    """Whether the field of `spec` is still as the writer of the annotation has set it.

    The annotation alone does not tell: a person may have changed the field and changed it back. The
    server then records another writer for the field than for the annotation.
    """

    def writers(*path: str) -> set[str]:
        found = set()
        for entry in seen["metadata"].get("managedFields") or ():
            fields = entry.get("fieldsV1") or {}
            for name in path[:-1]:
                fields = fields.get(f"f:{name}", {})
            if f"f:{path[-1]}" in fields:
                found.add(entry.get("manager", ""))
        return found

    if annotation not in (seen["metadata"].get("annotations") or {}):
        return False
    ours = writers("metadata", "annotations", annotation)
    return not ours or writers("spec", *field) <= ours


def find_or_create(api: Api, path: str, api_version: str, kind: str) -> Object:
    for pause in itertools.islice(pauses(0.02, 0.5), _MOST_CONFLICTS):
        if found := api.find(path):
            return found
        reply = apply_empty(api, path, api_version, kind)
        if reply.ok:
            return reply.json()
        if reply.status != HTTPStatus.CONFLICT:  # else another writer is creating it too
            break
        time.sleep(pause)
    raise reply.refusal()


def apply_empty(
    api: Api, path: str, api_version: str, kind: str, *, dry_run: bool = False
) -> Reply:
    """Creates by server-side apply: unlike a POST, RBAC can confine that to one name."""
    meta = {"name": path.rpartition("/")[2], "labels": OUR_LABELS}
    return api.request(
        "PATCH",
        path,
        {"apiVersion": api_version, "kind": kind, "metadata": meta},
        query={"fieldManager": "rebalance"} | ({"dryRun": "All"} if dry_run else {}),
        allow=(400, 403, 404, 409, 422),
        content_type="application/apply-patch+yaml",
    )
