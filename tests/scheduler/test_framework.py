"""The interface that planning uses. tests/conformance checks the plugins against the real ones."""

import pytest
from msgspec.structs import replace

from tests.harness.objects import (
    GPU,
    HOST,
    ZONE,
    Cluster,
    avoiding,
    container,
    joining,
    on_nodes,
    spread,
    taint,
)
from tests.scheduler.scheduling import Model


@pytest.fixture
def cluster():
    cluster = Cluster()
    for name, cpu in (("big", 64), ("medium", 16), ("small", 4)):
        cluster.node(name, name, cpu=cpu, memory=4 * cpu)
    return cluster


def test_the_funnel_gives_each_node_its_first_failing_plugin_with_all_its_reasons(cluster):
    cluster.node("cordoned", cpu=1, unschedulable=True)
    cluster.node("tainted", taints=[taint("gpu", value="yes")])
    cluster.app("db", ["big"])
    cluster.app("web", [None], cpu=8, memory=32, affinity=avoiding("db"))
    model = Model(cluster)
    assert model.funnel("web-0") == {
        "node(s) were unschedulable": {"cordoned"},
        "node(s) had untolerated taint(s)": {"tainted"},
        "Insufficient cpu": {"small"},
        "Insufficient memory": {"small"},
        "node(s) didn't match pod anti-affinity rules": {"big"},
    }
    assert model.feasible("web-0") == {"medium"}
    assert model.feasible("web-0", ["NodeResourcesFit"]) == {"medium", "small"}
    assert model.feasible("web-0", ["TaintToleration"]) == {"medium", "tainted"}
    assert model.names(model.scheduler.open_to(model.pod("web-0"))) == {"big", "medium", "small"}
    alone = model.scheduler.filters(model.pod("web-0"))
    assert model.names(~alone["NodeResourcesFit"]) == {"small", "cordoned"}
    older = Model(cluster, version="v1.31.4-eks-1").funnel("web-0")
    assert older["node(s) had untolerated taint {gpu: yes}"] == {"tainted"}


def test_a_fence_turns_a_pod_away_unless_it_tolerates_everything(cluster):
    cluster.app("web", [None])
    cluster.app("agent", [None], tolerations=[{"operator": "Exists"}])
    model = Model(cluster)
    assert model.landing("web-0") == {"big"}
    assert model.landing("web-0", {"big"}) == {"medium"}
    assert model.landing("agent-0", {"big"}) == {"big"}


def test_a_fence_beats_node_affinity_alone_but_not_with_pod_affinity(cluster):
    cluster.app("db", ["big"])
    preference = on_nodes(HOST, "big", weight=10)
    cluster.app("web", [None], affinity=preference)
    cluster.app("api", [None], affinity=preference | joining("db", weight=10))
    model = Model(cluster)
    assert model.landing("web-0", {"big"}) == {"medium"}
    assert model.landing("api-0", {"big"}) == {"big"}
    assert model.rivals("api-0", {"big"}, fenced={"big"}) == {"big"}


def test_rivals_are_only_the_unwanted_nodes_that_score_as_well_as_a_wanted_one(cluster):
    cluster.app("web", [None])
    model = Model(cluster)
    assert model.rivals("web-0", {"medium", "small"}) == set()
    assert model.rivals("web-0", {"big", "small"}) == {"big"}
    assert model.rivals("web-0", {"big", "medium"}) == {"big", "medium"}


def test_a_terminating_pod_still_repels_but_is_not_spread(cluster):
    (leaving,) = cluster.app("old", ["big"])
    leaving["metadata"]["deletionTimestamp"] = "2026-01-02T00:00:00Z"
    cluster.app("shy", [None], affinity=avoiding("old"))
    cluster.app("new", [None], labels={"app": "old"}, topologySpreadConstraints=[spread("old")])
    model = Model(cluster)
    assert model.feasible("shy-0") == {"medium", "small"}
    assert model.feasible("new-0") == {"big", "medium", "small"}


