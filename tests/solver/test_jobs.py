"""The solver takes the most gain, then the least lost work, and then the fewest victims."""

import pytest

from tests.harness.jobs import ANY_JOB, DAY, PENDING, Training
from tests.solver.planning import codes, plan_of, routes


def victims(plan):
    return sorted(name for name, _, _ in routes(plan))


def test_two_young_jobs_go_before_one_old_one():
    cluster = Training(old=8, young=8, spare=4)
    cluster.train("six-days", ["old"], 2, 6 * DAY, "")
    for name in ("new-a", "new-b"):
        cluster.train(name, ["young"], 1, 3, "")
    cluster.waits()
    assert victims(plan_of(cluster, **PENDING, **ANY_JOB)) == ["new-a-0", "new-b-0"]


def test_minutes_still_count_beside_a_job_of_weeks():
    cluster = Training(a=8, b=8, c=8, spare=7)
    cluster.train("weeks", ["a"], 7, 60 * DAY, "")
    cluster.train("three", ["b"], 1, 3, "")
    for name in ("one-a", "one-b"):
        cluster.train(name, ["c"], 1, 1, "")
    cluster.waits()
    assert victims(plan_of(cluster, **PENDING, **ANY_JOB)) == ["one-a-0", "one-b-0"]


def test_among_many_nodes_the_cheapest_work_is_found_though_it_has_more_victims():
    cluster = Training(**{f"n{index:02}": 8 for index in range(40)}, spare=4)
    for index in range(39):
        cluster.train(f"dear-{index}", [f"n{index:02}"], 1, checkpoint="15m")
    for index in range(3):
        cluster.train(f"free-{index}", ["n39"], 1)
    cluster.waits()
    assert victims(plan_of(cluster, **PENDING)) == ["free-0-0", "free-1-0", "free-2-0"]


@pytest.mark.parametrize(("hours", "moved"), [(None, ["a", "b"]), (0.25, ["a"]), (0.1, [])])
def test_gain_comes_first_within_the_budget_for_lost_work(hours, moved):
    cluster = Training(a=8, b=8, spare=4)
    cluster.train("a", ["a"], 1, checkpoint="10m")
    cluster.train("b", ["b"], 1, checkpoint="15m")
    for name in ("one", "two"):
        cluster.waits(name)
    plan = plan_of(cluster, budgets={"lostGpuHours": hours}, **PENDING)
    assert victims(plan) == [f"{name}-0" for name in moved]
    assert moved or set(codes(plan).values()) == {"budget_lost_work"}


def test_a_gang_is_priced_by_all_its_members_and_not_only_the_one_in_the_way():
    cluster = Training(a=8, b=8, rest=4, spare=4)
    cluster.train("ring", ["a", "rest", "rest", "rest"], 1, checkpoint="5m")
    cluster.train("lone", ["b"], 1, checkpoint="15m")
    cluster.waits()
    assert victims(plan_of(cluster, **PENDING)) == ["lone-0"]


def test_single_pods_go_before_the_gang_of_their_fix():
    cluster = Training(a=8, b=4, spare=4)
    cluster.train("ring", ["a", "b"], 2)
    cluster.app("web", ["a", "b"], gpu=1)
    cluster.waits()
    assert [name for name, _, _ in routes(plan_of(cluster, **PENDING))] == [
        "web-0",
        "ring-0",
        "ring-1",
    ]
