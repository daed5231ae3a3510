"""Reads the pods that a manifest would create, and refuses what the API server would."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from rebalance.files.nulls import without_nulls
from rebalance.files.reading import MEBIBYTE, FilePath, naming, read_utf8
from rebalance.model.pods import Template
from rebalance.model.values.quantities import parse_millis
from rebalance.snapshot.documents import Head, documents, head_of
from rebalance.snapshot.wire.base import Shared, Wire
from rebalance.snapshot.wire.specs import Requirements, Spec, WireTemplate, template

log = logging.getLogger(__name__)

MOST_BYTES = 64 * MEBIBYTE
_MOST_PODS = 150_000


class Manifest(NamedTuple):
    namespace: str
    name: str
    template: Template
    replicas: int
    kind: str
    document: dict[str, Any]  # with only the fields that are read, for a plan to keep
    claim_templates: tuple[str, ...] = ()  # the names of a StatefulSet's volumeClaimTemplates

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class _Names(Wire):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""


class _Named(Wire):
    metadata: _Names = msgspec.field(default_factory=_Names)


class _Maker(Wire):
    """The spec of anything that makes pods from one template, a custom resource included."""

    template: WireTemplate | None = None
    job_template: "_Object | None" = None
    replicas: int | None = None
    parallelism: int = 1
    completions: int | None = None
    volume_claim_templates: tuple[_Named, ...] = ()


class _Object(_Named):
    spec: _Maker = msgspec.field(default_factory=_Maker)


def read_manifests(path: FilePath, *, whole: bool = False) -> list[Manifest]:
    """Every Pod and workload in the file, of which there must be one. Others are passed over.

    Pods that are described in another way are a warning, or with `whole` an error.
    """
    with naming(path):
        content = read_utf8(path, MOST_BYTES)
        found = []
        for each in (each for document in documents(content) for each in _manifests(*document)):
            if isinstance(each, Manifest):
                found.append(each)
            elif whole:
                raise ValueError(f"{each}; describe them as Jobs or Deployments")
            else:
                log.warning("%s", each)
        if not found:
            raise ValueError("it has no Pod, and no workload with a pod template")
    return found


def from_document(document: dict[str, Any]) -> Manifest:
    """The manifest whose `document` a plan has stored. Raises ValueError."""
    return _manifest(str(document.get("kind")), msgspec.convert(document, _Object))


def _manifests(head: Head, document: Any) -> Iterator[Manifest | str]:
    for item in head.items or ():
        yield from _manifests(head_of(item), item)
    plain = without_nulls(msgspec.json.decode(document))
    spec = plain.get("spec") if isinstance(plain, dict) else None
    if not isinstance(spec, dict):
        return
    if head.kind == "Pod":
        plain = plain | {"spec": {"template": plain}}
    elif not spec.keys() & {"template", "jobTemplate"}:
        if _has_containers(spec):
            yield f"the pods of a {head.kind} cannot be read, as they are not in spec.template"
        return
    try:
        yield _manifest(head.kind or "workload", msgspec.convert(plain, _Object))
    except ValueError as error:
        cause = str(error).replace("$.spec.template", "$") if head.kind == "Pod" else error
        raise ValueError(f"{head.kind or 'workload'}: {cause}") from error


def _manifest(kind: str, wire: _Object) -> Manifest:
    maker = wire.spec.job_template.spec if wire.spec.job_template else wire.spec
    if maker.template is None or not maker.template.spec.containers:
        raise ValueError("its pod has no containers")
    _validate(maker.template.spec)
    names = _Names(
        name=wire.metadata.name or wire.metadata.generate_name.rstrip("-") or kind.lower(),
        namespace=wire.metadata.namespace or "default",
    )
    at_once = min(maker.parallelism, maker.completions or maker.parallelism)
    replicas = max(1, at_once if maker.replicas is None else maker.replicas)
    if replicas > _MOST_PODS:
        raise ValueError(f"{names.name} has more pods than fit in any cluster")
    made = template(maker.template, Shared())
    kept = _Maker(
        maker.template, replicas=replicas, volume_claim_templates=maker.volume_claim_templates
    )
    document = {"kind": kind, **msgspec.to_builtins(_Object(names, kept))}
    claims = tuple(each.metadata.name for each in maker.volume_claim_templates)
    return Manifest(names.namespace, names.name, made, replicas, kind, document, claims)


def _has_containers(value: Any) -> bool:
    """Whether real containers are anywhere inside, and not an admission policy's patterns."""
    if isinstance(value, dict):
        listed = value.get("containers")
        containers = listed if isinstance(listed, list) else []
        images = [each.get("image") for each in containers if isinstance(each, dict)]
        is_real = any(isinstance(each, str) and "*" not in each for each in images)
        return is_real or _has_containers(list(value.values()))
    return isinstance(value, list) and any(map(_has_containers, value))


def _validate(spec: Spec) -> None:
    for container in spec.init_containers + spec.containers:
        for resource in container.resources.requests | container.resources.limits:
            if fault := _fault(resource, container.resources):
                raise ValueError(
                    f"the API server would reject container {container.name}: {resource} {fault}"
                )


def _fault(resource: str, resources: Requirements) -> str:
    asked, limit = resources.requests.get(resource), resources.limits.get(resource)
    extended = "/" in resource and "kubernetes.io/" not in resource
    exact = extended or resource.startswith("hugepages-")
    if "/" not in resource and not exact and resource not in ("cpu", "memory", "ephemeral-storage"):
        return "is not a standard resource, so it needs a domain, as in nvidia.com/gpu"
    for amount in (asked, limit):
        if extended and amount is not None and parse_millis(amount) % 1000:
            return f"is {amount}, and must be a whole number"
    if asked is None:
        return ""
    if limit is None:
        return "has a request but no limit, and needs both equal" if exact else ""
    if exact and parse_millis(asked) != parse_millis(limit):
        return f"has the request {asked} and the limit {limit}, which must be equal"
    if parse_millis(asked) > parse_millis(limit):
        return f"has the request {asked}, which is above its limit of {limit}"
    return ""
