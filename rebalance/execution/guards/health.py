"""Halts a run for harm that a run may have done, and not for a cluster's usual life."""

from collections import Counter
from collections.abc import Collection

from rebalance.cluster import prometheus
from rebalance.execution.clock import Clock
from rebalance.execution.halts import Halted
from rebalance.execution.tracking.cluster_cache import ClusterCache
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import listed
from rebalance.model.workloads import WorkloadId
from rebalance.policy.schema import HealthQuery, Prometheus

_FAILING_NODES, _FAILING_SHARE = 3, 0.1  # so many, and such a share, are one failure


def fail_together(failed: int, nodes: int) -> bool:
    return failed >= max(_FAILING_NODES, _FAILING_SHARE * nodes) or failed > max(1, nodes / 2)


class HealthCheck:
    """Judges the cluster against what it was before the first eviction."""

    def __init__(self, clock: Clock, cache: ClusterCache, patience: float) -> None:
        """`patience` is how long the scheduler may take over a pod."""
        self._clock, self._cache, self._patience = clock, cache, patience
        self._waited = set(cache.waiting)
        self._pending_since: dict[WorkloadId, float] = {}
        self._queries_due = True
        self.verdict = "not checked"

    def expire_answers(self) -> None:
        """Has the queries asked again, since a replacement may have changed what they measure."""
        self._queries_due = True

    def check_cluster(self) -> bool:
        """Raises Halted for harm. Returns False while it cannot tell, and no move may start."""
        self._check_nodes()
        now, short = self._clock.monotonic(), self._newly_pending()
        self._pending_since = {key: self._pending_since.get(key, now) for key in short}
        for workload, since in self._pending_since.items():
            if now - since > self._patience:
                pod = short[workload]
                message = f"{pod} is newly Pending, in a workload that this run has moved"
                why = blocker(Code.NEWLY_PENDING, pod, message)
                raise Halted(why, harmful=True, workload=workload)
        return not short

    def check_queries(self) -> None:
        """Raises Halted for a breach. One from before any eviction pauses no later run."""
        if not self._queries_due:
            return
        policy = self._cache.policy
        for query in policy.guards.health:
            if found := breach(policy.prometheus, query):
                self.verdict = "over budget" if found.code == Code.OVER_BUDGET else "not checked"
                raise Halted(found, harmful=self._cache.tracker.has_acted)
        self._queries_due = False
        self.verdict = "in budget" if policy.guards.health else "not checked"

    def _check_nodes(self) -> None:
        cache = self._cache
        failed = sorted(name for name in cache.failed_nodes if not cache.nodes[name].leaving)
        if not failed:
            return
        if fail_together(len(failed), len(cache.nodes)):
            message = f"{len(failed)} nodes have stopped being Ready: {listed(failed, 3)}"
        elif failed := [name for name in failed if name in self._depended_on()]:
            message = f"node {failed[0]}, on which this run's moves depend, has stopped being Ready"
        else:
            return
        why = blocker(Code.NODES_UNREADY, failed[0], message)
        raise Halted(why, harmful=cache.tracker.has_acted, nodes=tuple(failed))

    def _depended_on(self) -> set[str]:
        """The nodes that got a pod from the run, or run a workload that it has left short."""
        tracker = self._cache.tracker
        nodes = {state.landed.node for state in tracker.all if state.landed}
        short = {(s.victim.namespace, s.victim.owner) for s in tracker.in_flight if not s.restored}
        if short:
            pods = (pod for pod in self._cache.snapshot().pods if pod.active)
            nodes |= {pod.node for pod in pods if (pod.namespace, pod.owner) in short}
        return nodes | self._cache.bindings.served_nodes

    def _newly_pending(self) -> dict[WorkloadId, str]:
        """A waiting pod of each moved workload that has fewer pods on nodes than it had.

        One that was scaled up has as many as before. A move's own replacement has its own time-out.
        """
        cache, tracker = self._cache, self._cache.tracker
        ours = {state.replacement.uid for state in tracker.in_flight if state.replacement}
        namespaces = {state.victim.namespace for state in tracker.all}
        unknown = (pod for uid, pod in cache.waiting.items() if uid not in self._waited)
        new = [pod for pod in unknown if pod.namespace in namespaces and pod.uid not in ours]
        if not new:
            return {}
        now, moved = cache.snapshot(), {state.move.workload_id for state in tracker.all}
        pending = {key: pod.key for pod in new if (key := now.workload_id(pod)) in moved}
        lost = _bound(cache.at_start, pending) - _bound(now, pending)
        return {workload: pod for workload, pod in pending.items() if workload in lost}


def _bound(snapshot: Snapshot, workloads: Collection[WorkloadId]) -> Counter[WorkloadId]:
    namespaces = {workload.key.partition("/")[0] for workload in workloads}
    staying = (p for p in snapshot.pods if p.namespace in namespaces and p.node and p.active)
    return Counter(map(snapshot.workload_id, staying))


def breach(server: Prometheus, query: HealthQuery) -> Blocker | None:
    """Every series of the answer must be within the limits. No answer is not a good answer."""
    answer = prometheus.query(server, query.query)
    if answer.result is not prometheus.QueryStatus.VALUES:
        message = f"health query {query.name} has no value: {answer.message}"
        return blocker(Code.HEALTH_UNKNOWN, query.name, message)
    for sample in answer.samples:
        if query.max is not None and sample.value > query.max:
            limit = f"above its max of {query.max:g}"
        elif query.min is not None and sample.value < query.min:
            limit = f"below its min of {query.min:g}"
        else:
            continue
        labels = ",".join(f"{key}={value}" for key, value in sorted(sample.labels.items()))
        series = f" for {labels}" if labels else ""
        message = f"health query {query.name} is {sample.value:g}{series}, {limit}"
        return blocker(Code.OVER_BUDGET, query.name, message)
    return None
