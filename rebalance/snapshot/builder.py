"""Turns the API server's JSON, listed or watched, into Snapshots."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from rebalance.files.nulls import without_nulls
from rebalance.model.device_claims import with_devices_counted
from rebalance.model.errors import InputError
from rebalance.model.snapshot import Origin, Snapshot
from rebalance.snapshot.annotations import only_read
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.kinds import ALL_KINDS
from rebalance.snapshot.wire.base import Object, Shared

Key = tuple[str, str]  # namespace and name

_FAULTS = (ValueError, OverflowError, RecursionError)


class ListPage(NamedTuple):
    """One response to a list request."""

    kind: Kind
    body: bytes
    first: bool = True  # also after a restart, when the earlier pages must be forgotten
    version: str = ""  # of the whole list: where a watch would go on


class WatchEvent(NamedTuple):
    """A change of a model object. A side is None if absent; both are equal if we read no change."""

    kind: Kind
    old: Any
    new: Any


class _RawList(msgspec.Struct):
    items: list[msgspec.Raw] | None = None


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Names(msgspec.Struct):
    name: str
    namespace: str | None = None


class _Named(msgspec.Struct):
    metadata: _Names


class SnapshotBuilder:
    """Gathers objects, on one thread. With `keep` it has them trimmed too, to save or redact."""

    def __init__(self, *, keep: bool = False) -> None:
        self.shared = Shared()
        self._objects: dict[Kind, dict[Key, Any]] = {}
        self._keep = keep
        self._trimmed: defaultdict[Kind, dict[Key, bytes]] = defaultdict(dict)
        self._fields: dict[str, Any] = {}  # of the last Snapshot, until their kinds change

    @property
    def listed(self) -> tuple[Kind, ...]:
        """The kinds that were given, even if as an empty list."""
        return tuple(kind for kind in ALL_KINDS if kind in self._objects)

    def inhabited(self) -> set[str]:
        """The namespaces that have an object of a kind that is read in every namespace."""
        keys = (key for kind, each in self._objects.items() if not kind.namespace for key in each)
        return {namespace for namespace, _ in keys if namespace} | self.shared.service_namespaces

    def mark_listed(self, kind: Kind) -> None:
        self._objects.setdefault(kind, {})

    def replace(self, pages: Iterable[ListPage]) -> Iterator[WatchEvent]:
        """Takes whole new listings, interleaved or not. If one breaks off, the earlier all stay.

        What differs from before is worked out only as it is asked for.
        """
        fresh = SnapshotBuilder(keep=self._keep)
        fresh.shared = self.shared
        for page in pages:
            fresh._add_page(page)
        before = {kind: self._objects.get(kind, {}) for kind in fresh.listed}
        self._objects |= fresh._objects
        for kind in before:
            self._trimmed[kind] = fresh._trimmed[kind]
            self._fields.pop(kind.into, None)
        return chain.from_iterable(_changes(k, old, fresh._objects[k]) for k, old in before.items())

    def apply_event(self, kind: Kind, line: bytes) -> WatchEvent:
        """Takes one line of a watch. A BOOKMARK or an ERROR changes nothing."""
        event = _decode(line, _Event, f"a watch event for {kind.resource}")
        if event.type not in ("ADDED", "MODIFIED", "DELETED"):
            return WatchEvent(kind, None, None)
        key, wire, new = self._convert(kind, event.object)
        if event.type != "DELETED":
            return WatchEvent(kind, self._store(kind, key, wire, new), new)
        old = self._store(kind, key, wire, None)
        self._trimmed[kind].pop(key, None)
        return WatchEvent(kind, old, None)

    def add(self, kind: Kind, raw: bytes | msgspec.Raw) -> WatchEvent | None:
        """Takes one object as JSON, and tells if it replaced a different one of its name."""
        key, wire, new = self._convert(kind, raw)
        old = self._store(kind, key, wire, new)
        return None if old is None or old == new else WatchEvent(kind, old, new)

    def build(self, origin: Origin, taken_at: float) -> Snapshot:
        """Gathers again only the fields whose kinds changed since the last call."""
        for kind in self.listed:
            if kind.into not in self._fields:
                sharing = [each for each in self.listed if each.into == kind.into]
                objects = chain.from_iterable(_in_order(self._objects[each]) for each in sharing)
                self._fields[kind.into] = kind.gather(objects)
        if not origin.cluster_id:
            origin = msgspec.structs.replace(origin, cluster_id=self.shared.cluster_id)
        return with_devices_counted(Snapshot(taken_at=taken_at, origin=origin, **self._fields))

    def trimmed(self, kind: Kind) -> Iterator[bytes]:
        """The objects as JSON, with only the fields that we read and without their kind."""
        if not self._keep:
            raise ValueError("the builder was not made with keep=True")
        return _in_order(self._trimmed[kind])

    def _add_page(self, page: ListPage) -> None:
        kind = page.kind
        if page.first:
            self._objects[kind], self._trimmed[kind] = {}, {}
        try:
            for wire in kind.decode_list(page.body).items:
                self._store(kind, *self._from_wire(kind, wire))
        except _FAULTS:
            # One by one is slower, but allows for nulls and names the object at fault.
            listed: _RawList = _decode(page.body, _RawList, f"the list of {kind.resource}")
            for item in listed.items or ():
                self.add(kind, item)

    def _convert(self, kind: Kind, raw: bytes | msgspec.Raw) -> tuple[Key, Object, Any]:
        try:
            try:
                wire = kind.decode(raw)
            except msgspec.ValidationError:
                # Kubernetes reads null as absent. It is rare, so the wire types do not allow it.
                wire = kind.decode(msgspec.json.encode(without_nulls(msgspec.json.decode(raw))))
            return self._from_wire(kind, wire)
        except _FAULTS as error:
            raise InputError(f"{kind.kind}{_name_of(raw)}: {error}") from error

    def _from_wire(self, kind: Kind, wire: Object) -> tuple[Key, Object, Any]:
        metadata = wire.metadata
        if not metadata.name:
            raise ValueError("metadata.name is missing")
        metadata.namespace = _namespace(metadata.namespace) if kind.namespaced else ""
        if metadata.annotations:
            metadata.annotations = only_read(metadata.annotations)
        return (metadata.namespace, metadata.name), wire, kind.convert(wire, self.shared)

    def _store(self, kind: Kind, key: Key, wire: Object, new: Any) -> Any:
        """Puts `new` under its key, or with None removes it. Returns what was there before."""
        if kind not in self._objects:
            self.mark_listed(kind)
        objects = self._objects[kind]
        old = objects.get(key)
        if old != new:
            self._fields.pop(kind.into, None)
            if new is None:
                del objects[key]
            else:
                objects[key] = new
        if self._keep:
            self._trimmed[kind][key] = msgspec.json.encode(wire)
        return old


@lru_cache(1 << 14)
def _namespace(written: str) -> str:
    """Refuses a lookalike of a namespace's name, since protections and selections go by it."""
    if written != written.strip().lower() or not written.isascii():
        raise ValueError(f"{written!r:.80} is not the name of a namespace")
    return written or "default"


def _changes(kind: Kind, before: dict[Key, Any], after: dict[Key, Any]) -> Iterator[WatchEvent]:
    for key in sorted({*before, *after}):
        if (old := before.get(key)) != (new := after.get(key)):
            yield WatchEvent(kind, old, new)


def _in_order(objects: dict[Key, Any]) -> Iterator[Any]:
    return map(objects.__getitem__, sorted(objects))


def _decode(raw: bytes, expected: type[Any], what: str) -> Any:
    try:
        return msgspec.json.decode(raw, type=expected)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} cannot be read: {error}") from error


def _name_of(raw: bytes | msgspec.Raw) -> str:
    try:
        names = msgspec.json.decode(raw, type=_Named).metadata
    except (ValueError, RecursionError):
        return ""
    return f" {names.namespace}/{names.name}" if names.namespace else f" {names.name}".rstrip()
