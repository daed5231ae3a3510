"""The objects in which AKS and OpenShift publish how their scheduler is set up."""

from msgspec import field

from rebalance.model.conventions.platforms import AKS, OPENSHIFT
from rebalance.model.snapshot import PublishedScheduler
from rebalance.snapshot.wire.base import Object, Shared, Wire


class SchedulerSpec(Wire):
    raw_config: str = ""
    profile: str = ""


class WireScheduler(Object):
    spec: SchedulerSpec = field(default_factory=SchedulerSpec)


def of_aks(wire: WireScheduler, _: Shared) -> PublishedScheduler | None:
    is_in_force = wire.metadata.name == "upstream"
    return PublishedScheduler(AKS, wire.spec.raw_config) if is_in_force else None


def of_openshift(wire: WireScheduler, _: Shared) -> PublishedScheduler | None:
    is_in_force = wire.metadata.name == "cluster"
    return PublishedScheduler(OPENSHIFT, wire.spec.profile) if is_in_force else None
