"""Whether a namespace's ResourceQuotas admit one more pod, in the placement as it is."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache

from rebalance.controllers.limit_ranges import pod_amounts
from rebalance.model.admission import Quota
from rebalance.model.base import CPU, MEMORY
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod, PodSpec
from rebalance.model.requests import quality_of_service
from rebalance.model.values.quantities import format_amount
from rebalance.model.values.selectors import Requirement
from rebalance.placement.placement import Placement

_LIMITED = (CPU, MEMORY, "ephemeral-storage")  # the resources that have a limits.* quota


def quota_refusal(
    placement: Placement, pod: Pod, victim: Pod | None, overlaps: bool
) -> Blocker | None:
    """Why a quota refuses the pod. The placement may have the pod and its victim, or not."""
    subject = (victim or pod).key
    for quota in _quotas_over(placement, pod):
        if unstated := _unstated(quota, pod.spec):
            message = f"ResourceQuota {quota.name} refuses a new pod that sets no {unstated}"
            return blocker(Code.NOT_ADMITTED, subject, message, f"set {unstated} in the template")
        of_victim = _charges(victim.spec) if victim and _covers(quota, victim.spec) else {}
        keys = {pod.key, subject}
        present = [each.spec for key in keys if (each := placement.pod(key))]
        for name, charge, room in _room(placement, quota, pod.spec):
            left = room + sum(_charges(s).get(name, 0) for s in present if _covers(quota, s))
            short = charge - left + (of_victim.get(name, 0) if overlaps else 0)
            if short > 0:
                when = "" if charge > left else " until the victim is gone"
                message = f"ResourceQuota {quota.name} is short of {name} for a new pod{when}"
                resource = name.removeprefix("requests.").removeprefix("limits.")
                amount = format_amount(resource, short)
                remedy = f"raise {name} in ResourceQuota {quota.name} by {amount}"
                return blocker(Code.QUOTA_EXCEEDED, subject, message, remedy)
    return None


def is_full(quota: Quota, spec: PodSpec) -> bool:
    """Whether its status, by which the API server goes, leaves no room for one more such pod."""
    charges = _charges(spec) if _covers(quota, spec) else {}
    return any(
        quota.used.get(n, 0) + charges[n] > hard for n, hard in quota.hard.items() if n in charges
    )


class _QuotaUsage:
    """The pods of each namespace that has a quota, by spec: at the snapshot, and the change."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self.at_snapshot: defaultdict[str, Counter[PodSpec]] = defaultdict(Counter)
        self._change: defaultdict[str, Counter[PodSpec]] = defaultdict(Counter)
        quotas, index = placement.snapshot.quotas, placement.index
        for pod in placement.snapshot.pods:
            is_placed = pod.node in index and not pod.finished
            if pod.namespace in quotas and (pod.waiting or is_placed):
                self.at_snapshot[pod.namespace][pod.spec] += 1
                self._note(pod, 0, -1)
        placement.watch(self._note)

    def _note(self, pod: Pod, _position: int, sign: int) -> None:
        if pod.namespace in self._placement.snapshot.quotas:
            change = self._change[pod.namespace]
            if count := change.pop(pod.spec, 0) + sign:
                change[pod.spec] = count

    def change(self, namespace: str) -> Counter[PodSpec]:
        change = self._change[namespace].copy()
        change.update(pod.spec for pod in self._placement.waiting() if pod.namespace == namespace)
        return change


def _quotas_over(placement: Placement, pod: Pod) -> list[Quota]:
    return [q for q in placement.snapshot.quotas.get(pod.namespace, ()) if _covers(q, pod.spec)]


def _room(placement: Placement, quota: Quota, spec: PodSpec) -> Iterator[tuple[str, int, int]]:
    """For each name under which the quota charges such a pod: the charge, and what is unused."""
    usage = placement.shared(_QuotaUsage)
    change = usage.change(quota.namespace)
    for name, hard in quota.hard.items():
        if charge := _charges(spec).get(name):
            used = quota.used.get(name)
            if used is None:
                used = _total(quota, name, usage.at_snapshot[quota.namespace])
            yield name, charge, hard - used - _total(quota, name, change)


def _total(quota: Quota, name: str, specs: Mapping[PodSpec, int]) -> int:
    return sum(_charges(s).get(name, 0) * n for s, n in specs.items() if n and _covers(quota, s))


@lru_cache(1 << 14)
def _charges(spec: PodSpec) -> Mapping[str, int]:
    asked, capped = pod_amounts(spec)
    charges = {"pods": 1, "count/pods": 1}
    for name in {*asked, *spec.overhead}:
        charges[f"requests.{name}"] = asked.get(name, 0) + spec.overhead.get(name, 0)
        if "/" not in name:
            charges[name] = charges[f"requests.{name}"]
    for name in _LIMITED:
        if name in capped:
            charges[f"limits.{name}"] = capped[name] + spec.overhead.get(name, 0)
    return charges


def _unstated(quota: Quota, spec: PodSpec) -> str:
    """The cpu or memory amount that the quota demands and a container omits; empty if none."""
    if spec.pod_requests or spec.pod_limits:
        return ""
    for name in quota.hard:
        side, _, resource = name.rpartition(".")
        if resource in (CPU, MEMORY) and side in ("", "requests", "limits"):
            for each in spec.containers + spec.init_containers:
                if resource not in (each.limits if side == "limits" else each.requests):
                    return f"{side or 'requests'}.{resource} for container {each.name}"
    return ""


def _covers(quota: Quota, spec: PodSpec) -> bool:
    return all(_in_scope(scope, spec) for scope in quota.scopes)


def _in_scope(scope: Requirement, spec: PodSpec) -> bool:
    match scope.key:
        case "Terminating" | "NotTerminating":
            return spec.has_deadline == (scope.key == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return (quality_of_service(spec) == "BestEffort") == (scope.key == "BestEffort")
        case "PriorityClass":
            return scope.accepts(spec.priority_class or None)
        case "CrossNamespacePodAffinity":
            terms = spec.affinity + spec.anti_affinity
            return any(term.namespaces or term.namespace_selector is not None for term in terms)
    return False  # a scope for another kind of object
