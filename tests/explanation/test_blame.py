"""A blocker names a pod only if moving it would help, and its remedy is one that works."""

import pytest

from tests.cli.invoking import rebalance
from tests.harness.jobs import FRAGILE, Training
from tests.harness.objects import Cluster, taint
from tests.solver.planning import plan_of

DEFAULTS = {"apiVersion": "rebalance/v2", "goals": {"pending": {}}}


def with_data(cluster, name, nodes, gpu, **spec):
    pods = cluster.app(name, nodes, gpu=gpu, volumes=[{"name": "kv", "emptyDir": {}}], **spec)
    return [pod["metadata"]["name"] for pod in pods]


def only_blocker(cluster, **policy):
    """The plan's own estimate, with no search for options."""
    plan = plan_of(cluster, **DEFAULTS | policy)
    assert not plan.moves
    (blocked,) = plan.blockers
    return blocked


def test_a_gang_that_fills_its_nodes_is_not_blamed_for_an_empty_dir():
    cluster = Training(a=8, b=8, c=8, d=8)
    cluster.train("pretrain", ["a", "b"], 8, checkpoint="")
    with_data(cluster, "vllm", ["c", "d"], 2)
    cluster.waits()
    blocked = only_blocker(cluster)
    assert (blocked.code, blocked.culprit, blocked.node) == ("local_storage", "shop/vllm-0", "c")


def test_no_pod_is_blamed_where_each_is_as_large_as_the_one_that_waits():
    cluster = Training(a=8, b=8, c=4, d=4)
    cluster.train("pretrain", ["a", "b"], 8, checkpoint="")
    cluster.waits()
    blocked = only_blocker(cluster)
    assert (blocked.culprit, "no move would help" in blocked.message) == ("", True)


def test_a_protected_pod_with_nowhere_to_go_is_not_offered_a_flag():
    cluster = Training(a=8, b=3, c=3)
    with_data(cluster, "vllm", ["a"], 4)
    cluster.waits()
    blocked = only_blocker(cluster)
    assert (blocked.code, blocked.culprit) == ("no_spot", "shop/vllm-0")
    assert "--allow" not in blocked.remedy


def test_the_node_that_loses_least_is_named_though_it_has_more_pods():
    cluster = Training(a=8, b=8, c=6)
    cluster.train("week", ["a"], 2, checkpoint="")
    with_data(cluster, "cache", ["b", "b", "c"], 1)
    cluster.waits()
    assert only_blocker(cluster).node == "b"


def test_a_flag_is_not_offered_for_a_job_that_an_eviction_would_fail():
    cluster = Training(a=8, b=6, c=6)
    cluster.train("ring", ["a", "b"], 2, checkpoint="", terms=FRAGILE)
    cluster.waits()
    blocked = only_blocker(cluster)
    assert (blocked.code, "--allow" in blocked.remedy) == ("job_would_fail", False)


def test_a_remedy_lifts_what_keeps_every_node_that_a_gang_needs():
    cluster = Training(a=8, b=8, c=6)
    with_data(cluster, "cache", ["a", "c"], 1)
    cluster.train("sweep", ["b"], 1, checkpoint="")
    cluster.waits(pods=2)
    assert only_blocker(cluster).remedy == "add --allow jobs,localStorage"
    allowed = plan_of(cluster, **DEFAULTS, protect={"jobs": False, "localStorage": False})
    assert {move.pod for move in allowed.moves} == {"shop/cache-0", "ml/sweep-0"}


def test_a_budget_is_not_blamed_where_no_spot_exists():
    cluster = Training(a=8, b=3, c=3, d=4)
    cluster.app("web", ["a", "d"], gpu=4)
    cluster.waits()
    assert only_blocker(cluster, budgets={"total": 0}).code == "no_spot"


def test_gpus_are_named_where_cpu_is_short_too():
    cluster = Cluster()
    cluster.app("web", [cluster.node("a", cpu=8, gpu=8)], cpu=6, gpu=6)
    cluster.app("train", [None], cpu=8, gpu=8)
    assert only_blocker(cluster).cause == "the cluster has 2 nvidia.com/gpu free"


def test_a_pod_behind_a_taint_is_not_told_to_add_nodes(tmp_path):
    cluster = Cluster()
    cluster.node("cpu")
    cluster.node("gpu", gpu=8, taints=[taint("team")])
    cluster.app("train", [None], gpu=8)
    blocked = only_blocker(cluster)
    assert (blocked.code, "taint team" in blocked.message) == ("held_by_constraint", True)
    report = rebalance("plan", "--snapshot", cluster.write(tmp_path / "c.json"), "--all").stdout
    assert "add nodes" not in " ".join(report.split())


@pytest.mark.parametrize("key", [{}, {"key": "node.kubernetes.io/unschedulable"}])
def test_a_pod_that_tolerates_the_cordon_is_told_so(key, tmp_path):
    cluster = Cluster()
    nodes = [cluster.node("old", cpu=64), cluster.node("new", cpu=4)]
    ours = {"effect": "PreferNoSchedule", "operator": "Exists"}
    cluster.app("operator", nodes, tolerations=[key | {"operator": "Exists"}, ours])
    dump = cluster.write(tmp_path / "c.json")
    (blocked,) = rebalance("drain", "old", "--snapshot", dump, "-o", "json").json()["blockers"]
    assert blocked["message"].startswith("it tolerates the cordon")
    assert "toleration" in blocked["remedy"]
