"""What a Job's move costs, and when that is allowed."""

import pytest
from msgspec.structs import replace

from rebalance.checker.checker import check_plan
from tests.checker.scenes import verdict
from tests.harness.jobs import (
    ANY_JOB,
    DAY,
    FRAGILE,
    PENDING,
    RETRIES,
    SURVIVES,
    SUSPEND,
    in_the_way,
    split_ring,
)
from tests.harness.objects import GPU
from tests.inputs import from_objects
from tests.solver.planning import codes, plan_of, policy_of, routes

CHECKPOINT = "rebalance/checkpoint"
MOVED = [("small-0", "a", "b")]


def minutes_lost(plan):
    return [move.lost_gpu_seconds / 60 for move in plan.moves]


@pytest.mark.parametrize(
    ("checkpoint", "age", "lost"),
    [
        ("on-stop", DAY, 0),
        (" On-Stop ", DAY, 0),
        ("10m", DAY, 20),
        ("15m", DAY, 30),
        ("10m", 3, 6),
        ("24h", 12, 24),
    ],
)
def test_a_job_that_declares_a_checkpoint_moves_at_its_price(checkpoint, age, lost):
    plan = plan_of(in_the_way(checkpoint=checkpoint, minutes=age), **PENDING)
    assert (routes(plan), minutes_lost(plan)) == (MOVED, [lost])


@pytest.mark.parametrize(
    ("checkpoint", "cause", "remedy"),
    [
        ("", "declares no checkpoint, so it would lose 48 GPU-hours", "once it is annotated"),
        ("16m", "would lose 16m of work (32 GPU-minutes)", "raise jobs.maxLostWork"),
        ("hourly", "'hourly', which is neither on-stop nor a duration", "once it is annotated"),
        ("10", "'10', which is neither", "once it is annotated"),
    ],
)
def test_any_other_stays_and_the_blocker_has_its_price(checkpoint, cause, remedy):
    (found,) = plan_of(in_the_way(checkpoint=checkpoint), **PENDING).blockers
    assert (found.code, cause in found.message, remedy in found.remedy) == ("job_pod", True, True)


def test_a_young_job_with_no_annotation_stays_unless_jobs_are_allowed():
    cluster = in_the_way(checkpoint="", minutes=3)
    assert codes(plan_of(cluster, **PENDING)) == {"ml/large-0": "job_pod"}
    assert minutes_lost(plan_of(cluster, **PENDING, **ANY_JOB)) == [6]


def test_the_limit_is_the_policys():
    plan = plan_of(in_the_way(checkpoint="1h"), jobs={"maxLostWork": "1h"}, **PENDING)
    assert minutes_lost(plan) == [120]


@pytest.mark.parametrize(
    ("on_job", "on_namespace", "lost"), [("5m", "", 10), ("", "7m", 14), ("5m", "7m", 10)]
)
def test_the_nearest_annotation_counts(on_job, on_namespace, lost):
    cluster = in_the_way(checkpoint="")
    cluster.find("Job", "small")["metadata"]["annotations"] = {CHECKPOINT: on_job}
    cluster.namespace("ml", annotations={CHECKPOINT: on_namespace})
    assert minutes_lost(plan_of(cluster, **PENDING)) == [lost]


