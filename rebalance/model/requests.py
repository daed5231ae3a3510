"""A pod's effective requests, as the scheduler adds them up."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache

from frozendict import frozendict
from msgspec.structs import replace

from rebalance.model.base import CPU, MEMORY, NO_RESOURCES, Resources
from rebalance.model.devices import CLASS_PREFIX
from rebalance.model.pods import POD_LEVEL, Container, Pod, PodSpec

# What NodeResourcesFit's score assumes for a container that asks for nothing.
_SCORING_DEFAULTS = {CPU: 100, MEMORY: 200 * 1024**2}
_CACHED_SPECS = 1 << 16


def requests(pod: Pod) -> Resources:
    """What the pod takes up on its node, or needs there. Amounts of zero are left out."""
    return _effective(pod.spec, pod.resized, ())


def scoring_requests(pod: Pod) -> Resources:
    """What NodeResourcesFit's score takes the incoming pod to ask for.

    A missing cpu or memory request gets a default, and pod-level requests are overlooked.
    """
    spec = replace(pod.spec, pod_requests=NO_RESOURCES) if pod.spec.pod_requests else pod.spec
    spec = replace(spec, device_amounts=NO_RESOURCES) if spec.device_amounts else spec
    return _effective(spec, (), (CPU, MEMORY))


def resident_scoring_requests(pod: Pod) -> Resources:
    """As `requests`, with the defaults that scoring gives to a pod already on the node.

    With pod-level requests, it gets a default only for a resource that nothing in it requests.
    """
    spec = pod.spec
    if not spec.pod_requests:
        return _effective(spec, pod.resized, (CPU, MEMORY))
    asked = aggregate(spec, _current_requests(pod.resized))
    named = {*asked, *spec.pod_requests, *spec.overhead}
    return _effective(spec, pod.resized, tuple(n for n in _SCORING_DEFAULTS if n not in named))


def early_resident_scoring_requests(pod: Pod) -> Resources:
    """As `resident_scoring_requests` up to 1.31, which did not add sidecars to the containers."""
    return _early_scoring(pod.spec) if pod.spec.init_containers else resident_scoring_requests(pod)


@lru_cache(_CACHED_SPECS)
def _early_scoring(spec: PodSpec) -> Resources:
    steady = aggregate(
        replace(spec, init_containers=()), lambda c: {**_SCORING_DEFAULTS, **c.requests}
    )
    stages, sidecars = [steady], Counter[str]()
    for container in spec.init_containers:
        during = sidecars if container.sidecar else sidecars.copy()
        during.update(container.requests)
        stages.append({**_SCORING_DEFAULTS, **during})
    peaks = {
        name: max(stage.get(name, 0) for stage in stages) + spec.overhead.get(name, 0)
        for name in _SCORING_DEFAULTS
    }
    return frozendict({**_effective(spec, (), ()), **peaks})


def aggregate(spec: PodSpec, amounts: Callable[[Container], Mapping[str, int]]) -> dict[str, int]:
    """The larger of the steady state and the peak while init containers run."""
    sidecars: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.init_containers:
        if container.sidecar:
            sidecars.update(amounts(container))
        else:
            during = sidecars.copy()
            during.update(amounts(container))
            peak |= during
    for container in spec.containers:
        sidecars.update(amounts(container))
    return {name: max(sidecars[name], peak[name]) for name in sorted({*sidecars, *peak})}


def with_default_requests(spec: PodSpec) -> PodSpec:
    """The spec with a limit in the place of each missing request, as the API server stores it."""

    def filled(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        if all(each.limits.keys() <= each.requests.keys() for each in containers):
            return containers
        return tuple(replace(each, requests=each.limits | each.requests) for each in containers)

    containers, inits = filled(spec.containers), filled(spec.init_containers)
    if containers is not spec.containers or inits is not spec.init_containers:
        spec = replace(spec, containers=containers, init_containers=inits)
    if not spec.pod_limits:
        return spec
    summed = aggregate(spec, lambda each: each.requests)
    known = {name: summed[name] for name in (CPU, MEMORY) if name in summed}
    return replace(spec, pod_requests=spec.pod_limits | known | spec.pod_requests)


def quality_of_service(spec: PodSpec) -> str:
    parts = [(each.requests, each.limits) for each in spec.containers + spec.init_containers]
    if spec.pod_requests or spec.pod_limits:
        parts = [(spec.pod_requests, spec.pod_limits)]
    pairs = [(asked.get(n, 0), limits.get(n, 0)) for asked, limits in parts for n in (CPU, MEMORY)]
    if not any(asked or limit for asked, limit in pairs):
        return "BestEffort"
    return "Guaranteed" if all(0 < limit == asked for asked, limit in pairs) else "Burstable"


def _current_requests(resized: tuple[Container, ...]) -> Callable[[Container], Resources]:
    now = {container.name: container.requests for container in resized}
    return lambda container: now.get(container.name, container.requests)


@lru_cache(_CACHED_SPECS)
def _effective(
    spec: PodSpec, resized: tuple[Container, ...], defaulted: tuple[str, ...]
) -> Resources:
    now = _current_requests(resized)
    defaults = {name: _SCORING_DEFAULTS[name] for name in defaulted}
    total = aggregate(spec, lambda each: {**defaults, **now(each)})
    pod_level = now(Container(POD_LEVEL, requests=spec.pod_requests))
    total |= {
        name: amount
        for name, amount in pod_level.items()
        if name in (CPU, MEMORY) or name.startswith("hugepages-")
    }
    for name in spec.class_requests:  # they are among the device amounts
        total.pop(CLASS_PREFIX + name, None)
    for name, amount in (*spec.overhead.items(), *spec.device_amounts.items()):
        total[name] = total.get(name, 0) + amount
    return frozendict({name: amount for name, amount in total.items() if amount})
