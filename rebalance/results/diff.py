"""What changed between two snapshots, and whether it helped."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from msgspec.structs import replace

from rebalance.goals.pending import Pending
from rebalance.model.blockers import Code
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.placement.placement import Placement
from rebalance.plan.plan import Plan, Record
from rebalance.policy.schema import Policy
from rebalance.results.pairing import Replacement, identity, pair
from rebalance.results.pools import Pool, measure_pools, pin_shapes
from rebalance.results.replicas import Packing, locate_replicas, price_of_packing
from rebalance.results.run import Run
from rebalance.results.stamps import Stamped, stamp_of
from rebalance.results.status import Figure, measure_goals
from rebalance.simulation.assumptions import snapshot_assumptions
from rebalance.simulation.simulation import Simulation

_FAULTS = (
    Code.REJECTED,
    Code.RESTARTED,
    Code.TURNED_UNREADY,
    Code.NOT_READY,
    Code.JOB_ENDED,
    Code.GANG_SPLIT,
)


class Change(Record, frozen=True, kw_only=True):
    """One of a goal's figures, in both snapshots."""

    goal: str
    label: str
    before: int
    after: int
    higher_is_better: bool


class Timing(Record, frozen=True, kw_only=True):
    """How long the replacements took, in seconds."""

    count: int
    median: float
    p95: float


class NotStarted(Record, frozen=True, kw_only=True):
    """A pod that waited, and now has a node on which it does not run."""

    pod: str
    node: str
    reason: str  # such as its kubelet's for rejecting it, or ContainerCreating


class Verdict(Record, frozen=True, kw_only=True):
    helped: bool  # all the tests below are passed, and neither snapshot is partial
    measure: Literal["better", "same", "worse"]
    all_ready: bool
    all_settled: bool
    all_started: bool  # no pod that got our room is short of Running
    health: str  # "in budget", "over budget" or "not checked"
    nothing_newly_pending: bool


class Diff(Stamped, frozen=True, kw_only=True):
    """Its `snapshot_time` is that of the snapshot after the change."""

    api_version: Literal["rebalance/v1"] = "rebalance/v1"
    kind: Literal["Diff"] = "Diff"
    before_time: str = ""  # RFC 3339, of the snapshot before the change
    verdict: Verdict
    changes: tuple[Change, ...]
    replacements: tuple[Replacement, ...]
    time_to_schedule: Timing | None
    time_to_ready: Timing | None
    started: tuple[str, ...]  # pods that waited, and are now Running
    not_started: tuple[NotStarted, ...]
    starting_after_run: tuple[str, ...]  # these also need the room of the run's own pod
    newly_pending: tuple[str, ...]
    cleared: tuple[str, ...]  # our victims that need no replacement, such as finished pods
    pods_added: tuple[str, ...]  # other churn: those that replace nothing
    pods_removed: tuple[str, ...]
    nodes_added: tuple[str, ...]
    nodes_removed: tuple[str, ...]
    pools_before: tuple[Pool, ...]
    pools_after: tuple[Pool, ...]
    packing: Packing | None
    partial: str  # why either snapshot seems incomplete; empty if neither does
    assumptions: tuple[str, ...]


