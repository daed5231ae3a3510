"""An AppWrapper, in which several objects are queued as one."""

from typing import Any

import msgspec
from msgspec import field

from rebalance.snapshot.submitted.pod_sets import Submitted
from rebalance.snapshot.wire.base import Wire


class Component(Wire):
    template: dict[str, Any]


class AppWrapperSpec(Wire):
    components: tuple[Component, ...] = ()


class AppWrapper(Submitted):
    spec: AppWrapperSpec = field(default_factory=AppWrapperSpec)


def wrapped(document: dict[str, Any]) -> list[dict[str, Any]]:
    """The objects inside, which are made in the wrapper's namespace. Raises ValueError."""
    wire = msgspec.convert(document, AppWrapper)
    objects = [each.template for each in wire.spec.components]
    for each in objects:
        if isinstance(metadata := each.setdefault("metadata", {}), dict):
            metadata.setdefault("namespace", wire.metadata.namespace)
    return objects
