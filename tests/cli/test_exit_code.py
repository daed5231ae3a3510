"""`plan --exit-code` tells a pipeline whether the plan has a move."""

import json

from tests.cli.invoking import rebalance
from tests.harness.objects import Cluster, spread


def dump_with(tmp_path, nodes):
    cluster = Cluster()
    cluster.node("a", "a")
    cluster.node("b", "b")
    cluster.app("web", nodes, topologySpreadConstraints=[spread("web")])
    return cluster.write(tmp_path / "dump.json")


def test_a_plan_with_a_move_exits_with_5_once_it_is_printed_saved_and_published(tmp_path):
    plan = "plan", "--snapshot", dump_with(tmp_path, ["a", "a"]), "-o", "json"
    files = "--out", tmp_path / "plan.json", "--metrics-file", tmp_path / "metrics"
    printed = rebalance(*plan, *files, "--exit-code").expect(5).json()
    (move,) = printed["moves"]
    assert (move["workload"], move["source"], move["target"]) == ("shop/web", "a", "b")
    assert json.loads((tmp_path / "plan.json").read_text())["moves"] == [move]
    assert "rebalance_" in (tmp_path / "metrics").read_text()
    assert rebalance(*plan).expect(0).json()["moves"] == [move]


def test_a_plan_with_no_move_exits_with_0_and_bad_input_with_2(tmp_path):
    plan = "plan", "--exit-code", "-o", "json", "--snapshot"
    assert rebalance(*plan, dump_with(tmp_path, ["a", "b"])).expect(0).json()["moves"] == []
    assert "No such file" in rebalance(*plan, tmp_path / "absent").expect(2).stderr
