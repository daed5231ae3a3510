"""Whether the cause of an earlier run's halt has gone, so that it need hold no more runs."""

import logging
from functools import partial

from rebalance.execution.health import breach, fail_together
from rebalance.execution.persisted_state import LastHalt, PersistedState
from rebalance.execution.state_store import Recovered, StateStore
from rebalance.model.blockers import Code
from rebalance.model.snapshot import Snapshot
from rebalance.policy.schema import Policy
from rebalance.protection.markers import is_leaving

log = logging.getLogger(__name__)


def has_recovered(halt: LastHalt, snapshot: Snapshot, policy: Policy) -> bool:
    """False also where that cannot be told, as after repeated misses: then a person decides."""
    if halt.code in (Code.OVER_BUDGET, Code.HEALTH_UNKNOWN):
        # Another policy may lack the query, and its silence says nothing.
        queries = policy.guards.health
        asked = any(halt.subject in ("", query.name) for query in queries)
        return asked and not any(breach(policy.prometheus, query) for query in queries)
    if halt.code == Code.VICTIM_STUCK:
        stuck = (pod.terminating for pod in snapshot.pods if pod.key == halt.subject)
        return bool(halt.subject) and not any(stuck)
    if halt.nodes:
        failed = [
            n for n in snapshot.nodes if n.name in halt.nodes and not (n.ready or is_leaving(n))
        ]
        if fail_together(len(halt.nodes), len(snapshot.nodes)):
            return not fail_together(len(failed), len(snapshot.nodes))
        return not failed
    return bool(halt.workload) and _is_whole(snapshot, halt)


def _is_whole(snapshot: Snapshot, halt: LastHalt) -> bool:
    """Whether it has as many Ready pods as it wants, or wanted before it was scaled up.

    The pod that halted the run does not count while it is Ready only between two crashes.
    """
    key, wanted_then, now = halt.workload, halt.replicas, snapshot.taken_at
    namespace = key.partition("/")[0]
    pods = [
        pod
        for pod in snapshot.pods
        if pod.namespace == namespace and pod.active and snapshot.workload_key(pod) == key
    ]
    loops = [pod for pod in pods if pod.key == halt.subject and pod.has_restarted_lately(now)]
    wanted, ready = wanted_replicas(snapshot, key), sum(p.ready and p not in loops for p in pods)
    return ready >= wanted_then if 0 < wanted_then < wanted else ready == len(pods) >= wanted


def wanted_replicas(snapshot: Snapshot, key: str) -> int:
    """None for a Job, or for a workload that was deleted."""
    workloads = (each for each in snapshot.workloads.values() if each.key == key and not each.job)
    return max((each.replicas for each in workloads), default=0)


def recovery_in(snapshot: Snapshot, policy: Policy) -> Recovered:
    return partial(has_recovered, snapshot=snapshot, policy=policy)


def peek_at_state(store: StateStore, snapshot: Snapshot, policy: Policy) -> PersistedState:
    """For a dry run. Warns if a real run would be held."""
    persisted, holds = store.peek(recovery_in(snapshot, policy))
    for hold in holds:
        log.warning("%s; runs are held until %s", hold.message, hold.until)
    return persisted
