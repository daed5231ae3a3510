"""Answers `explain -f`: whether and where the pods of a manifest would fit."""

from collections.abc import Sequence

from msgspec.structs import replace

from rebalance.commands.explain.answers import waiting_answer, with_fix
from rebalance.demand.room_verdicts import LACKS_ROOM, Verdict, VerdictCode
from rebalance.demand.verdicts import joint_verdict
from rebalance.demand.waiters import over_quota
from rebalance.model.blockers import Blocker
from rebalance.model.errors import InputError
from rebalance.model.pods import Owner, Pod
from rebalance.model.selectors import NodeTerm, Requirement
from rebalance.model.snapshot import Snapshot
from rebalance.plan.request import PlanRequest
from rebalance.policy.schema import Policy
from rebalance.results.explanation import Explanation
from rebalance.scheduler.admission import admit
from rebalance.scheduler.starting import start_all
from rebalance.simulation.assumptions import prediction_assumptions
from rebalance.simulation.simulation import Simulation
from rebalance.snapshot.manifests import Manifest
from rebalance.solver.planner import make_plan

_MOST_PODS = 150_000


def explain_manifests(
    snapshot: Snapshot, policy: Policy, manifests: Sequence[Manifest], time_limit: float
) -> Explanation:
    """Each is judged with the earlier ones that fit in place, as are waiting pods that fit."""
    simulation = Simulation(snapshot, policy)
    assumptions = prediction_assumptions(snapshot, policy)
    manifests = [_completed(each) for each in manifests]
    subject = ", ".join(map(_key, manifests))
    explanation = Explanation(subject=subject, nodes=len(snapshot.nodes), answers=())
    for manifest in manifests:
        assumptions += _assumptions(snapshot, manifest)
        pods = _pods(simulation, manifest)
        if isinstance(pods, Blocker):
            found = Verdict.of(pods)
            pods = list[Pod]()
        else:
            found = joint_verdict(simulation.scheduler, pods)
        nodes = _place(simulation, pods) if found.code == VerdictCode.FITS else ()
        answer = waiting_answer(_key(manifest), found, manifest.replicas)
        answer = replace(answer, state="proposed", nodes=nodes)
        part = replace(explanation, answers=(answer,))
        # A second fix would be planned as if the first had not been made.
        if found.code in LACKS_ROOM and not explanation.moves:
            request = PlanRequest(subject=pods[0].key, new_pods=tuple(pods))
            plan = make_plan(simulation.as_snapshot(), policy, request, time_limit=time_limit)
            part = with_fix(part, plan)
        explanation = replace(part, answers=explanation.answers + part.answers)
    return replace(explanation, assumptions=tuple(assumptions))


def _completed(manifest: Manifest) -> Manifest:
    if manifest.replicas > _MOST_PODS:
        raise InputError(f"{manifest.kind} {manifest.name} has more pods than a cluster can hold")
    template = manifest.template
    if template.node:  # the scheduler is bypassed, but that node's kubelet still needs the room
        named = NodeTerm(fields=(Requirement("metadata.name", "In", (template.node,)),))
        template = replace(template, spec=replace(template.spec, required_nodes=(named,)))
    namespace, replicas = manifest.namespace or "default", max(manifest.replicas, 1)
    return manifest._replace(namespace=namespace, template=template, replicas=replicas)


def _key(manifest: Manifest) -> str:
    return f"{manifest.namespace}/{manifest.name}"


def _pods(simulation: Simulation, manifest: Manifest) -> list[Pod] | Blocker:
    # As the pods of a Job that the snapshot lacks, they are served together or not at all.
    owner = Owner("Job", f"{manifest.name}(new)")
    pod = admit(simulation.snapshot, manifest.namespace, manifest.name, manifest.template, owner)
    if isinstance(pod, Blocker):
        return pod
    pods = [replace(pod, name=f"{owner.name}-{index}") for index in range(manifest.replicas)]
    return over_quota(simulation.placement, _key(manifest), pods) or pods


def _place(simulation: Simulation, pods: Sequence[Pod]) -> tuple[str, ...]:
    """Returns one pod's landing set, or for several the nodes of one likely outcome."""
    scheduler, placement = simulation.scheduler, simulation.placement
    landing = scheduler.landing(pods[0], placement.held)
    start_all(scheduler, pods)
    if len(pods) == 1:
        return simulation.names(landing.nodes)
    return tuple(sorted({placed.node for pod in pods if (placed := placement.pod(pod.key))}))


def _assumptions(snapshot: Snapshot, manifest: Manifest) -> list[str]:
    found = []
    if (manifest.kind, manifest.namespace, manifest.name) in snapshot.workloads:
        found.append(f"{_key(manifest)} exists already; these pods are counted on top of its own")
    if manifest.kind == "DaemonSet":
        found.append(f"one pod of the DaemonSet {_key(manifest)} is judged, not one for each node")
    if snapshot.kueue.cluster_queues:
        found.append(f"any quota and flavor that Kueue would give {_key(manifest)} are not counted")
    return found
