"""Workloads that more room would not help, because every pod that they have started crashes."""

from collections.abc import Hashable

from rebalance.model.pods import Pod
from rebalance.scheduler.controllers import REVISION
from rebalance.scheduler.placement import Placement

_BROKEN = frozenset(
    {
        *("CrashLoopBackOff", "ImagePullBackOff", "ErrImagePull", "InvalidImageName"),
        *("CreateContainerConfigError", "CreateContainerError", "RunContainerError"),
    }
)
_LOOPING_RESTARTS = 3  # between its crashes such a pod runs, and may even be Ready


class Crashes:
    """One for a placement, as it was at the start: get it with `placement.shared(Crashes)`."""

    def __init__(self, placement: Placement) -> None:
        now = placement.snapshot.taken_at
        troubled = (
            pod
            for pod in placement.initial.by_key.values()
            if pod.restarts or pod.states or pod.init_states or pod.init_restarts
        )
        self._examples = {_template(p): p for p in troubled if p.owner and _crashes(p, now)}
        for pod in placement.initial.by_key.values() if self._examples else ():
            if pod.node and not pod.terminating and not _crashes(pod, now):
                self._examples.pop(_template(pod), None)

    def sibling_of(self, pod: Pod) -> Pod | None:
        """One of the started pods of this pod's template, if all of them crash."""
        return self._examples.get(_template(pod))


def _template(pod: Pod) -> Hashable:
    """A new ReplicaSet or revision may be the one that mends the workload."""
    return pod.namespace, pod.owner, pod.labels.get(REVISION)


def _crashes(pod: Pod, now: float) -> bool:
    loops = pod.restarts + pod.init_restarts >= _LOOPING_RESTARTS and pod.has_restarted_lately(now)
    return loops or not _BROKEN.isdisjoint(pod.states + pod.init_states)
