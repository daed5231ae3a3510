"""Our snapshot file: a header, then the trimmed Kubernetes objects, one to a line."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated

import msgspec

from rebalance.files.reading import FilePath
from rebalance.files.writing import write_atomically
from rebalance.model.snapshot import Origin
from rebalance.snapshot.capture import Capture

API_VERSION = "rebalance/v1"


class Header(msgspec.Struct, rename="camel", omit_defaults=True):
    api_version: str
    kind: str
    taken_at: Annotated[datetime, msgspec.Meta(tz=True)]
    origin: Origin
    kinds: tuple[str, ...]  # those listed, as resources: one with no items had no objects
    from_dump: bool = False
    gap: str = ""
    notes: tuple[str, ...] = ()
    own_pod: str = ""  # the UID of the pod in which it was taken


def save(capture: Capture, path: FilePath) -> None:
    """Writes a capture, whose builder must have been made with keep=True."""
    write_atomically(path, _chunks(capture))


def _chunks(capture: Capture) -> Iterator[bytes]:
    builder = capture.builder
    header = Header(
        api_version=API_VERSION,
        kind="Snapshot",
        taken_at=datetime.fromtimestamp(capture.taken_at, UTC),
        origin=builder.build(capture.origin, capture.taken_at).origin,
        kinds=tuple(kind.resource for kind in builder.listed),
        from_dump=capture.from_dump,
        gap=capture.gap,
        notes=capture.notes,
        own_pod=builder.shared.own_pod,
    )
    yield _left_open(header) + b'"items":['
    separator = b"\n"
    for kind in builder.listed:
        opening = _left_open({"apiVersion": kind.api_version(), "kind": kind.kind})
        for trimmed in builder.trimmed(kind):
            yield separator + opening + trimmed.removeprefix(b"{")
            separator = b",\n"
    yield b"\n]}\n"


def _left_open(fields: object) -> bytes:
    return msgspec.json.encode(fields).removesuffix(b"}") + b","
