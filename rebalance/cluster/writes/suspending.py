"""Suspends and resumes a job. One patch sets the field and our record, so neither is ever alone."""

from collections.abc import Sequence
from functools import reduce
from http import HTTPStatus
from itertools import product

from rebalance.cluster.access import Permission
from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Object, Reply
from rebalance.cluster.reads.discovery import locate
from rebalance.cluster.writes.updating import is_written_with, update
from rebalance.model.conventions.job_kinds import JOB_KINDS, KUEUE_WORKLOAD
from rebalance.model.errors import ClusterError
from rebalance.model.suspensions import SUSPENSION_RECORD, Suspendable, SuspensionRecord
from rebalance.snapshot.kinds import SUSPENSION_KINDS, find_kind

_MOST_CONFLICTS = 20


def to_suspend(target: Suspendable) -> list[Permission]:
    kind = target.kind
    return [
        Permission(verb, kind.plural, kind.group, target.namespace) for verb in ("get", "patch")
    ]


def to_suspend_any(api: Api, namespaces: Sequence[str]) -> list[Permission]:
    """The rights for every kind of job that is served."""
    suspended = {(each.kind, each.group) for each in (*JOB_KINDS, KUEUE_WORKLOAD)}
    needed = []
    for kind in locate(api, SUSPENSION_KINDS):
        needed += [Permission(verb, kind.plural, kind.group) for verb in ("list", "watch")]
        if (kind.kind, kind.group) in suspended:
            asked = product(namespaces, ("get", "patch"))
            needed += [Permission(verb, kind.plural, kind.group, name) for name, verb in asked]
    return needed


def suspend(
    api: Api, target: Suspendable, record: SuspensionRecord, *, dry_run: bool = False
) -> Reply | None:
    """The server's answer. None if the job is gone, or someone else has suspended it."""
    path, query = _path(api, target), {"dryRun": "All"} if dry_run else {}
    for _ in range(_MOST_CONFLICTS):
        reply = api.request("GET", path, allow=(HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN))
        if reply.status == HTTPStatus.FORBIDDEN:
            return reply
        if not reply.ok or (seen := reply.json())["metadata"]["uid"] != target.uid:
            return None
        if _is_stopped(target, seen):
            return reply if _record_of(seen) == record else None  # ours, if a reply was lost
        patch = _patch(target, str(record), target.kind.stopped)
        patch["metadata"]["resourceVersion"] = seen["metadata"]["resourceVersion"]
        reply = api.request("PATCH", path, patch, query=query, allow=(400, 403, 404, 409, 422))
        if reply.is_denial or reply.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
            return reply
    raise ClusterError(f"{target} changed under each attempt to suspend it")


def resume(api: Api, target: Suspendable, record: SuspensionRecord) -> bool:
    """Returns whether the job now runs.

    One that someone else has suspended since only loses our record, and one that has another record
    is left alone.
    """

    def change(seen: Object) -> Object | None:
        if seen["metadata"]["uid"] != target.uid or _record_of(seen) != record:
            return None
        if is_written_with(seen, target.kind.field, SUSPENSION_RECORD):
            return _patch(target, None, not target.kind.stopped)
        return {"metadata": {"annotations": {SUSPENSION_RECORD: None}}}

    now = update(api, _path(api, target), change)
    return now is not None and not _is_stopped(target, now)


def _patch(target: Suspendable, record: str | None, value: bool) -> Object:
    spec: object = value
    for name in reversed(target.kind.field):
        spec = {name: spec}
    return {"metadata": {"annotations": {SUSPENSION_RECORD: record}}, "spec": spec}


def _is_stopped(target: Suspendable, seen: Object) -> bool:
    *above, last = target.kind.field
    fields = reduce(lambda outer, name: outer.get(name) or {}, above, seen["spec"])
    return fields.get(last) is target.kind.stopped


def _record_of(seen: Object) -> SuspensionRecord | None:
    annotations = seen["metadata"].get("annotations") or {}
    return SuspensionRecord.parse(annotations.get(SUSPENSION_RECORD))


def _path(api: Api, target: Suspendable) -> str:
    kind = find_kind(target.kind.kind, f"{target.kind.group}/{target.kind.versions[0]}")
    assert kind is not None  # every kind of job is read
    root = f"/apis/{kind.api_version(locate(api, [kind]).get(kind, ''))}"
    return f"{root}/namespaces/{target.namespace}/{kind.plural}/{target.name}"
