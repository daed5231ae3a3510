from tests.goals.judging import planned
from tests.harness.objects import Cluster, on_nodes

PREFERRED = {"nodeAffinity": {"required": False, "preferred": True}}


def on_the_slow_node(room=32, **rule):
    cluster = Cluster()
    cluster.node("fast", cpu=room, labels={"disk": "nvme"})
    cluster.node("idle")
    cluster.app("web", [cluster.node("slow")] * 2, cpu=2, **rule)
    return cluster


def test_pods_leave_a_node_that_has_lost_the_label_they_require(rebalance):
    result = rebalance(on_the_slow_node(affinity=on_nodes("disk", "nvme")), {"nodeAffinity": {}})
    assert result.moves == [("web-0", "slow", "fast"), ("web-1", "slow", "fast")]


def test_no_pod_is_evicted_when_no_preferred_node_has_room(rebalance):
    cluster = on_the_slow_node(room=1, affinity=on_nodes("disk", "nvme", weight=50))
    result = rebalance(cluster, PREFERRED)
    assert result.moves == []
    # A pruned search has no relaxation, which would prove that no other moves make a spot.
    assert result.blockers in ({"shop/web": "no_spot"}, {"shop/web": "not_found"})


def test_one_spot_on_the_preferred_node_is_promised_to_one_pod(rebalance):
    cluster = on_the_slow_node(room=3, affinity=on_nodes("disk", "nvme", weight=50))
    result = rebalance(cluster, PREFERRED)
    assert result.routes == [("web", "slow", "fast")]
    assert result.figures == {"Pods off the nodes that they ask for": (2, 1)}


def test_a_node_selector_is_a_requirement():
    cluster = on_the_slow_node(nodeSelector={"disk": "nvme"})
    assert planned(cluster, {"nodeAffinity": {}}).routes == [("web", "slow", "fast")] * 2
    assert planned(cluster, PREFERRED).moves == []


def test_a_preference_counts_only_on_request_and_only_if_some_node_meets_it():
    cluster = on_the_slow_node(affinity=on_nodes("disk", "nvme", weight=50))
    assert planned(cluster, {"nodeAffinity": {}}).moves == []
    unmet = planned(on_the_slow_node(affinity=on_nodes("disk", "tape", weight=50)), PREFERRED)
    assert (unmet.moves, unmet.blockers) == ([], {})
