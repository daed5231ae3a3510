"""Who may not be evicted, and what lifts each protection."""

import pytest
from msgspec.structs import replace

from rebalance.model.errors import InputError
from rebalance.model.pods import Simulated
from rebalance.model.workloads import WorkloadId
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy, Protect, Select
from rebalance.policy.values import Duration
from rebalance.protection.disruption import disruption
from rebalance.protection.protections import Protections
from rebalance.simulation.simulation import Simulation
from tests.harness.objects import LONG_AGO, Cluster, container, running, taint
from tests.inputs import from_objects

NOON = 1767268800  # twelve hours after the builder's pods started
NOTHING = Protect(**dict.fromkeys(Protect.__struct_fields__, False))
SCRATCH = {"volumes": [{"name": "tmp", "emptyDir": {}}]}
AUTOSCALER = "cluster-autoscaler.kubernetes.io"


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.node("a", labels={"pool": "x"})
    return cluster


def placed(cluster):
    return Placement(from_objects(cluster.objects, NOON))


def code(cluster, policy=None, name="web-0", sick=False, cooling=None, **keys):
    placement = placed(cluster)
    pod = next(pod for pod in placement.snapshot.pods if pod.name == name)
    protections = Protections(placement, policy or Policy(**keys), cooling or {})
    refused = protections.refusal(pod, sick=sick)
    return refused and refused.code


def web(cluster, count=2, **keys):
    return cluster.app("web", ["a"] * count, **keys)


def mark(cluster, key, value):
    cluster.find("Pod", "web-0")["metadata"]["annotations"][key] = value


def orphan(cluster):
    web(cluster)
    cluster.find("ReplicaSet", "web")["metadata"]["uid"] = "a-namesake"


def doubled(cluster):
    web(cluster)
    cluster.pdb("web", 2, 1)
    cluster.pdb("web", 2, 1, name="all")["spec"]["selector"] = {}


def job(**spec):
    return lambda cluster: web(cluster, kind="Job", owner=spec)


def failure_policy(*rules):
    return {"podFailurePolicy": {"rules": list(rules)}}


IGNORE = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
FATAL = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [42]}}


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda c: web(c, kind=None), "no_controller"),
        (orphan, "no_controller"),
        (lambda c: web(c, kind="DaemonSet"), "node_bound"),
        (lambda c: web(c, annotations={"kubernetes.io/config.mirror": "1"}), "node_bound"),
        (lambda c: web(c)[0]["metadata"].update(deletionTimestamp=LONG_AGO), "terminating"),
        (lambda c: web(c, owner={"replicas": 1}), "not_recreated"),
        (doubled, "two_pdbs"),
        (lambda c: (web(c), c.pdb("web", 2, 0)), "pdb_exhausted"),
        (lambda c: (web(c), c.pdb("web", 2, 1)["metadata"].update(generation=2)), "pdb_exhausted"),
        (job(backoffLimit=0), "job_would_fail"),
        (job(backoffLimitPerIndex=0, completionMode="Indexed"), "job_would_fail"),
        (job(**failure_policy(FATAL, IGNORE)), "job_would_fail"),
        (job(backoffLimit=0, **failure_policy(IGNORE, FATAL)), None),
        (job(suspend=True), "not_recreated"),
    ],
)
def test_no_setting_and_no_marker_lifts_these(cluster, build, expected):
    build(cluster)
    mark(cluster, "rebalance/evict", "true")
    assert code(cluster, protect=NOTHING) == expected


def test_a_gang_member_is_never_a_victim(cluster):
    web(cluster, labels={"scheduling.x-k8s.io/pod-group": "ring", "rebalance/evict": "true"})
    assert "gang" in code(cluster, protect=NOTHING)


def mid_rollout(cluster):
    web(cluster, kind="Deployment")
    new = cluster.controller("ReplicaSet", "web-new", 1)
    old = next(each for each in cluster.objects if each["kind"] == "ReplicaSet")
    new["metadata"]["ownerReferences"] = old["metadata"]["ownerReferences"]


def new_image(cluster, image="app:2"):
    web(cluster)
    template = cluster.find("ReplicaSet", "web")["spec"]["template"]
    template["spec"]["containers"] = [container(image=image)]


def new_revision(strategy):
    def build(cluster):
        web(cluster, kind="StatefulSet", owner={"updateStrategy": {"type": strategy}})
        cluster.find("StatefulSet", "web")["status"]["updateRevision"] = "web-new"

    return build


