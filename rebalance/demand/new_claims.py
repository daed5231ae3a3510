"""The claims of a manifest's pods: the cluster's, the file's, and those made from templates."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product, starmap

from msgspec.structs import replace

from rebalance.model.devices import ClaimSpec
from rebalance.model.pods import PodClaim, PodSpec
from rebalance.model.snapshot import Snapshot
from rebalance.model.volumes import Claim, StorageClass
from rebalance.placement.cutoff import check_cutoff
from rebalance.placement.placement import Placement
from rebalance.scheduler.provisioning import Provisioning
from rebalance.snapshot.submitted.pod_sets import PodSet
from rebalance.snapshot.wire import volumes
from rebalance.snapshot.wire.base import Metadata, Shared
from rebalance.snapshot.wire.volumes import WireClaim


class Unpredictable(Exception):
    """Where a claim's volume will be cannot be told. The argument says why."""


class NewClaims:
    """An object that the cluster has stands for its namesake in the file, as its spec is fixed."""

    def __init__(self, placement: Placement, own: Snapshot) -> None:
        self._snapshot, self._own = placement.snapshot, own
        self._placement, self._shared = placement, Shared()
        self._classes = {**own.storage_classes, **placement.snapshot.storage_classes}
        self._volume_users, self._device_users = Counter[str](), Counter[str]()

    def note_users(self, namespace: str, spec: PodSpec, count: int) -> None:
        """Every pod of the file must be noted before any is given its claims."""
        self._volume_users.update({f"{namespace}/{name}": count for name in spec.claims})
        self._device_users.update({f"{namespace}/{e.claim}": count for e in spec.device_claims})

    def with_devices(self, namespace: str, spec: PodSpec) -> PodSpec:
        entries = (replace(e, spec=self._device_spec(namespace, e)) for e in spec.device_claims)
        return replace(spec, device_claims=tuple(entries))

    def _device_spec(self, namespace: str, entry: PodClaim) -> ClaimSpec | None:
        """A named claim is as good as a template if it is unallocated, and one pod names it."""
        snapshot, key = self._snapshot, f"{namespace}/{entry.template or entry.claim}"
        if entry.template:
            claim = snapshot.claim_templates.get(key) or self._own.claim_templates.get(key)
            return claim.spec if claim else None
        claim = {**(self._own.resource_claims or {}), **(snapshot.resource_claims or {})}.get(key)
        if claim is None or claim.devices is not None or self._device_users[key] > 1:
            return None
        others = (pod for pod in snapshot.pods if pod.namespace == namespace and not pod.finished)
        is_shared = any(e.claim == entry.claim for pod in others for e in pod.spec.device_claims)
        return None if is_shared else claim.spec

    def with_volumes(
        self, namespace: str, workload: str, spec: PodSpec, pod_set: PodSet, count: int
    ) -> list[PodSpec]:
        """The spec of each pod, in which classes stand for new claims. Raises Unpredictable."""
        spec = self._with_named(namespace, spec, pod_set)
        if not pod_set.claim_templates:
            return [spec] * count
        templates = [self._claim(namespace, each) for each in pod_set.claim_templates]
        alike: dict[PodSpec, PodSpec] = {}
        specs = []
        for ordinals in product(*starmap(range, pod_set.ordinals)):
            check_cutoff()
            suffix = "-".join(map(str, (workload, *ordinals)))
            own = self._with(spec, (replace(c, name=f"{c.name}-{suffix}") for c in templates))
            specs.append(alike.setdefault(own, own))
        return specs

    def _with_named(self, namespace: str, spec: PodSpec, pod_set: PodSet) -> PodSpec:
        """The spec with the claims that are the same for all the pods, and the ephemeral ones."""
        made = (self._claim(namespace, each) for each in pod_set.shared_claims)
        shared = {claim.key: claim for claim in made}
        known = {
            name: self._snapshot.claims.get(key) or self._own.claims.get(key) or shared.get(key)
            for name in spec.claims
            if (key := f"{namespace}/{name}")
        }
        missing = tuple(name for name, claim in known.items() if claim is None)
        ephemeral = tuple(self._class_of(c, 1) for c in self._ephemeral(namespace, pod_set))
        spec = replace(spec, claims=missing, ephemeral_volumes=(), new_volumes=ephemeral)
        return self._with(spec, filter(None, known.values()))

    def _with(self, spec: PodSpec, claims: Iterable[Claim]) -> PodSpec:
        names, classes = spec.claims, spec.new_volumes
        for claim in claims:
            users = self._volume_users[claim.key] or 1
            if existing := self._snapshot.claims.get(claim.key):
                if users > 1 and not existing.bound:
                    self._class_of(existing, users)
                names += (claim.name,)
            else:
                classes += (self._class_of(self._own.claims.get(claim.key, claim), users),)
        return replace(spec, claims=names, new_volumes=classes)

    def _class_of(self, claim: Claim, users: int) -> StorageClass:
        """The class that will make the claim's volume. Raises Unpredictable."""
        found = self._classes.get(claim.storage_class)
        if claim.takes_default_class:
            found = self._default_class()
        fault = self._placement.shared(Provisioning).fault(claim, found, users)
        if found is None or fault:
            raise Unpredictable(fault)
        if any(each.storage_class == found.name for each in self._own.volumes.values()):
            raise Unpredictable(f"its claim {claim.name} may be bound to a volume of the file")
        return found

    def _default_class(self) -> StorageClass | None:
        """Of several the newest counts, and the file's will be newer than the cluster's."""
        existing = self._snapshot.storage_classes
        defaults = [each for each in self._classes.values() if each.default_since is not None]
        return min(
            defaults,
            key=lambda each: (each.name in existing, -(each.default_since or 0), each.name),
            default=None,
        )

    def _ephemeral(self, namespace: str, pod_set: PodSet) -> Iterator[Claim]:
        for volume in pod_set.template.spec.volumes:
            if volume.ephemeral and (template := volume.ephemeral.volume_claim_template):
                yield self._claim(namespace, WireClaim(Metadata(volume.name), template.spec))

    def _claim(self, namespace: str, wire: WireClaim) -> Claim:
        return replace(volumes.claim(wire, self._shared), namespace=namespace)
