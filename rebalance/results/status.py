"""Skew, fragmentation and waiting pods at one moment."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from rebalance.goals.findings import Skew
from rebalance.goals.spread import AssumedRule, Spread, SpreadSettings
from rebalance.model.base import ZONE
from rebalance.model.values.wording import timestamp
from rebalance.model.what_if import WhatIf
from rebalance.placement.placement import Placement
from rebalance.plan.plan import Record
from rebalance.results.pools import Pool, measure_pools
from rebalance.results.rooms import RoomTotals
from rebalance.results.run import LastRun
from rebalance.results.stamps import Stamped, stamp_of
from rebalance.results.waiting import Waiting
from rebalance.results.waste import Pin, Regainable
from rebalance.simulation.assumptions import snapshot_assumptions
from rebalance.simulation.simulation import Simulation


class Figure(Record, frozen=True, kw_only=True):
    """Part of a goal's measure."""

    goal: str
    label: str
    value: int
    higher_is_better: bool


class Skewed(Record, frozen=True, kw_only=True):
    """A topology spread constraint that is not met."""

    workload: str
    topology_key: str
    max_skew: int
    excess: int
    counts: dict[str, int]  # pods by domain, without the empty domains
    empty_domains: int


class Pause(Record, frozen=True, kw_only=True):
    """What keeps executing runs from evicting."""

    code: str
    message: str
    since: str  # empty if that was not recorded
    until: str


class Status(Stamped, frozen=True, kw_only=True):
    api_version: Literal["rebalance/v1"] = "rebalance/v1"
    kind: Literal["Status"] = "Status"
    nodes: int
    pods: int  # that are not finished
    figures: tuple[Figure, ...]
    pools: tuple[Pool, ...]
    skewed: tuple[Skewed, ...]  # the largest excess first
    waiting: tuple[Waiting, ...]
    fenced_nodes: tuple[str, ...]
    partial: str  # why the snapshot seems incomplete; empty if it does not
    assumptions: tuple[str, ...]
    pins: tuple[Pin, ...] = ()  # those that strand the most first
    regainable: tuple[Regainable, ...] = ()  # under the policy first; none if nothing is stranded
    what_if: WhatIf | None = None
    uneven: tuple[Skewed, ...] = ()  # across zones, and under no rule
    detached_pods: tuple[str, ...] = ()  # in the middle of a surge
    suspended_jobs: tuple[str, ...] = ()  # by a run, such as "Job ml/train"
    # These three are known only on a live cluster.
    pauses: tuple[Pause, ...] = msgspec.field(default=(), name="runsHeld")
    last_run: LastRun | None = None
    rooms: RoomTotals | None = None
    held_nodes: dict[str, str] = {}  # the fenced nodes that are held, and until when
    overdue_workloads: dict[str, str] = {}  # left deactivated by `admit`, and when each was due
    lost_reservations: dict[str, str] = {}  # by node, why its reserved room is gone


def take_status(simulation: Simulation, waiting: tuple[Waiting, ...]) -> Status:
    snapshot = simulation.snapshot
    # The simulation has started the waiting pods that fit; this placement has not.
    pools = measure_pools(Placement(snapshot), simulation.policy)
    skewed = _skewed(simulation.spread)
    return Status(
        nodes=len(snapshot.nodes),
        pods=sum(not pod.finished for pod in snapshot.pods),
        figures=tuple(measure_goals(simulation)),
        pools=pools,
        skewed=skewed,
        uneven=_uneven(simulation, skewed),
        waiting=waiting,
        fenced_nodes=tuple(snapshot.fences),
        held_nodes={node: timestamp(fence.expires) for node, fence in snapshot.holds.items()},
        detached_pods=tuple(pod.key for pod in snapshot.detached),
        suspended_jobs=tuple(map(str, snapshot.suspensions)),
        overdue_workloads={
            key: timestamp(each.reactivate_at or 0)
            for key, each in snapshot.kueue.workloads.items()
            if each.is_overdue(snapshot.taken_at)
        },
        partial=snapshot.partial,
        what_if=snapshot.what_if,
        assumptions=tuple(snapshot_assumptions(snapshot)),
        **stamp_of(snapshot),
    )


def measure_goals(simulation: Simulation) -> list[Figure]:
    return [
        Figure(goal=goal.name, label=label, value=value, higher_is_better=goal.higher_is_better)
        for goal in simulation.goals
        for label, value in goal.figures().items()
    ]


def _uneven(simulation: Simulation, skewed: Sequence[Skewed]) -> tuple[Skewed, ...]:
    if len(simulation.placement.domains(ZONE).names) < 2:
        return ()
    # A rule of the policy's own, with whatever skew it allows, goes first.
    rules = (*simulation.spread.settings.undeclared, AssumedRule())
    settings = SpreadSettings(constraints=(), undeclared=rules)
    found = _skewed(Spread(simulation.scheduler, simulation.policy, settings))
    return tuple(each for each in found if each not in skewed)


def _skewed(spread: Spread) -> tuple[Skewed, ...]:
    def skewed(skew: Skew) -> Skewed:
        names = spread.placement.domains(skew.topology_key).names
        return Skewed(
            workload=skew.subject,
            topology_key=skew.topology_key,
            max_skew=skew.max_skew,
            excess=skew.excess,
            counts={names[domain]: skew.counts[domain] for domain in sorted(skew.counts)},
            empty_domains=skew.domains - len(skew.counts),
        )

    return tuple(sorted(map(skewed, spread.findings()), key=lambda s: (-s.excess, s.workload)))
