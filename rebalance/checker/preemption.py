"""Whether a gang's restart could make the scheduler preempt a pod that the plan leaves alone."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from rebalance.model.pods import Pod
from rebalance.placement.placement import Placement
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import equivalence_key


def could_preempt(scheduler: Scheduler, pod: Pod, members: Collection[str]) -> bool:
    """Whether the pod would fit in the place of lower ones, should it find no node."""
    placement = scheduler.placement
    nodes = scheduler.open_to(pod).nonzero()[0].tolist()
    lower = [each for node in nodes for each in _lower(placement, pod, node, members)]
    if not lower:
        return False
    with placement.trial():
        for each in lower:
            placement.remove(each)
        return bool(scheduler.feasible(pod)[placement.mask(each.node for each in lower)].any())


def preemptor(scheduler: Scheduler, members: Sequence[Pod]) -> tuple[Pod, str] | None:
    """A waiting pod and a node where it could preempt, once some of the members have left."""
    placement, keys = scheduler.placement, {each.key for each in members}
    by_node = defaultdict[str, list[Pod]](list)
    for each in members:
        by_node[each.node].append(each)
    for pod in {equivalence_key(each): each for each in placement.waiting()}.values():
        for name, there in by_node.items():
            lower = _lower(placement, pod, placement.index[name], keys)
            if lower and _preempts_on_the_way(scheduler, pod, there, lower):
                return pod, name
    return None


def _preempts_on_the_way(
    scheduler: Scheduler, pod: Pod, members: Sequence[Pod], lower: Sequence[Pod]
) -> bool:
    """One that could preempt there already is held by something else, which no move changes."""
    placement, node = scheduler.placement, scheduler.placement.index[members[0].node]

    def fits_without(gone: Sequence[Pod]) -> bool:
        with placement.trial():
            for each in gone:
                placement.remove(each)
            return bool(scheduler.feasible(pod)[node])

    return not fits_without(lower) and any(
        fits_without([*members[:count], *lower]) and not fits_without(members[:count])
        for count in range(1, len(members) + 1)
    )


def _lower(placement: Placement, pod: Pod, node: int, members: Collection[str]) -> list[Pod]:
    residents = placement.pods_on(node) if pod.spec.may_preempt else ()
    return [
        each
        for each in residents
        if each.spec.priority < pod.spec.priority and not (each.terminating or each.key in members)
    ]
