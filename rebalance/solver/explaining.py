"""Answers `explain`: why something waits, with its cheapest fix, or why it is or is not moved."""

import dataclasses
import difflib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from rebalance.goals.demand import find_waiters
from rebalance.goals.verdicts import Kind, Verdict, creation_verdict, verdict, waiter_verdicts
from rebalance.model.blockers import Blocker
from rebalance.model.errors import InputError
from rebalance.model.kueue import KueueWorkload
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.workloads import Workload
from rebalance.policy.schema import Policy
from rebalance.proof.assumptions import prediction_assumptions
from rebalance.proof.explanation import Answer, Explanation, RuledOut
from rebalance.proof.plan import Plan
from rebalance.proof.simulation import Simulation
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.placement import Placement
from rebalance.solver.planner import make_plan

LACKS_ROOM = (Kind.FRAGMENTED, Kind.SHORT_OF_CAPACITY)


def explain(snapshot: Snapshot, policy: Policy, name: str, time_limit: float = 60) -> Explanation:
    """`name` is the namespace/name of a pod, of any of its owners, or of a Kueue Workload."""
    scheduler = Scheduler(Placement(snapshot), policy.scheduler)
    subject = _Subject(snapshot, name)
    waiters = [each for each in find_waiters(scheduler) if name in each.demand.names]
    answers, servable = [], False
    for waiter, found in waiter_verdicts(scheduler, waiters):
        demand = waiter.demand
        pods = [pod.key for pod in demand.pods if demand.exists]
        answers.append(waiting_answer(name, found, waiter.size, pods))
        servable |= waiter.held is None and found.kind in LACKS_ROOM
    if not any(waiter.workload for waiter in waiters):
        stalled = (creation_verdict(scheduler.placement, each) for each in subject.controllers)
        answers += [waiting_answer(name, each.verdict, each.pods) for each in stalled if each]
        answers += [_admitted(name, each) for each in subject.queued if each.admitted]
    bound = [pod for pod in subject.pods if pod.node and not pod.finished and not pod.terminating]
    starting = [pod for pod in bound if pod.phase == "Pending"]
    answers += [waiting_answer(name, verdict(scheduler, pod), 1, [pod.key]) for pod in starting]
    running = _Running(snapshot, policy, time_limit)
    answers += [running.answer(name, pod) for pod in bound if pod.phase != "Pending"]
    explanation = Explanation(
        subject=name,
        nodes=len(snapshot.nodes),
        answers=tuple(_merged(answers or [subject.idle()])),
        assumptions=tuple(prediction_assumptions(snapshot, policy)),
    )
    if not servable:
        return explanation
    return with_fix(explanation, make_plan(snapshot, policy, only=name, time_limit=time_limit))


def waiting_answer(subject: str, found: Verdict, count: int, pods: Iterable[str] = ()) -> Answer:
    return Answer(
        subject=subject,
        state="waiting",
        verdict=found.kind,
        message=found.message,
        remedy=found.remedy,
        count=count,
        pods=tuple(pods),
        funnel=tuple(RuledOut(reason=each.reason, nodes=each.nodes) for each in found.funnel),
    )


def with_fix(explanation: Explanation, plan: Plan) -> Explanation:
    """Adds a plan made for the subject alone, or what keeps it empty."""
    if plan.moves:
        remedy = "make the moves below"
    else:
        remedy = "no moves that can be proven would start it; see what blocks them"

    def advised(answer: Answer) -> Answer:
        fixable = answer.verdict == Kind.FRAGMENTED or (plan.moves and answer.verdict in LACKS_ROOM)
        return replace(answer, remedy=remedy) if fixable else answer

    return replace(
        explanation,
        answers=tuple(map(advised, explanation.answers)),
        fixes=explanation.fixes + plan.fixes,
        moves=explanation.moves + plan.moves,
        blockers=explanation.blockers + plan.blockers,
    )


