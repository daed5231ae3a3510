"""What a replacement keeps of its victim: whatever admission added, as it will add it again.

A pod does not record who wrote each field. Where it has all that its template asks and more,
the rest is taken as injected; where it does not, the template has changed and has the last word.
"""

from collections.abc import Iterable
from typing import TypeVar

from frozendict import frozendict
from msgspec.structs import replace

from rebalance.controllers.admission import each_container, with_default_resources, with_label_keys
from rebalance.controllers.limit_ranges import DEFAULTED, without_defaults
from rebalance.model.base import Resources
from rebalance.model.pods import Container, Pod, PodSpec, Template
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.selectors import NodeTerm

_Item = TypeVar("_Item")


def inherit(snapshot: Snapshot, victim: Pod, template: Template, *, upgraded: bool) -> PodSpec:
    """The template's spec with what was injected into the victim, ready for `admit`."""
    new = with_default_resources(snapshot, victim.namespace, template.spec)
    new = with_label_keys(new, victim.labels)
    old = with_label_keys(_as_submitted(snapshot, victim), victim.labels)
    written = template.spec  # its selectors are not yet tied to the victim's revision
    keeps_selector = new.node_selector.items() <= old.node_selector.items()
    keeps_terms = _only_narrowed(new.required_nodes, old.required_nodes)
    spec = replace(
        new,
        containers=_containers(new.containers, old.containers, upgraded),
        init_containers=_containers(new.init_containers, old.init_containers, upgraded),
        pod_requests=_larger(new.pod_requests, old.pod_requests),
        pod_limits=_larger(new.pod_limits, old.pod_limits),
        tolerations=_union(old.tolerations, new.tolerations),
        claims=_union(old.claims, new.claims),
        read_only_claims=_union(old.read_only_claims, new.read_only_claims),
        ephemeral_volumes=_union(old.ephemeral_volumes, new.ephemeral_volumes),
        inline_drivers=_union(old.inline_drivers, new.inline_drivers),
        local_volumes=_union(old.local_volumes, new.local_volumes),
        inline_disks=_union(old.inline_disks, new.inline_disks),
        image_volumes=_union(old.image_volumes, new.image_volumes),
        device_claims=_union(old.device_claims, new.device_claims),
        scheduling_group=new.scheduling_group or old.scheduling_group,
        affinity=written.affinity,
        anti_affinity=written.anti_affinity,
        spread=written.spread,
    )
    if not upgraded:
        spec = replace(
            spec,
            node_selector=old.node_selector if keeps_selector else new.node_selector,
            required_nodes=old.required_nodes if keeps_terms else new.required_nodes,
            preferred_nodes=_extended(new.preferred_nodes, old.preferred_nodes),
            affinity=_extended(new.affinity, old.affinity),
            anti_affinity=_extended(new.anti_affinity, old.anti_affinity),
            spread=_extended(new.spread, old.spread),
        )
    return _with_classes(snapshot, spec, old)


def _as_submitted(snapshot: Snapshot, victim: Pod) -> PodSpec:
    """The victim's spec without the LimitRange defaults of its day, since today's may differ."""
    if "LimitRange" in snapshot.missing_kinds:
        return victim.spec
    annotation = victim.annotations.get(DEFAULTED, "")
    return each_container(victim.spec, lambda each: without_defaults(each, annotation))


def _with_classes(snapshot: Snapshot, new: PodSpec, old: PodSpec) -> PodSpec:
    if new.scheduler_name == PodSpec().scheduler_name:
        new = replace(new, scheduler_name=old.scheduler_name)
    if new.runtime_class in ("", old.runtime_class):
        new = replace(new, runtime_class=old.runtime_class, overhead=old.overhead)
    classes = snapshot.priority_classes
    # A class that only the victim names was the default of its day, or else is a webhook's.
    injected = not new.priority_class and (
        not classes
        or (old.priority_class in classes and not any(c.global_default for c in classes.values()))
    )
    if injected or new.priority_class == old.priority_class:
        return replace(
            new,
            priority_class=old.priority_class,
            priority=old.priority,
            may_preempt=old.may_preempt,
        )
    return new


def _containers(
    new: tuple[Container, ...], old: tuple[Container, ...], upgraded: bool
) -> tuple[Container, ...]:
    merged = {each.name: each for each in old}
    for each in new:
        before = merged.get(each.name)
        merged[each.name] = _container(each, before, upgraded) if before else each
    return tuple(merged.values())


def _container(new: Container, old: Container, upgraded: bool) -> Container:
    """The larger amounts: an autoscaler's would come back, a resize's would not, and both fit."""
    asked, capped = _larger(new.requests, old.requests), _larger(new.limits, old.limits)
    if old.requests != new.requests:
        raised = {name: n for name, n in old.requests.items() if n > new.requests.get(name, 0)}
        capped = _larger(capped, frozendict({k: n for k, n in raised.items() if k in capped}))
    return replace(
        new,
        image=new.image if upgraded else old.image,
        never_pulls=new.never_pulls or old.never_pulls,
        requests=asked,
        limits=capped,
        host_ports=_union(old.host_ports, new.host_ports),
    )


def _larger(new: Resources, old: Resources) -> Resources:
    return frozendict({name: max(new.get(name, 0), old.get(name, 0)) for name in (*old, *new)})


def _union(first: Iterable[_Item], second: Iterable[_Item]) -> tuple[_Item, ...]:
    return tuple(dict.fromkeys((*first, *second)))


def _extended(new: tuple[_Item, ...], old: tuple[_Item, ...]) -> tuple[_Item, ...]:
    return old if {*new} <= {*old} else new


def _only_narrowed(new: tuple[NodeTerm, ...] | None, old: tuple[NodeTerm, ...] | None) -> bool:
    """Whether each of the victim's terms is one of the template's, with requirements added."""
    if new is None or old is None:
        return new is None
    return all(
        any({*n.expressions} <= {*o.expressions} and {*n.fields} <= {*o.fields} for n in new)
        for o in old
    )
