"""What a plan takes for granted because no snapshot can show it."""

from collections.abc import Iterator, Sequence

from rebalance.model.conventions.platforms import platform_of
from rebalance.model.kueue import QUEUE_NAME
from rebalance.model.pods import TEMPLATE_HASH
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.versions import KNOWN_MINORS, parse_version
from rebalance.plan.plan import Step
from rebalance.plan.strategy import Strategy
from rebalance.policy.schema import Policy
from rebalance.scheduler.candidates import candidate_presets, unreadable_configuration
from rebalance.simulation.simulation import Simulation

_SAMPLED = "the scheduler scores a sample of the nodes, taken from each zone in turn"


def snapshot_assumptions(snapshot: Snapshot) -> list[str]:
    """What any figure taken from this snapshot must be read with."""
    assumed, pods, queues = list(snapshot.assumptions), snapshot.pod_index.examples, snapshot.kueue
    if any(pod.spec.device_claims for pod in pods) and not snapshot.has_devices:
        assumed.append("devices allocated through DRA claims are not counted")
    labels = [*(pod.labels for pod in pods), *(w.labels for w in snapshot.workloads.values())]
    if not queues.workloads and any(QUEUE_NAME in each for each in labels):
        assumed.append("no room is kept for pods yet to come, as no Workload of Kueue was read")
    used = {name for w in queues.workloads.values() for each in w.pod_sets for name in each.flavors}
    if unknown := sorted(used - queues.flavors.keys()):
        assumed.append(f"the ResourceFlavor {unknown[0]}, which was not read, allows any node")
    return assumed


def prediction_assumptions(snapshot: Snapshot, policy: Policy) -> list[str]:
    """What any prediction of the scheduler's choice must be read with."""
    assumed = [*snapshot_assumptions(snapshot), *_of_scheduler(snapshot, policy)]
    if cause := unreadable_configuration(snapshot, policy):
        assumed.append(f"the platform's configuration, not understood ({cause}), has no effect")
    if parse_version(snapshot.origin.version)[:2] > (1, KNOWN_MINORS[-1]):
        newest = f"1.{KNOWN_MINORS[-1]}"
        assumed.append(f"Kubernetes {snapshot.origin.version} schedules as {newest} does")
    return assumed


def standing_assumptions(snapshot: Snapshot, policy: Policy) -> set[str]:
    """The assumptions about the dump and the scheduler, which are the same in every report."""
    return {*snapshot.assumptions, *_of_scheduler(snapshot, policy), _SAMPLED}


def _of_scheduler(snapshot: Snapshot, policy: Policy) -> Iterator[str]:
    if (names := candidate_presets(snapshot, policy)) == ("default",):
        yield "the default scheduler profile"
    elif names:
        whose = f"{platform}'s" if (platform := platform_of(snapshot)) else "the"
        yield f"{whose} scheduler is {' or '.join(names)}"
    if not snapshot.origin.version:
        yield "the scheduler of Kubernetes 1.34, as the snapshot tells no version"


def assumptions(simulation: Simulation, steps: Sequence[Step]) -> tuple[str, ...]:
    assumed = prediction_assumptions(simulation.snapshot, simulation.policy)
    if any(move.sampled for step in steps for move in step.moves):
        assumed.append(_SAMPLED)
    strategies = {move.strategy for step in steps for move in step.moves}
    if Strategy.SURGE in strategies and simulation.snapshot.network_policies is None:
        assumed.append(f"no NetworkPolicy selects on {TEMPLATE_HASH}, as none was read")
    moves = [move for step in steps for move in step.moves]
    if simulation.snapshot.from_dump and any(move.lost_gpu_seconds for move in moves):
        assumed.append("lost work is counted only up to the latest time that the dump shows")
    if any(move.checkpoint and move.strategy is Strategy.EVICT for move in moves):
        assumed.append("an evicted Job's pod exits with an error, since 0 could pass for success")
    return tuple(assumed)
