"""`drain --nodes`, which names the nodes by their labels."""

import pytest

from tests.cli.invoking import rebalance
from tests.harness.objects import Cluster

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


@pytest.fixture
def drain(tmp_path):
    cluster = Cluster()
    cluster.node("brain", labels={CONTROL_PLANE: ""}, unschedulable=True)
    for name in ("old-1", "old-2", "new-1", "new-2", "gpu-1"):
        cluster.node(name, labels={"pool": name[:3]})
    cluster.app("web", ["old-1", "old-2", "new-1"])
    path = cluster.write(tmp_path / "cluster.json")
    return lambda *words: rebalance("drain", "--snapshot", path, *words, env={"COLUMNS": "200"})


@pytest.mark.parametrize(
    ("selectors", "nodes"),
    [
        (["pool=old"], ["old-1", "old-2"]),
        (["pool=old", "pool in (old,gpu)"], ["gpu-1", "old-1", "old-2"]),
        ([f"pool notin (new,gpu),!{CONTROL_PLANE}"], ["old-1", "old-2"]),
        ([CONTROL_PLANE], ["brain"]),
    ],
)
def test_the_plan_names_the_nodes_that_match(drain, selectors, nodes):
    plan = drain(*(f"--nodes={each}" for each in selectors), "-o", "json").expect(0).json()
    assert plan["drains"] == nodes
    assert {move["source"] for move in plan["moves"]} == {n for n in nodes if "old" in n}


def test_the_report_and_its_commands_have_the_names_and_not_the_selector(drain):
    said = drain("--nodes", "pool=old").expect(0).stdout
    assert "would empty old-1" in said
    assert "Next: rebalance drain old-1 old-2 --execute" in said
    refused = drain("--nodes", "pool=old", "--max-evictions", "1").expect(1).stdout
    assert "rebalance drain old-1 old-2 --execute --context CONTEXT --max-evictions 2" in refused
    assert "pool=old" not in said + refused


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ([], "name the nodes or select them"),
        (["old-1", "--nodes", "pool=old"], "not both"),
        (["--nodes", ""], "the selector is empty"),
        (["--nodes", " "], "the selector is empty"),
        (["--nodes", "pool in old"], "is not a label selector"),
        (["--nodes", "pool="], "no node has these labels"),
        (["--nodes", "pool=old", "--nodes", "pool=odl"], "pool=odl: no node has these labels"),
        (["--nodes", "old-1"], "to name that node, leave out --nodes"),
        (["--nodes", "pool!=new"], "it matches the control plane (brain)"),
        (["--nodes", "pool", "--nodes", CONTROL_PLANE], "matches every node"),
    ],
)
def test_a_likely_mistake_is_an_error(drain, words, error):
    refused = drain(*words).expect(2)
    assert (error in refused.stderr, refused.stdout) == (True, "")