def test_a_nominated_pod_keeps_its_room_against_all_but_higher_priorities(cluster):
    (nominee,) = cluster.app("train", [None], cpu=64)
    nominee["status"]["nominatedNodeName"] = "big"
    cluster.app("equal", [None], cpu=20)
    cluster.app("urgent", [None], cpu=20, **cluster.priority_class("urgent", 10))
    model = Model(cluster)
    assert model.feasible("equal-0") == set()
    assert model.feasible("urgent-0") == model.landing("train-0") == {"big"}
    model.placement.remove(model.pod("train-0"))
    assert model.feasible("equal-0") == {"big"}


def test_balance_is_scored_as_each_version_scores_it():
    cluster = Cluster()
    cluster.node("only", cpu=10, memory=10)
    cluster.app("db", ["only"], cpu=6, memory=0)
    cluster.app("web", [None], cpu=0, memory=4)
    cluster.app("idle", [None], cpu=0, memory=0)
    alone = {"disabled": [{"name": "*"}], "enabled": [{"name": "NodeResourcesBalancedAllocation"}]}
    config = {"profiles": [{"plugins": {"score": alone}}]}
    models = [Model(cluster, config, version) for version in ("v1.32.0", "v1.33.0", "v1.36.0")]
    assert [model.scores("web-0") for model in models] == [[90], [90], [85]]
    assert [model.scores("idle-0") for model in models] == [[70], [0], [0]]


def test_a_request_too_large_for_64_bits_fits_nowhere(cluster):
    cluster.app("web", [None])
    model = Model(cluster)
    pod = model.pod("web-0")
    (main,) = pod.spec.containers
    huge = replace(main, requests=main.requests | {"memory": 10**30})
    assert not model.scheduler.feasible(
        replace(pod, spec=replace(pod.spec, containers=(huge,)))
    ).any()


EPHEMERAL = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}


@pytest.mark.parametrize(
    ("spec", "code", "words"),
    [
        ({"schedulerName": "volcano"}, "unknown_scheduler", "volcano"),
        ({"schedulingGates": [{"name": "quota"}]}, "gated", "quota"),
        ({"resourceClaims": [{"name": "gpu", "resourceClaimName": "g"}]}, "device_claim", "DRA"),
        ({"volumes": [EPHEMERAL]}, "volume_unpredictable", "scratch"),
        ({"tolerations": [{"key": "sla", "operator": "Gt"}]}, "unmodelled_plugin", "Gt"),
    ],
)
def test_what_cannot_be_predicted_is_a_blocker(cluster, spec, code, words):
    cluster.app("web", [None], **spec)
    blocker = Model(cluster).blocker("web-0")
    assert (blocker.code, blocker.subject) == (code, "shop/web-0")
    assert words in blocker.message


def test_a_claim_that_is_bound_or_waits_for_its_pod_is_predictable(cluster):
    cluster.add(
        "storage.k8s.io/v1", "StorageClass", "late", provisioner="disk.example.com",
        volumeBindingMode="WaitForFirstConsumer",
        allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["medium"]}]}],
    )  # fmt: skip
    cluster.add("v1", "PersistentVolumeClaim", "late", "shop", spec={"storageClassName": "late"})
    cluster.app("bound", [None], volumes=[cluster.zonal_claim("data", "small")])
    for claim in ("late", "missing"):
        volume = {"name": "data", "persistentVolumeClaim": {"claimName": claim}}
        cluster.app(claim, [None], volumes=[volume])
    model = Model(cluster)
    assert (model.feasible("bound-0"), model.blocker("bound-0")) == ({"small"}, None)
    assert (model.feasible("late-0"), model.blocker("late-0")) == ({"medium"}, None)
    assert model.feasible("missing-0") == set()
    assert "not found" in model.blocker("missing-0").message


def test_an_extender_blocks_only_the_pods_that_it_sees(cluster):
    cluster.app("web", [None])
    cluster.app("train", [None], containers=[container(gpu=1)])
    extender = {"urlPrefix": "https://extender.example", "filterVerb": "filter"}
    for_gpus = Model(cluster, {"extenders": [extender | {"managedResources": [{"name": GPU}]}]})
    assert for_gpus.blocker("web-0") is None
    assert "extender" in for_gpus.blocker("train-0").message
    assert "extender" in Model(cluster, {"extenders": [extender]}).blocker("web-0").message
