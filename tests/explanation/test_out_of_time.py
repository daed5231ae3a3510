"""A manifest under a time limit, on a clock that moves only when the scheduler is simulated."""

import dataclasses
import json
import math
import time

import pytest

from rebalance.checker.checker import check_plan
from rebalance.commands.explain.manifests import explain_manifests
from rebalance.commands.planning import Pipeline, Searching
from rebalance.execution.reservations import verify_reservation
from rebalance.model.nodes import RESERVATION, Fence, name_number
from rebalance.plan.plan import Spelled
from rebalance.plan.request import ReserveRequest, ServeRequest
from rebalance.scheduler.framework import Scheduler
from tests.execution.offline import World
from tests.harness.objects import Cluster
from tests.inputs import from_objects
from tests.solver.planning import codes, policy_of, pool, routes

STEP = 1 / 32  # seconds for each landing that is predicted
MARGIN = 1 + STEP


class Clock:
    now = 0.0


@pytest.fixture
def clock(monkeypatch):
    clock, landing = Clock(), Scheduler.landing

    def slow_landing(*arguments):
        clock.now += STEP
        return landing(*arguments)

    monkeypatch.setattr(Scheduler, "landing", slow_landing)
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    return clock


@pytest.fixture
def asking(tmp_path):
    def ask(cluster, limit, *jobs):
        (path := tmp_path / "jobs.json").write_text(json.dumps(jobs))
        searching = Searching(limit, spell=lambda *_: Spelled((), ""))
        pipeline = Pipeline(from_objects(cluster.objects), policy_of(), searching)
        return pipeline, ReserveRequest.read(path, 3600)

    return ask


def job(name, pods, cpu=0.001, **spec):
    return Cluster().controller("Job", name, pods, cpu=cpu, memory=0.001, **spec)


@pytest.mark.parametrize("jobs", [1, 100])
def test_pods_that_take_too_long_get_no_move_no_hold_and_no_verdict(clock, asking, jobs):
    pipeline, request = asking(pool(2, 1), 2, *(job(f"j{n}", 200 // jobs) for n in range(jobs)))
    plan = pipeline.with_options(pipeline.plan(request))
    assert clock.now <= 2 + MARGIN
    assert (plan.moves, plan.holds, plan.advice, plan.timed_out) == ((), None, (), True)
    assert codes(plan) == {request.subject: "time_limit"}
    assert [(each.search, each.bound) for each in plan.outcomes] == [("out_of_time", 200)]


def test_wherever_time_runs_out_the_plan_is_whole_or_says_so(clock, asking):
    cluster, jobs = pool(2, 1), (job("large", 1, gpu=4), job("small", 50))
    answers = set()
    for limit in (0, 2, 5, 10, 20, 600):
        clock.now = 0
        pipeline, request = asking(cluster, limit, *jobs)
        plan = pipeline.with_options(pipeline.plan(request))
        assert clock.now <= limit + MARGIN
        assert not check_plan(pipeline.snapshot, plan)
        answers.add((*routes(plan), *codes(plan).values(), bool(plan.holds)))
    assert answers == {("time_limit", False), (("serve-2", "gpu-1", "gpu-0"), True)}


def test_pods_that_fit_are_placed_once_by_the_solver_and_once_by_the_checker(clock, asking):
    pipeline, request = asking(pool(2, 1), 600, job("small", 100))
    plan = pipeline.plan(request)
    assert clock.now == 2 * 100 * STEP
    assert (plan.blockers, [each.node for each in plan.holds]) == ((), ["gpu-1"])


def test_advice_gets_only_the_time_that_the_plan_left_and_a_proven_blocker_stays(clock, asking):
    pipeline, request = asking(pool(2, 1), 4, job("large", 100, cpu=1))
    plan = pipeline.with_options(pipeline.plan(request))
    assert clock.now <= 4 + MARGIN
    assert (codes(plan), plan.timed_out) == ({"shop/large": "short_of_capacity"}, True)
    assert not plan.advice


def test_explain_judges_the_workloads_that_it_has_time_for(clock, asking):
    pipeline, request = asking(pool(2, 1), 1, job("first", 1, gpu=3), job("second", 200))
    explanation = explain_manifests(pipeline, request)
    assert clock.now <= 1 + MARGIN
    assert [(a.subject, a.verdict, a.count, a.nodes) for a in explanation.answers] == [
        ("shop/first", "fits", 1, ("gpu-1",)),
        ("shop/second", "time_limit", 200, ()),
    ]


def test_explain_does_not_doubt_pods_that_it_has_seen_to_fit(clock, asking):
    pipeline, request = asking(pool(2, 1), 3, job("small", 50))
    explanation = explain_manifests(pipeline, request)
    assert clock.now > 3
    assert ([each.verdict for each in explanation.answers], explanation.blockers) == (["fits"], ())


def test_a_pod_that_exists_gets_its_options_however_long_its_plan_took(clock, asking):
    cluster = pool(2, 1)
    cluster.app("train", [None], gpu=4)
    pipeline, _ = asking(cluster, 60, job("unused", 1))
    pipeline = dataclasses.replace(pipeline, policy=policy_of(budgets={"total": 0}))
    plan = pipeline.plan(ServeRequest("shop/train"))
    clock.now += 60
    plan = pipeline.with_options(plan)
    assert ([move.pod for move in plan.options[0].moves], plan.timed_out) == (
        ["shop/serve-2"],
        False,
    )


def test_a_run_that_has_judged_nothing_leaves_reservations_as_they_are(clock, asking):
    pipeline, request = asking(cluster := pool(2, 1), 1, job("large", 1, gpu=4), job("small", 200))
    plan, context = pipeline.plan(request), World(cluster).context
    fence = Fence(math.inf, RESERVATION, owner=name_number(request.subject))
    context.fencing.holds, context.fencing._reserved = {"gpu-1": fence}, {"gpu-1"}
    before = clock.now
    context.fencing.hold(plan)
    assert verify_reservation(context, plan) == {}
    assert (context.fencing.holds, clock.now) == ({"gpu-1": fence}, before)
