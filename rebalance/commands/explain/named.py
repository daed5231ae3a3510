"""Answers `explain`: why something waits, with its cheapest fix, or why it is or is not moved."""

import difflib
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rebalance.commands.explain.answers import waiting_answer, with_fix
from rebalance.commands.explain.running import Running
from rebalance.commands.planning import Pipeline
from rebalance.demand.verdicts import creation_verdict, verdict
from rebalance.demand.waiters import names_of
from rebalance.explanation.blockers import UnknownSubject
from rebalance.model.kueue import KueueWorkload
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.plan.request import POLICY_GOALS, ServeRequest
from rebalance.results.explanation import Answer, Explanation
from rebalance.simulation.assumptions import prediction_assumptions
from rebalance.simulation.waiting_verdicts import waiting_verdicts


def explain_named(pipeline: Pipeline, name: str) -> Explanation:
    """The name is that of a pod, of any of its owners, or of a Kueue Workload."""
    snapshot, policy = pipeline.snapshot, pipeline.policy
    simulation, subject = pipeline.simulation(POLICY_GOALS), _Subject(snapshot, name)
    scheduler, judged, answers = simulation.scheduler, list(waiting_verdicts(simulation, name)), []
    for _, waiter, found, _ in judged:
        pods = [pod.key for pod in waiter.demand.pods if waiter.demand.exists]
        answers.append(waiting_answer(name, found, waiter.size, pods))
    if not any(each.waiter.workload for each in judged):
        stalled = (creation_verdict(scheduler.placement, each) for each in subject.controllers)
        answers += [waiting_answer(name, each.verdict, each.pods) for each in stalled if each]
        answers += [_admitted(name, each) for each in subject.queued if each.admitted]
    bound = [pod for pod in subject.pods if pod.node and pod.active]
    starting = [pod for pod in bound if pod.phase == "Pending"]
    answers += [waiting_answer(name, verdict(scheduler, pod), 1, [pod.key]) for pod in starting]
    running = Running(pipeline, simulation)
    answers += [running.answer(name, pod) for pod in bound if pod.phase != "Pending"]
    explanation = Explanation(
        subject=name,
        nodes=len(snapshot.nodes),
        answers=tuple(_merged(answers or [subject.idle()])),
        assumptions=tuple(prediction_assumptions(snapshot, policy)),
    )
    if not any(each.lacks_room for each in judged):
        return explanation
    return with_fix(explanation, pipeline.with_options(pipeline.plan(ServeRequest(name))))


class _Subject:
    """Everything that one namespace/name can mean."""

    def __init__(self, snapshot: Snapshot, key: str) -> None:
        self._snapshot, self._key = snapshot, key
        self._namespace, _, name = key.partition("/")
        self._neighbours = [pod for pod in snapshot.pods if pod.namespace == self._namespace]
        workloads = snapshot.workloads.values()
        self._controllers = [each for each in workloads if each.namespace == self._namespace]
        self.controllers = [
            each
            for each in self._controllers
            if name in (each.name, each.owner and each.owner.name)
        ]
        self.queued = [w for w in snapshot.kueue.workloads.values() if key in (w.key, w.subject)]
        self.pods = [pod for pod in self._neighbours if key in self._names_of(pod)]

    def idle(self) -> Answer:
        """The answer for a subject of which nothing waits or runs."""
        if self.pods:
            ends = {pod.phase.lower() if pod.finished else "terminating" for pod in self.pods}
            message = f"nothing of it runs or waits: it is {' or '.join(sorted(ends))}"
        elif any(each.suspended for each in self.controllers):
            message = "it is suspended, and has no pods"
        elif self.controllers or self.queued:
            message = "it has no pods"
        else:
            raise UnknownSubject(f"there is no pod or workload {self._key}{self._suggestion()}")
        pods = tuple(pod.key for pod in self.pods)
        return Answer(self._key, "ended", "idle", message, count=len(pods), pods=pods)

    def _names_of(self, pod: Pod) -> Iterator[str]:
        yield from names_of(self._snapshot, [pod])
        if queued := self._snapshot.kueue_workload(pod):
            yield queued.key
        if gang := self._snapshot.gangs.of(pod):
            yield gang.key

    def _suggestion(self) -> str:
        name = self._key.partition("/")[2]
        elsewhere = [each.key for each in self._snapshot.workloads.values() if each.name == name]
        names = [each.name for each in self._controllers] + [pod.name for pod in self._neighbours]
        close = [f"{self._namespace}/{each}" for each in difflib.get_close_matches(name, names, 1)]
        return f"; did you mean {(elsewhere + close)[0]}?" if elsewhere or close else ""


def _admitted(subject: str, workload: KueueWorkload) -> Answer:
    asked = sum(pod_set.asked for pod_set in workload.pod_sets)
    part = f" with {workload.size} of its {asked} pods" if workload.size < asked else ""
    message = f"no gate blocks it: Kueue admitted it to ClusterQueue {workload.cluster_queue}{part}"
    return Answer(subject, "running", "admitted", message, count=workload.size)


def _merged(answers: Sequence[Answer]) -> Iterator[Answer]:
    """One answer for the pods that have the same one."""
    alike: dict[Answer, list[Answer]] = {}
    for answer in answers:
        alike.setdefault(replace(answer, count=0, pods=()), []).append(answer)
    for shared, each in sorted(alike.items(), key=lambda item: item[0].state != "waiting"):
        pods = tuple(key for answer in each for key in answer.pods)
        yield replace(shared, count=sum(answer.count for answer in each), pods=pods)
