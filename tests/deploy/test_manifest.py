"""The manifest on a real control plane, used with its own ServiceAccount's token."""

import json

import pytest
import yaml

from rebalance.cluster import access
from rebalance.cluster.client.connection import connect
from rebalance.cluster.client.replies import Refused
from rebalance.cluster.writes.kueue import to_admit
from tests.deploy import chart
from tests.execution.clusters import served
from tests.execution.running import COST, held
from tests.harness.definitions import definition
from tests.harness.objects import ZONE, Cluster, on_nodes, spread, taint
from tests.harness.submitted import TRAINER, runtime, submitted
from tests.harness.waiting import wait_until
from tests.solver.planning import pool

CRONJOB = "/apis/batch/v1/namespaces/rebalance/cronjobs/rebalance"
NODE = "/api/v1/nodes/a-0"
POD = "/api/v1/namespaces/shop/pods/web-0"
THEIRS = taint("theirs", "PreferNoSchedule")


@pytest.fixture
def skewed(live):
    """Both pods of web are on the roomier node, in the zone they prefer: one needs a fence."""
    cluster = Cluster()
    crowded = cluster.node("a-0", "a", taints=[THEIRS])
    cluster.node("b-0", "b", cpu=2, memory=2, taints=[THEIRS])
    rules = {"topologySpreadConstraints": [spread("web", hard=False)]}
    cluster.app("web", [crowded] * 2, affinity=on_nodes(ZONE, "a", weight=100), **rules)
    live.load(cluster)


def apply(live, manifest, node=NODE):
    """Returns the kubeconfig of the CronJob's account, once the admission policy is in force."""
    live.admin.call_if_present("POST", "/api/v1/namespaces", {"metadata": {"name": "rebalance"}})
    warns = {"labels": {"pod-security.kubernetes.io/warn": "restricted"}}
    live.call("PATCH", "/api/v1/namespaces/rebalance", {"metadata": warns})
    done = chart.run("kubectl", "apply", "-f", manifest, kubeconfig=live.direct_kubeconfig)
    assert done.returncode == 0, done.stderr
    assert "PodSecurity" not in done.stderr
    kubeconfig = live.kubeconfig_with({"token": live.token_of("rebalance", "rebalance")})
    api, patch = connect(kubeconfig), {"metadata": {"labels": {"probe": ""}}}

    def is_confined():
        reply = api.request("PATCH", node, patch, query={"dryRun": "All"}, allow=(403,))
        return "ValidatingAdmissionPolicy" in reply.message

    wait_until(is_confined)
    live.proxy.reset()
    return kubeconfig


def apply_with(live, folder, *settings):
    (folder / "manifest.yaml").write_text(chart.render(*settings, hooks=False))
    return apply(live, folder / "manifest.yaml")


