"""What every model type is made of. Times are epoch seconds throughout."""

from typing import TypeAlias

import msgspec
from frozendict import frozendict

Labels: TypeAlias = frozendict[str, str]
Resources: TypeAlias = frozendict[str, int]
"""Amounts by resource name: millicores for cpu, whole units (bytes, devices) for the rest."""

NO_LABELS: Labels = frozendict()
NO_RESOURCES: Resources = frozendict()

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
NAMESPACE_NAME = "kubernetes.io/metadata.name"


class Frozen(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """An immutable value, so that it can be shared between pods and used as a cache key."""


class Namespaced(Frozen, frozen=True):
    namespace: str
    name: str

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"
