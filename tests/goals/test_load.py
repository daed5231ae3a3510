import pytest

from rebalance.explanation.plans import make_plan
from rebalance.model.errors import InputError
from rebalance.plan.history import History
from tests.goals.judging import executed, plan_of, planned
from tests.harness.objects import Cluster, avoiding
from tests.harness.prometheus import prometheus_server

BY_CPU = {"low": {"cpu": 20}, "high": {"cpu": 50}}
GOAL = {"load": BY_CPU}


def hot_and_idle(**apps):
    """Two nodes of ten cores, with a pod of each app and size on the first."""
    cluster = Cluster()
    cluster.node("hot", cpu=10)
    cluster.node("idle", cpu=10)
    for name, sizes in apps.items():
        cluster.app(name, ["hot"] * len(sizes), cpu=sizes[0])
    return cluster


def test_an_overloaded_node_loses_just_enough_pods(rebalance):
    result = rebalance(hot_and_idle(web=[2] * 4), GOAL)
    assert result.routes == [("web", "hot", "idle")] * 2
    assert result.figures["Overloaded nodes"] == (1, 0)


def test_another_victim_goes_when_the_idle_node_is_closed_to_the_obvious_one(rebalance):
    cluster = hot_and_idle(big=[4], small=[1, 1])
    cluster.app("resident", ["hot"], kind=None)
    cluster.app("tenant", [cluster.node("roomy", cpu=99)], cpu=44, memory=60, kind=None)
    cluster.app("guard", ["idle"], cpu=0.5, kind=None, affinity=avoiding("big"))
    moves = rebalance(cluster, GOAL).moves
    assert [move[:2] for move in moves] == [("small-0", "hot"), ("small-1", "hot")]
    assert "idle" in [target for *_, target in moves]


def test_a_pod_that_would_overload_any_node_stays(rebalance):
    cluster = hot_and_idle(huge=[6])
    cluster.app("resident", ["hot"], cpu=3, kind=None)
    result = rebalance(cluster, GOAL)
    assert (result.moves, list(result.blockers)) == ([], ["hot"])


def test_the_idle_node_is_filled_up_to_the_limit_and_no_further():
    cluster = hot_and_idle(web=[1] * 10)
    cluster.app("api", [cluster.node("warm", cpu=10)] * 8)
    result = planned(cluster, GOAL)
    assert [target for *_, target in result.moves] == ["idle"] * 5
    assert result.figures["Overload, in thousandths of a node"] == (800, 300)


@pytest.mark.parametrize("more", [{"low": {"cpu": 5}}, {"minUnderusedNodes": 2}])
def test_nothing_moves_without_enough_underused_nodes(more):
    cluster = hot_and_idle(web=[2] * 4)
    cluster.app("resident", ["idle"], kind=None)
    result = planned(cluster, {"load": BY_CPU | more})
    assert (result.moves, result.blockers) == ([], {"hot": "no_spot"})


def test_deviation_is_measured_from_the_pools_overall_load():
    settings = {"deviation": True, "low": {"cpu": 5}, "high": {"cpu": 5}}
    assert (
        planned(hot_and_idle(web=[1] * 4), {"load": settings}).routes
        == [("web", "hot", "idle")] * 2
    )


def test_no_pod_is_sent_out_of_the_pool():
    cluster = hot_and_idle(web=[2] * 3)
    cluster.node("spare", cpu=100, memory=1000, labels={"reserved": "yes"})
    settings = BY_CPU | {"nodeLabels": "!reserved"}
    (move,) = plan_of(cluster, {"load": settings})[1].moves
    assert (move.landing_set, move.fences) == (("idle",), ("spare",))


def test_a_node_loses_no_more_than_its_limit():
    _, plan = plan_of(hot_and_idle(web=[1] * 9), {"load": BY_CPU | {"maxEvictionsPerNode": 2}})
    assert [move.source for move in plan.moves] == ["hot", "hot"]
    assert "maxEvictionsPerNode" in plan.blockers[0].message


def measure(cluster, nodes, pods):
    for name, cpu in nodes.items():
        cluster.add("metrics.k8s.io/v1beta1", "NodeMetrics", name, usage={"cpu": cpu})
    for name, cpu in pods.items():
        containers = [{"name": "main", "usage": {"cpu": cpu}}]
        cluster.add("metrics.k8s.io/v1beta1", "PodMetrics", name, "shop", containers=containers)


def test_by_usage_the_busy_pod_moves_and_not_the_one_that_requests_most():
    cluster = hot_and_idle(busy=[0.1], lazy=[4], unmeasured=[4])
    measure(cluster, {"hot": "7", "idle": "1"}, {"busy-0": "3", "lazy-0": "100m"})
    result = planned(cluster, {"load": BY_CPU | {"source": "metrics"}})
    assert result.moves == [("busy-0", "hot", "idle")]
    assert result.figures["Overloaded nodes"] == (1, 0)


def test_a_run_that_plans_again_does_not_trust_the_usage_of_a_node_that_it_has_relieved():
    cluster = hot_and_idle(web=[1, 1])
    measure(cluster, {"hot": "6", "idle": "1"}, {"web-0": "3", "web-1": "3"})
    snapshot, plan = plan_of(cluster, {"load": BY_CPU | {"source": "metrics"}})
    assert [move.source for move in plan.moves] == ["hot"]
    assert make_plan(snapshot, plan.policy, history=History(made=plan.moves)).moves == ()


def test_a_snapshot_without_usage_is_not_taken_for_an_idle_cluster():
    result = planned(hot_and_idle(web=[2] * 4), {"load": BY_CPU | {"source": "metrics"}})
    assert (result.moves, result.blockers) == ([], {"nodes": "no_usage"})


def test_by_a_prometheus_query_one_pod_leaves_a_node_in_a_run(live, tool, tmp_path):
    query = " or ".join(
        f'label_replace(vector({load}), "instance", "{node}", "", "")'
        for node, load in (("hot", 0.9), ("idle", 0.1))
    )
    settings = {"source": "prometheus", "query": query, "low": {"query": 20}, "high": {"query": 50}}
    with prometheus_server(tmp_path) as url:
        cluster = hot_and_idle(web=[0.1] * 6)
        result = executed(live, tool, cluster, {"load": settings}, prometheus={"url": url})
    assert result.routes == [("web", "hot", "idle")]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"low": {"pods": 10}}, "same resources"),
        ({"low": {"cpu": 60}}, "must not be above"),
        ({"high": {"cpu": 101}}, "100"),
        ({"source": "prometheus"}, "go together"),
        ({"source": "prometheus", "query": "up"}, "does not measure cpu"),
        ({"nodeLabels": "a in"}, "nodeLabels"),
    ],
)
def test_settings_that_make_no_sense_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        planned(hot_and_idle(), {"load": BY_CPU | settings})
