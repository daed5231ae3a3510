"""What a plan takes for granted because no snapshot can show it."""

from collections.abc import Sequence

from rebalance.model.platforms import platform_of
from rebalance.model.pods import TEMPLATE_HASH
from rebalance.model.snapshot import Snapshot
from rebalance.plan.plan import Step
from rebalance.policy.schema import Policy
from rebalance.scheduler.candidates import candidate_presets
from rebalance.scheduler.versions import KNOWN_MINORS, parse_version
from rebalance.simulation.simulation import Simulation


def snapshot_assumptions(snapshot: Snapshot) -> list[str]:
    """What any figure taken from this snapshot must be read with."""
    assumed = list(snapshot.assumptions)
    has_claims = any(pod.spec.device_claims for pod in snapshot.pod_index.examples)
    if has_claims and not snapshot.has_devices:
        assumed.append("devices allocated through DRA claims are not counted")
    return assumed


def prediction_assumptions(snapshot: Snapshot, policy: Policy) -> list[str]:
    """What any prediction of the scheduler's choice must be read with."""
    assumed = snapshot_assumptions(snapshot)
    if (names := candidate_presets(snapshot, policy)) == ("default",):
        assumed.append("the default scheduler profile")
    elif names:
        whose = f"{platform}'s" if (platform := platform_of(snapshot)) else "the"
        assumed.append(f"{whose} scheduler is {' or '.join(names)}")
    if parse_version(snapshot.origin.version)[:2] > (1, KNOWN_MINORS[-1]):
        newest = f"1.{KNOWN_MINORS[-1]}"
        assumed.append(f"Kubernetes {snapshot.origin.version} schedules as {newest} does")
    if not snapshot.origin.version:
        assumed.append("the scheduler of Kubernetes 1.34, as the snapshot tells no version")
    return assumed


def assumptions(simulation: Simulation, steps: Sequence[Step]) -> tuple[str, ...]:
    assumed = prediction_assumptions(simulation.snapshot, simulation.policy)
    if any(move.sampled for step in steps for move in step.moves):
        assumed.append("the scheduler scores a sample of the nodes, taken from each zone in turn")
    surges = any(move.surges for step in steps for move in step.moves)
    if surges and simulation.snapshot.network_policies is None:
        assumed.append(f"no NetworkPolicy selects on {TEMPLATE_HASH}, as none was read")
    return tuple(assumed)
