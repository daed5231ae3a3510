import pytest

from tests.goals.judging import in_state, planned
from tests.harness.objects import Cluster

ANY_AGE = {"failed": {"minAge": "0s"}}


def fail(pod, init=False):
    pod["status"] = {"phase": "Failed", "reason": "Evicted"}
    in_state(pod, {"terminated": {"reason": "OOMKilled", "exitCode": 137}}, init=init)


def three_ends(init=False):
    cluster = Cluster()
    failed, succeeded, _ = cluster.app("task", [cluster.node("n0")] * 3, kind=None)
    fail(failed, init)
    succeeded["status"] = {"phase": "Succeeded"}
    return cluster


def test_the_failed_pod_is_cleared_and_the_others_stay(rebalance):
    result = rebalance(three_ends(), ANY_AGE)
    assert result.moves == [("task-0", "n0", "")]
    assert result.figures == {"Failed pods": (1, 0)}


def test_a_failed_pod_stays_while_its_job_still_runs(rebalance):
    cluster = Cluster()
    counts = {"parallelism": 1, "completions": 1}
    fail(cluster.app("task", [cluster.node("n0")] * 2, kind="Job", owner=counts)[0])
    result = rebalance(cluster, ANY_AGE)
    assert (result.moves, result.blockers) == ([], {"shop/task": "job_pod"})


@pytest.mark.parametrize(
    ("init", "settings", "moves"),
    [
        (False, {}, 1),
        (False, {"minAge": "13h"}, 0),
        (False, {"reasons": ["Evicted"], "exitCodes": [137]}, 1),
        (False, {"reasons": ["NodeAffinity"]}, 0),
        (False, {"exitCodes": [1]}, 0),
        (True, {"reasons": ["OOMKilled"]}, 0),
        (True, {"reasons": ["OOMKilled"], "includeInitContainers": True}, 1),
    ],
)
def test_the_settings_choose_the_pods(init, settings, moves):
    assert planned(three_ends(init), {"failed": settings}).moves == [("task-0", "n0", "")] * moves


def test_a_failed_pod_whose_node_is_gone_is_cleared():
    cluster = Cluster()
    cluster.node("n0")
    fail(cluster.app("task", ["gone"], kind=None)[0])
    assert planned(cluster, ANY_AGE).moves == [("task-0", "gone", "")]
