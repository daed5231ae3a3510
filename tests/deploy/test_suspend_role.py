"""The role `rebalance-suspend` and its admission policy, on a real control plane."""

import pytest

from rebalance.cluster.client.connection import connect
from rebalance.cluster.writes import suspending
from rebalance.model.conventions.job_kinds import JOB
from rebalance.model.kueue import REACTIVATE_AT
from rebalance.model.pods import Owner
from rebalance.model.suspensions import SUSPENSION_RECORD, Suspendable, SuspensionRecord
from rebalance.snapshot.job_owners import JOB_OWNER_KINDS
from tests.deploy.confined import confined, refusal, rights
from tests.harness import job_kinds
from tests.harness.objects import Cluster, owned_by

ADMIT, RECORD = "rebalance-admit", SuspensionRecord(0, 1)
# By kind: the spec that stops it, and the one that starts it.
FIELDS = {
    "Job": ({"suspend": True}, {"suspend": False}),
    "PyTorchJob": ({"runPolicy": {"suspend": True}}, {"runPolicy": {"suspend": False}}),
    "Workload": ({"active": False}, {"active": True}),
}


@pytest.fixture(scope="module")
def cluster(session_cluster):
    """One job of each kind in `shop`, and a Job in `bank`. The other kinds are not installed."""
    made = Cluster()
    for namespace in ("shop", "bank"):
        made.controller("Job", "train", 0, namespace)["spec"]["completions"] = 1
    made.objects += job_kinds.definitions("JobSet", "PyTorchJob", "Workload")
    made.objects.append(job_kinds.job("PyTorchJob"))
    made.add(job_kinds.VERSIONS["Workload"], "Workload", "train", "shop", spec={"podSets": []})
    installed = rights("admit.enabled=true", "rbac.evictNamespaces={shop}")
    with session_cluster.keeping([*made.objects, *installed]):
        yield made


def patch(spec=None, record="", **metadata):
    """With `record=None` it removes our annotation, and by default it leaves that alone."""
    if record != "":
        metadata["annotations"] = {SUSPENSION_RECORD: record, **metadata.get("annotations", {})}
    return {"metadata": metadata, "spec": spec or {}}


def test_it_suspends_and_resumes_a_job_in_its_namespaces_only(cluster, session_cluster):
    live, job = session_cluster, cluster.find("Job", "train")
    uid = live.get(job)["metadata"]["uid"]
    target = Suspendable(JOB, "shop", "train", uid, Owner("Job", "train", uid))
    for account in ("rebalance", ADMIT):  # the release hook has either
        api = connect(confined(live, job, account))
        assert suspending.suspend(api, target, RECORD).ok
        assert live.get(job)["spec"]["suspend"]
        assert suspending.resume(api, target, RECORD)
        assert not live.get(job)["spec"]["suspend"]
        elsewhere = job | {"metadata": {"name": "train", "namespace": "bank"}}
        assert "cannot patch" in refusal(api, elsewhere, patch({"suspend": True}, "0-1"))


@pytest.mark.parametrize("kind", FIELDS)
def test_it_changes_nothing_else_and_resumes_only_its_own(cluster, session_cluster, kind):
    live, job, (stop, start) = session_cluster, cluster.find(kind, "train"), FIELDS[kind]
    api = connect(confined(live, job))
    others = {
        "Job": [{"parallelism": 1}, {"activeDeadlineSeconds": 1}],
        "PyTorchJob": [
            {"pytorchReplicaSpecs": {"Worker": {"replicas": 9}}},
            {"pytorchReplicaSpecs": None},
            {"runPolicy": {"suspend": True, "backoffLimit": 0}},
        ],
        "Workload": [{"priority": 1}, {"podSets": None}],
    }[kind]
    owner = owned_by(cluster.find("Namespace", "shop"))

    def check(*cases):
        for cause, tried in cases:
            why = refusal(api, job, tried)
            assert cause in why if cause else not why, (tried, why)

    check(
        ("", patch(stop, "0-1")),
        ("only as it suspends", patch(stop)),
        ("only as it suspends", patch(record="0-1")),
        ("no annotation", patch(stop, "0-1", annotations={"a": "b"})),
        ("nothing on a job but", patch(stop, "0-1", labels={"a": "b"})),
        ("nothing on a job but", patch(stop, "0-1", finalizers=["example.com/a"])),
        ("nothing on a job but", patch(stop, "0-1", ownerReferences=owner)),
        *(("nothing on a job but", patch(stop | other, "0-1")) for other in others),
    )
    live.patch(job, patch(stop))  # by someone else, whom the policy does not confine
    check(
        ("may resume only", patch(start)),
        ("only as it suspends", patch(record="0-1")),
        ("only as it suspends", patch(start, "0-1")),
    )
    live.patch(job, patch(record="0-1"))
    check(
        ("", patch(start, None)),
        ("", patch(record=None)),
        ("must remove that", patch(start)),
        ("only as it suspends", patch(record="0-2")),
    )
    live.patch(job, patch(start, None))


def test_admit_may_still_deactivate_a_workload_in_its_own_way(cluster, session_cluster):
    job, workload = cluster.find("Job", "train"), cluster.find("Workload", "train")
    own = patch({"active": False}, annotations={REACTIVATE_AT: "1"})
    run, admit = (connect(confined(session_cluster, job, each)) for each in ("rebalance", ADMIT))
    assert refusal(admit, workload, own) == ""
    assert "no annotation" in refusal(run, workload, own)


def test_doctor_names_the_missing_rights_and_a_job_left_suspended(cluster, session_cluster, tool):
    live, job = session_cluster, cluster.find("Job", "train")
    kubeconfig = confined(live, job)

    def verdict(*namespaces):
        policy = tool.policy(jobs={"suspend": True}, select={"namespaces": namespaces})
        flags = "--execute", "--policy", policy, "--kubeconfig", kubeconfig, "-o", "json"
        (check,) = (c for c in tool("doctor", *flags).json()["checks"] if c["name"] == "suspend")
        return check["status"], check["message"]

    kinds = "jobs.batch", "jobsets.jobset.x-k8s.io", "pytorchjobs.kubeflow.org"
    missing = "; ".join(f"patch {each} in bank" for each in (*kinds, "workloads.kueue.x-k8s.io"))
    assert verdict("shop", "bank") == ("failed", f"may not suspend; missing: {missing}")
    live.patch(job, patch({"suspend": True}, "0-1"))
    status, message = verdict("shop")
    live.patch(job, patch({"suspend": False}, None))
    assert (status, message.partition(";")[0]) == ("warning", "suspended: Job shop/train")


def test_a_caller_who_may_not_list_jobsets_can_still_plan(cluster, session_cluster, tool):
    live, role = session_cluster, {"apiVersion": "rbac.authorization.k8s.io/v1"}
    role |= {"kind": "ClusterRole", "metadata": {"name": "rebalance-read"}}
    groups = {kind.group for kind in JOB_OWNER_KINDS}
    rules = [rule for rule in live.get(role)["rules"] if groups.isdisjoint(rule["apiGroups"])]
    rules.append({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["list"]})
    caller = "--kubeconfig", live.kubeconfig_with({"token": live.account(rules)})
    jobsets = f"/apis/{job_kinds.VERSIONS['JobSet']}/jobsets"
    assert connect(caller[1]).request("GET", jobsets, allow=(403,)).status == 403
    assert tool("plan", *caller, "-o", "json").expect(0).json()["moves"] == []
    assert "may plan" in tool("doctor", *caller).expect(0).stdout