def test_a_pod_without_gpus_is_priced_as_one_and_a_service_is_free():
    cluster = in_the_way()
    cluster.find("Pod", "large-0")["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "96"
    cluster.train("prepare", ["a"], 0, checkpoint="10m")
    cluster.namespace("shop", annotations={CHECKPOINT: "10m"})
    cluster.app("web", ["a", "b"])
    prices = {m.pod: (m.checkpoint, m.lost_gpu_seconds) for m in plan_of(cluster, **PENDING).moves}
    assert prices == {
        "ml/small-0": ("on-stop", 0),
        "ml/prepare-0": ("10m", 600),
        "shop/web-0": ("", 0),
    }


def test_no_job_moves_for_a_slot_that_nobody_waits_for():
    cluster = in_the_way()
    cluster.objects = [o for o in cluster.objects if "large" not in o["metadata"]["name"]]
    shapes = {"gpuFragmentation": {"shapes": [{"requests": {"nvidia.com/gpu": 8}}]}}
    assert set(codes(plan_of(cluster, goals=shapes, **ANY_JOB)).values()) == {"job_pod"}


def outranking(checkpoint):
    cluster = in_the_way(checkpoint=checkpoint, priority=100)
    cluster.priority_class("high", 100)
    return cluster


def test_no_work_is_lost_for_a_pod_of_lower_priority_unless_it_is_named():
    (found,) = plan_of(outranking("5m"), **PENDING).blockers
    assert (found.code, found.remedy) == ("job_pod", "name that pod with --for")
    assert routes(plan_of(outranking("5m"), only="ml/large")) == MOVED
    assert routes(plan_of(outranking("on-stop"), **PENDING)) == MOVED


def test_the_checker_holds_a_plan_to_the_priority_rule_and_the_budget():
    snapshot = from_objects(outranking("10m").objects)
    plan = plan_of(outranking("10m"), only="ml/large")
    free = replace(plan, moves=tuple(replace(m, lost_gpu_seconds=0) for m in plan.moves))
    stingy = replace(free, policy=policy_of(budgets={"lostGpuHours": 0.3}))
    found = [check_plan(snapshot, each) for each in (free, replace(free, only=""), stingy)]
    assert [[b.code for b in each] for each in found] == [[], ["job_pod"], ["budget_lost_work"]]


@pytest.mark.parametrize(
    ("cluster", "policy", "moves"),
    [
        (in_the_way(checkpoint="10m"), "", 1),
        (in_the_way(checkpoint="2h"), "", "job_pod"),
        (split_ring(), "", 2),
        (split_ring(FRAGILE), "", "job_would_fail"),
        (split_ring(FRAGILE), "jobs: {suspend: true}", 2),
    ],
)
def test_a_redacted_snapshot_gives_the_same_answer(cluster, policy, moves):
    found = verdict(cluster, policy=policy)
    assert (found if isinstance(found, str) else len(found)) == moves


def test_a_job_that_an_eviction_would_fail_is_told_of_suspension():
    (found,) = plan_of(in_the_way(terms=FRAGILE), **PENDING).blockers
    assert (found.code, "set jobs.suspend to true" in found.remedy) == ("job_would_fail", True)
    (move,) = plan_of(in_the_way(terms=FRAGILE), **PENDING, **SUSPEND).moves
    assert (move.strategy, move.unit, move.target) == ("suspend", "ml/small-0", "b")


@pytest.mark.parametrize(
    ("terms", "grace", "policy", "moves"),
    [
        (RETRIES, 30, {}, 1),
        (RETRIES, 300, {}, 0),
        (SURVIVES, 300, {}, 1),
        (RETRIES, 300, SUSPEND, 1),
    ],
)
def test_no_replacement_starts_while_its_victim_may_still_be_saving(terms, grace, policy, moves):
    cluster = in_the_way(terms=terms, terminationGracePeriodSeconds=grace)
    assert len(plan_of(cluster, **PENDING, **policy).moves) == moves


@pytest.mark.parametrize(("left", "found"), [(35, {"ml/large-0": "job_would_fail"}), (60, {})])
def test_a_job_is_not_evicted_just_before_its_deadline(left, found):
    cluster = in_the_way(terms=SURVIVES | {"activeDeadlineSeconds": DAY * 60 + left})
    assert codes(plan_of(cluster, **PENDING)) == found


@pytest.mark.parametrize(("rival", "found"), [(2, {"ml/large-0": "quota_exceeded"}), (3, {})])
def test_a_job_stays_if_a_controller_that_waits_for_quota_could_take_its_share(rival, found):
    cluster, full = in_the_way(), {f"requests.{GPU}": "10"}
    cluster.add(
        "v1",
        "ResourceQuota",
        "gpus",
        "ml",
        spec={"hard": full},
        status={"hard": full, "used": full},
    )
    cluster.controller("Job", "rival", 1, "ml", gpu=rival)
    assert [codes(plan_of(cluster, **PENDING, **each)) for each in ({}, SUSPEND)] == [found] * 2
