"""When the cause of an earlier halt has gone."""

import pytest

from rebalance.execution.state.persisted_state import LastHalt
from rebalance.execution.state.recovery import has_recovered
from tests.execution.clusters import skewed
from tests.execution.offline import MIDNIGHT, World

MINUTE = 60
JUST_READY = {"ready_at": MIDNIGHT}
WEB = {"subject": "shop/web-0", "workload": "shop/web", "replicas": 3}


def recovered(world, seconds=0, **fields):
    world.clock.sleep(seconds)
    halt = LastHalt(run="earlier", at=MIDNIGHT, message="", **fields)
    return has_recovered(halt, world.informer.snapshot(), world.plan.policy)


@pytest.fixture
def world():
    return World(skewed(), guards={"settle": "1m"})


@pytest.mark.parametrize(
    ("code", "pod", "seconds", "expected"),
    [
        ("not_ready", {"ready": False}, 600, False),
        ("not_ready", JUST_READY, 59, False),
        ("not_ready", JUST_READY, 61, True),
        ("turned_unready", JUST_READY, 29 * MINUTE, False),
        ("turned_unready", JUST_READY, 31 * MINUTE, True),
        ("restarted", JUST_READY | {"restarts": 1}, 29 * MINUTE, False),
        ("restarted", JUST_READY | {"restarts": 1}, 31 * MINUTE, True),
        ("not_replaced", {"terminating": True}, 600, False),
        ("victim_stuck", {"terminating": True}, 600, False),
        ("victim_stuck", {}, 0, True),
    ],
)
def test_a_workload_has_to_be_whole_and_to_stay_so(world, code, pod, seconds, expected):
    world.set_pod("web-0", **pod)
    assert recovered(world, seconds, code=code, **WEB) == expected


@pytest.mark.parametrize(("wanted_then", "expected"), [(2, True), (3, False)])
def test_pods_that_came_of_scaling_up_since_need_not_run(world, wanted_then, expected):
    world.set_pod("web-2", node="", ready=False)
    assert recovered(world, code="not_ready", **WEB | {"replicas": wanted_then}) == expected


@pytest.mark.parametrize(
    ("node", "seconds", "expected"),
    [({}, 89 * MINUTE, False), ({}, 91 * MINUTE, True), ({"unschedulable": True}, 0, True)],
)
def test_a_node_that_rejected_a_pod_has_to_be_closed_or_is_tried_again_later(
    world, node, seconds, expected
):
    world.set_node("b", **node)
    assert recovered(world, seconds, code="rejected", nodes=("b",), **WEB) == expected


@pytest.mark.parametrize(
    ("nodes", "node", "expected"),
    [
        (("b",), {"ready": False}, False),
        (("b",), {}, True),
        (("b",), {"ready": False, "terminating": True}, True),
        (("b", "c"), {"ready": False}, True),  # they failed together, and one alone is usual
    ],
)
def test_failed_nodes_have_to_be_back_or_on_their_way_out(world, nodes, node, expected):
    world.set_node("b", **node)
    assert recovered(world, code="nodes_unready", subject="b", nodes=nodes) == expected


@pytest.mark.parametrize(
    "fields",
    [
        {"code": "too_many_misses", "subject": "run"},
        {"code": "over_budget", "subject": "a query that this policy lacks"},
        {"code": "not_ready"},  # as 0.1.0 stored it
    ],
)
def test_where_nothing_shows_that_the_cause_has_gone_a_person_decides(world, fields):
    assert not recovered(world, 3600, **fields)
