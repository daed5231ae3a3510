"""Halts a run for harm that a run may have done, and not for a cluster's usual life."""

import time
from collections import Counter
from collections.abc import Collection

from rebalance.cluster import prometheus
from rebalance.execution.halts import Halted
from rebalance.execution.tracking.cluster_cache import ClusterCache
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import listed
from rebalance.model.workloads import WorkloadId
from rebalance.policy.schema import HealthQuery, Policy, Prometheus

_FAILING_NODES, _FAILING_SHARE = 3, 0.1  # so many, and such a share, are one failure


def fail_together(failed: int, nodes: int) -> bool:
    return failed >= max(_FAILING_NODES, _FAILING_SHARE * nodes) or failed > max(1, nodes / 2)


class HealthCheck:
    """Judges the cluster against what it was before the first eviction."""

    def __init__(self, cache: ClusterCache, policy: Policy, patience: float) -> None:
        """`patience` is how long the scheduler may take over a pod."""
        self._cache, self._policy, self._patience = cache, policy, patience
        self._start = cache.snapshot()
        self._waited = set(cache.waiting)
        self._pending_since: dict[WorkloadId, float] = {}
        self.queries_due = True  # before the first eviction, and after a replacement turns Ready
        self.verdict = "not checked"

    def check_cluster(self) -> bool:
        """Raises Halted. False while it cannot yet tell, and no move should start."""
        self._check_nodes()
        now, short = time.monotonic(), self._newly_pending()
        self._pending_since = {key: self._pending_since.get(key, now) for key in short}
        for workload, since in self._pending_since.items():
            if now - since > self._patience:
                pod = short[workload]
                message = f"{pod} is newly Pending, in a workload that this run has moved"
                raise Halted(Code.NEWLY_PENDING, pod, message, harmful=True, workload=workload)
        return not short

    def check_queries(self) -> None:
        """Raises Halted. Trouble that was there before any eviction does not hold later runs."""
        if not self.queries_due:
            return
        for query in self._policy.guards.health:
            if found := breach(self._policy.prometheus, query):
                self.verdict = "over budget" if found.code == Code.OVER_BUDGET else "not checked"
                raise Halted.of(found, harmful=self._cache.tracker.has_acted)
        self.queries_due = False
        self.verdict = "in budget" if self._policy.guards.health else "not checked"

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
        harmful = cache.tracker.has_acted
        raise Halted(Code.NODES_UNREADY, failed[0], message, harmful=harmful, nodes=tuple(failed))

    def _depended_on(self) -> set[str]:
        """Where it has sent a pod, and where a workload that is a pod short has its others."""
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
        new = [
            pod
            for uid, pod in cache.waiting.items()
            if pod.namespace in namespaces and uid not in self._waited and uid not in ours
        ]
        if not new:
            return {}
        now, moved = cache.snapshot(), {state.move.workload_id for state in tracker.all}
        pending = {key: pod.key for pod in new if (key := now.workload_id(pod)) in moved}
        lost = _bound(self._start, pending) - _bound(now, pending)
        return {workload: pod for workload, pod in pending.items() if workload in lost}


def _bound(snapshot: Snapshot, workloads: Collection[WorkloadId]) -> Counter[WorkloadId]:
    namespaces = {workload.key.partition("/")[0] for workload in workloads}
    pods = (pod for pod in snapshot.pods if pod.namespace in namespaces) if workloads else ()
    staying = (pod for pod in pods if pod.node and pod.active)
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
