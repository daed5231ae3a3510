"""The budgets of one run, and what has been spent of them."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.values.wording import counted, gpu_time
from rebalance.plan.plan import Move
from rebalance.policy.schema import Budgets


class Budget(NamedTuple):
    """One budget: the total, or that of one node, namespace or ClusterQueue."""

    code: Code
    name: str = ""

    def __str__(self) -> str:
        kind = self.code.value.removeprefix("budget_").replace("cluster_queue", "ClusterQueue")
        return f"the budget of {kind} {self.name}" if self.name else "the total budget"


TOTAL = Budget(Code.BUDGET_TOTAL)


class BudgetTracker:
    def __init__(self, budgets: Budgets) -> None:
        self.per_node = budgets.per_node
        self._limits = {
            Code.BUDGET_TOTAL: budgets.total,
            Code.BUDGET_NODE: budgets.per_node,
            Code.BUDGET_NAMESPACE: budgets.per_namespace,
        }
        if budgets.per_cluster_queue is not None:
            self._limits[Code.BUDGET_CLUSTER_QUEUE] = budgets.per_cluster_queue
        self._spent: Counter[Budget] = Counter()
        hours = budgets.lost_gpu_hours
        self.work_left = math.inf if hours is None else hours * 3600  # in GPU-seconds

    def charged_for(self, namespace: str, node: str, cluster_queue: str = "") -> tuple[Budget, ...]:
        """The budgets that one eviction is charged to."""
        named = (
            Budget(Code.BUDGET_NODE, node),
            Budget(Code.BUDGET_NAMESPACE, namespace),
            Budget(Code.BUDGET_CLUSTER_QUEUE, cluster_queue),
        )
        return (TOTAL, *(each for each in named if each.name and each.code in self._limits))

    def charged_for_move(self, move: Move) -> tuple[Budget, ...]:
        return self.charged_for(move.namespace, move.source, move.cluster_queue)

    def left(self, budget: Budget = TOTAL) -> int:
        return max(0, self._limits[budget.code] - self._spent[budget])

    def spend(self, charges: Iterable[Budget], lost_work: int = 0) -> None:
        self._spent.update(charges)
        self.work_left = max(0, self.work_left - lost_work)

    def refusal(
        self, subject: str, charges: Iterable[Budget], lost_work: int = 0
    ) -> Blocker | None:
        if lost_work > self.work_left:
            loses, rest = gpu_time(lost_work), gpu_time(self.work_left)
            message = f"it would lose {loses} of work, and budgets.lostGpuHours has {rest} left"
            return blocker(Code.BUDGET_LOST_WORK, subject, message)
        for budget, needed in Counter(charges).items():
            if needed > (left := self.left(budget)):
                evictions = counted(needed, "eviction")
                message = f"it takes {evictions}, and {budget} has {left} left"
                return blocker(budget.code, subject, message)
        return None