def run_the_cronjob(live, tool, kubeconfig):
    """Its exact arguments, with its ConfigMap as files under a stand-in for the mount point."""
    pod = live.call("GET", CRONJOB)["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    mount = next(m["mountPath"] for m in container["volumeMounts"] if m["name"] == "policy")
    name = next(v["configMap"]["name"] for v in pod["volumes"] if v["name"] == "policy")
    files = live.call("GET", f"/api/v1/namespaces/rebalance/configmaps/{name}")["data"]
    for file, text in files.items():
        (tool.folder / file).write_text(text)
    arguments = [argument.replace(mount, str(tool.folder)) for argument in container["args"]]
    return tool(*arguments, env={"KUBECONFIG": str(kubeconfig)})


def denials(live):
    return [
        (request.verb, request.path) for request in live.proxy.requests if request.status == 403
    ]


@pytest.mark.usefixtures("skewed")
def test_as_shipped_it_is_a_dry_run(live, tool):
    outcome = run_the_cronjob(live, tool, apply(live, chart.MANIFEST)).expect(0)
    assert "b-0" in outcome.stdout
    assert live.proxy.writes() == denials(live) == []


@pytest.mark.usefixtures("skewed")
def test_its_rights_are_enough_to_read_a_train_jobs_runtime(live, tool, tmp_path):
    served, (group, version) = Cluster(), TRAINER.split("/")
    for kind, scope in (("TrainingRuntime", "Namespaced"), ("ClusterTrainingRuntime", "Cluster")):
        definition(served, group, version, kind, f"{kind.lower()}s", scope)
    live.load(served)
    live.load([runtime(numNodes=3)])
    wait_until(lambda: group in str(live.call("GET", "/apis")), what="discovery")
    manifest = tmp_path / "train.json"
    manifest.write_text(json.dumps(submitted("TrainJob", runtimeRef={"name": "torch"})))
    account = "--kubeconfig", apply(live, chart.MANIFEST)
    (answer,) = tool("explain", "-f", manifest, *account, "-o", "json").expect(0).json()["answers"]
    assert (answer["verdict"], answer["count"], denials(live)) == ("fits", 3, [])


@pytest.mark.usefixtures("skewed")
def test_with_execute_its_rights_are_enough_to_mend_the_skew(live, tool, tmp_path):
    run_the_cronjob(
        live, tool, apply_with(live, tmp_path, "execute=true", "policy.guards.settle=0s")
    ).expect(0)
    assert live.nodes_of("web") == ["a-0", "b-0"]
    written = {request.resource for request in live.proxy.writes()}
    assert written >= {"leases", "nodes", "pods/eviction", "events"}
    assert denials(live) == []
    assert live.taints() == {"a-0": [THEIRS], "b-0": [THEIRS]}


@pytest.mark.usefixtures("skewed")
def test_its_account_can_do_nothing_else(live):
    api, before = connect(apply(live, chart.MANIFEST)), live.node("a-0")

    def taints(*given):
        return "PATCH", NODE, {"spec": {"taints": list(given)}}

    system = "/api/v1/namespaces/kube-system"
    attempts = [
        ("cannot delete", "DELETE", POD, None),
        ("cannot patch", "PATCH", POD, {"metadata": {"labels": {"app": "x"}}}),
        ("cannot list", "GET", "/api/v1/secrets", None),
        ("cannot create", "POST", f"{system}/configmaps", {"metadata": {"name": "other"}}),
        ("cannot patch", "PATCH", f"{NODE}/status", {"status": {"phase": "Terminated"}}),
        ("nothing on a node but", "PATCH", NODE, {"metadata": {"labels": {"pool": "x"}}}),
        ("nothing on a node but", "PATCH", NODE, {"metadata": {"annotations": {"a": "b"}}}),
        ("nothing on a node but", "PATCH", NODE, {"spec": {"unschedulable": True}}),
        ("no taint but", *taints(THEIRS, taint("drain", "NoExecute"))),
        ("no taint but", *taints()),
        ("effect PreferNoSchedule", *taints(THEIRS, taint("rebalance/fence", "NoExecute"))),
    ]
    for cause, *request in attempts:
        with pytest.raises(Refused, match=cause) as raised:
            api.request(*request)
        assert raised.value.status == 403
    assert live.node("a-0") == before
    live.call("PATCH", NODE, {"spec": {"unschedulable": True}})  # others are not confined


def test_helm_installs_pods_that_the_restricted_level_admits_with_narrowed_rights(live):
    def helm(*arguments):
        done = chart.run("helm", *arguments, kubeconfig=live.direct_kubeconfig)
        assert done.returncode == 0, done.stderr

    shop = Cluster()
    shop.namespace("shop")
    live.load(shop)
    settings = "namespace=by-helm,admit.enabled=true,rbac.evictNamespaces={shop}"
    helm("install", "rebalance", chart.CHART, "--set", settings)
    try:
        (pod,) = wait_until(live.pods)
        assert pod["spec"]["containers"][0]["args"][:3] == ["admit", "--watch", "--execute"]
        (cronjob,) = live.items("/apis/batch/v1/cronjobs")
        template = cronjob["spec"]["jobTemplate"]["spec"]["template"]
        template["metadata"]["name"] = "a-run"
        live.call("POST", "/api/v1/namespaces/by-helm/pods?dryRun=All", template)

        answering = [permission for permission in to_admit() if permission.verb != "get"]
        elsewhere = access.Permission("create", "pods/eviction", namespace="bank")
        asked = [*access.to_evict("shop"), elsewhere, *to_admit()]
        for account, lacking in {"rebalance": answering, "rebalance-admit": []}.items():
            api = connect(live.kubeconfig_with({"token": live.token_of("by-helm", account)}))
            assert access.missing(api, asked) == [elsewhere, *lacking]
    finally:
        helm("uninstall", "rebalance", "--no-hooks")  # no container runs here


SHAPE_SETTING = r"policy.goals.gpuFragmentation.shapes[0].requests.nvidia\.com/gpu=4"
SURGING = "execute=true", "policy.surge=needed", "policy.apiVersion=rebalance/v2"


@pytest.fixture
def serving(live):
    cluster = served()
    cluster.node("a-0", cpu=1)
    live.load(cluster)


@pytest.mark.usefixtures("serving")
def test_without_the_surge_role_a_surge_is_a_blocker(live, tool, tmp_path):
    kubeconfig = apply_with(live, tmp_path, *SURGING, "policy.goals.pending.minWait=0s")
    outcome = run_the_cronjob(live, tool, kubeconfig).expect(0)
    assert "may not patch pods in shop" in outcome.stderr
    assert (live.nodes_of("model"), live.evicted()) == (["big"], [])


@pytest.mark.usefixtures("serving")
def test_the_surge_role_is_enough_for_a_surge_and_for_no_other_edit(live, tool, tmp_path):
    settings = *SURGING, "policy.goals.pending.minWait=0s", "rbac.surge=true"
    settings += ("policy.guards.settle=0s",)
    kubeconfig = apply_with(live, tmp_path, *settings)
    api, path = connect(kubeconfig), "/api/v1/namespaces/shop/pods/model-0"

    def refusal(patch):
        return api.request("PATCH", path, patch, query={"dryRun": "All"}, allow=(403,)).message

    wait_until(lambda: "no label but" in refusal({"metadata": {"labels": {"app": "x"}}}))
    for cause, patch in [
        ("no label but", {"metadata": {"labels": {"app": None}}}),
        ("hash from one", {"metadata": {"labels": {"pod-template-hash": "other"}}}),
        ("hash from one", {"metadata": {"labels": {"pod-template-hash": None}}}),
        ("no owner but", {"metadata": {"ownerReferences": []}}),
        ("no annotation but", {"metadata": {"annotations": {"a": "b"}}}),
        ("no annotation but", {"metadata": {"annotations": {COST: "1000"}}}),
        ("nothing on a pod but", {"spec": {"activeDeadlineSeconds": 1}}),
    ]:
        assert cause in refusal(patch), patch
    marked = {"metadata": {"annotations": {COST: "-2147483648"}}}
    assert api.request("PATCH", path, marked, query={"dryRun": "All"}).ok
    live.proxy.reset()
    run_the_cronjob(live, tool, kubeconfig).expect(0)
    assert (live.nodes_of("model"), live.nodes_of("train")) == (["small"], ["big"])
    assert denials(live) == []


@pytest.mark.usefixtures("skewed")
def test_the_rights_that_an_earlier_role_lacks_are_named_in_one_line(live, tool):
    kubeconfig = apply(live, chart.ROOT / "tests/stored/0.1.0-cronjob.yaml")
    refused = tool("run", "--execute", "--quiet", "--kubeconfig", kubeconfig).expect(1)
    (line,) = refused.stderr.splitlines()
    assert "list csidrivers.storage.k8s.io" in line
    assert "list resourceslices.resource.k8s.io" in line
    assert live.evicted() == []


def test_a_chart_that_holds_nodes_lifts_them_when_it_is_removed(live, tool, tmp_path):
    live.load(pool(0, 4))
    settings = "execute=true", "policy.goals.gpuFragmentation.hold=true", SHAPE_SETTING
    assert "pre-delete" not in chart.render()
    documents = list(yaml.safe_load_all(chart.render(*settings)))
    (hook,) = [each for each in documents if each["kind"] == "Job"]
    (tmp_path / "m.yaml").write_text(yaml.safe_dump_all(d for d in documents if d is not hook))
    kubeconfig = apply(live, tmp_path / "m.yaml", "/api/v1/nodes/gpu-0")
    run_the_cronjob(live, tool, kubeconfig).expect(0)
    assert list(held(live)) == ["gpu-0"]
    assert hook["metadata"]["annotations"]["helm.sh/hook"] == "pre-delete"
    tool(*chart.hook_arguments(documents, tool.folder), "--kubeconfig", kubeconfig).expect(0)
    assert (live.taints(), denials(live)) == ({}, [])


def test_helm_installs_into_a_namespace_that_exists_and_a_bare_stop_reads_its_policy(live, tool):
    cluster = Cluster()
    cluster.namespace("ops")
    live.load(cluster)
    settings = "--set", "namespace=ops,policy.guards.namespace=ops"
    for arguments in (
        ("install", "rebalance", chart.CHART, *settings),
        ("upgrade", "rebalance", chart.CHART, *settings),
    ):
        done = chart.run("helm", *arguments, "-n", "ops", kubeconfig=live.direct_kubeconfig)
        assert done.returncode == 0, done.stderr
    tool("stop").expect(0)
    assert "stop" in live.call("GET", "/api/v1/namespaces/ops/configmaps/rebalance")["data"]
    chart.run("helm", "uninstall", "rebalance", "-n", "ops", kubeconfig=live.direct_kubeconfig)
    assert "deletionTimestamp" not in live.call("GET", "/api/v1/namespaces/ops")["metadata"]
