"""A day of arrivals and departures on nodes of the GPU trace, in simulated time.

Our model of the scheduler places every pod, and a plan is taken to be carried out as predicted.
"""

import dataclasses
import random
from collections import defaultdict
from statistics import mean

from msgspec.structs import replace

from benchmarks import gpu_trace
from rebalance.execution.state.persisted_state import PersistedState
from rebalance.explanation.plans import make_plan
from rebalance.placement.placement import Placement
from rebalance.plan.request import POLICY_GOALS
from rebalance.policy.migration import decode_policy
from rebalance.policy.presets import preset
from rebalance.results.prediction import predict
from rebalance.results.rooms import RoomMade
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.starting import start
from tests.harness.objects import GPU, amounts
from tests.inputs import from_objects

NODES, JOBS = 100, 21
HOUR = 3600
DAY, TICK, RUN_EVERY = 24 * HOUR, 300, 1800
SMALL_LIFE = 12 * HOUR  # the mean, of a workload with one GPU or none


def policy_with(**slots):
    shapes = [{"requests": amounts(*gpu_trace.JOB)}]
    goals = {"pending": {}, "gpuFragmentation": {"shapes": shapes, **slots}}
    return decode_policy({"apiVersion": "rebalance/v2", "goals": goals, "scheduler": "default"})


POLICIES = {
    "nothing": None,
    "defaults": policy_with(),
    "hold": policy_with(hold=True),
}


class Day:
    """Each small workload that ends is followed by another of its size, so the fill is steady."""

    def __init__(self, folder, seed):
        rng = random.Random(seed)
        cluster = gpu_trace.fragmented(folder, seed, NODES, jobs=0)
        self._begins, self._lasts = {}, {}  # by workload; a job's time counts from its start
        for owner in [each for each in cluster.objects if each["kind"] == "ReplicaSet"]:
            self._add_successors(cluster, owner, rng)
        self._jobs = [f"train-{index}" for index in range(JOBS)]
        for index, name in enumerate(self._jobs):
            cluster.app(name, [None], *gpu_trace.JOB, "training")
            self._begins[name] = HOUR + 0.9 * HOUR * (index + rng.random())
            self._lasts[name] = rng.uniform(2, 4) * HOUR
        self._whole = from_objects(cluster.objects)

    def _add_successors(self, cluster, owner, rng):
        name, at, replicas = owner["metadata"]["name"], 0, owner["spec"]["replicas"]
        containers = owner["spec"]["template"]["spec"]["containers"]
        self._begins[name] = 0
        while int(containers[0]["resources"]["requests"].get(GPU, 0)) <= 1:
            self._lasts[name] = rng.expovariate(1 / SMALL_LIFE)
            if (at := at + self._lasts[name] + TICK) > DAY:
                break
            name = f"small-{len(self._begins)}"
            cluster.app(
                name,
                [None] * replicas,
                namespace=owner["metadata"]["namespace"],
                containers=containers,
            )
            self._begins[name] = at

    def play(self, policy):
        """Returns the jobs started, their mean wait in minutes, and the evictions."""
        whole, began = self._whole, self._whole.taken_at
        snapshot, memory = dataclasses.replace(whole, pods=()), PersistedState()
        to_come, started, evictions = defaultdict(list), {}, 0
        for pod in whole.pods:
            to_come[pod.owner.name].append(pod)
        for at in range(0, DAY, TICK):
            arrivals = [name for name in to_come if self._begins[name] <= at]
            pods = [*snapshot.pods, *(pod for name in arrivals for pod in to_come.pop(name))]
            pods = [pod for pod in pods if not self._has_ended(pod.owner.name, started, at)]
            snapshot = _scheduled(_holding(whole, snapshot, pods, began + at))
            if policy and at % RUN_EVERY == 0:
                plan = make_plan(
                    snapshot,
                    memory.policy_for(snapshot, policy),
                    history=memory.history_for(snapshot, policy, POLICY_GOALS),
                )
                snapshot = _scheduled(predict(snapshot, plan))
                memory = memory.with_rooms(snapshot, _slots_made(plan, snapshot))
                evictions += len(plan.moves)
            running = {pod.owner.name for pod in snapshot.pods if pod.node}
            started = dict.fromkeys(running.intersection(self._jobs), at) | started
        waits = [started.get(name, DAY) - self._begins[name] for name in self._jobs]
        return len(started), mean(waits) / 60, evictions

    def _has_ended(self, name, started, at):
        since = started.get(name, DAY) if name in self._jobs else self._begins[name]
        return at >= since + self._lasts.get(name, DAY)


def _holding(whole, last, pods, now):
    names = {pod.owner.name for pod in pods}
    workloads = {key: each for key, each in whole.workloads.items() if each.name in names}
    return dataclasses.replace(last, pods=tuple(pods), workloads=workloads, taken_at=now)


def _scheduled(snapshot):
    """With the waiting pods that fit on nodes, and every new pod made a real one."""
    placement = Placement(snapshot)
    scheduler = Scheduler(placement, preset("default"))
    for pod in list(placement.waiting()):
        start(scheduler, pod)

    def real(pod):
        name = pod.name.replace("+", "r")
        return replace(
            pod,
            name=name,
            uid=name,
            scheduled_at=snapshot.taken_at,
            simulated=None,
            predicted=False,
        )

    pods = (real(pod) if pod.predicted else pod for pod in placement.pods())
    return dataclasses.replace(
        snapshot, pods=tuple(sorted(pods, key=lambda p: (p.namespace, p.name)))
    )


def _slots_made(plan, snapshot):
    shape = {GPU: gpu_trace.JOB[2]}
    for node in (node for fix in plan.fixes if not fix.serves for node in fix.clears):
        yield RoomMade(
            at=snapshot.taken_at, evictions=0, outcome="free", node=node, shape=shape, resource=GPU
        )


def compare(folder, seeds, policies=POLICIES):
    days = [Day(folder, seed) for seed in seeds]
    print(f"a day on {NODES} nodes with {JOBS} jobs; means over {len(days)} seeds")
    for name, policy in policies.items():
        played = [day.play(policy) for day in days]
        jobs, wait, evictions = (mean(each) for each in zip(*played, strict=True))
        print(
            f"{name:<34}{jobs:5.1f} jobs {wait:6.1f} min {evictions:6.1f} evictions"
            f" {evictions / max(jobs, 1):5.2f} a job",
            flush=True,
        )
