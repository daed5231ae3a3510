"""The pods that manifests would create, as demand."""

from collections.abc import Sequence

from msgspec.structs import replace

from rebalance.controllers.admission import admit
from rebalance.demand.waiters import Demand, Waiter, over_quota
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Owner, Pod, Simulated
from rebalance.model.values.selectors import NodeTerm, Requirement
from rebalance.placement.placement import Placement
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.kueue_topology import narrowed
from rebalance.snapshot.manifests import Manifest


def new_pods(placement: Placement, manifest: Manifest) -> list[Pod] | Blocker:
    template = manifest.template
    if template.node:  # the scheduler is bypassed, but that node's kubelet still needs the room
        named = NodeTerm(fields=(Requirement("metadata.name", "In", (template.node,)),))
        template = replace(template, spec=replace(template.spec, required_nodes=(named,)))
    owner = Owner("Job", f"{manifest.name}/")  # no real name has a slash
    pod = admit(placement.snapshot, manifest.namespace, manifest.name, template, owner)
    if isinstance(pod, Blocker):
        return pod
    pod, pods = replace(pod, simulated=Simulated("manifest", manifest.key)), []
    for ordinal in range(manifest.replicas):
        claims = tuple(n for n in _claims(manifest, ordinal) if _exists(placement, manifest, n))
        spec = replace(pod.spec, claims=pod.spec.claims + claims) if claims else pod.spec
        name = f"{manifest.name}/{manifest.kind.lower()}-{ordinal}"
        pods.append(replace(pod, name=name, spec=spec))
    return over_quota(placement, manifest.key, pods) or pods


def new_waiter(scheduler: Scheduler, subject: str, manifests: Sequence[Manifest]) -> Waiter:
    """One waiter for all the manifests, since they are served together or not at all."""
    placement, pods = scheduler.placement, list[Pod]()
    blocked = None
    for manifest in manifests:
        made = new_pods(placement, manifest)
        if isinstance(made, Blocker):
            blocked = blocked or made
        else:
            kinds = {pod.spec: pod for pod in made}.values()
            blocked = blocked or next(filter(None, map(scheduler.unmodelled, kinds)), None)
            blocked, pods = blocked or _new_claim(placement, manifest), pods + made
    if taken := placement.snapshot.reserved(subject=subject):
        others = NodeTerm(fields=tuple(Requirement("metadata.name", "NotIn", (n,)) for n in taken))
        pods = [replace(pod, spec=narrowed(pod.spec, others)) for pod in pods]
    priority = min((pod.spec.priority for pod in pods), default=0)
    now, names = placement.snapshot.taken_at, frozenset([subject])
    demand = Demand(subject, tuple(pods), priority, now, exists=False, names=names)
    return Waiter(demand, blocked and blocked.replace(subject=subject))


def _claims(manifest: Manifest, ordinal: int) -> list[str]:
    return [f"{each}-{manifest.name}-{ordinal}" for each in manifest.claim_templates]


def _exists(placement: Placement, manifest: Manifest, claim: str) -> bool:
    return f"{manifest.namespace}/{claim}" in placement.snapshot.claims


def _new_claim(placement: Placement, manifest: Manifest) -> Blocker | None:
    for ordinal in range(manifest.replicas):
        for claim in _claims(manifest, ordinal):
            if not _exists(placement, manifest, claim):
                message = f"its claim {claim} is not bound to a volume yet"
                return blocker(Code.VOLUME_UNPREDICTABLE, manifest.key, message)
    return None
