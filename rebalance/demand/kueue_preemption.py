"""The jobs for which Kueue may make room itself, by the rules of a PreemptionConfig.

Only the ClusterQueue's annotation is read. No object shows whether Kueue's feature gate is on.
"""

from collections.abc import Iterable, Iterator

from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.kueue import READY, Kueue, KueueWorkload
from rebalance.plan.plan import Fix


def kueue_may_preempt(kueue: Kueue, workload: KueueWorkload) -> Blocker | None:
    """The blocker if Kueue may preempt for the pods that the Workload has yet to make."""
    queue = kueue.queue_of(workload)
    if not (queue and queue.preemption_config and _is_being_placed(kueue, workload)):
        return None
    named = f"its ClusterQueue {queue.name} names the PreemptionConfig {queue.preemption_config}"
    message = f"Kueue may preempt other jobs for it, as {named}"
    return blocker(Code.KUEUE_MAY_PREEMPT, workload.subject, message)


def preemption_warnings(kueue: Kueue, fixes: Iterable[Fix]) -> Iterator[str]:
    """A warning for each such job that these fixes make room for all the same."""
    # A pod that is built from a pod set has its Workload's key in front of its name.
    for key in dict.fromkeys(pod.rpartition("/")[0] for fix in fixes for pod in fix.serves):
        if (workload := kueue.workloads.get(key)) and (also := kueue_may_preempt(kueue, workload)):
            yield f"room is made for {also.subject}, although {also.message}"


def _is_being_placed(kueue: Kueue, workload: KueueWorkload) -> bool:
    """Kueue preempts as it gives quota, or as it finds a place that it put off for the checks."""
    if not workload.has_quota:
        return True
    if workload.admitted or {check.state for check in workload.checks} != {READY}:
        return False
    return any(kueue.levels_of(each.flavors) and not each.domains for each in workload.pod_sets)
