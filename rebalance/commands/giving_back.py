"""The nodes that could be given back, as a checked drain, and what that would cost in a failure."""

import dataclasses
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from rebalance.commands.planning import Pipeline
from rebalance.explanation.failures import Failures
from rebalance.explanation.spare_nodes import spare_nodes
from rebalance.model.overrides import Overrides
from rebalance.plan.plan import Plan
from rebalance.plan.request import POLICY_GOALS, DrainRequest
from rebalance.policy.overriding import overridden
from rebalance.results.capacity import GiveBack, LostAs, Range, Weakening
from rebalance.results.prediction import predict
from rebalance.scenarios.removing import Remover

_MOST_EVICTIONS = 100  # in a small cluster, unless the policy allows more
_MOST_PLANS = 4
_LARGE = 500  # nodes


def give_back(
    pipeline: Pipeline, most_evictions: int | None, by_zone: Mapping[str, Range], lost_as: LostAs
) -> GiveBack | None:
    """`by_zone` is how many pods the loss of each zone would leave with no place now."""
    if most_evictions is None:
        is_small = len(pipeline.snapshot.nodes) <= _LARGE
        most_evictions = max(_MOST_EVICTIONS * is_small, pipeline.policy.budgets.total)
    nodes, is_capped = spare_nodes(pipeline.simulation(POLICY_GOALS), most_evictions)
    if (plan := _proven(pipeline, nodes, most_evictions)) is None:
        return None
    spell, request = pipeline.searching.spell, plan.request
    return GiveBack(
        nodes=request.cordons,
        plan=plan,
        command=spell(request, _needed(pipeline, plan)).command if spell else "",
        is_capped=is_capped,
        weakens=tuple(_weakened(pipeline, plan, by_zone, lost_as)),
    )


def _proven(pipeline: Pipeline, nodes: Sequence[str], most: int) -> Plan | None:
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
        if not plan.blockers:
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


def _weakened(
    pipeline: Pipeline, plan: Plan, by_zone: Mapping[str, Range], lost_as: LostAs
) -> Iterator[Weakening]:
    """A large cluster is judged for the zones that it survives, or else for one."""
    if not by_zone:
        return
    drained, policy = predict(pipeline.snapshot, plan), pipeline.policy
    smaller = Remover(drained, policy).without(plan.request.cordons).snapshot
    failures = Failures(smaller, policy, lost_as)
    zones = list(by_zone)
    if len(drained.nodes) > _LARGE:
        zones = [zone for zone in zones if not by_zone[zone].most]
        zones = zones or [min(by_zone, key=lambda zone: by_zone[zone].least)]
    for zone in zones:
        before, after = by_zone[zone], failures.no_place_without(zone)
        if after.most > before.most or after.least > before.least:
            yield Weakening(zone=zone, before=before, after=after)
