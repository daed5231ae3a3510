"""The objects that a file brings along for its pods, such as a PriorityClass or a claim."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import msgspec

from rebalance.model.errors import InputError
from rebalance.model.snapshot import Origin, Snapshot
from rebalance.snapshot.builder import SnapshotBuilder
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.kinds import find_kind

_FIELDS = {
    *("priority_classes", "runtime_classes", "limits", "storage_classes", "claims", "volumes"),
    *("resource_claims", "claim_templates", "training_runtimes"),
}


def own_kind(document: dict[str, Any]) -> Kind | None:
    """The object's kind, if it is one that counts."""
    kind = find_kind(str(document.get("kind")), str(document.get("apiVersion", "")))
    return kind if kind and kind.into in _FIELDS else None


def trimmed(kind: Kind, document: dict[str, Any]) -> dict[str, Any]:
    """The object as it would be created, with only the fields that are read. Raises ValueError."""
    builder, created = SnapshotBuilder(keep=True), {**document, "status": {}}
    try:
        builder.add(kind, msgspec.json.encode(created))
    except InputError as error:
        raise ValueError(str(error)) from error
    fields: dict[str, Any] = msgspec.json.decode(next(builder.trimmed(kind)))
    return {"apiVersion": kind.api_version(), "kind": kind.kind, **fields}


def own_objects(documents: Iterable[dict[str, Any]]) -> Snapshot:
    """A snapshot of these objects alone. Other kinds are passed over."""
    builder = SnapshotBuilder()
    for document in documents:
        if kind := own_kind(document):
            builder.add(kind, msgspec.json.encode(document))
    return builder.build(Origin(), 0)


def as_applied(snapshot: Snapshot, own: Snapshot) -> Snapshot:
    """The cluster as admission would see it, once the file's own objects are there.

    A class that exists stays as it is, since the API server lets nobody change its value.
    """
    limits = dict(snapshot.limits)
    for namespace, new in own.limits.items():
        names = {each.name for each in new}
        limits[namespace] = (*(e for e in limits.get(namespace, ()) if e.name not in names), *new)
    return dataclasses.replace(
        snapshot,
        limits=limits,
        priority_classes={**own.priority_classes, **snapshot.priority_classes},
        runtime_classes={**own.runtime_classes, **snapshot.runtime_classes},
        training_runtimes={**snapshot.training_runtimes, **own.training_runtimes},
    )
