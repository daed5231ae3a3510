import pytest

from rebalance.model.errors import InputError
from tests.goals.judging import plan_of, planned
from tests.harness.objects import Cluster, taint, tolerating


def tainted(effect="NoSchedule", room=32):
    cluster = Cluster()
    cluster.node("old", taints=[taint("retired", effect, "yes")])
    cluster.node("new", cpu=room)
    cluster.app("web", ["old"], cpu=2)
    cluster.app("hardy", ["old"], tolerations=[tolerating("retired")])
    return cluster


def test_only_the_pod_that_does_not_tolerate_the_taint_leaves(rebalance):
    result = rebalance(tainted(), {"taints": {}})
    assert result.moves == [("web-0", "old", "new")]
    assert result.figures == {"Pods on tainted nodes": (1, 0)}


def test_a_pod_stays_on_a_tainted_node_when_no_other_has_room(rebalance):
    result = rebalance(tainted(room=1), {"taints": {}})
    assert (result.moves, result.blockers) == ([], {"shop/web": "no_spot"})


@pytest.mark.parametrize(
    ("effect", "settings", "moves"),
    [
        ("PreferNoSchedule", {}, 0),
        ("PreferNoSchedule", {"includePreferNoSchedule": True}, 1),
        ("NoExecute", {}, 0),
        ("NoSchedule", {"excluded": ["retired"]}, 0),
        ("NoSchedule", {"excluded": ["retired=no"]}, 1),
        ("NoSchedule", {"included": ["retired=yes"]}, 1),
        ("NoSchedule", {"included": ["other"]}, 0),
    ],
)
def test_the_settings_choose_the_taints(effect, settings, moves):
    result = planned(tainted(effect), {"taints": settings})
    assert result.moves == [("web-0", "old", "new")] * moves


def test_two_lists_of_taints_are_refused():
    with pytest.raises(InputError, match=r"goals\.taints.*not both"):
        planned(tainted(), {"taints": {"included": ["a"], "excluded": ["b"]}})


@pytest.mark.parametrize(
    ("kind", "protect", "code"),
    [("ReplicaSet", True, "degraded"), ("StatefulSet", False, "not_recreated")],
)
def test_a_sibling_that_fits_but_still_waits_is_not_counted_as_ready(kind, protect, code):
    cluster = Cluster()
    cluster.node("new")
    cluster.app("db", [None, cluster.node("old", taints=[taint("retired")])], kind=kind)
    _, plan = plan_of(cluster, {"taints": {}}, protect={"degraded": protect})
    assert (plan.moves, [each.code for each in plan.blockers]) == ((), [code])
