"""The nodes that could be given back, as a checked drain, and what that would cost in a failure."""

import dataclasses
import time
from collections import Counter
from collections.abc import Callable, Sequence

from rebalance.commands.planning import Pipeline
from rebalance.explanation.spare_nodes import spare_nodes
from rebalance.explanation.weakening import LARGE, gathered, weakened
from rebalance.model.base import HOSTNAME, ZONE
from rebalance.model.overrides import Overrides
from rebalance.model.snapshot import Snapshot
from rebalance.plan.plan import Plan
from rebalance.plan.request import POLICY_GOALS, DrainRequest
from rebalance.policy.overriding import overridden
from rebalance.results.capacity import Failure, GiveBack, LostAs
from rebalance.results.prediction import predict
from rebalance.scenarios.coming_pods import with_coming_pods
from rebalance.scenarios.removing import Remover
from rebalance.simulation.simulation import Simulation

_MOST_EVICTIONS = 100  # in a small cluster, unless the policy allows more
_MOST_PLANS = 4


def give_back(
    pipeline: Pipeline,
    later: Snapshot,
    most_evictions: int | None,
    failures: Sequence[Failure],
    lost_as: LostAs,
) -> GiveBack | None:
    """`later` has the pods that are about to be made, and `failures` are those with every node."""
    if most_evictions is None:
        is_small = len(pipeline.snapshot.nodes) <= LARGE
        most_evictions = max(_MOST_EVICTIONS * is_small, pipeline.policy.budgets.total)
    snapshot, policy = pipeline.snapshot, pipeline.policy
    simulation = dataclasses.replace(pipeline, snapshot=later).simulation(POLICY_GOALS)
    unplaced = len(list(simulation.placement.waiting()))

    def keeps_room(plan: Plan) -> bool:
        """A drain knows nothing of the pods that are yet to be made."""
        if later is snapshot:
            return True
        after = Simulation(with_coming_pods(_without_them(pipeline, plan), policy), policy)
        return len(list(after.placement.waiting())) <= unplaced

    nodes, is_capped = spare_nodes(simulation, most_evictions)
    if (plan := _proven(pipeline, nodes, most_evictions, keeps_room)) is None:
        return None
    spell, smaller = pipeline.searching.spell, _without_them(pipeline, plan)
    return GiveBack(
        nodes=plan.request.cordons,
        plan=plan,
        command=spell(plan.request, _needed(pipeline, plan)).command if spell else "",
        is_capped=is_capped,
        weakens=tuple(weakened(smaller, policy, failures, lost_as)),
        on_one_node=gathered(snapshot, smaller, plan, HOSTNAME),
        in_one_zone=gathered(snapshot, smaller, plan, ZONE),
    )


def _without_them(pipeline: Pipeline, plan: Plan) -> Snapshot:
    drained = predict(pipeline.snapshot, plan)
    return Remover(drained, pipeline.policy).without(plan.request.cordons).snapshot


def _proven(
    pipeline: Pipeline, nodes: Sequence[str], most: int, is_good: Callable[[Plan], bool]
) -> Plan | None:
    """It drops the nodes that a refused drain blames, or else the dearer half, and tries again."""
    deadline = time.monotonic() + pipeline.searching.time_limit
    budgets = Overrides(max_evictions=most, max_per_node=most, max_per_namespace=most)
    policy, node_of = overridden(pipeline.policy, budgets), pipeline.snapshot.pod_index.by_key
    for _ in range(_MOST_PLANS):
        if not nodes or (left := deadline - time.monotonic()) <= 0:
            break
        searching = dataclasses.replace(pipeline.searching, time_limit=left / 2)
        hurried = dataclasses.replace(pipeline, policy=policy, searching=searching)
        plan = hurried.plan(DrainRequest(tuple(sorted(nodes))))
        if not plan.blockers and is_good(plan):
            return plan
        subjects = {each.subject for each in plan.blockers}
        blamed = subjects | {node_of[key].node for key in subjects if key in node_of}
        rest = [name for name in nodes if name not in blamed]
        nodes = rest if 0 < len(rest) < len(nodes) else nodes[: len(nodes) // 2]
    return None


def _needed(pipeline: Pipeline, plan: Plan) -> Overrides:
    """The budgets that the plan needs beyond the policy's."""

    def beyond(names: Sequence[str], own: int) -> int | None:
        needed = max(Counter(names).values(), default=0)
        return needed if needed > own else None

    own = pipeline.policy.budgets
    return Overrides(
        max_evictions=beyond([""] * len(plan.moves), own.total),
        max_per_node=beyond([move.source for move in plan.moves], own.per_node),
        max_per_namespace=beyond([move.namespace for move in plan.moves], own.per_namespace),
    )
