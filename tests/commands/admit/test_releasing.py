"""What `release` and the chart's removal undo of `admit`, on a real control plane."""

import time
from functools import partial

import pytest
import yaml

from rebalance.cluster.client.connection import connect
from rebalance.model.kueue import DEACTIVATIONS, REACTIVATE_AT
from rebalance.snapshot.kinds import KINDS
from tests.commands.admit.test_admit import deny_writes_to
from tests.deploy import chart
from tests.harness.admin import path_of
from tests.harness.kueue_controller import ago, definitions
from tests.harness.kueue_objects import GROUP, OURS, THEIRS, Queued
from tests.harness.objects import taint
from tests.harness.waiting import wait_until

FENCE = taint("rebalance/fence", "PreferNoSchedule")


@pytest.fixture(scope="module", autouse=True)
def _installed(session_cluster):
    with session_cluster.keeping(definitions("v1beta2")):
        yield


def deactivated(cluster, name, seconds=3600):
    job = cluster.job(name, state="queued")
    job["spec"]["active"] = False
    due = str(int(time.time() + seconds))
    job["metadata"]["annotations"] = {REACTIVATE_AT: due, DEACTIVATIONS: "1"}
    return job


def state(live, job):
    now = live.get(job)
    return now["spec"]["active"], now["metadata"].get("annotations", {})


def set_by_hand(live, job, *values):
    for active in values:
        live.call("PATCH", f"{path_of(job)}?fieldManager=kubectl", {"spec": {"active": active}})


def test_release_reactivates_what_admit_deactivated_and_nothing_else(live, tool):
    cluster = Queued(now=ago(4000))
    cluster.gpu_node("a", used=1)
    ours, since, back, later = (cluster.job(name) for name in ("ours", "since", "back", "later"))
    theirs = cluster.job("theirs", state="queued")
    theirs["spec"]["active"] = False
    live.load(cluster)
    tool("admit", "--execute").expect(0)
    set_by_hand(live, since, True, False)
    set_by_hand(live, back, True)
    live.patch(later, {"metadata": {"annotations": {REACTIVATE_AT: None, "team": "ml"}}})
    untouched = [live.get(each) for each in (theirs, cluster.find("AdmissionCheck", OURS))]

    said = tool("release").expect(0).stdout

    assert [state(live, each) for each in (ours, since, back, later)] == [
        (True, {}),
        (False, {}),
        (True, {}),
        (False, {"team": "ml"}),
    ]
    assert [live.get(each) for each in untouched] == untouched
    assert (said.count("Reactivated"), said.count("someone else")) == (1, 2)


def test_admit_leaves_a_workload_that_a_person_has_deactivated_after_it(live, tool):
    cluster = Queued()
    job = deactivated(cluster, "train", seconds=-5)
    live.load(cluster)
    set_by_hand(live, job, True, False)
    tool("admit", "--execute").expect(0)
    assert state(live, job) == (False, {DEACTIVATIONS: "1"})


@pytest.mark.parametrize(
    ("verbs", "words"),
    [(["watch"], "were not all looked at"), (["get", "list"], "ml/job-train was not restored")],
)
def test_an_account_without_the_rights_lifts_fences_and_says_what_is_left(live, tool, verbs, words):
    cluster = Queued()
    cluster.gpu_node("a", taints=[FENCE])
    job = deactivated(cluster, "train")
    live.load(cluster)
    rules = [
        {"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["get", "list", "patch"]},
        {"apiGroups": [GROUP], "resources": ["workloads"], "verbs": verbs},
    ]
    kubeconfig = live.kubeconfig_with({"token": live.account(rules)})
    said = " ".join(tool("release", "--kubeconfig", kubeconfig).expect(0).stdout.split())
    assert f"{words}: a permission is missing" in said
    assert "Suspended jobs were not looked for: a permission is missing: list namespaces" in said
    assert (live.taints(), state(live, job)[0]) == ({}, False)


def test_a_workload_that_refuses_the_write_fails_release_after_the_others(live, tool):
    cluster = Queued()
    guarded, other = deactivated(cluster, "guarded"), deactivated(cluster, "other")
    live.load(cluster)
    live.load(deny_writes_to("job-guarded"))
    api = connect(live.kubeconfig)
    probe = partial(api.request, "PATCH", path_of(guarded), {}, query={"dryRun": "All"})
    wait_until(lambda: probe(allow_denial=True).is_denial)
    assert "ml/job-guarded was not restored" in tool("release").expect(1).stdout
    assert [state(live, each)[0] for each in (guarded, other)] == [False, True]


def test_the_hook_stops_admit_before_it_restores_and_closes_the_check(live, tool, tmp_path):
    cluster = Queued()
    cluster.gpu_node("a", taints=[FENCE])
    job = deactivated(cluster, "train")
    cluster.namespace("removed")
    live.load(cluster)
    tool("admit", "--execute").expect(0)
    settings = "admit.enabled=true", "namespace=removed"
    (tmp_path / "m.yaml").write_text(chart.render(*settings, hooks=False))
    done = chart.run(
        "kubectl", "apply", "-f", tmp_path / "m.yaml", kubeconfig=live.direct_kubeconfig
    )
    assert done.returncode == 0, done.stderr
    wait_until(lambda: any("nodeName" in pod["spec"] for pod in live.pods()))
    documents = list(yaml.safe_load_all(chart.render(*settings)))
    (hook,) = (d for d in documents if d and d["kind"] == "Job")
    pod = hook["spec"]["template"]["spec"]
    token = live.token_of("removed", pod["serviceAccountName"])
    pods_at_first_write = []
    live.proxy.on("patch", "nodes").before(lambda *_: pods_at_first_write.append(live.pods()))

    arguments = chart.hook_arguments(documents, tool.folder)
    tool(*arguments, "--kubeconfig", live.kubeconfig_with({"token": token})).expect(0)

    assert (pods_at_first_write, live.taints(), state(live, job)) == ([[]], {}, (True, {}))
    (active,) = live.get(cluster.find("AdmissionCheck", OURS))["status"]["conditions"]
    assert (active["status"], active["reason"]) == ("False", "ControllerRemoved")
    assert "status" not in live.get(cluster.find("AdmissionCheck", THEIRS))


def test_status_flags_a_workload_that_should_have_been_reactivated(live, tool):
    cluster = Queued()
    cluster.gpu_node("a")
    deactivated(cluster, "overdue", seconds=-60)
    deactivated(cluster, "not-yet")
    deactivated(cluster, "by-hand", seconds=-60)["spec"]["active"] = True
    live.load(cluster)
    assert list(tool("status", "-o", "json").json()["overdueWorkloads"]) == ["ml/job-overdue"]
    assert len(tool("status", "--redact", "-o", "json").json()["overdueWorkloads"]) == 1
    assert "OVERDUE ml/job-overdue, due since" in " ".join(tool("status").stdout.split())


def test_a_role_that_may_not_list_cohorts_is_told_so(live, tool):
    rules = [
        {"apiGroups": [kind.group], "resources": [kind.plural], "verbs": ["get", "list"]}
        for kind in KINDS
        if kind.kind != "Cohort"
    ]
    kubeconfig = live.kubeconfig_with({"token": live.account(rules)})
    said = tool("status", "--kubeconfig", kubeconfig).expect(1).stderr
    assert f"missing: list cohorts.{GROUP}." in said
