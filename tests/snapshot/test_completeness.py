"""A partial dump never passes as proof, and a whole one is not taken for partial."""

import json

import pytest

from rebalance.explanation.plans import make_plan
from rebalance.policy.schema import Policy
from rebalance.redaction.snapshot import redact
from rebalance.snapshot.completeness import FULL_DUMP
from rebalance.snapshot.reading import capture_files
from rebalance.snapshot.saving import save
from tests.harness.objects import Cluster
from tests.inputs import read_files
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
    assert "like its victim, as the dump has no ReplicaSet, StatefulSet" in snapshot.assumptions[0]
    assert FULL_DUMP in snapshot.assumptions[-1]


def one_namespace():
    cluster = Cluster()
    cluster.node("a")
    cluster.app("web", ["a"])
    return objects_of(cluster)


def named(kind, name, namespace=None, api_version="v1", **rest):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}


def read(tmp_path, objects):
    return read_files([write_list(tmp_path / "dump.json", objects)])


def test_a_dump_whose_only_namespace_has_all_its_pods_is_whole_but_in_doubt(tmp_path):
    snapshot = read(tmp_path, one_namespace())
    assert not snapshot.partial
    assert snapshot.doubt == "no pod runs outside shop, as the dump shows none"
    assert snapshot.doubt in snapshot.assumptions


def test_the_pods_of_one_namespace_without_the_list_of_namespaces_are_partial(tmp_path):
    objects = [each for each in one_namespace() if each["kind"] != "Namespace"]
    assert "objects only from shop, and does not list" in read(tmp_path, objects).partial


def test_any_object_of_a_second_namespace_shows_that_all_were_listed(tmp_path):
    objects = [*one_namespace(), named("Namespace", "ml")]
    assert "has the namespace ml" in read(tmp_path, objects).partial
    queue = named("LocalQueue", "q", "ml", "kueue.x-k8s.io/v1beta2", spec={"clusterQueue": "q"})
    snapshot = read(tmp_path, [*objects, queue])
    assert (snapshot.partial, snapshot.doubt) == ("", "")


def test_services_without_the_one_in_default_show_that_one_namespace_was_listed(tmp_path):
    objects = [*one_namespace(), named("Namespace", "default")]
    assert not read(tmp_path, objects).partial
    assert "namespace default" in read(tmp_path, [*objects, named("Service", "a", "shop")]).partial


def test_a_whole_dump_of_one_namespace_stays_whole_when_it_is_redacted(tmp_path):
    path = write_list(tmp_path / "dump.json", [*one_namespace(), named("Namespace", "default")])
    (redacted,), _ = redact([capture_files([path], keep=True)])
    assert redacted.snapshot().doubt


def test_a_pdb_that_counts_pods_of_an_empty_namespace_makes_a_dump_partial(tmp_path):
    pdb = named("PodDisruptionBudget", "db", "data", "policy/v1", status={"currentHealthy": 2})
    assert "data/db has pods" in read(tmp_path, [*one_namespace(), pdb]).partial


def test_only_the_missing_kinds_that_could_bear_on_the_pods_are_named(tmp_path):
    assert read(tmp_path, one_namespace()).assumptions[0] == (
        "no PodDisruptionBudget, Service, ResourceQuota, LimitRange, PriorityClass applies,"
        " as the dump has none"
    )
    without_claims = read_files([dump(tmp_path, lambda each: "Claim" not in each["kind"])])
    assert "PersistentVolumeClaim" in without_claims.assumptions[0]


@pytest.mark.parametrize(
    ("keep", "evidence"),
    [
        (lambda each: each["kind"] != "Node", "has no nodes"),
        (lambda each: each["kind"] != "Pod", "has no pods"),
        (lambda each: each["metadata"]["name"] != "osprey-9", "runs on osprey-9, which the dump"),
        (lambda each: each["kind"] != "Pod" or in_walrus(each), "walrus-b/yonder-0 has pods"),
        (in_walrus, "but objects only from walrus"),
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
