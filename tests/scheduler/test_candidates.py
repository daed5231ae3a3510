import dataclasses

import pytest

from rebalance.explanation.plans import make_plan
from rebalance.model.snapshot import Origin
from rebalance.policy.decoding import PolicyError
from rebalance.snapshot.reading import capture_files
from tests.cli.invoking import rebalance
from tests.execution.clusters import two_ways
from tests.harness.objects import Cluster, container
from tests.inputs import from_objects
from tests.solver.planning import codes, plan_of, policy_of, routes

GKE_SCHEDULER = "gke.io/optimize-utilization-scheduler"
PACKS = {"scoringStrategy": {"type": "MostAllocated"}}
AKS_PACKING = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: default-scheduler
    pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}]
"""


def landing_set(cluster, **policy):
    (move,) = plan_of(cluster, goals={"taints": {}}, **policy).moves
    return set(move.landing_set)


@pytest.mark.parametrize(
    ("policy", "nodes"),
    [
        ({}, {"empty", "full"}),
        ({"scheduler": "default"}, {"empty"}),
        ({"scheduler": "most-allocated"}, {"full"}),
        ({"schedulerCandidates": ["most-allocated"]}, {"full"}),
        ({"scheduler": {"nodeResourcesFit": PACKS}}, {"full"}),
        ({"scheduler": "openshift-no-scoring"}, {"empty", "half", "full"}),
        ({"steering": "none"}, {"empty"}),
    ],
)
def test_the_landing_set_is_the_union_over_the_candidates(policy, nodes):
    assert landing_set(two_ways("web"), **policy) == nodes


@pytest.mark.parametrize(
    ("version", "kind", "name", "spec", "nodes"),
    [
        (
            "aks.azure.com/v1alpha1",
            "SchedulerConfiguration",
            "upstream",
            {"rawConfig": AKS_PACKING},
            {"full"},
        ),
        (
            "aks.azure.com/v1alpha1",
            "SchedulerConfiguration",
            "upstream",
            {"rawConfig": "{"},
            {"empty", "full"},
        ),
        (
            "config.openshift.io/v1",
            "Scheduler",
            "cluster",
            {"profile": "HighNodeUtilization"},
            {"full"},
        ),
        ("config.openshift.io/v1", "Scheduler", "cluster", {}, {"empty"}),
    ],
)
def test_what_a_platform_publishes_is_believed(version, kind, name, spec, nodes):
    cluster = two_ways("web")
    cluster.add(version, kind, name, spec=spec)
    assert landing_set(cluster) == nodes


def test_the_pods_of_gkes_packing_profile_are_moved():
    plan = plan_of(two_ways("web", schedulerName=GKE_SCHEDULER), goals={"taints": {}})
    assert routes(plan) == [("web-0", "retired", "full")]
    assert plan.assumptions[0].startswith("GKE's scheduler is gke-optimize-utilization")


def test_a_misspelt_preset_names_the_nearest():
    with pytest.raises(PolicyError, match="did you mean gke-optimize-utilization"):
        policy_of(scheduler="gke-optimise-utilization")


def test_a_version_newer_than_any_known_is_an_assumption():
    snapshot = from_objects(two_ways("web").objects)
    newer = dataclasses.replace(snapshot, origin=Origin(version="v1.38.0"))
    assert "Kubernetes v1.38.0 schedules as 1.37 does" in make_plan(newer, policy_of()).assumptions


@pytest.mark.parametrize("condition", ["DrainInProgress", "MaintenancePlanned"])
def test_a_node_that_is_due_to_be_drained_takes_no_replacement(condition):
    cluster = two_ways("web")
    cluster.find("Node", "empty")["status"]["conditions"].append(
        {"type": condition, "status": "True"}
    )
    assert landing_set(cluster, scheduler="default") == {"half"}


@pytest.mark.parametrize(
    "spec",
    [
        {"hostNetwork": True, "hostUsers": False},
        {"containers": [container(restartPolicyRules=[{"action": "RestartAllContainers"}])]},
    ],
)
def test_a_pod_that_needs_a_declared_node_feature_is_a_blocker(spec):
    plan = plan_of(two_ways("web", **spec), goals={"taints": {}})
    assert set(codes(plan).values()) == {"unmodelled_plugin"}


def test_a_csi_driver_that_filters_nodes_is_a_blocker():
    cluster = two_ways("web", volumes=[{"name": "d", "persistentVolumeClaim": {"claimName": "d"}}])
    cluster.zonal_claim("d", "a")
    policy = {"goals": {"taints": {}}, "protect": {"persistentVolumeClaims": False}}
    assert plan_of(cluster, **policy).moves
    spec = {"preventPodSchedulingIfMissing": True}
    cluster.add("storage.k8s.io/v1", "CSIDriver", "disk.example.com", spec=spec)
    assert set(codes(plan_of(cluster, **policy)).values()) == {"volume_unpredictable"}


@pytest.mark.parametrize("version", ["v1alpha3", "v1beta1"])
def test_the_minimum_of_a_newer_pod_group_is_read(version):
    cluster, gang = Cluster(), {"gang": {"minCount": 4}}
    spec = {"schedulingPolicy": gang, "disruptionMode": {"all": {}}}
    cluster.add(f"scheduling.k8s.io/{version}", "PodGroup", "train", "shop", spec=spec)
    cluster.app("train", [cluster.node("a")], schedulingGroup={"podGroupName": "train"})
    snapshot = from_objects(cluster.objects)
    assert snapshot.gangs.of(snapshot.pods[0]).needs == 4


def on_aks(raw_config):
    cluster = two_ways("web")
    spec = {"rawConfig": raw_config}
    cluster.add("aks.azure.com/v1alpha1", "SchedulerConfiguration", "upstream", spec=spec)
    return cluster


def test_a_published_configuration_that_is_not_understood_is_named():
    plan = plan_of(on_aks(AKS_PACKING + "newKey: 1"), goals={"taints": {}})
    assert any("newKey: unknown key" in each for each in plan.assumptions)


def test_a_real_extender_is_read_and_its_address_is_not_kept():
    extender = {"urlPrefix": "https://secret.example", "filterVerb": "filter"}
    plan = plan_of(two_ways("web"), goals={"taints": {}}, scheduler={"extenders": [extender]})
    assert (list(codes(plan).values()), "secret" in str(plan)) == (["unmodelled_plugin"], False)


def test_a_published_configuration_survives_redaction_without_its_names(tmp_path):
    cluster = on_aks(AKS_PACKING + "  - schedulerName: secret-project")
    path, saved = cluster.write(tmp_path / "cluster.json"), tmp_path / "saved.json"
    rebalance("snapshot", "--snapshot", path, "--redact", "--out", saved).expect(0)
    plan = make_plan(capture_files([saved]).snapshot(), policy_of(goals={"taints": {}}))
    assert [len(move.landing_set) for move in plan.moves] == [1]
    assert "secret" not in saved.read_text()
