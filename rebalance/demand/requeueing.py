"""Where no eviction helps: a Workload whose requeueing would start a waiting job, and itself."""

from collections.abc import Sequence

from msgspec.structs import replace

from rebalance.demand.pod_sets import pods_by_workload, pods_to_come
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.kueue import KueueWorkload
from rebalance.model.pods import Pod
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import start_all

_MOST_TRIED = 50


def requeueing(scheduler: Scheduler, waiting: Sequence[Pod]) -> Blocker | None:
    """Advice on the smallest Workload that would do and does not outrank the waiting job."""
    placement = scheduler.placement
    snapshot = placement.snapshot
    own = snapshot.kueue_workload(waiting[0])
    usable = scheduler.open_to(waiting[0])
    bound = (
        pod
        for node in usable.nonzero()[0].tolist()
        for pod in placement.pods_on(node)
        if not pod.predicted
    )
    there = (snapshot.kueue.workloads[key] for key in pods_by_workload(snapshot, bound))
    running = [each for each in there if each.admitted and each.job and each is not own]
    present = pods_by_workload(snapshot, placement.pods())
    for workload in sorted(running, key=lambda each: (each.size, each.priority))[:_MOST_TRIED]:
        is_bound = workload.size > 1 or any(each.domains for each in workload.pod_sets)
        if not is_bound or workload.is_owned_by_pods or (own and workload.priority > own.priority):
            continue
        unpinned = tuple(replace(each, domains=()) for each in workload.pod_sets)
        again = pods_to_come(snapshot, replace(workload, pod_sets=unpinned), ())
        with placement.trial():
            for pod in present[workload.key]:
                placement.remove(pod)
            starts = start_all(scheduler, waiting)
            if starts and not isinstance(again, Blocker) and start_all(scheduler, again):
                return _advice(workload)
    return None


def _advice(workload: KueueWorkload) -> Blocker:
    def command(active: str) -> str:
        target = f"-n {workload.namespace} workload {workload.name}"
        return f'kubectl patch {target} --type=merge -p \'{{"spec":{{"active":{active}}}}}\''

    pinned = any(each.domains for each in workload.pod_sets)
    message = (
        f"no allowed eviction helps, but both would fit if Workload {workload.key} were requeued, "
        "which restarts its work whatever its PDBs say"
    )
    remedy = f"run `{command('false')}`, and once the waiting job has room, `{command('true')}`"
    return blocker(Code.TOPOLOGY_PINNED if pinned else Code.MULTI_POD_WORKLOAD, "", message, remedy)
