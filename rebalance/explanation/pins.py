"""Which workloads pin which nodes, and what would free each."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from rebalance.explanation.clearings import lack_of_spot
from rebalance.explanation.obstacles import Obstacles, flags_for
from rebalance.explanation.pinned_nodes import PinnedNode
from rebalance.model.blockers import Code
from rebalance.model.pods import Pod
from rebalance.model.workloads import WorkloadId
from rebalance.protection.protections import LIFTED_BY
from rebalance.results.stamps import stamp_of
from rebalance.results.waste import Pin
from rebalance.simulation.simulation import Simulation
from rebalance.solver.victims import Victims


def pins_of(
    simulation: Simulation, nodes: Sequence[PinnedNode], obstacles: Obstacles
) -> tuple[Pin, ...]:
    """The workloads that strand the most come first."""
    snapshot = simulation.snapshot
    stranded, pods = (
        defaultdict[WorkloadId, float](float),
        defaultdict[WorkloadId, dict[str, Pod]](dict),
    )
    for gpus, culprits in (each for node in nodes for each in node.stranding):
        workloads = {pod.key: snapshot.workload_id(pod) for pod in culprits}
        for workload in (distinct := set(workloads.values())):
            stranded[workload] += gpus / len(distinct)
        for pod in culprits:
            pods[workloads[pod.key]][pod.key] = pod
    victims = Victims.for_waiting_pods(simulation)
    pins = (_pin(victims, obstacles, w, list(pods[w].values()), stranded[w]) for w in pods)
    return tuple(sorted(pins, key=lambda pin: (-pin.stranded_gpus, pin.namespace, pin.workload)))


def _pin(
    victims: Victims, obstacles: Obstacles, workload: WorkloadId, pods: list[Pod], gpus: float
) -> Pin:
    simulation = victims.simulation
    snapshot, (namespace, _, name) = simulation.snapshot, workload.key.partition("/")
    since = min(pod.started or pod.created or snapshot.taken_at for pod in pods)
    pin = Pin(
        namespace=namespace,
        workload=name,
        kind=workload.kind,
        age_seconds=int(max(0, snapshot.taken_at - since)),
        nodes=tuple(sorted({pod.node for pod in pods})),
        stranded_gpus=round(gpus, 2),
        lost_gpu_seconds=simulation.lost_work(simulation.units.with_members(pods)),
        **stamp_of(snapshot),
    )
    found = list(filter(None, map(obstacles.of, pods)))
    worst = max(found, key=lambda each: each.harm).blocker if found else None
    keys = frozenset[str]().union(*(each.gentlest for each in found))
    if not all(each.gentlest for each in found):
        keys = frozenset()
    elif stuck := lack_of_spot(victims, pods[0]):  # the others are like it
        is_lifted = stuck.code == Code.ON_DEMAND
        worst, keys = stuck, keys | {LIFTED_BY[Code.ON_DEMAND]} if is_lifted else frozenset()
    if worst is None:
        return pin
    why = {"code": worst.code, "message": worst.message, "remedy": worst.remedy}
    return replace(pin, flags=flags_for(keys), **why)
