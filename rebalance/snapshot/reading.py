"""Reads a Snapshot from files or from objects in memory."""

import sys
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from rebalance.model.snapshot import Origin, Snapshot
from rebalance.snapshot.builder import SnapshotBuilder
from rebalance.snapshot.kinds import find_kind


def read_files(paths: Iterable[str | PathLike[str]]) -> Snapshot:
    objects = []
    for path in paths:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        objects += msgspec.json.decode(data)["items"]
    return from_objects(objects)


def from_objects(objects: Iterable[Mapping[str, Any]], taken_at: float | None = None) -> Snapshot:
    """Takes the objects to be the whole cluster."""
    builder = SnapshotBuilder()
    for each in objects:
        if kind := find_kind(each["kind"], each.get("apiVersion", "")):
            builder.add(kind, msgspec.json.encode(each))
    if taken_at is None:
        snapshot = builder.build(Origin(), 0)
        taken_at = max((each.created for each in (*snapshot.pods, *snapshot.nodes)), default=0)
    return builder.build(Origin(), taken_at)
