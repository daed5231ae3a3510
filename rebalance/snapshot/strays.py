"""Tells a stray file in a folder, such as a log or Helm's values, from a damaged part of a dump.

Passing over a part of the dump would make nodes look empty, so a file in doubt is no stray.
"""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from rebalance.files.reading import Content
from rebalance.snapshot.completeness import SHORT_NAMES
from rebalance.snapshot.documents import Head, documents, head_of
from rebalance.snapshot.kinds import ALL_KINDS

# What is left of objects in a file that does not parse. Protobuf and lost blocks have NUL bytes.
_TRACES = re.compile(
    rb"""^[ \t\[{,-]*+["']?(?:apiVersion|kind|items|metadata)["']?[ \t]*:"""
    rb'|"(?:metadata|spec)":\s*\{|\0',
    re.MULTILINE,
)
_PLURALS = {kind.plural for kind in ALL_KINDS} | {"pdb", "pdbs", "pvcs", "pvs"}
_KIND_NAMES = _PLURALS | {*SHORT_NAMES.values()} | {kind.kind.lower() for kind in ALL_KINDS}


class Stray(Exception):
    """The file is no part of the dump. The message says how that shows."""


class _Named(msgspec.Struct):
    name: str


def documents_unless_stray(place: Path, content: Content) -> Iterator[tuple[Head, Any]]:
    """As `documents`, for the file at this place in its folder. Raises Stray before any is read."""
    stem = place.name.lower().partition(".")[0]
    if stem in _KIND_NAMES:
        return documents(content)
    other: list[tuple[Head, Any]] = []  # beside objects, it is a fault for the loader to name
    try:
        for head, document in (rest := documents(content)):
            if _is_of_a_dump(head):
                return chain(other, [(head, document)], rest)
            other = other or [(head, document)]
    except ValueError as error:
        # A command that failed leaves an empty file, or its error, where the objects should be.
        if _PLURALS.intersection(re.findall("[a-z]+", stem)) or _TRACES.search(content):
            raise
        if re.search(rb"\S", content) is None:
            if place.parent.name.lower() in _PLURALS:
                raise
            raise Stray("it is empty") from error
    raise Stray("it holds no Kubernetes object")


def _is_of_a_dump(head: Head) -> bool:
    kind = head.kind or ""
    if (head.api_version or "").startswith("rebalance/"):
        return kind == "Snapshot"  # and not a policy, a plan or a journal
    if head.items and not head.api_version and kind in ("", "List"):  # it may be any array
        return any(map(_is_an_object, head.items))
    is_list = kind.endswith("List") or head.items is not msgspec.UNSET
    return is_list or bool(kind and head.api_version) or _has_a_name(head)


def _is_an_object(item: msgspec.Raw) -> bool:
    try:
        return _is_of_a_dump(head_of(item))
    except ValueError:
        return _TRACES.search(bytes(item)) is not None


def _has_a_name(head: Head) -> bool:
    try:
        msgspec.json.decode(head.metadata, type=_Named)
    except msgspec.DecodeError:
        return False
    return True
