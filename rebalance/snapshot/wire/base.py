"""What the wire types have in common. A field that is not declared is never read or saved."""

from collections.abc import Hashable
from datetime import datetime
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec
from frozendict import frozendict
from msgspec import field

from rebalance.model.base import NO_LABELS, NO_RESOURCES, Labels, Resources
from rebalance.model.pods import Owner, PodSpec
from rebalance.model.quantities import parse_amount

Time: TypeAlias = Annotated[datetime, msgspec.Meta(tz=True)] | None
Amounts: TypeAlias = dict[str, str | int | float]
Int32: TypeAlias = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
Value = TypeVar("Value", bound=Hashable)


class Wire(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """Part of a Kubernetes object, as JSON has it."""


class OwnerReference(Wire, frozen=True):  # type: ignore[misc]
    kind: str
    name: str
    api_version: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Wire):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    generation: int = 0
    creation_timestamp: Time = None
    deletion_timestamp: Time = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()


class Object(Wire):
    metadata: Metadata = field(default_factory=Metadata)


class Shared:
    """Hands out one object for equal values, and notes what no model object keeps."""

    def __init__(self) -> None:
        self.specs: dict[bytes, PodSpec] = {}
        self.cluster_id = ""
        self.kubelet_versions: set[str] = set()
        self.real_kubelets = False
        self.latest_heartbeat = 0.0
        self.reported_pods: dict[tuple[str, str, str], int] = {}  # keyed as Snapshot.workloads
        self.service_namespaces: set[str] = set()
        self._values: dict[Any, Any] = {}
        self._labels: dict[tuple[tuple[str, str], ...], Labels] = {}
        self._owners: dict[tuple[OwnerReference, ...], Owner | None] = {}

    def one(self, value: Value) -> Value:
        known: Value = self._values.setdefault(value, value)
        return known

    def labels(self, labels: dict[str, str]) -> Labels:
        if not labels:
            return NO_LABELS
        key = tuple(labels.items())
        known = self._labels.get(key)
        if known is None:
            known = self.one(frozendict({self.one(name): self.one(text) for name, text in key}))
            self._labels[tuple((self.one(name), known[name]) for name in labels)] = known
        return known

    def resources(self, amounts: Amounts) -> Resources:
        if not amounts:
            return NO_RESOURCES
        parsed = {}
        for name in sorted(amounts):
            try:
                parsed[name] = parse_amount(name, amounts[name])
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error
        return self.one(frozendict(parsed))

    def owner(self, references: tuple[OwnerReference, ...]) -> Owner | None:
        known = self._owners.get(references)
        if known is None:
            for each in references:
                if each.controller:
                    known = Owner(each.kind, each.name, each.uid, api_group(each.api_version))
                    self._owners[references] = known
        return known


def api_group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def seconds(time: datetime | None) -> float:
    return time.timestamp() if time else 0


def is_unobserved(metadata: Metadata, observed_generation: int | None) -> bool:
    return observed_generation is not None and observed_generation < metadata.generation
