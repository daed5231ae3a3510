"""The pods that manifests would create, as demand."""

from collections.abc import Sequence

from msgspec.structs import replace

from rebalance.demand.waiters import Demand, Waiter, over_quota
from rebalance.model.blockers import Blocker
from rebalance.model.pods import Owner, Pod
from rebalance.model.selectors import NodeTerm, Requirement
from rebalance.scheduler.admission import admit
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.placement import Placement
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
    names = (f"{manifest.name}/{manifest.kind.lower()}-{n}" for n in range(manifest.replicas))
    pods = [replace(pod, name=name) for name in names]
    return over_quota(placement, manifest.key, pods) or pods


def new_waiter(scheduler: Scheduler, subject: str, manifests: Sequence[Manifest]) -> Waiter:
    """They are served together or not at all."""
    placement, pods = scheduler.placement, list[Pod]()
    held = None
    for manifest in manifests:
        made = new_pods(placement, manifest)
        if isinstance(made, Blocker):
            held = held or made
        else:
            held, pods = held or scheduler.unmodelled(made[0]), pods + made
    priority = min((pod.spec.priority for pod in pods), default=0)
    now, names = placement.snapshot.taken_at, frozenset([subject])
    demand = Demand(subject, tuple(pods), priority, now, exists=False, names=names)
    return Waiter(demand, held and replace(held, subject=subject))
