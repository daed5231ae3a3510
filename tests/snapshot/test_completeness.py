"""A partial dump never passes as proof, and a whole one is not taken for partial."""

import json

import pytest

from rebalance.policy.schema import Policy
from rebalance.snapshot.completeness import FULL_DUMP
from rebalance.snapshot.reading import capture_files, read_files
from rebalance.snapshot.saving import save
from rebalance.solver.planner import make_plan
from tests.harness.objects import Cluster
from tests.snapshot.clusters import objects_of, varied, write_list


def dump(tmp_path, keep=lambda each: True, cluster=None):
    objects = filter(keep, objects_of(cluster or varied()))
    return write_list(tmp_path / "dump.json", list(objects))


def in_walrus(each):
    return each["metadata"].get("namespace", "walrus") == "walrus"


def test_a_dump_with_few_kinds_is_whole_and_says_what_was_assumed(tmp_path):
    snapshot = read_files([dump(tmp_path, lambda each: each["kind"] in ("Node", "Pod"))])
    assert not snapshot.partial
    assert {"PodDisruptionBudget", "ReplicaSet"} <= {*snapshot.missing_kinds}
    assert "no ReplicaSet, StatefulSet, so a replacement is taken" in snapshot.assumptions[0]
    assert FULL_DUMP in snapshot.assumptions[-1]


def test_a_cluster_with_one_namespace_is_whole(tmp_path):
    cluster = Cluster()
    cluster.node("a")
    cluster.app("web", ["a"])
    snapshot = read_files([dump(tmp_path, cluster=cluster)])
    assert not snapshot.partial
    assert "no pod runs outside shop, as the dump shows none" in snapshot.assumptions


@pytest.mark.parametrize(
    ("keep", "evidence"),
    [
        (lambda each: each["kind"] != "Node", "has no nodes"),
        (lambda each: each["kind"] != "Pod", "has no pods"),
        (lambda each: each["metadata"]["name"] != "osprey-9", "runs on osprey-9, which the dump"),
        (lambda each: each["kind"] != "Pod" or in_walrus(each), "walrus-b/yonder-0 has pods"),
        (in_walrus, "has the namespace walrus-b, but objects only from walrus"),
        (
            lambda each: each["kind"] != "Pod" or "yonder" in each["metadata"]["name"],
            "lacks 6 pods",
        ),
    ],
)
def test_evidence_of_missing_pods_or_nodes_makes_a_dump_partial(tmp_path, keep, evidence):
    assert evidence in read_files([dump(tmp_path, keep)]).partial


@pytest.mark.parametrize(
    ("namespaces", "evidence"),
    [
        (["kube-system"], "all the dump's pods are in kube-system"),
        (["shop", "ml"], "no pod of kube-system or of a DaemonSet"),
        (["shop", "kube-system"], None),
    ],
)
def test_real_nodes_run_system_pods_beside_the_others(tmp_path, namespaces, evidence):
    cluster = Cluster()
    cluster.node("a")
    info = {"containerRuntimeVersion": "containerd://2.1.0", "kubeletVersion": "v1.33.1"}
    cluster.find("Node", "a")["status"]["nodeInfo"] = info
    for namespace in namespaces:
        cluster.app("web", ["a"], namespace=namespace)
    snapshot = read_files([dump(tmp_path, cluster=cluster)])
    assert evidence in snapshot.partial if evidence else not snapshot.partial
    assert snapshot.origin.version == "v1.33.1"


def test_a_paged_list_is_partial_until_its_last_page_is_given(tmp_path):
    def page(name, **metadata):
        listed = {"kind": "PodList", "metadata": {"resourceVersion": "5", **metadata}, "items": []}
        (tmp_path / name).write_text(json.dumps(listed))
        return tmp_path / name

    paths = [dump(tmp_path), page("first", **{"continue": "token"})]
    assert "one page of several" in read_files(paths).partial
    assert not read_files([page("last"), *paths]).partial


def test_a_partial_dump_gives_no_moves_even_after_it_is_saved(tmp_path):
    assert make_plan(read_files([dump(tmp_path)]), Policy()).moves
    save(capture_files([dump(tmp_path, in_walrus)], keep=True), tmp_path / "saved.json")
    plan = make_plan(read_files([tmp_path / "saved.json"]), Policy())
    assert plan.moves == ()
    assert "partial_snapshot" in {each.code for each in plan.blockers}