def compare(
    before: Snapshot,
    after: Snapshot,
    policy: Policy,
    plan: Plan | None = None,
    run: Run | None = None,
) -> Diff:
    """A run or, failing that, a plan tells our moves from other churn."""
    pairing = pair(before, after, policy.guards, plan, run)
    # Where our moves are known, they alone are judged.
    judged = [each for each in pairing.replacements if each.ours or not (plan or run)]
    first = Placement(before)
    # Otherwise the slots of a large job that ended would no longer be counted.
    pinned = pin_shapes(first, policy)
    last = Simulation(after, pinned)
    changes = [each for each in _changes(before, last) if each.goal in policy.goals]
    if plan and (plan.request.is_all_or_nothing or plan.request.is_for_later):
        asked = _changes(before, Simulation(after, policy, plan.request))
        changes = asked + [each for each in changes if each.goal != asked[0].goal]
    waited = {pod.key: pod for pod in before.pods if pod.waiting}
    waited_as = {identity(pod) for pod in waited.values()}
    newly_pending = [p.key for p in after.pods if p.waiting and identity(p) not in waited_as]
    bound = [p for p in after.pods if waited and p.node and p.key in waited]
    started = [pod.key for pod in bound if _has_started(pod)]
    # Where our moves are known, only the pods that got their room are judged.
    freed = {each.source for each in judged}
    not_started = [
        NotStarted(pod=pod.key, node=pod.node, reason=", ".join(pod.states) or pod.phase)
        for pod in bound
        if not _has_started(pod) and (pod.node in freed or not (plan or run))
    ]
    later = last.pending.waiting_for_own_pod
    unseen = len(not_started) + sum(len(each.pods) for each in later)
    changes = [_still_waiting(each, unseen) for each in changes]
    moved = {each.workload for each in judged}
    nodes_before, nodes_after = ({node.name for node in each.nodes} for each in (before, after))
    partial = before.partial or after.partial
    pursued = _pursued(changes, plan, run)
    old, new = stamp_of(before), stamp_of(after)
    return Diff(
        cluster_id=new["cluster_id"] or old["cluster_id"],
        context=new["context"] or old["context"],
        snapshot_time=new["snapshot_time"],
        before_time=old["snapshot_time"],
        verdict=_verdict(pursued, judged, newly_pending, not_started, run, partial),
        changes=tuple(changes),
        replacements=tuple(pairing.replacements),
        time_to_schedule=_timing([each.seconds_to_schedule for each in judged]),
        time_to_ready=_timing([each.seconds_to_ready for each in judged]),
        started=tuple(started),
        not_started=tuple(not_started),
        starting_after_run=tuple(each.demand.subject for each in later),
        newly_pending=tuple(newly_pending),
        cleared=tuple(pairing.cleared),
        pods_added=tuple(pairing.added),
        pods_removed=tuple(pairing.removed),
        nodes_added=tuple(sorted(nodes_after - nodes_before)),
        nodes_removed=tuple(sorted(nodes_before - nodes_after)),
        pools_before=measure_pools(first, policy),
        pools_after=measure_pools(Placement(after), policy, seen_in=first),
        packing=price_of_packing(locate_replicas(before, moved), locate_replicas(after, moved)),
        partial=partial,
        assumptions=_assumptions(before, after),
    )


def _changes(before: Snapshot, after: Simulation) -> list[Change]:
    """Measures `before` under the policy and the request of `after`."""

    def by_name(simulation: Simulation) -> dict[tuple[str, str], Figure]:
        return {(figure.goal, figure.label): figure for figure in measure_goals(simulation)}

    old, new = by_name(Simulation(before, after.policy, after.request)), by_name(after)
    return [
        Change(
            goal=figure.goal,
            label=figure.label,
            before=figure.value,
            after=new[name].value,
            higher_is_better=figure.higher_is_better,
        )
        for name, figure in old.items()
        if name in new
    ]


def _has_started(pod: Pod) -> bool:
    crashes = pod.has_restarted and not pod.ready
    return pod.phase == "Succeeded" or (pod.phase == "Running" and not crashes)


def _still_waiting(change: Change, not_started: int) -> Change:
    """The goal no longer counts a pod that is bound or about to be, though it has not started."""
    if change.goal != Pending.name or change.after >= change.before:
        return change
    return replace(change, after=min(change.before, change.after + not_started))


def _pursued(changes: Sequence[Change], plan: Plan | None, run: Run | None) -> Sequence[Change]:
    """The figures of the goals that we evicted for; all of them if there are none."""
    goals = {each.goal for each in (run.evictions if run else plan.moves if plan else ())}
    return [change for change in changes if change.goal in goals] or changes


def _verdict(
    changes: Sequence[Change],
    replacements: Sequence[Replacement],
    newly_pending: Sequence[str],
    not_started: Sequence[NotStarted],
    run: Run | None,
    partial: str,
) -> Verdict:
    measure: Literal["better", "same", "worse"] = "same"
    # Goals come in order of rank, so the first figure that moved decides.
    if decisive := next((each for each in changes if each.after != each.before), None):
        rose = decisive.after > decisive.before
        measure = "better" if rose == decisive.higher_is_better else "worse"
    all_ready = all(each.ready for each in replacements)
    health = run.health if run else "not checked"
    all_settled = all(each.settled for each in replacements)
    faulted = run is not None and run.halt is not None and run.halt.code in _FAULTS
    lasts = all_ready and all_settled and not (not_started or faulted)
    harmless = health != "over budget" and not newly_pending
    return Verdict(
        helped=measure == "better" and lasts and harmless and not partial,
        measure=measure,
        all_ready=all_ready,
        all_settled=all_settled,
        all_started=not not_started,
        health=health,
        nothing_newly_pending=not newly_pending,
    )


def _timing(seconds: Sequence[float | None]) -> Timing | None:
    known = [each for each in seconds if each is not None]
    if not known:
        return None
    return Timing(
        count=len(known),
        median=round(float(np.median(known)), 2),
        p95=round(float(np.percentile(known, 95, method="inverted_cdf")), 2),
    )


def _assumptions(before: Snapshot, after: Snapshot) -> tuple[str, ...]:
    found = [*snapshot_assumptions(before), *snapshot_assumptions(after)]
    if after.taken_at < before.taken_at:
        found.insert(0, "the second snapshot is the older one: are they the right way round?")
    return tuple(dict.fromkeys(found))
