import pytest

from rebalance.model.errors import InputError
from tests.goals.judging import planned
from tests.harness.objects import GPU, Cluster

GOAL = {"packing": {"low": {"cpu": 30}}}


def loaded(**nodes):
    """Nodes of ten cores, each with so many pods of one core of an app of its name."""
    cluster = Cluster()
    for name, pods in nodes.items():
        cluster.node(name, cpu=10)
        if pods:
            cluster.app(name, [name] * pods)
    return cluster


def test_a_light_node_is_emptied_onto_the_busy_one_and_not_onto_the_empty_one(rebalance):
    result = rebalance(loaded(busy=6, light=2, spare=0), GOAL)
    assert result.moves == [("light-0", "light", "busy"), ("light-1", "light", "busy")]
    assert result.figures == {"Nodes in use": (2, 1)}


def test_when_every_node_is_underused_some_are_still_emptied(rebalance):
    result = rebalance(loaded(a=1, b=1, c=2), GOAL)
    assert result.moves == [("a-0", "a", "c"), ("b-0", "b", "c")]


def test_a_node_that_cannot_be_emptied_whole_loses_no_pod(rebalance):
    result = rebalance(loaded(busy=9, light=2), GOAL)
    assert (result.moves, list(result.blockers)) == ([], ["light"])


def test_a_protected_pod_keeps_its_node_in_use_and_a_daemon_does_not():
    cluster = loaded(busy=4, held=1, light=1)
    cluster.app("bare", ["held"], kind=None)
    cluster.app("agent", ["busy", "held", "light"], cpu=0.1, kind="DaemonSet")
    result = planned(cluster, GOAL)
    assert result.moves == [("light-0", "light", "busy")]
    assert result.blockers == {"held": "no_controller"}


def test_many_light_nodes_end_as_few_with_no_pod_evicted_twice():
    result = planned(loaded(**{f"n{index}": 2 for index in range(7)}), GOAL)
    assert result.figures == {"Nodes in use": (7, 2)}
    assert len(result.moves) == 10


def test_with_only_requesting_a_node_is_emptied_of_its_gpu_pods_alone():
    cluster = Cluster()
    cluster.app("train", [cluster.node("busy", gpu=8)], gpu=5)
    cluster.app("serve", [cluster.node("light", gpu=8)], gpu=1)
    cluster.app("web", ["light"])
    result = planned(cluster, {"packing": {"low": {GPU: 25}, "onlyRequesting": True}})
    assert result.moves == [("serve-0", "light", "busy")]


def test_packing_does_not_undo_a_goal_of_higher_rank():
    cluster = loaded(a=0, b=0)
    cluster.app("web", ["a", "b", cluster.node("full", cpu=1)])
    assert len(planned(cluster, GOAL).moves) == 1
    assert planned(cluster, GOAL | {"duplicates": {}}).moves == []


def test_packing_and_load_are_refused_on_the_same_nodes_and_allowed_on_others():
    cluster = loaded(busy=6, light=1)
    cluster.node("other", labels={"pool": "web"})
    with pytest.raises(InputError, match=r"goals\.load, and both cover node busy"):
        planned(cluster, GOAL | {"load": {}})
    apart = {"packing": {"nodeLabels": "!pool"}, "load": {"nodeLabels": "pool=web"}}
    assert planned(cluster, apart).moves == [("light-0", "light", "busy")]
