"""Namespaces, quotas, LimitRanges, and priority and runtime classes."""

from frozendict import frozendict
from msgspec import field

from rebalance.model.admission import Limit, Namespace, PriorityClass, Quota, RuntimeClass
from rebalance.model.base import NAMESPACE_NAME, Frozen
from rebalance.model.values.quantities import parse_millis
from rebalance.model.values.selectors import Requirement
from rebalance.snapshot.wire.base import Amounts, Int32, Object, Shared, Wire
from rebalance.snapshot.wire.selectors import WireToleration, tolerations


class Scope(Wire):
    scope_name: str
    operator: str
    values: tuple[str, ...] = ()


class ScopeSelector(Wire):
    match_expressions: tuple[Scope, ...] = ()


class QuotaSpec(Wire):
    hard: Amounts = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = field(default_factory=ScopeSelector)


class QuotaStatus(Wire):
    hard: Amounts = {}
    used: Amounts = {}


class WireQuota(Object):
    spec: QuotaSpec = field(default_factory=QuotaSpec)
    status: QuotaStatus = field(default_factory=QuotaStatus)


class LimitItem(Wire):
    type: str
    min: Amounts = {}
    max: Amounts = {}
    default: Amounts = {}
    default_request: Amounts = {}
    max_limit_request_ratio: Amounts = {}


class LimitSpec(Wire):
    limits: tuple[LimitItem, ...] = ()


class WireLimitRange(Object):
    spec: LimitSpec = field(default_factory=LimitSpec)


class LimitRange(Frozen, frozen=True):
    namespace: str
    limits: tuple[Limit, ...]


class WirePriorityClass(Object):
    value: Int32 = 0
    global_default: bool = False
    preemption_policy: str = ""


class Overhead(Wire):
    pod_fixed: Amounts = {}


class Scheduling(Wire):
    node_selector: dict[str, str] = {}
    tolerations: tuple[WireToleration, ...] = ()


class WireRuntimeClass(Object):
    overhead: Overhead = field(default_factory=Overhead)
    scheduling: Scheduling = field(default_factory=Scheduling)


def namespace(wire: Object, shared: Shared) -> Namespace:
    metadata = wire.metadata
    if metadata.name == "kube-system":
        shared.cluster_id = metadata.uid
    return Namespace(
        name=metadata.name,
        labels=shared.labels(metadata.labels | {NAMESPACE_NAME: metadata.name}),
        annotations=shared.labels(metadata.annotations),
        terminating=metadata.deletion_timestamp is not None,
    )


def quota(wire: WireQuota, shared: Shared) -> Quota:
    spec = wire.spec
    scopes = [Requirement(name, "Exists") for name in spec.scopes]
    scopes += [
        Requirement(each.scope_name, each.operator, each.values)
        for each in spec.scope_selector.match_expressions
    ]
    # Admission enforces the status, which soon follows the spec: the lower one is safe for both.
    wanted, enforced = shared.resources(spec.hard), shared.resources(wire.status.hard)
    hard = {name: min(most, wanted.get(name, most)) for name, most in (wanted | enforced).items()}
    return Quota(
        namespace=wire.metadata.namespace,
        name=wire.metadata.name,
        hard=frozendict(hard),
        used=shared.resources(wire.status.used),
        scopes=tuple(scopes),
    )


def limit_range(wire: WireLimitRange, shared: Shared) -> LimitRange:
    limits = []
    for item in wire.spec.limits:
        default_limits, default_requests = item.default, item.default_request
        if item.type == "Container":  # as the API server defaults them
            default_limits = item.max | default_limits
            default_requests = item.min | default_limits | default_requests
        ratios = {name: parse_millis(each) for name, each in item.max_limit_request_ratio.items()}
        limits.append(
            Limit(
                namespace=wire.metadata.namespace,
                name=wire.metadata.name,
                type=item.type,
                minimum=shared.resources(item.min),
                maximum=shared.resources(item.max),
                default_limits=shared.resources(default_limits),
                default_requests=shared.resources(default_requests),
                max_ratio_millis=frozendict(ratios),
            )
        )
    return LimitRange(wire.metadata.namespace, tuple(limits))


def priority_class(wire: WirePriorityClass, _: Shared) -> PriorityClass:
    return PriorityClass(
        wire.metadata.name, wire.value, wire.global_default, wire.preemption_policy != "Never"
    )


def runtime_class(wire: WireRuntimeClass, shared: Shared) -> RuntimeClass:
    return RuntimeClass(
        name=wire.metadata.name,
        overhead=shared.resources(wire.overhead.pod_fixed),
        node_selector=shared.labels(wire.scheduling.node_selector),
        tolerations=tolerations(wire.scheduling.tolerations),
    )
