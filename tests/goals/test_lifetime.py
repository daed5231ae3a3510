import time

import pytest

from rebalance.model.errors import InputError
from tests.goals.judging import executed, in_state, plan_of, planned
from tests.harness.objects import Cluster, running

OLD = {"lifetime": {"maxAge": "1h"}}
STUCK = {"lifetime": {"maxAge": "0s", "states": ["ImagePullBackOff"]}}


def one_stuck_pod(**node):
    cluster = Cluster()
    stuck, _ = cluster.app("web", [cluster.node("n0", **node)] * 2)
    stuck["status"] = running(ready=False)
    in_state(stuck, {"waiting": {"reason": "ImagePullBackOff"}})
    return cluster


def test_an_old_pod_is_replaced_and_the_same_node_will_do():
    cluster = Cluster()
    _, young = cluster.app("web", [cluster.node("n0")] * 2)
    young["metadata"]["creationTimestamp"] = "2026-01-01T11:30:00Z"
    result = planned(cluster, OLD)
    assert result.moves == [("web-0", "n0", "n0")]
    assert result.figures == {"Pods past their lifetime": (1, 0)}


def test_old_pods_are_replaced_one_at_a_time_and_their_replacements_are_not(live, tool):
    cluster = Cluster()
    cluster.app("web", [cluster.node("n0")] * 2)
    live.load(cluster)
    time.sleep(2.5)  # the API server sets a pod's creation time
    result = executed(live, tool, None, {"lifetime": {"maxAge": "1s"}})
    assert result.moves == [("web-0", "n0", "n0"), ("web-1", "n0", "n0")]
    assert live.kubelet.most_down["web"] == 1


def test_only_the_pod_in_a_listed_state_is_replaced(rebalance):
    assert rebalance(one_stuck_pod(), STUCK).moves == [("web-0", "n0", "n0")]


def test_a_pod_stays_when_its_replacement_would_have_no_place(rebalance):
    result = rebalance(one_stuck_pod(unschedulable=True), STUCK)
    assert (result.moves, result.blockers) == ([], {"shop/web": "no_spot"})


def test_a_full_node_is_no_place_for_a_replacement_that_arrives_before_its_victim_has_gone():
    cluster = Cluster()
    cluster.app("web", [cluster.node("n0", cpu=2)], cpu=2)
    cluster.app("db", [cluster.node("n1", cpu=1)], kind="StatefulSet")
    result = planned(cluster, OLD)
    assert (result.moves, result.blockers) == ([("db-0", "n1", "n1")], {"shop/web": "not_found"})


def test_the_oldest_goes_first():
    cluster = Cluster()
    for name, hour in (("api", 3), ("db", 1), ("web", 2)):
        (pod,) = cluster.app(name, [cluster.node(name)])
        pod["metadata"]["creationTimestamp"] = f"2026-01-01T0{hour}:00:00Z"
    assert [m.pod for m in plan_of(cluster, OLD, budgets={"total": 1})[1].moves] == ["shop/db-0"]


@pytest.mark.parametrize(
    ("settings", "victims"),
    [
        ({}, ["web-0"]),
        ({"ownerKinds": ["StatefulSet"]}, []),
        ({"excludeOwnerKinds": ["ReplicaSet"]}, []),
        ({"states": ["Succeeded"]}, ["done-0"]),
        ({"states": ["Succeeded", "Running"]}, ["done-0", "web-0"]),
        ({"states": ["Succeeded"], "exitCodes": [1]}, []),
        ({"exitCodes": [0]}, ["done-0"]),
        ({"conditions": [{"reason": "PodCompleted", "minAge": "1h"}]}, ["done-0"]),
        ({"conditions": [{"reason": "PodCompleted", "minAge": "3h"}]}, []),
        ({"conditions": [{"type": "Ready", "status": "True"}]}, ["web-0"]),
    ],
)
def test_the_settings_choose_the_pods(settings, victims):
    cluster = Cluster()
    cluster.app("web", [cluster.node("n0")])
    (done,) = cluster.app("done", ["n0"], kind=None)
    ended = {"type": "Ready", "status": "False", "reason": "PodCompleted"}
    ended["lastTransitionTime"] = "2026-01-01T10:00:00Z"
    done["status"] = {"phase": "Succeeded", "conditions": [ended]}
    in_state(done, {"terminated": {"reason": "Completed", "exitCode": 0}})
    result = planned(cluster, {"lifetime": {"maxAge": "1h", **settings}})
    assert [name for name, *_ in result.moves] == victims


def test_a_lifetime_that_every_pod_is_past_at_birth_is_refused():
    with pytest.raises(InputError, match=r"goals\.lifetime.*maxAge of 0"):
        planned(one_stuck_pod(), {"lifetime": {"maxAge": "0s"}})
