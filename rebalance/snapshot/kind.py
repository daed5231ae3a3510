"""What describes a kind: where it is listed, how it is read, and where a Snapshot keeps it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from types import GenericAlias
from typing import Any

import msgspec

from rebalance.snapshot.wire.base import Object, Shared

Gather = Callable[[Iterable[Any]], Any]


@dataclass(frozen=True, eq=False)
class Kind:
    kind: str
    group: str
    plural: str
    wire: type[Object]
    convert: Callable[[Any, Shared], Any]
    """Turns the wire object, which it may trim further, into a model object or None."""
    into: str
    """The Snapshot's field for these objects. Kinds that share one share `gather` too."""
    gather: Gather
    """Makes the field from the model objects, kind by kind and sorted by namespace and name."""
    namespaced: bool = True
    optional: bool = False  # a cluster need not serve it
    dispensable: bool = False  # it is left out for a caller that may not list it
    versions: tuple[str, ...] = ("v1",)  # the preferred one first
    namespace: str = ""  # the only one in which it is read; empty for all
    watched: bool = True

    @property
    def resource(self) -> str:
        """Its unique name, as kubectl takes it: pods, replicasets.apps."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def api_version(self, version: str = "") -> str:
        return f"{self.group}/{version or self.versions[0]}".removeprefix("/")

    def path(self, version: str = "") -> str:
        """Where the API server lists it."""
        root = f"/{'apis' if self.group else 'api'}/{self.api_version(version)}"
        within = f"/namespaces/{self.namespace}" if self.namespace else ""
        return f"{root}{within}/{self.plural}"

    @cached_property
    def decode(self) -> Callable[[Any], Object]:
        return msgspec.json.Decoder(self.wire).decode

    @cached_property
    def decode_list(self) -> Callable[[bytes], Any]:
        items = GenericAlias(list, self.wire)
        return msgspec.json.Decoder(msgspec.defstruct("List", [("items", items)])).decode


def by(key: Callable[[Any], Hashable], value: Callable[[Any], Any] = lambda each: each) -> Gather:
    return lambda objects: {key(each): value(each) for each in objects}


by_name = by(attrgetter("name"))
by_key = by(attrgetter("key"))


def by_namespace(values: Callable[[Any], Iterable[Any]] = lambda each: (each,)) -> Gather:
    def gather(objects: Iterable[Any]) -> dict[str, tuple[Any, ...]]:
        groups: dict[str, list[Any]] = defaultdict(list)
        for each in objects:
            groups[each.namespace] += values(each)
        return {namespace: tuple(group) for namespace, group in groups.items()}

    return gather
