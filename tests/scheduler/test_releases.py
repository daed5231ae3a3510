"""What differs after 1.34. No such scheduler is at hand, so these follow its source."""

import pytest

from rebalance.model.requests import requests
from tests.cli.invoking import rebalance
from tests.harness.devices import API, DRIVER, OWN, DeviceCluster, claim_for, wanting
from tests.harness.objects import GPU, Cluster, container
from tests.inputs import read_files
from tests.scheduler.scheduling import Model
from tests.solver.planning import codes, plan_of, routes

PENDING = {"goals": {"pending": {}}}
BY_CLASS = "deviceclass.resource.kubernetes.io/"


def running(cluster, version):
    for each in cluster.objects:
        if each["kind"] == "Node":
            each["status"]["nodeInfo"] = {"kubeletVersion": version}
    return cluster


@pytest.mark.parametrize(
    ("version", "nodes"), [("v1.34.3", {"first", "second"}), ("v1.35.0", {"first"})]
)
def test_the_first_choice_of_device_scores_from_1_35(version, nodes):
    cluster = DeviceCluster()
    cluster.gpu_node("first", 1, memory=80)
    cluster.gpu_node("second", 1)
    cluster.claiming("train", claim_for(wanting(1, f"{OWN}.productName == 'H100'"), wanting()))
    assert Model(cluster, version=version).landing("train-0") == nodes


@pytest.mark.parametrize(
    ("version", "node"), [("v1.35.0", "empty"), ("v1.36.3", "cached"), ("v1.37.0", "empty")]
)
def test_an_image_volume_scores_from_1_36_and_divides_the_score_from_1_37(version, node):
    """The image is worth 48 points, or 24 once divided. The empty node leads by 35."""
    cluster = Cluster()
    cluster.node("empty", cpu=100, memory=100)
    cluster.app("resident", [cluster.node("cached", cpu=100, memory=100)], cpu=35, memory=35)
    images = [{"names": ["weights:1"], "sizeBytes": 1000 * 1024**2}]
    cluster.find("Node", "cached")["status"]["images"] = images
    cluster.app("serve", [None], volumes=[{"name": "w", "image": {"reference": "weights:1"}}])
    assert Model(cluster, version=version).landing("serve-0") == {node}


def resizing(wanted, actual, allocated, reason):
    """Four cores wait, and fit on `a` only if the resident counts for four or fewer."""
    cluster = Cluster()
    whole = {"requests": {"cpu": str(wanted)}}
    (pod,) = cluster.app("resident", [cluster.node("a", cpu=8)], kind=None, resources=whole)
    pod["status"]["resources"] = {"requests": {"cpu": str(actual), "memory": "500Gi"}}
    pod["status"]["allocatedResources"] = {"cpu": str(allocated)}
    if reason:
        pending = {"type": "PodResizePending", "status": "True", "reason": reason}
        pod["status"]["conditions"].append(pending)
    cluster.app("web", [None], cpu=4)
    return cluster


@pytest.mark.parametrize(
    ("wanted", "actual", "allocated", "reason", "nodes"),
    [
        (2, 2, 2, "", {"a"}),
        (2, 6, 2, "", set()),
        (2, 2, 6, "", set()),
        (6, 2, 2, "Deferred", set()),
        (60, 2, 2, "Infeasible", {"a"}),
    ],
)
def test_a_pod_level_resize_takes_the_larger_amount_unless_it_is_infeasible(
    wanted, actual, allocated, reason, nodes
):
    cluster = resizing(wanted, actual, allocated, reason)
    assert Model(cluster, version="v1.36.3").feasible("web-0") == nodes


def redacted(cluster, tmp_path):
    path, saved = cluster.write(tmp_path / "cluster.json"), tmp_path / "saved.json"
    rebalance("snapshot", "--snapshot", path, "--redact", "--out", saved).expect(0)
    return saved


def test_a_pod_level_resize_survives_saving_and_redaction(tmp_path):
    cluster = resizing(2, 6, 2, "")
    cluster.find("Pod", "resident-0")["status"]["allocatedResources"]["acme.io/secret"] = "1"
    saved = redacted(cluster, tmp_path)
    assert "acme" not in saved.read_text()
    assert [requests(pod)["cpu"] for pod in read_files([saved]).pods if pod.node] == [6000]


def asking(count, of=DRIVER):
    main = container()
    main["resources"]["limits"] = {BY_CLASS + of: str(count)}
    return {"containers": [main]}


def one_in_the_way(of=DRIVER, held=DRIVER):
    cluster = DeviceCluster()
    cluster.gpu_node("big", 4)
    cluster.gpu_node("small", 2)
    cluster.claiming("serve", claim_for(wanting(of=held)), ("big", [0]))
    cluster.app("train", [None], **asking(4, of))
    return cluster


@pytest.mark.parametrize("extended", ["", GPU])
def test_room_is_made_for_a_request_that_names_a_class_from_1_36(extended):
    cluster = one_in_the_way()
    cluster.find("DeviceClass", DRIVER)["spec"]["extendedResourceName"] = extended
    plan = plan_of(running(cluster, "v1.36.3"), **PENDING)
    assert routes(plan) == [("serve-0", "big", "small")]
    assert plan.fixes[0].serves == ("shop/train-0",)
    assert not plan_of(running(cluster, "v1.35.0"), **PENDING).moves


def test_no_room_is_made_for_a_request_that_names_no_class():
    plan = plan_of(running(one_in_the_way("absent.example"), "v1.36.3"), **PENDING)
    assert (plan.moves, list(codes(plan))) == ((), ["shop/train-0"])


@pytest.mark.parametrize(
    ("memory", "moves"), [(80, [("serve-0", "big", "small")]), (40, [])], ids=["same", "weaker"]
)
def test_a_pod_that_names_a_class_moves_only_to_as_good_a_gpu(memory, moves):
    cluster = DeviceCluster()
    cluster.gpu_node("big", 4, 80)
    cluster.gpu_node("small", 2, memory)
    (pod,) = cluster.app("serve", ["big"], **asking(1))
    cluster.claim_of(pod, claim_for(wanting()), [0])
    (made,) = pod["status"].pop("resourceClaimStatuses")
    pod["status"]["extendedResourceClaimStatus"] = {"resourceClaimName": made["resourceClaimName"]}
    cluster.claiming("train", claim_for(wanting(4)))
    assert routes(plan_of(running(cluster, "v1.36.3"), **PENDING)) == moves


def test_a_request_that_names_a_class_survives_redaction(tmp_path):
    cluster = one_in_the_way("private.acme.io", held="private.acme.io")
    cluster.add(API, "DeviceClass", "private.acme.io", spec={})
    saved = redacted(running(cluster, "v1.36.3"), tmp_path)
    assert "acme" not in saved.read_text()
    plan = rebalance("plan", "--snapshot", saved, "--allow", "onlyReplica", "-o", "json").json()
    assert len(plan["moves"]) == 1