class _Subject:
    """Everything that one namespace/name can mean."""

    def __init__(self, snapshot: Snapshot, key: str) -> None:
        self._snapshot, self._key = snapshot, key
        self._namespace, _, name = key.partition("/")
        self._neighbours = [pod for pod in snapshot.pods if pod.namespace == self._namespace]
        self._controllers = [
            w for w in snapshot.workloads.values() if w.namespace == self._namespace
        ]
        self.controllers: list[Workload] = [
            each
            for each in self._controllers
            if name in (each.name, each.owner and each.owner.name)
        ]
        self.queued = [w for w in snapshot.kueue.workloads.values() if key in (w.key, w.subject)]
        self.pods = [pod for pod in self._neighbours if key in self._names_of(pod)]

    def idle(self) -> Answer:
        """For a subject of which nothing waits or runs."""
        if self.pods:
            ends = {pod.phase.lower() if pod.finished else "terminating" for pod in self.pods}
            message = f"nothing of it runs or waits: it is {' or '.join(sorted(ends))}"
        elif any(each.job and each.job.suspended for each in self.controllers):
            message = "it is suspended, and has no pods"
        elif self.controllers or self.queued:
            message = "it has no pods"
        else:
            raise InputError(f"there is no pod or workload {self._key}{self._suggestion()}")
        pods = tuple(pod.key for pod in self.pods)
        return Answer(
            subject=self._key,
            state="ended",
            verdict="idle",
            message=message,
            count=len(pods),
            pods=pods,
        )

    def _names_of(self, pod: Pod) -> Iterator[str]:
        yield pod.key
        yield self._snapshot.workload_key(pod)
        if pod.owner:
            yield f"{pod.namespace}/{pod.owner.name}"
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


@dataclasses.dataclass
class _Running:
    """Why running pods are or are not moved. The plan is made only if no protection tells."""

    snapshot: Snapshot
    policy: Policy
    time_limit: float

    def answer(self, subject: str, pod: Pod) -> Answer:
        code, message, remedy = self._judge(pod)
        return Answer(
            subject=subject,
            state="running",
            verdict=code,
            message=message,
            remedy=remedy,
            pods=(pod.key,),
        )

    def _judge(self, pod: Pod) -> tuple[str, str, str]:
        simulation = self._simulation
        goals = simulation.goals or [simulation.pending]
        refusals = [simulation.refusal(pod, goal) for goal in goals]
        if all(refusals) and (first := refusals[0]):
            return first.code, f"it is not moved: {first.message}", first.remedy
        for fix, moves in self._plan.steps():
            for move in (each for each in moves if each.pod == pod.key):
                why = f"the plan moves it from {move.source} to {move.target}, to {fix.summary}"
                return "moved", why, 'to keep it, annotate it with rebalance/evict: "false"'
        if held := self._blocker_of(pod):
            return held.code, f"it is not moved: {held.message}", held.remedy
        names = ", ".join(goal.name for goal in simulation.goals) or "none is on"
        message = f"it may be moved, but the plan for the policy's goals ({names}) does not need it"
        if not self._has_other_spot(pod):
            message += "; no other node would take its replacement now"
        return "stays", message, "a goal that it falls short of would move it: see `goals`"

    def _blocker_of(self, pod: Pod) -> Blocker | None:
        waiting = {key for demand in self._simulation.pending.demands for key in demand.names}
        subjects = [pod.key, *({self.snapshot.workload_key(pod)} - waiting)]
        found = (each for key in subjects for each in self._plan.blockers if each.subject == key)
        return next(found, None)

    def _has_other_spot(self, pod: Pod) -> bool:
        simulation = self._simulation
        feasible = simulation.scheduler.feasible(simulation.replacement(pod).pod)
        return bool(np.any(feasible & ~simulation.mask([pod.node])))

    @cached_property
    def _simulation(self) -> Simulation:
        return Simulation(self.snapshot, self.policy)

    @cached_property
    def _plan(self) -> Plan:
        return make_plan(self.snapshot, self.policy, time_limit=self.time_limit)


def _admitted(subject: str, workload: KueueWorkload) -> Answer:
    asked = sum(pod_set.asked for pod_set in workload.pod_sets)
    part = f" with {workload.size} of its {asked} pods" if workload.size < asked else ""
    message = f"no gate holds it: Kueue admitted it to ClusterQueue {workload.cluster_queue}{part}"
    return Answer(
        subject=subject, state="running", verdict="admitted", message=message, count=workload.size
    )


def _merged(answers: Sequence[Answer]) -> Iterator[Answer]:
    """One answer for the pods that have the same one."""
    alike: dict[Answer, list[Answer]] = {}
    for answer in answers:
        alike.setdefault(replace(answer, count=0, pods=()), []).append(answer)
    for shared, each in sorted(alike.items(), key=lambda item: item[0].state != "waiting"):
        pods = tuple(key for answer in each for key in answer.pods)
        yield replace(shared, count=sum(answer.count for answer in each), pods=pods)
