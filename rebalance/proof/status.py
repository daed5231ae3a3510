"""Skew, fragmentation and waiting pods at one moment."""

from collections.abc import Iterator
from typing import Literal

from rebalance.goals.verdicts import waiting_verdicts
from rebalance.model.snapshot import Snapshot
from rebalance.policy.schema import Policy
from rebalance.proof.plan import Record
from rebalance.proof.pools import Pool, measure_pools
from rebalance.proof.simulation import Simulation
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.placement import Placement


class Figure(Record, frozen=True, kw_only=True):
    """Part of a goal's measure."""

    goal: str
    label: str
    value: int
    higher_is_better: bool


class Skewed(Record, frozen=True, kw_only=True):
    """A topology spread constraint that does not hold."""

    workload: str
    topology_key: str
    max_skew: int
    excess: int
    counts: dict[str, int]  # pods by domain, without the empty domains
    empty_domains: int


class Waiting(Record, frozen=True, kw_only=True):
    subject: str  # namespace/name of a pod, a workload or a queued job
    pods: int
    verdict: str
    message: str
    remedy: str


class Status(Record, frozen=True, kw_only=True):
    api_version: Literal["rebalance/v1"] = "rebalance/v1"
    kind: Literal["Status"] = "Status"
    nodes: int
    pods: int  # that are not finished
    figures: tuple[Figure, ...]
    pools: tuple[Pool, ...]
    skewed: tuple[Skewed, ...]  # the largest excess first
    waiting: tuple[Waiting, ...]
    fenced_nodes: tuple[str, ...]
    assumptions: tuple[str, ...]


def take_status(snapshot: Snapshot, policy: Policy) -> Status:
    simulation = Simulation(snapshot, policy)
    # The simulation has started the waiting pods that fit; this placement has not.
    as_it_is = Placement(snapshot)
    return Status(
        nodes=len(snapshot.nodes),
        pods=sum(not pod.finished for pod in snapshot.pods),
        figures=tuple(measure_goals(simulation)),
        pools=measure_pools(as_it_is, policy),
        skewed=tuple(sorted(_skewed(simulation), key=lambda each: (-each.excess, each.workload))),
        waiting=tuple(_waiting(Scheduler(as_it_is, policy.scheduler))),
        fenced_nodes=tuple(node.name for node in snapshot.nodes if node.fence_expires is not None),
        assumptions=tuple(assumptions_of(snapshot)),
    )


def measure_goals(simulation: Simulation) -> list[Figure]:
    return [
        Figure(goal=goal.name, label=label, value=value, higher_is_better=goal.higher_is_better)
        for goal in simulation.goals
        for label, value in goal.figures().items()
    ]


def assumptions_of(snapshot: Snapshot) -> Iterator[str]:
    """What any figure taken from this snapshot must be read with."""
    if snapshot.partial:
        yield f"the snapshot is partial, so these figures prove nothing: {snapshot.partial}"
    yield from snapshot.assumptions
    if any(pod.spec.device_claims and not pod.finished for pod in snapshot.pods):
        yield "devices that pods claim through DRA are not counted"


def _skewed(simulation: Simulation) -> Iterator[Skewed]:
    for skew in simulation.spread.findings():
        names = simulation.placement.domains(skew.topology_key).names
        yield Skewed(
            workload=skew.subject,
            topology_key=skew.topology_key,
            max_skew=skew.max_skew,
            excess=skew.excess,
            counts={names[domain]: skew.counts[domain] for domain in sorted(skew.counts)},
            empty_domains=skew.domains - len(skew.counts),
        )


def _waiting(scheduler: Scheduler) -> Iterator[Waiting]:
    for each in waiting_verdicts(scheduler):
        yield Waiting(
            subject=each.subject,
            pods=each.pods,
            verdict=str(each.verdict.kind),
            message=each.verdict.message,
            remedy=each.verdict.remedy,
        )
