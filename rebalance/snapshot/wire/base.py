"""What the wire types have in common. A field that is not declared is never read or saved."""

from collections.abc import Hashable
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import Annotated, TypeAlias, TypeVar

import msgspec
from frozendict import frozendict
from msgspec import field

from rebalance.model.base import NO_LABELS, NO_RESOURCES, Labels, Resources
from rebalance.model.pods import Owner, PodSpec
from rebalance.model.requests import with_default_requests
from rebalance.model.values.quantities import parse_amount

MOST_SHARED = 1 << 17  # values remembered, so that watching for weeks takes bounded memory

Time: TypeAlias = str | None  # times repeat, so looking one up beats parsing each
Amounts: TypeAlias = dict[str, str | int | float]
Int32: TypeAlias = Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)]
Int64: TypeAlias = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
Value = TypeVar("Value", bound=Hashable)


class Wire(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """Part of a Kubernetes object, as JSON has it."""


class OwnerReference(Wire, frozen=True):  # type: ignore[misc]
    kind: str
    name: str
    api_version: str = ""
    uid: str = ""
    controller: bool = False

    def owner(self) -> Owner:
        return Owner(self.kind, self.name, self.uid, api_group(self.api_version))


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


class ListMetadata(Wire):
    resource_version: str | None = None
    continue_token: str | None = field(default=None, name="continue")


class Object(Wire):
    metadata: Metadata = field(default_factory=Metadata)


class Shared:
    """Hands out one object for equal values, and notes what no model object keeps."""

    def __init__(self) -> None:
        self.cluster_id = ""
        self.own_pod = ""  # the UID of the pod in which the cluster is read
        self.kubelet_versions: set[str] = set()
        self.real_kubelets = False
        self.latest = 0.0  # the latest time given to `past`
        self.reported_pods: dict[tuple[str, str, str], int] = {}  # keyed as Snapshot.workloads
        self.service_namespaces: set[str] = set()

        remembered = lru_cache(MOST_SHARED)
        self.specs: dict[bytes, PodSpec] = {}
        self.defaulted = remembered(with_default_requests)
        self.owner = remembered(_controller)
        self.past = lru_cache(1 << 14)(self._past)
        self._one = remembered(lambda value: value)
        self._labels = remembered(self._new_labels)
        self._resources = remembered(self._new_resources)

    def one(self, value: Value) -> Value:
        known: Value = self._one(value)
        return known

    def labels(self, labels: dict[str, str]) -> Labels:
        return self._labels(*labels, *labels.values()) if labels else NO_LABELS

    def resources(self, amounts: Amounts) -> Resources:
        return self._resources(*amounts.items()) if amounts else NO_RESOURCES

    def _new_labels(self, *keys_then_values: str) -> Labels:
        texts, count = list(map(intern, keys_then_values)), len(keys_then_values) // 2
        return self.one(frozendict(zip(texts[:count], texts[count:], strict=True)))

    def _new_resources(self, *amounts: tuple[str, str | float]) -> Resources:
        parsed = {}
        for name, written in sorted(amounts):
            try:
                parsed[name] = parse_amount(name, written)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error
        return self.one(frozendict(parsed))

    def _past(self, time: Time) -> float:
        """Parses a time that cannot lie ahead, and so tells when a dump was taken."""
        moment = seconds(time)
        self.latest = max(self.latest, moment)
        return moment


def _controller(references: tuple[OwnerReference, ...]) -> Owner | None:
    return next((each.owner() for each in references if each.controller), None)


def api_group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def seconds(time: Time) -> float:
    if not time:
        return 0
    try:
        moment = datetime.fromisoformat(time)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None or moment.year > 9000:
        raise ValueError(f"{time!r:.60} is not a time, such as 2026-01-31T09:30:00Z")
    return max(moment.timestamp(), 0)  # Go's zero time is in the year 1


def is_unobserved(metadata: Metadata, observed_generation: int | None) -> bool:
    return observed_generation is not None and observed_generation < metadata.generation