@pytest.mark.parametrize(
    ("build", "expected", "settings"),
    [
        (lambda c: web(c, priority=2 * 10**9), "system_critical", ["system_critical"]),
        (lambda c: web(c, namespace="kube-system"), "kube_system", ["kube_system"]),
        (
            lambda c: web(c, volumes=[{"name": "d", "hostPath": {"path": "/d"}}]),
            "local_storage",
            ["local_storage"],
        ),
        (
            lambda c: web(c, volumes=[c.zonal_claim("d", "a")]),
            "persistent_volume_claim",
            ["persistent_volume_claims"],
        ),
        (job(), "job_pod", ["jobs"]),
        (
            lambda c: web(c)[1].update(status=running(ready=False)),
            "degraded",
            ["degraded", "only_replica"],
        ),
        (lambda c: web(c, owner={"replicas": 3}), "degraded", ["degraded"]),
        (mid_rollout, "rolling_out", ["rollouts"]),
        (new_revision("RollingUpdate"), "rolling_out", ["rollouts", "upgrades", "stateful_sets"]),
        (new_revision("OnDelete"), "would_upgrade", ["upgrades", "stateful_sets"]),
        (new_image, "would_upgrade", ["upgrades"]),
        (lambda c: web(c, labels={"kubevirt.io": "virt-launcher"}), "opted_out", ["opt_outs"]),
    ],
)
def test_the_policy_lifts_these_and_so_does_consent_unless_they_pass_with_time(
    cluster, build, expected, settings
):
    build(cluster)
    assert code(cluster) == expected
    assert code(cluster, protect=Protect(**dict.fromkeys(settings, False))) is None
    mark(cluster, "rebalance/evict", "true")  # it says nothing of whether now is a safe time
    assert code(cluster) == (expected if expected in ("degraded", "rolling_out") else None)


def test_a_registry_that_a_webhook_rewrote_is_no_upgrade(cluster):
    web(cluster)[0]["spec"]["containers"] = [container(image="mirror.example/app:1@sha256:0a")]
    assert code(cluster) is None


@pytest.mark.parametrize(
    ("key", "value", "protects"),
    [
        ("rebalance/evict", "false", True),
        ("rebalance/evict", "no", True),
        ("descheduler.alpha.kubernetes.io/prefer-no-eviction", "", True),
        ("descheduler.alpha.kubernetes.io/evict", "false", True),
        ("descheduler.alpha.kubernetes.io/evict", "true", False),
        ("descheduler.alpha.kubernetes.io/eviction-in-progress", "", True),
        (f"{AUTOSCALER}/safe-to-evict", "false", True),
        (f"{AUTOSCALER}/safe-to-evict", "on-completion", True),
        ("karpenter.sh/do-not-disrupt", "true", True),
        ("karpenter.sh/do-not-disrupt", "13h", True),
        ("karpenter.sh/do-not-disrupt", "11h", False),
        ("karpenter.sh/do-not-disrupt", "soon", False),
        ("scheduling.koordinator.sh/eviction-cost", "2147483647", True),
        ("scheduling.koordinator.sh/eviction-cost", "5", False),
        ("kai.scheduler/preemptibility", "non-preemptible", True),
        ("volcano.sh/preemptable", "false", True),
        ("volcano.sh/cooldown-time", "24h", True),
    ],
)
def test_other_tools_markers_are_honoured(cluster, key, value, protects):
    web(cluster, annotations={key: value})
    assert code(cluster) == ("opted_out" if protects else None)


@pytest.mark.parametrize(("kind", "name"), [("Namespace", "shop"), ("Node", "a")])
@pytest.mark.parametrize("where", ["labels", "annotations"])
def test_a_namespace_or_a_node_opts_out_for_its_pods(cluster, kind, name, where):
    web(cluster)
    cluster.find(kind, name)["metadata"][where]["rebalance/evict"] = "false"
    assert code(cluster) == "opted_out"


def test_a_volume_declared_disposable_does_not_protect(cluster):
    web(cluster, annotations={f"{AUTOSCALER}/safe-to-evict-local-volumes": "log, tmp"}, **SCRATCH)
    assert code(cluster) is None


def test_a_pod_without_a_pdb_is_protected_on_request(cluster):
    web(cluster)
    assert code(cluster, protect=Protect(without_pdb=True)) == "no_pdb"
    cluster.pdb("web", 2, 1)
    assert code(cluster, protect=Protect(without_pdb=True)) is None


@pytest.mark.parametrize(
    ("takes", "leaves"),
    [
        ({"namespaces": ("shop",)}, {"namespaces": ("bank",)}),
        ({"exclude_namespaces": ("bank",)}, {"exclude_namespaces": ("shop",)}),
        ({"labels": "app in (web)"}, {"labels": "app!=web"}),
        ({"namespace_labels": "!team"}, {"namespace_labels": "team"}),
        ({"node_labels": "pool=x"}, {"node_labels": "pool=y"}),
        ({"priority_below": "system-node-critical"}, {"priority_below": 0}),
        ({"min_age": Duration(11 * 3600)}, {"min_age": Duration(13 * 3600)}),
        ({"min_replicas": 2}, {"min_replicas": 3}),
    ],
)
def test_a_selection_holds_even_against_a_pods_consent_and_narrowing_never_widens(
    cluster, takes, leaves
):
    web(cluster, annotations={"rebalance/evict": "true"})
    wide, narrow = Select(**takes), Select(**leaves)
    assert code(cluster, select=wide) is None
    assert code(cluster, Policy(select=wide, also_select=(narrow,))) == "not_selected"
    assert code(cluster, Policy(select=narrow, also_select=(wide,))) == "not_selected"


