"""Alike pods that a workload would make: what every kind is reduced to, and what a plan stores."""

from typing import Annotated, Any, TypeAlias

import msgspec
from msgspec import field
from msgspec.structs import replace

from rebalance.snapshot.wire.base import Wire
from rebalance.snapshot.wire.specs import PodVolume, VolumeSource, WireTemplate
from rebalance.snapshot.wire.volumes import WireClaim

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0)]


class Names(Wire):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""


class Submitted(Wire):
    metadata: Names = field(default_factory=Names)


class PodSet(Wire):
    template: WireTemplate
    count: Count = 1
    name: str = ""  # its role, if the workload has several
    on_every_node: bool = False  # then the cluster decides the count
    # Each pod has a claim from each template, named TEMPLATE-WORKLOAD-ORDINALS.
    claim_templates: tuple[WireClaim, ...] = ()
    ordinals: tuple[tuple[Count, Count], ...] = ()  # the start and stop of each range of those
    shared_claims: tuple[WireClaim, ...] = ()  # the controller makes each once, for all the pods
    exclusive_topology: str = ""  # each group of the pods wants a domain of this key to itself


def labelled(template: WireTemplate, labels: dict[str, str]) -> WireTemplate:
    """The template with the labels that its controller adds, which an affinity may select."""
    metadata = replace(template.metadata, labels=template.metadata.labels | labels)
    return replace(template, metadata=metadata)


def with_spec(template: WireTemplate, **fields: Any) -> WireTemplate:
    return replace(template, spec=replace(template.spec, **fields))


def mounting(template: WireTemplate, claims: list[str]) -> WireTemplate:
    volumes = [PodVolume(name, VolumeSource(claim_name=name)) for name in claims]
    return with_spec(template, volumes=template.spec.volumes + volumes)


def renamed(claim: WireClaim, name: str) -> WireClaim:
    return replace(claim, metadata=replace(claim.metadata, name=name))
