"""What a namespace's LimitRanges add to a new pod, and which pods they refuse."""

import re
from collections.abc import Iterator, Mapping, Sequence

from frozendict import frozendict
from msgspec.structs import replace

from rebalance.model.admission import Limit
from rebalance.model.base import Resources
from rebalance.model.pods import Container, PodSpec
from rebalance.model.requests import aggregate
from rebalance.model.values.quantities import format_amount

DEFAULTED = "kubernetes.io/limit-ranger"
"""The annotation in which the API server lists what it filled in."""

_ENTRY = re.compile(r"([^:;]+) (request|limit) for (?:init )?container ([^\s;]+)")


def with_defaults(container: Container, limits: Sequence[Limit]) -> Container:
    asked, capped = container.requests, container.limits
    for limit in limits:
        if limit.type == "Container":
            capped = frozendict({**limit.default_limits, **capped})
            asked = frozendict({**limit.default_requests, **asked})
    return replace(container, requests=asked, limits=capped)


def without_defaults(container: Container, annotation: str) -> Container:
    """The container as it was before the LimitRanges of the day filled it in."""
    filled = {
        (name.strip(), side)
        for names, side, owner in _ENTRY.findall(annotation)
        if owner == container.name
        for name in names.split(",")
    }

    def rest(amounts: Resources, side: str) -> Resources:
        return frozendict({name: n for name, n in amounts.items() if (name, side) not in filled})

    return replace(
        container,
        requests=rest(container.requests, "request"),
        limits=rest(container.limits, "limit"),
    )


def pod_amounts(spec: PodSpec) -> tuple[dict[str, int], dict[str, int]]:
    """The whole pod's requests and limits, without its overhead."""
    return (
        {**aggregate(spec, lambda each: each.requests), **spec.pod_requests},
        {**aggregate(spec, lambda each: each.limits), **spec.pod_limits},
    )


def violations(spec: PodSpec, limits: Sequence[Limit]) -> Iterator[tuple[Limit, str]]:
    for limit in limits:
        if limit.type == "Pod":
            yield from ((limit, f"the pod {why}") for why in _breaches(limit, *pod_amounts(spec)))
        elif limit.type == "Container":
            for each in spec.containers + spec.init_containers:
                for why in _breaches(limit, each.requests, each.limits):
                    yield limit, f"container {each.name} {why}"


def _breaches(limit: Limit, asked: Mapping[str, int], capped: Mapping[str, int]) -> Iterator[str]:
    for name, least in limit.minimum.items():
        if name not in asked or min(asked[name], capped.get(name, least)) < least:
            yield f"must request at least {format_amount(name, least)} {name}"
    for name, most in limit.maximum.items():
        if name not in capped or max(capped[name], asked.get(name, 0)) > most:
            yield f"must have a limit of at most {format_amount(name, most)} {name}"
    for name, millis in limit.max_ratio_millis.items():
        if not 0 < capped.get(name, 0) * 1000 <= asked.get(name, 0) * millis:
            yield f"must have a {name} limit of at most {millis / 1000:g} times its request"
