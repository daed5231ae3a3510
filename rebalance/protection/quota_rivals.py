"""Controllers that wait for a ResourceQuota, and would take a victim's share before it returns."""

from collections import defaultdict
from collections.abc import Sequence

from rebalance.controllers.admission import admit
from rebalance.controllers.quota import quota_refusal
from rebalance.demand.verdicts import creation_verdict
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.model.workloads import Workload
from rebalance.placement.placement import Placement


def rival_refusal(placement: Placement, victims: Sequence[Pod]) -> Blocker | None:
    """Why pods that stop together, and whose replacements come late, could lose their quota."""
    first = victims[0]
    if first.namespace not in placement.snapshot.quotas:
        return None
    owners = {(pod.owner.kind, pod.owner.name) for pod in victims if pod.owner}
    for workload, pod in placement.shared(_short_of_quota).get(first.namespace, ()):
        if (workload.kind, workload.name) in owners:
            continue
        with placement.trial():
            for victim in victims:
                placement.remove(victim)
            if quota_refusal(placement, pod, None, overlaps=False):
                continue
        rival = f"{workload.kind} {workload.key}"
        message = f"{rival} waits for a ResourceQuota, and could take its share before it is back"
        return blocker(Code.QUOTA_EXCEEDED, first.key, message)
    return None


def _short_of_quota(placement: Placement) -> dict[str, list[tuple[Workload, Pod]]]:
    """By namespace, each controller whose next pod a quota refuses, with that pod."""
    snapshot, found = placement.snapshot, defaultdict[str, list[tuple[Workload, Pod]]](list)
    for each in (w for w in snapshot.workloads.values() if w.namespace in snapshot.quotas):
        stalled = creation_verdict(placement, each)
        if stalled and each.template and stalled.verdict.code == Code.QUOTA_EXCEEDED:
            pod = admit(snapshot, each.namespace, f"{each.name}/", each.template)
            found[each.namespace] += [(each, pod)] if isinstance(pod, Pod) else []
    return found
