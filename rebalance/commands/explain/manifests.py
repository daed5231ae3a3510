"""Explains whether and where the pods of a manifest would fit."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from rebalance.commands.explain.answers import waiting_answer, with_fix
from rebalance.commands.planning import Pipeline
from rebalance.controllers.owners import belongs_to_node
from rebalance.demand.new_pods import NewPods, most_pods, require_runtimes
from rebalance.demand.room_verdicts import LACKS_ROOM, VerdictCode, WaitVerdict
from rebalance.demand.verdicts import joint_verdict
from rebalance.explanation.out_of_time import unjudged
from rebalance.model.blockers import Blocker
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.wording import listed
from rebalance.placement.cutoff import OutOfTime, cut_off_after
from rebalance.plan.request import POLICY_GOALS, ReserveRequest
from rebalance.results.explanation import Answer, Explanation
from rebalance.scheduler.starting import hardest_first, start_all
from rebalance.simulation.assumptions import prediction_assumptions
from rebalance.simulation.simulation import Simulation
from rebalance.snapshot.manifests import Manifest

_NAMED = 5


def explain_manifests(pipeline: Pipeline, request: ReserveRequest) -> Explanation:
    """Judges each manifest with the earlier ones, and the waiting pods, in place if they fit."""
    snapshot, policy = pipeline.snapshot, pipeline.policy
    require_runtimes(snapshot, request.manifests)
    workloads, answers = [each for each in request.manifests if each.makes_pods], []
    assumptions = prediction_assumptions(snapshot, policy)
    assumptions += (line for each in workloads for line in _assumptions(snapshot, each))
    with suppress(OutOfTime), cut_off_after(pipeline.deadline):
        simulation = pipeline.simulation(POLICY_GOALS)
        new = NewPods(simulation.placement, request.manifests)
        for manifest in workloads:
            answers.append(_answer(simulation, new, manifest))  # noqa: PERF401
    if late := workloads[len(answers) :]:
        counts = most_pods(snapshot, request.manifests)[len(answers) :]
        for manifest, count in zip(late, counts, strict=True):
            answer = waiting_answer(manifest.key, WaitVerdict.of(unjudged(manifest.key)), count)
            answers.append(replace(answer, state="proposed"))
    explanation = Explanation(
        subject=request.subject,
        nodes=len(snapshot.nodes),
        answers=tuple(answers),
        assumptions=tuple(assumptions),
    )
    # The room is made for all the manifests together, as `plan -f` makes it.
    plan = pipeline.with_options(pipeline.plan(request))
    if plan.is_unjudged and all(each.verdict == VerdictCode.FITS for each in answers):
        return explanation
    return with_fix(explanation, plan)


def _answer(simulation: Simulation, new: NewPods, manifest: Manifest) -> Answer:
    pods = new.of(manifest)
    if isinstance(pods, Blocker):
        found, nodes = WaitVerdict.of(pods), tuple[str, ...]()
    else:
        found = _verdict(simulation, pods)
        nodes = _place(simulation, pods) if found.code == VerdictCode.FITS else ()
    answer = waiting_answer(manifest.key, found, new.count(manifest))
    return replace(answer, state="proposed", nodes=nodes)


def _verdict(simulation: Simulation, pods: Sequence[Pod]) -> WaitVerdict:
    scheduler = simulation.scheduler
    found = joint_verdict(scheduler, hardest_first(simulation.placement, pods))
    if found.code not in LACKS_ROOM or not belongs_to_node(pods[0]):
        return found
    full = simulation.names(scheduler.open_to(pods[0]) & ~scheduler.feasible(pods[0]))
    message = f"it runs on every node that it may use, and has no room on {listed(full, _NAMED)}"
    return replace(found, message=message) if full else found


def _place(simulation: Simulation, pods: Sequence[Pod]) -> tuple[str, ...]:
    """Returns one pod's landing set, or for several the nodes of one likely outcome."""
    scheduler, placement = simulation.scheduler, simulation.placement
    landing = scheduler.landing(pods[0], placement.held)
    start_all(scheduler, pods)
    if len(pods) == 1:
        return simulation.names(landing.nodes)
    return tuple(sorted({placed.node for pod in pods if (placed := placement.pod(pod.key))}))


def _assumptions(snapshot: Snapshot, manifest: Manifest) -> Iterator[str]:
    if (manifest.kind, manifest.namespace, manifest.name) in snapshot.workloads:
        yield f"{manifest.key} exists already; these pods are counted on top of its own"
    if snapshot.kueue.cluster_queues:
        yield f"any quota and flavor that Kueue would give {manifest.key} are not counted"
