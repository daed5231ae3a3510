"""From a pod to its claims on devices, and to what they come to as plain resources."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from frozendict import frozendict
from msgspec.structs import replace

from rebalance.model.base import NO_RESOURCES, Resources
from rebalance.model.devices import CLASS_PREFIX, ClaimSpec, ResourceClaim
from rebalance.model.pods import Pod, PodClaim, PodSpec
from rebalance.model.requests import aggregate
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.versions import parse_version


def generated_claims(snapshot: Snapshot, pod: Pod) -> list[ResourceClaim]:
    """The claims that were made for this pod, and exist."""
    claims = snapshot.resource_claims or {}
    found = (claims.get(f"{pod.namespace}/{name}") for name in pod.generated_claims.values())
    return [claim for claim in found if claim]


def own_claims(snapshot: Snapshot, pods: Iterable[Pod]) -> set[str]:
    """The keys of the claims that were made for these pods, and that nothing else uses."""
    claims = (claim for pod in pods for claim in generated_claims(snapshot, pod))
    return {claim.key for claim in claims if claim.consumers <= 1}


def spec_of(snapshot: Snapshot, pod: Pod, entry: PodClaim) -> ClaimSpec | None:
    """The spec of the pod's own claim, or else of the template from which one would be made."""
    if entry.spec:
        return entry.spec
    name = pod.generated_claims.get(entry.name)
    claim = (snapshot.resource_claims or {}).get(f"{pod.namespace}/{name}") if name else None
    claim = claim or snapshot.claim_templates.get(f"{pod.namespace}/{entry.template}")
    return claim.spec if claim else None


def with_device_amounts(snapshot: Snapshot, pod: Pod) -> Pod:
    """The pod with its devices among its `requests`. Only the DynamicResources plugin is exact."""
    by_class = _class_requests(snapshot, pod.spec)
    if not ((pod.spec.device_claims or by_class) and snapshot.has_devices):
        return pod
    amounts = Counter[str]()
    for name, count in by_class.items():
        amounts[snapshot.device_classes[name].resource] += count
    for claim in filter(None, (spec_of(snapshot, pod, entry) for entry in pod.spec.device_claims)):
        for choices in claim.requests:
            classes = {snapshot.device_classes.get(each.device_class) for each in choices}
            if len(classes) == 1 and (device_class := classes.pop()) and not choices[0].admin:
                amounts[device_class.resource] += min(each.count or 1 for each in choices)
    spec = replace(pod.spec, class_requests=by_class, device_amounts=frozendict(amounts))
    return replace(pod, spec=spec)


def _class_requests(snapshot: Snapshot, spec: PodSpec) -> Resources:
    """The devices that its containers request by a class's name, which DRA serves from 1.36."""
    classes = snapshot.device_classes
    named = _named_classes(spec) if classes else NO_RESOURCES
    if not named or parse_version(snapshot.origin.version) < (1, 36):
        return NO_RESOURCES
    return frozendict({name: count for name, count in named.items() if name in classes})


@lru_cache(1 << 14)
def _named_classes(spec: PodSpec) -> Resources:
    asked = aggregate(spec, lambda each: each.requests)
    names = (name for name, count in asked.items() if count and name.startswith(CLASS_PREFIX))
    return frozendict({name.removeprefix(CLASS_PREFIX): asked[name] for name in names})


def with_devices_counted(snapshot: Snapshot) -> Snapshot:
    if not snapshot.has_devices:
        return snapshot
    specs: dict[PodSpec, PodSpec] = {}  # alike pods go on sharing one

    def counted(pod: Pod) -> Pod:
        spec = with_device_amounts(snapshot, pod).spec
        return pod if spec is pod.spec else replace(pod, spec=specs.setdefault(spec, spec))

    return dataclasses.replace(snapshot, pods=tuple(map(counted, snapshot.pods)))


def without_pods(snapshot: Snapshot, pods: Sequence[Pod]) -> Snapshot:
    """The snapshot once these pods have gone, and with them the claims that were theirs alone."""
    gone, claims = set(map(id, pods)), snapshot.resource_claims
    freed = own_claims(snapshot, pods)
    return dataclasses.replace(
        snapshot,
        pods=tuple(pod for pod in snapshot.pods if id(pod) not in gone),
        resource_claims=claims and {key: each for key, each in claims.items() if key not in freed},
    )
