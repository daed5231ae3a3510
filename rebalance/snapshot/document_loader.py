"""Takes in documents of any shape, and notes what they tell of the dump as a whole."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from typing import Any

import msgspec

from rebalance.model.errors import InputError
from rebalance.model.snapshot import Origin
from rebalance.snapshot.builder import SnapshotBuilder, WatchEvent
from rebalance.snapshot.capture import Capture
from rebalance.snapshot.documents import Head, head_of
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.kinds import ALL_KINDS, find_kind
from rebalance.snapshot.saving import API_VERSION, Header
from rebalance.snapshot.wire.base import ListMetadata

# kubectl starts every object so, which saves reading each one twice.
_OPENING = re.compile(
    rb'\{\s*"apiVersion":\s*"([a-z0-9./-]+)",\s*"kind":\s*"([A-Za-z]+)(?<!List)",\s*"metadata"'
)
_ONLY_A_PAGE = "a list in the dump is one page of several, and its last page is missing"
_NARROW_CLUSTER_INFO = "`kubectl cluster-info dump` was run without --all-namespaces"
_LEAST_NAMESPACES = 4  # the built-in ones


class DocumentLoader:
    def __init__(self, *, keep: bool) -> None:
        self._builder = SnapshotBuilder(keep=keep)
        self._header: Header | None = None
        self._lists: Counter[str] = Counter()
        self._pages: dict[tuple[str, str | None], bool] = {}  # whether a listing's end was seen
        self._repeats = 0

    def take(self, head: Head, document: Any) -> None:
        """Adds a document's objects. Raises ValueError, or InputError for a fault in an object."""
        name, api_version = head.kind or "", head.api_version or ""
        if api_version.startswith("rebalance/"):
            self._take_header(head, document)
            self._take_items(head, None)
        elif name == "Status":
            message = msgspec.json.decode(document).get("message")
            raise ValueError(f"it is an error from the API server: {message!r:.300}")
        elif name in ("Table", "PartialObjectMetadataList"):
            raise ValueError(f"it is a {name}, which lacks the objects' specs; use -o json")
        elif name.endswith("List") or (not name and head.items is not msgspec.UNSET):
            self._take_list(head)
        elif not name:
            raise ValueError("an object has no `kind`; is this kubectl's output, and all of it?")
        elif (kind := _known(name, api_version)) and (change := self._builder.add(kind, document)):
            self._note_repeat(change)

    def capture(self) -> Capture | None:
        """All that was taken in; None if no kind that we read was found."""
        builder, header = self._builder, self._header
        notes: tuple[str, ...] = ()
        if self._repeats:
            notes = (f"{self._repeats} objects are given more than once; the last one counts",)
        if header:
            origin, taken_at = header.origin, header.taken_at.timestamp()
            return Capture(
                builder, origin, taken_at, header.from_dump, header.gap, header.notes + notes
            )
        if not builder.listed:
            return None
        origin = Origin(version=max(builder.shared.kubelet_versions, key=_release, default=""))
        taken_at = builder.shared.latest
        return Capture(builder, origin, taken_at, from_dump=True, gap=self._gap(), notes=notes)

    def _gap(self) -> str:
        if not all(self._pages.values()):
            return _ONLY_A_PAGE
        # `kubectl cluster-info dump` writes one of each of these lists for every namespace.
        if 0 < self._lists["EventList"] == self._lists["PodList"] < _LEAST_NAMESPACES:
            return _NARROW_CLUSTER_INFO if self._lists["ReplicationControllerList"] else ""
        return ""

    def _take_header(self, head: Head, document: Any) -> None:
        if head.kind != "Snapshot":
            raise ValueError(f"it is a {head.kind or 'Policy'}, not a snapshot")
        if head.api_version != API_VERSION:
            raise ValueError(f"its format is {head.api_version}; this version reads {API_VERSION}")
        if self._header:
            raise ValueError("it is a second saved snapshot; give only one")
        if head.items is msgspec.UNSET:
            raise ValueError("the snapshot has no `items`")
        self._header = msgspec.json.decode(document, type=Header)
        self._builder.shared.own_pod = self._header.own_pod
        for kind in ALL_KINDS:
            if kind.resource in self._header.kinds:
                self._builder.mark_listed(kind)

    def _take_list(self, head: Head) -> None:
        name = head.kind or "List"
        self._lists[name] += 1
        kind = _known(name.removesuffix("List"), head.api_version or "")
        if name != "List" and kind is None:
            return
        if head.items is msgspec.UNSET:
            raise ValueError(f"the {name} has no `items`; is it cut off?")
        # kubectl's YAML has `kind: List` after the items, so a file cut anywhere else lacks it.
        if head.api_version and not head.kind:
            raise ValueError("the list has no `kind`; is it cut off?")
        metadata = msgspec.json.decode(head.metadata, type=ListMetadata | None) or ListMetadata()
        listing = name, metadata.resource_version
        self._pages[listing] = self._pages.get(listing, False) or not metadata.continue_token
        if kind:
            self._builder.mark_listed(kind)
        self._take_items(head, kind)

    def _take_items(self, head: Head, of_list: Kind | None) -> None:
        add, kind, opening = self._builder.add, of_list, b""
        for index, item in enumerate(head.items or ()):
            try:
                # Objects come kind by kind, so most open as the one before.
                if not (of_list or (opening and bytes(item).startswith(opening))):
                    if (found := _OPENING.match(item)) is None:
                        self.take(head_of(item), item)
                        continue
                    kind, opening = _known(found[2].decode(), found[1].decode()), found[0]
                if kind and (change := add(kind, item)):
                    self._note_repeat(change)
            except (ValueError, InputError) as error:
                raise ValueError(f"items[{index}]: {error}") from error

    def _note_repeat(self, change: WatchEvent) -> None:
        kind, old, new = change
        self._repeats += 1
        if getattr(old, "uid", "") != getattr(new, "uid", ""):
            raise ValueError(
                f"{kind.kind} {old.namespace}/{old.name} is given twice with different UIDs; "
                "the files show different clusters or moments"
            )


@lru_cache(256)
def _known(name: str, api_version: str) -> Kind | None:
    if kind := find_kind(name, api_version):
        return kind
    plain = unicodedata.normalize("NFKC", name).strip().rstrip(".").lower()
    for each in ALL_KINDS:
        if name != each.kind and plain in (each.kind.lower(), each.plural):
            raise ValueError(f"there is no kind {name!r}; did you mean {each.kind}?")
        if name == each.kind and "." not in api_version and "." not in each.group:
            # No custom resource has a group without a dot, so this one is a slip.
            raise ValueError(f"a {name} has the apiVersion {each.api_version()}, not {api_version}")
    return None


def _release(version: str) -> tuple[list[int], str]:
    return [int(number) for number in re.findall(r"[0-9]{1,9}", version)[:3]], version
