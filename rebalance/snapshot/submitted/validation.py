"""Refuses the pods that the API server would refuse, and more than any cluster could run."""

from collections.abc import Iterable
from math import prod

from rebalance.model.values.quantities import parse_millis
from rebalance.snapshot.annotations import only_read
from rebalance.snapshot.submitted.pod_sets import PodSet
from rebalance.snapshot.wire.base import Shared
from rebalance.snapshot.wire.specs import Requirements, Spec, template

MOST_PODS = 150_000


def validated(pod_sets: Iterable[PodSet]) -> tuple[PodSet, ...]:
    """Those that have pods, trimmed to what is read. Raises ValueError."""
    found = tuple(each for each in pod_sets if each.count)
    if not found:
        raise ValueError("it asks for no pods; is a field misspelt, or in the wrong place?")
    if (count := sum(each.count for each in found)) > MOST_PODS:
        raise ValueError(f"its {count:,} pods are more than fit in any cluster")
    for each in found:
        try:
            _validate(each.template.spec)
            template(each.template, Shared())
        except ValueError as error:
            raise ValueError(f"{each.name}: {error}" if each.name else error) from error
        if each.claim_templates and prod(b - a for a, b in each.ordinals) != each.count:
            raise ValueError("its ordinals do not match its count of pods")
        for claim in each.claim_templates + each.shared_claims:
            claim.metadata.annotations = only_read(claim.metadata.annotations)
    return found


def _validate(spec: Spec) -> None:
    if not spec.containers:
        raise ValueError("its pod has no containers")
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
