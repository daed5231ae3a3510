"""Workloads that more room would not help, because every pod that they have started crashes."""

from collections import Counter
from collections.abc import Hashable

from rebalance.controllers.owners import REVISION
from rebalance.model.pods import Pod
from rebalance.placement.placement import Placement

_BROKEN = frozenset(
    {
        *("CrashLoopBackOff", "ImagePullBackOff", "ErrImagePull", "ErrImageNeverPull"),
        *("InvalidImageName", "CreateContainerConfigError", "CreateContainerError"),
        "RunContainerError",
    }
)
_TIMES = 3  # that a container has restarted, or that a Job's pod has failed, to make a loop
_LOOP_SECONDS = 10 * 60  # after this long without a crash, the kubelet forgets its back-off
_FAILURE_SECONDS = 90 * 60  # longer than from one hourly run to the next


class Crashes:
    """The templates whose pods crash at the start. Get it with `placement.shared(Crashes)`."""

    def __init__(self, placement: Placement) -> None:
        pods, now = placement.snapshot.pods, placement.snapshot.taken_at
        failures = Counter[Hashable]()
        self._examples: dict[Hashable, Pod] = {}
        troubled = (p for p in pods if p.restarts or p.states or p.init_states or p.finished)
        for pod in (each for each in troubled if each.owner):
            failures[_template(pod)] += _has_failed_lately(pod, now)
            if (pod.active and _crashes(pod, now)) or failures[_template(pod)] >= _TIMES:
                self._examples.setdefault(_template(pod), pod)
        for pod in pods:
            if self._examples and pod.ready and pod.active and not _crashes(pod, now):
                self._examples.pop(_template(pod), None)

    def sibling_of(self, pod: Pod) -> Pod | None:
        """A pod of this pod's template that crashes, if none runs well."""
        return self._examples.get(_template(pod))


def _template(pod: Pod) -> Hashable:
    """A new ReplicaSet or revision may be the one that mends the workload."""
    return pod.namespace, pod.owner, pod.labels.get(REVISION)


def _crashes(pod: Pod, now: float) -> bool:
    """Between its crashes such a pod runs, and may even be Ready."""
    loops = pod.restarts >= _TIMES and pod.has_restarted_lately(now, _LOOP_SECONDS)
    return loops or not _BROKEN.isdisjoint(pod.states + pod.init_states)


def _has_failed_lately(pod: Pod, now: float) -> bool:
    """Whether the pod failed by its own doing, as a Job's pod does in place of restarting."""
    disrupted = any(each.type == "DisruptionTarget" for each in pod.conditions)
    failed = pod.phase == "Failed" and any(pod.exit_codes + pod.init_exit_codes) and not disrupted
    return failed and now - (pod.started or pod.created) < _FAILURE_SECONDS