def test_a_threshold_that_names_no_priority_class_is_an_error(cluster):
    web(cluster)
    with pytest.raises(InputError, match="no PriorityClass 'hihg'"):
        code(cluster, select=Select(priority_below="hihg"))


def test_a_workload_rests_until_its_cooldown_ends(cluster):
    web(cluster, kind="Deployment")
    own = from_objects(cluster.objects).workloads["Deployment", "shop", "web"].id
    assert code(cluster, cooling={own: NOON + 1}) == "cooling_down"
    assert code(cluster, cooling={own: NOON}) is None
    assert code(cluster, cooling={WorkloadId("shop/web"): NOON + 1}) == "cooling_down"
    for namesake in (own._replace(kind="StatefulSet"), own._replace(uid="deleted")):
        assert code(cluster, cooling={namesake: NOON + 1}) is None


def test_a_sick_pod_may_go_while_a_ready_sibling_shows_that_a_fresh_one_can_work(cluster):
    pods = web(cluster, 3)
    pods[0]["status"] = pods[1]["status"] = running(ready=False)
    assert (code(cluster), code(cluster, sick=True)) == ("degraded", None)
    assert code(cluster, name="web-2", sick=True) == "degraded"
    pods[2]["status"] = running(ready=False)
    assert code(cluster, sick=True) == "degraded"


@pytest.mark.parametrize(("least", "remedy"), [(3, "run more replicas"), (2, "wait for the pods")])
def test_nobody_is_told_to_wait_for_a_pdb_that_needs_every_replica(cluster, least, remedy):
    web(cluster, 3)
    pdb = cluster.pdb("web", least, 0)
    pdb["spec"] = {"selector": pdb["spec"]["selector"], "minAvailable": least}
    placement = placed(cluster)
    refused = Protections(placement, Policy(), {}).refusal(placement.snapshot.pods[0])
    assert (refused.code, refused.remedy.startswith(remedy)) == ("pdb_exhausted", True)


def test_a_finished_pod_needs_no_controller_and_no_pdb_budget(cluster):
    web(cluster, kind=None, **SCRATCH)[0]["status"] = {"phase": "Failed"}
    cluster.pdb("web", 2, 0)
    assert code(cluster) is None


def test_a_failed_pod_stays_while_its_job_runs(cluster):
    pods = web(cluster, kind="Job")
    pods[0]["status"] = {"phase": "Failed"}
    assert code(cluster) == "job_pod"
    pods[1]["status"] = {"phase": "Succeeded"}
    assert code(cluster) is None


def test_the_answer_follows_the_placement_and_counts_a_jobs_planned_failures(cluster):
    web(cluster, kind="Job", owner={"backoffLimit": 1})
    placement = placed(cluster)
    protections = Protections(placement, Policy(protect=Protect(jobs=False)))
    first, second = placement.snapshot.pods
    assert protections.refusal(second) is None
    placement.remove(first)
    assert protections.refusal(second).code == "degraded"
    placement.add(replace(first, name="new", simulated=Simulated("victim", first.key)))
    assert protections.refusal(second).code == "job_would_fail"


def test_nodes_that_are_leaving_or_down_are_closed(cluster):
    cluster.node("b", ready=False)
    cluster.node("c", taints=[taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule")])
    cluster.node("d", taints=[taint("karpenter.sh/disrupted")])
    closed = Simulation(placed(cluster).snapshot, Policy()).closed_nodes
    assert closed.tolist() == [False, True, True, True]


def test_victims_are_ordered_by_being_alone_then_priority_then_class_then_cost(cluster):
    def cost(value):
        return {"annotations": {"controller.kubernetes.io/pod-deletion-cost": value}}

    limits = {"limits": {"cpu": "1", "memory": "1Gi"}}
    in_order = {
        "low": {"priority": -1, "containers": [container(resources=limits)], **cost("9")},
        "best-effort": {"containers": [container(resources={})], **cost("9")},
        "cheap": cost("-1"),
        "plain": cost("nonsense"),
        "dear": cost("1"),
        "guaranteed": {"containers": [container(resources=limits)]},
        "high": {"priority": 1, "containers": [container(resources={})]},
        "alone": {"priority": -1},
    }
    for name, keys in in_order.items():
        cluster.app(name, ["a"] * (1 if name == "alone" else 2), **keys)
    placement = placed(cluster)
    values = [disruption(placement, placement.pod(f"shop/{name}-0")) for name in in_order]
    assert values == sorted(set(values))
    assert 0 <= values[0] < values[-1] < 1
