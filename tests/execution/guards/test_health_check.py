"""Which changes of a cluster are harm that a run may have done."""

import pytest

from rebalance.cluster import prometheus
from rebalance.cluster.prometheus import QueryAnswer, QueryStatus, Sample
from rebalance.execution.guards.health import HealthCheck, fail_together
from tests.execution.clusters import skewed
from tests.execution.offline import World, code_of, halt_of

QUERY = {"health": [{"name": "errors", "query": "error_rate", "max": 0.01}]}


def checked(**keys):
    cluster = skewed()
    for index in range(3):
        cluster.node(f"other-{index}", "a", unschedulable=True)
    world = World(cluster, **keys)
    return world, HealthCheck(world.clock, world.cache, patience=15)


@pytest.mark.parametrize(
    ("failed", "nodes", "together"),
    [(1, 1, False), (2, 3, True), (2, 4, False), (3, 30, True), (3, 31, False), (10, 100, True)],
)
def test_many_nodes_or_most_are_one_failure(failed, nodes, together):
    assert fail_together(failed, nodes) == together


@pytest.mark.parametrize(
    ("names", "change", "halts"),
    [
        (["other-0", "other-1"], {}, False),
        (["other-0", "other-1", "other-2"], {}, True),
        (["other-0", "other-1", "other-2"], {"terminating": True}, False),
        (["target"], {}, True),
        (["a"], {}, False),
    ],
)
def test_nodes_halt_a_run_if_many_fail_or_it_depends_on_one(names, change, halts):
    world, health = checked()
    world.land(state := world.begin())
    for name in names:
        world.set_node(state.move.target if name == "target" else name, ready=False, **change)
    assert code_of(halt_of(health.check_cluster)) == ("nodes_unready" if halts else None)


def test_it_depends_on_the_other_pods_of_a_workload_that_it_has_left_short():
    world, health = checked()
    world.land(world.begin(), ready=False)
    world.set_node("a", ready=False)
    assert halt_of(health.check_cluster).nodes == ("a",)


def test_nodes_that_fail_before_any_move_pause_no_later_run():
    world, health = checked()
    for index in range(3):
        world.set_node(f"other-{index}", ready=False)
    assert halt_of(health.check_cluster).harmful is False


def lose_a_sibling(world):
    world.land(state := world.begin())
    sibling = next(pod for pod in world.cache.at_start.pods if pod.uid != state.victim.uid)
    world.delete_pod(sibling.name)
    world.add_pod("lost", sibling)


def test_a_moved_workload_that_loses_a_pod_starts_no_move_and_then_halts_the_run():
    world, health = checked()
    lose_a_sibling(world)
    assert health.check_cluster() is False
    world.clock.sleep(15)
    assert health.check_cluster() is False
    world.clock.sleep(1)
    halt = halt_of(health.check_cluster)
    assert (code_of(halt), halt.blocker.subject, halt.harmful) == (
        "newly_pending",
        "shop/lost",
        True,
    )


def test_a_pod_that_is_bound_in_time_or_comes_of_scaling_up_halts_nothing():
    world, health = checked()
    lose_a_sibling(world)
    health.check_cluster()
    world.set_pod("lost", node="a")
    world.add_pod("one-more", world.pod("lost"))
    world.clock.sleep(60)
    assert health.check_cluster() is True


@pytest.mark.parametrize(
    ("answer", "code", "verdict"),
    [
        (QueryAnswer(QueryStatus.VALUES, (Sample({}, 0.01),)), None, "in budget"),
        (
            QueryAnswer(QueryStatus.VALUES, (Sample({}, 0), Sample({}, 1))),
            "over_budget",
            "over budget",
        ),
        (QueryAnswer(QueryStatus.EMPTY), "health_unknown", "not checked"),
    ],
)
def test_queries_are_asked_again_only_once_their_answers_have_expired(
    monkeypatch, answer, code, verdict
):
    answers = [answer, QueryAnswer(QueryStatus.VALUES, (Sample({}, 0),))]
    monkeypatch.setattr(prometheus, "query", lambda *_: answers.pop())
    _, health = checked(guards=QUERY, prometheus={"url": "http://prometheus.invalid"})
    health.check_queries()
    health.check_queries()
    assert answers == [answer]
    health.expire_answers()
    assert (code_of(halt_of(health.check_queries)), health.verdict) == (code, verdict)
