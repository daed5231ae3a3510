"""`diff` compares two snapshots of one cluster, however it has changed, and no others."""

import json
import re

import pytest

from tests.cli.invoking import rebalance
from tests.harness.objects import NOW, Cluster, spread

LATER = "2026-01-03T00:00:00Z"


@pytest.fixture
def dump(tmp_path):
    """Writes a dump whose UIDs are those of the cluster `of`. Its nodes may be new ones."""

    def write(name, of, *, nodes="ab", system=None, has_id=False, new_nodes=False):
        cluster = Cluster()
        for node in nodes:
            cluster.node(node, node)
            if new_nodes:
                cluster.find("Node", node)["metadata"]["creationTimestamp"] = LATER
        pods = cluster.app("web", [nodes[0]] * 2, topologySpreadConstraints=[spread("web")])
        if system:
            pods += cluster.app("proxy", nodes, namespace="kube-system", kind=system)
        for pod in pods if new_nodes else ():
            pod["metadata"]["uid"] += "-new"
        cluster.namespace("kube-system")
        if not has_id:
            cluster.objects.remove(cluster.find("Namespace", "kube-system"))
        text = json.dumps(cluster.as_list()).replace('"uid": "', f'"uid": "{of}-')
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("both", "second", "evidence"),
    [
        ({"has_id": True}, {}, "namespace kube-system is one-.* in one, two-.* in the other"),
        ({"system": "DaemonSet"}, {"new_nodes": True}, "a DaemonSet of kube-system has the UID"),
        ({}, {"nodes": "xy"}, "one has a node since 2026-01-01T00:00:00Z that the other"),
    ],
)
@pytest.mark.parametrize("flags", [(), ("--redact",)])
def test_different_clusters_are_refused_with_the_evidence(dump, both, second, evidence, flags):
    before, after = dump("before", "one", **both), dump("after", "two", **both, **second)
    done = rebalance("diff", before, after, *flags).expect(2)
    assert (done.stdout, f"{before} and {after} are of different clusters" in done.stderr) == (
        "",
        True,
    )
    assert re.search(evidence, done.stderr)


@pytest.mark.parametrize("ids", [(True, True), (True, False), (False, False)])
def test_one_cluster_whose_nodes_and_pods_were_all_replaced_is_compared(dump, ids):
    before = dump("before", "one", system="DaemonSet", has_id=ids[0])
    after = dump("after", "one", system="DaemonSet", has_id=ids[1], nodes="xy", new_nodes=True)
    done = rebalance("diff", before, after, "-o", "json", "--quiet").expect(0)
    diff = done.json()
    assert (diff["nodesRemoved"], diff["nodesAdded"], done.stderr) == (["a", "b"], ["x", "y"], "")
    assert (diff["beforeTime"], diff["snapshotTime"]) == (NOW, LATER)
    assert diff["clusterId"].startswith("one-") == any(ids)


def test_dumps_that_share_nothing_and_prove_nothing_are_compared_with_a_warning(dump):
    before, after = dump("before", "one"), dump("after", "two", nodes="xy", new_nodes=True)
    done = rebalance("diff", before, after, "-o", "json", "--quiet").expect(0)
    assert "may be of different clusters" in done.stderr


def test_a_renamed_context_is_the_same_cluster_and_separate_redactions_are_told_apart(dump):
    def saved(name, context, *flags):
        path = dump(name, "one", has_id=True)
        snapshot = rebalance("snapshot", "--snapshot", path, "--out", "-", *flags).json()
        snapshot["origin"] |= {"context": context, "server": f"https://{context}.example"}
        path.write_text(json.dumps(snapshot))
        return path

    done = rebalance("diff", saved("before", "old"), saved("after", "new"), "-o", "json")
    assert done.expect(0).json()["context"] == "new"
    done = rebalance("diff", saved("before", "x", "--redact"), saved("after", "x", "--redact"))
    assert "not redacted alike" in done.expect(2).stderr


@pytest.mark.parametrize("has_id", [True, False])
def test_a_plan_of_another_cluster_is_refused(dump, tmp_path, has_id):
    own, other = dump("own", "one", has_id=has_id), dump("other", "two", has_id=has_id)
    plan = tmp_path / "plan.json"
    made = rebalance("plan", "--snapshot", own, "--out", plan, "-o", "json").expect(0).json()
    assert [(move["source"], move["target"]) for move in made["moves"]] == [("a", "b")]
    rebalance("diff", own, own, "--plan", plan, "-o", "json").expect(0)
    refused = rebalance("diff", other, other, "--plan", plan).expect(2)
    assert f"{plan} is a plan for another cluster" in refused.stderr
