"""The kinds of resource.k8s.io."""

from frozendict import frozendict
from msgspec import field

from rebalance.model import devices as model
from rebalance.model.base import Resources
from rebalance.model.nodes import Taint, Toleration
from rebalance.model.values.quantities import parse_millis
from rebalance.snapshot.wire.base import Amounts, Int64, Object, Shared, Wire

Written = str | int | float
_BARRING = ("NoSchedule", "NoExecute")


class Value(Wire):
    integer: Int64 | None = field(default=None, name="int")
    boolean: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class Range(Wire):
    min: Written = 0
    max: Written | None = None
    step: Written = 0


class RequestPolicy(Wire):
    default: Written | None = None
    valid_values: tuple[Written, ...] = ()
    valid_range: Range = field(default_factory=Range)


class Amount(Wire):
    value: Written = 0
    request_policy: RequestPolicy = field(default_factory=RequestPolicy)


class Counters(Wire):
    name: str = ""
    counter_set: str = ""
    counters: dict[str, Amount] = {}


class DeviceTaint(Wire):
    """A device's taint, or a request's toleration of one."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


class WireDevice(Wire):
    name: str
    node_name: str = ""
    attributes: dict[str, Value] = {}
    capacity: dict[str, Amount] = {}
    consumes_counters: tuple[Counters, ...] = ()
    taints: tuple[DeviceTaint, ...] = ()
    allow_multiple_allocations: bool = False
    binding_conditions: tuple[str, ...] = ()


class SlicePool(Wire):
    name: str = ""
    generation: Int64 = 0
    resource_slice_count: Int64 = 1


class SliceSpec(Wire):
    driver: str = ""
    node_name: str = ""
    pool: SlicePool = field(default_factory=SlicePool)
    devices: tuple[WireDevice, ...] = ()
    shared_counters: tuple[Counters, ...] = ()


class WireSlice(Object):
    spec: SliceSpec = field(default_factory=SliceSpec)


class Cel(Wire):
    expression: str = ""


class DeviceSelector(Wire):
    cel: Cel = field(default_factory=Cel)


class ClassSpec(Wire):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str = ""


class WireClass(Object):
    spec: ClassSpec = field(default_factory=ClassSpec)


class CapacityRequests(Wire):
    requests: Amounts = {}


class Choice(Wire):
    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = ""
    count: Int64 = 1
    admin_access: bool = False
    tolerations: tuple[DeviceTaint, ...] = ()
    capacity: CapacityRequests = field(default_factory=CapacityRequests)


class WireRequest(Wire):
    name: str = ""
    exactly: Choice | None = None
    first_available: tuple[Choice, ...] = ()


class WireConstraint(Wire):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class AllocationResult(Wire):
    """One allocated device, or the devices that a taint rule selects."""

    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False
    consumed_capacity: Amounts | None = None


class Devices(Wire):
    requests: tuple[WireRequest, ...] = ()
    constraints: tuple[WireConstraint, ...] = ()
    results: tuple[AllocationResult, ...] = ()


class HasDevices(Wire):
    devices: Devices = field(default_factory=Devices)


class Consumer(Wire):
    uid: str = ""


class ResourceClaimStatus(Wire):
    allocation: HasDevices | None = None
    reserved_for: tuple[Consumer, ...] = ()


class WireResourceClaim(Object):
    spec: HasDevices = field(default_factory=HasDevices)
    status: ResourceClaimStatus = field(default_factory=ResourceClaimStatus)


class TemplateSpec(Wire):
    spec: HasDevices = field(default_factory=HasDevices)


class WireClaimTemplate(Object):
    spec: TemplateSpec = field(default_factory=TemplateSpec)


class RuleSpec(Wire):
    device_selector: AllocationResult | None = None
    taint: DeviceTaint = field(default_factory=DeviceTaint)


class WireTaintRule(Object):
    spec: RuleSpec = field(default_factory=RuleSpec)


def resource_slice(wire: WireSlice, _: Shared) -> model.ResourceSlice:
    spec, pool = wire.spec, wire.spec.pool
    devices = tuple(_device(each, spec) for each in spec.devices)
    return model.ResourceSlice(
        spec.driver, pool.name, pool.generation, pool.resource_slice_count, spec.node_name,
        devices, _counters(spec.shared_counters),
    )  # fmt: skip


def _device(wire: WireDevice, spec: SliceSpec) -> model.Device:
    attributes = {
        model.qualified(name, spec.driver): (kind, value)
        for name, v in wire.attributes.items()
        for kind, value in {
            "int": v.integer,
            "bool": v.boolean,
            "string": v.string,
            "version": v.version,
        }.items()
        if value is not None
    }
    capacities = {
        model.qualified(name, spec.driver): _capacity(v) for name, v in wire.capacity.items()
    }
    return model.Device(
        id=(spec.driver, spec.pool.name, wire.name),
        node=spec.node_name or wire.node_name,
        attributes=frozendict(attributes),
        capacities=frozendict(capacities),
        counters=_counters(wire.consumes_counters),
        taints=tuple(Taint(t.key, t.effect, t.value) for t in wire.taints if t.effect in _BARRING),
        shared=wire.allow_multiple_allocations,
        waits_to_bind=bool(wire.binding_conditions),
    )


def _capacity(wire: Amount) -> model.DeviceCapacity:
    policy, allowed = wire.request_policy, wire.request_policy.valid_range
    return model.DeviceCapacity(
        value=parse_millis(wire.value),
        default=None if policy.default is None else parse_millis(policy.default),
        valid=tuple(sorted(map(parse_millis, policy.valid_values))),
        least=parse_millis(allowed.min),
        most=None if allowed.max is None else parse_millis(allowed.max),
        step=parse_millis(allowed.step),
    )


def _counters(sets: tuple[Counters, ...]) -> Resources:
    return frozendict(
        {
            f"{each.name or each.counter_set}/{name}": parse_millis(amount.value)
            for each in sets
            for name, amount in each.counters.items()
        }
    )


def _millis(amounts: Amounts) -> Resources:
    return frozendict({name: parse_millis(amount) for name, amount in amounts.items()})


def device_class(wire: WireClass, _: Shared) -> model.DeviceClass:
    selectors = tuple(each.cel.expression for each in wire.spec.selectors)
    return model.DeviceClass(wire.metadata.name, selectors, wire.spec.extended_resource_name)


def taint_rule(wire: WireTaintRule, _: Shared) -> model.DeviceTaintRule | None:
    chosen, taint = wire.spec.device_selector, wire.spec.taint
    if chosen is None or taint.effect not in _BARRING:
        return None
    selects = chosen.driver, chosen.pool, chosen.device
    return model.DeviceTaintRule(selects, Taint(taint.key, taint.effect, taint.value))


def claim(wire: WireResourceClaim, shared: Shared) -> model.ResourceClaim:
    allocation, metadata = wire.status.allocation, wire.metadata
    devices = None if allocation is None else _allocated(allocation.devices.results)
    spec, consumers = shared.one(_spec(wire.spec.devices)), len(wire.status.reserved_for)
    return model.ResourceClaim(metadata.namespace, metadata.name, spec, devices, consumers)


def _allocated(results: tuple[AllocationResult, ...]) -> tuple[model.Allocated, ...]:
    return tuple(
        model.Allocated(
            (each.driver, each.pool, each.device),
            each.request,
            None if each.consumed_capacity is None else _millis(each.consumed_capacity),
        )
        for each in results
        if not each.admin_access
    )


def claim_template(wire: WireClaimTemplate, shared: Shared) -> model.ResourceClaim | None:
    metadata, spec = wire.metadata, shared.one(_spec(wire.spec.spec.devices))
    is_usable = metadata.deletion_timestamp is None
    return model.ResourceClaim(metadata.namespace, metadata.name, spec) if is_usable else None


def _spec(wire: Devices) -> model.ClaimSpec:
    requests = (
        tuple(_request(f"{each.name}/{choice.name}", choice) for choice in each.first_available)
        or (_request(each.name, each.exactly or Choice()),)
        for each in wire.requests
    )
    constraints = (
        model.DeviceConstraint(
            each.match_attribute or each.distinct_attribute, each.requests, not each.match_attribute
        )
        for each in wire.constraints
    )
    return model.ClaimSpec(tuple(requests), tuple(constraints))


def _request(name: str, wire: Choice) -> model.DeviceRequest:
    return model.DeviceRequest(
        name=name,
        device_class=wire.device_class_name,
        count=None if wire.allocation_mode == "All" else max(wire.count, 1),
        selectors=tuple(each.cel.expression for each in wire.selectors),
        admin=wire.admin_access,
        tolerations=tuple(
            Toleration(t.key, t.operator, t.value, t.effect) for t in wire.tolerations
        ),
        capacity=_millis(wire.capacity.requests),
    )
