"""Whether the cause of an earlier run's halt has gone, so that runs need no longer be paused."""

import logging
from functools import partial

from rebalance.execution.guards.health import breach, fail_together
from rebalance.execution.state.persisted_state import FOR_A_PERSON, LastHalt, PersistedState
from rebalance.execution.state.state_store import Recovered, StateStore
from rebalance.kubelet.node_health import REJECTION_SECONDS, NodeHealth
from rebalance.model.blockers import Code
from rebalance.model.pods import LATELY_SECONDS, Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.workloads import WorkloadId
from rebalance.placement.placement import Placement
from rebalance.plan.timing import settle_seconds
from rebalance.policy.schema import Guards, Policy

log = logging.getLogger(__name__)


def has_recovered(halt: LastHalt, snapshot: Snapshot, policy: Policy) -> bool:
    """Where that cannot be told, as after repeated misses, it has not: a person decides."""
    if halt.code in FOR_A_PERSON:
        return False
    if halt.code in (Code.OVER_BUDGET, Code.HEALTH_UNKNOWN):
        # Another policy may lack the query, and its silence says nothing.
        queries = policy.guards.health
        asked = any(halt.subject in ("", query.name) for query in queries)
        return asked and not any(breach(policy.prometheus, query) for query in queries)
    if halt.code == Code.VICTIM_STUCK:
        stuck = (pod.terminating for pod in snapshot.pods if pod.key == halt.subject)
        return bool(halt.subject) and not any(stuck)
    if halt.code == Code.REJECTED:
        if not _is_kept_off(snapshot, halt):
            return False
        return not halt.workload or _is_whole(snapshot, halt, policy.guards)
    if halt.nodes:
        failed = [n for n in snapshot.nodes if n.name in halt.nodes and not (n.ready or n.leaving)]
        if fail_together(len(halt.nodes), len(snapshot.nodes)):
            return not fail_together(len(failed), len(snapshot.nodes))
        return not failed
    return bool(halt.workload) and _is_whole(snapshot, halt, policy.guards)


def _is_kept_off(snapshot: Snapshot, halt: LastHalt) -> bool:
    """Whether a plan would avoid the node that rejected a pod, or it is time to try that again.

    A StatefulSet deletes its rejected pod at once, and with it the evidence that a plan goes by.
    """
    placement = Placement(snapshot)
    avoided = placement.shared(NodeHealth).closed | placement.cordoned
    is_open = placement.mask(halt.nodes) & ~avoided
    return not is_open.any() or snapshot.taken_at - halt.at > REJECTION_SECONDS


def _is_whole(snapshot: Snapshot, halt: LastHalt, guards: Guards) -> bool:
    """Whether the workload has as many settled pods as it wants, or wanted before a scale-up.

    A pod that was Ready and then halted the run has to last much longer before it counts.
    """
    workload, wanted_then, now = halt.workload_id, halt.replicas, snapshot.taken_at
    namespace = workload.key.partition("/")[0]
    near = (pod for pod in snapshot.pods if pod.namespace == namespace and pod.active)
    pods = [pod for pod in near if workload.covers(snapshot.workload_id(pod))]

    def counts(pod: Pod) -> bool:
        seconds = settle_seconds(guards, snapshot.min_ready_seconds(pod))
        relapsed = pod.has_restarted or halt.code == Code.TURNED_UNREADY
        if pod.key == halt.subject and relapsed:
            return pod.is_available(LATELY_SECONDS, now) and not pod.has_restarted_lately(now)
        return pod.is_available(seconds, now)

    wanted, ready = wanted_replicas(snapshot, workload), sum(map(counts, pods))
    return ready >= wanted_then if 0 < wanted_then < wanted else ready == len(pods) >= wanted


def is_still_starting(halt: LastHalt, snapshot: Snapshot) -> bool:
    """Whether the halt was for a replacement that is only slow, and may yet be Ready."""
    pods = (pod for pod in snapshot.pods if pod.key == halt.subject and pod.active)
    is_late = halt.code in (Code.NOT_READY, Code.STAYS_PENDING)
    return is_late and any(not pod.has_restarted for pod in pods)


def wanted_replicas(snapshot: Snapshot, workload: WorkloadId) -> int:
    """A Job wants none, and nor does a workload that was deleted."""
    workloads = (w for w in snapshot.workloads.values() if workload.covers(w.id) and not w.job)
    return max((each.replicas for each in workloads), default=0)


def recovery_in(snapshot: Snapshot, policy: Policy) -> Recovered:
    return partial(has_recovered, snapshot=snapshot, policy=policy)


def peek_at_state(store: StateStore, snapshot: Snapshot, policy: Policy) -> PersistedState:
    """Reads the stored state for a dry run, and warns if a real run would be paused."""
    persisted, pauses = store.peek(recovery_in(snapshot, policy))
    for pause in pauses:
        log.warning("%s; runs are paused until %s", pause.message, pause.until)
    return persisted
