import pytest

from tests.goals.judging import in_state, planned
from tests.harness.objects import Cluster, running

CRASHING = {"waiting": {"reason": "CrashLoopBackOff"}}


def crashing(count, init=False):
    cluster = Cluster()
    for pod in cluster.app("web", [cluster.node("n0")] * 3)[:count]:
        pod["status"] = running(ready=False)
        in_state(pod, CRASHING, restarts=100, init=init)
    return cluster


def test_the_pods_that_keep_crashing_are_replaced_while_a_sibling_is_well(rebalance):
    result = rebalance(crashing(2), {"restarts": {"sameNode": True}})
    assert result.moves == [("web-0", "n0", "n0"), ("web-1", "n0", "n0")]
    assert result.figures == {"Pods that keep restarting": (2, 0)}


def test_when_every_replica_crashes_a_fresh_one_would_too(rebalance):
    result = rebalance(crashing(3), {"restarts": {}})
    assert (result.moves, result.blockers) == ([], {"shop/web": "degraded"})


@pytest.mark.parametrize(
    ("init", "settings", "moves"),
    [
        (False, {"minRestarts": 101}, 0),
        (False, {"states": ["CrashLoopBackOff"]}, 1),
        (False, {"states": ["Pending"]}, 0),
        (True, {}, 0),
        (True, {"includeInitContainers": True}, 1),
    ],
)
def test_the_settings_choose_the_pods(init, settings, moves):
    result = planned(crashing(1, init), {"restarts": {"sameNode": True, **settings}})
    assert result.moves == [("web-0", "n0", "n0")] * moves
