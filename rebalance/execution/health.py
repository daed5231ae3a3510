"""The health gate, which a run passes before its first wave and after each one."""

from collections import Counter
from collections.abc import Collection, Iterable

from rebalance.cluster import prometheus
from rebalance.execution.halts import Halted
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.policy.schema import HealthQuery, Policy, Prometheus


class HealthGate:
    """Judges the cluster against `start`, as it was before the first eviction."""

    def __init__(self, start: Snapshot, policy: Policy) -> None:
        self._policy = policy
        self._ready_nodes = {node.name for node in start.nodes if node.ready}
        self._waited = Counter(start.workload_key(pod) for pod in start.pods if pod.waiting)
        self.verdict = "not checked"

    def newly_pending(
        self, now: Snapshot, waiting: Iterable[Pod], touched: Collection[str]
    ) -> list[Pod]:
        """The waiting pods of each touched workload that has more of them than it had."""
        keyed = [(key, pod) for pod in waiting if (key := now.workload_key(pod)) in touched]
        risen = Counter(key for key, _ in keyed) - self._waited
        return [pod for key, pod in keyed if key in risen]

    def check(self, now: Snapshot, touched: Collection[str]) -> None:
        """Raises Halted. Trouble that was there before any eviction does not hold later runs."""
        harmful = bool(touched)
        if pods := self.newly_pending(now, (pod for pod in now.pods if pod.waiting), touched):
            message = f"{pods[0].key} is newly Pending, in a workload that this run has moved"
            raise Halted(Code.NEWLY_PENDING, pods[0].key, message, harmful=harmful)
        # A node that has just joined is unready too, and is no sign of trouble.
        for node in now.nodes:
            if not node.ready and node.name in self._ready_nodes:
                message = f"node {node.name} has stopped being Ready during the run"
                raise Halted(Code.NODES_UNREADY, node.name, message, harmful=harmful)
        for query in self._policy.guards.health:
            if found := breach(self._policy.prometheus, query):
                self.verdict = "over budget" if found.code == Code.OVER_BUDGET else "not checked"
                raise Halted(Code[found.code.upper()], query.name, found.message, harmful=harmful)
        self.verdict = "in budget" if self._policy.guards.health else "not checked"


def breach(server: Prometheus, query: HealthQuery) -> Blocker | None:
    """Every series of the answer must be within the limits. No answer is not a good answer."""
    answer = prometheus.query(server, query.query)
    if answer.result is not prometheus.Result.VALUES:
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
