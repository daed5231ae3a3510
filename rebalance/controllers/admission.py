"""The pod that the API server would store today for a template, or why it would refuse it."""

from collections.abc import Callable

from frozendict import frozendict
from msgspec.structs import replace

from rebalance.controllers import limit_ranges
from rebalance.model.admission import BUILT_IN_PRIORITIES
from rebalance.model.base import Labels
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.device_claims import with_device_amounts
from rebalance.model.pods import Container, Owner, Pod, PodSpec, PodTerm, SpreadConstraint, Template
from rebalance.model.requests import with_default_requests
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.selectors import Requirement, Selector


class _Refused(Exception):
    """The API server would refuse the pod. The arguments are the reason and the remedy."""


def admit(
    snapshot: Snapshot, namespace: str, name: str, template: Template, owner: Owner | None = None
) -> Pod | Blocker:
    """The pod or its refusal, leaving out webhooks, Pod Security and `quota_refusal`'s part."""
    try:
        if (found := snapshot.namespaces.get(namespace)) and found.terminating:
            raise _Refused(f"namespace {namespace} is being deleted", "use another namespace")
        spec = with_default_resources(snapshot, namespace, template.spec)
        spec = _with_runtime_class(snapshot, _with_priority(snapshot, spec))
        _check_resources(snapshot, namespace, spec)
    except _Refused as refused:
        why, remedy = refused.args
        message = f"the API server would refuse a new pod: {why}"
        return blocker(Code.NOT_ADMITTED, f"{namespace}/{name}", message, remedy)
    pod = Pod(
        namespace,
        name,
        with_label_keys(spec, template.labels),
        labels=template.labels,
        annotations=template.annotations,
        owner=owner,
        phase="Pending",
        ready=False,
        created=snapshot.taken_at,
    )
    return with_device_amounts(snapshot, pod)


def each_container(spec: PodSpec, change: Callable[[Container], Container]) -> PodSpec:
    return replace(
        spec,
        containers=tuple(map(change, spec.containers)),
        init_containers=tuple(map(change, spec.init_containers)),
    )


def with_default_resources(snapshot: Snapshot, namespace: str, spec: PodSpec) -> PodSpec:
    """A limit stands in for a missing request; then the LimitRanges fill what is still missing."""
    spec = with_default_requests(spec)
    limits = snapshot.limits.get(namespace, ())
    return each_container(spec, lambda each: limit_ranges.with_defaults(each, limits))


def with_label_keys(spec: PodSpec, labels: Labels) -> PodSpec:
    """The spec with matchLabelKeys and mismatchLabelKeys in its selectors. It is idempotent."""

    def merged(selector: Selector | None, keys: tuple[str, ...], operator: str) -> Selector | None:
        more = [Requirement(key, operator, (labels[key],)) for key in keys if key in labels]
        return selector.narrowed(*more) if selector is not None and more else selector

    def term(each: PodTerm) -> PodTerm:
        selector = merged(each.selector, each.match_label_keys, "In")
        return replace(each, selector=merged(selector, each.mismatch_label_keys, "NotIn"))

    def constraint(each: SpreadConstraint) -> SpreadConstraint:
        return replace(each, selector=merged(each.selector, each.match_label_keys, "In"))

    return replace(
        spec,
        affinity=tuple(map(term, spec.affinity)),
        anti_affinity=tuple(map(term, spec.anti_affinity)),
        spread=tuple(map(constraint, spec.spread)),
    )


def priority_of(snapshot: Snapshot, priority_class: str) -> int | None:
    found = snapshot.priority_classes.get(priority_class)
    return found.value if found else BUILT_IN_PRIORITIES.get(priority_class)


def _with_priority(snapshot: Snapshot, spec: PodSpec) -> PodSpec:
    classes = snapshot.priority_classes
    defaults = [each for each in classes.values() if each.global_default]
    default = min(defaults, key=lambda each: each.value).name if defaults else ""
    name = spec.priority_class or default
    value = priority_of(snapshot, name)
    if value is None:
        # Every cluster has the built-in classes, so a snapshot without any has left them out.
        if name and classes:
            raise _Refused(f"PriorityClass {name} does not exist", "create the PriorityClass")
        return spec
    may_preempt = classes[name].may_preempt if name in classes else True
    return replace(spec, priority=value, priority_class=name, may_preempt=may_preempt)


def _with_runtime_class(snapshot: Snapshot, spec: PodSpec) -> PodSpec:
    name = spec.runtime_class
    found = snapshot.runtime_classes.get(name)
    if found is None:
        if name and "RuntimeClass" not in snapshot.missing_kinds:
            raise _Refused(f"RuntimeClass {name} does not exist", "create the RuntimeClass")
        return spec
    for key, value in found.node_selector.items():
        if spec.node_selector.get(key, value) != value:
            why = f"its nodeSelector and RuntimeClass {name} disagree on {key}"
            raise _Refused(why, "change one of the two selectors")
    return replace(
        spec,
        overhead=found.overhead,
        node_selector=frozendict({**spec.node_selector, **found.node_selector}),
        tolerations=tuple(dict.fromkeys(spec.tolerations + found.tolerations)),
    )


def _check_resources(snapshot: Snapshot, namespace: str, spec: PodSpec) -> None:
    for each in spec.containers + spec.init_containers:
        for name, limit in each.limits.items():
            if each.requests.get(name, 0) > limit:
                why = f"container {each.name} requests more {name} than its limit"
                raise _Refused(why, "give it a higher limit, or raise the LimitRange's default")
    for rule, why in limit_ranges.violations(spec, snapshot.limits.get(namespace, ())):
        remedy = f"change the pod's resources, or LimitRange {rule.name}"
        raise _Refused(f"under LimitRange {rule.name}, {why}", remedy)
