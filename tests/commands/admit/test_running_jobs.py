"""A job that scales up needs room only for the pods that it adds, and is never stopped."""

import pytest

from rebalance.demand.pod_sets import awaited
from rebalance.redaction.snapshot import redact
from rebalance.snapshot.reading import capture_files
from tests.commands.admit.test_deciding import judged, states
from tests.demand.waiting import rows_of
from tests.harness.kueue_objects import GROUP, Queued
from tests.harness.objects import GPU, LONG_AGO
from tests.inputs import from_objects
from tests.solver.planning import plan_of, routes


def training(nodes=("a", "a", "a"), gpu=1, **settings):
    """Every Workload of this cluster has waited for longer than `admit.maxWait`."""
    cluster = Queued(now=LONG_AGO, **settings)
    cluster.gpu_node("a")
    return cluster, cluster.job("train", gpu, len(nodes), state="admitted", nodes=nodes)


def outcome(cluster):
    found = judged(cluster)["train"]
    return found.decision.state, found.decision.reason, found.overdue


def waiting(cluster):
    return [(each.pods, each.verdict) for each in rows_of(cluster)]


@pytest.mark.parametrize("finish", [True, False])
def test_a_scale_up_is_passed_if_the_pods_that_it_adds_fit(finish):
    cluster, first = training()
    cluster.scale_up(first, 4, finish=finish)
    assert outcome(cluster) == ("Ready", "fits", False)
    assert waiting(cluster) == [(1, "kueue_check")]


def test_only_the_added_pods_are_promised_room(tmp_path):
    cluster, first = training(["a", "a"])
    cluster.scale_up(first, 3)["status"]["admissionChecks"][0]["state"] = "Ready"
    cluster.job("second", 1, priority=1)
    cluster.job("third", 1)
    assert states(cluster) == {"train": "Ready", "second": "Ready", "third": "Pending"}
    capture = capture_files([str(cluster.write(tmp_path / "dump.json"))], keep=True)
    (redacted,), _ = redact([capture])
    assert [len(awaited(each.snapshot())) for each in (capture, redacted)] == [1, 1]


def test_a_plan_makes_room_for_the_added_pod_alone():
    cluster, first = training(["a"], gpu=4)
    cluster.gpu_node("b", used=1)
    cluster.gpu_node("c", used=2)
    cluster.scale_up(first, 2)
    plan = plan_of(cluster, only="ml/train", goals={"pending": {}})
    assert [source for _, source, _ in routes(plan)] == ["b"]


def test_a_scale_up_without_room_is_never_sent_back():
    cluster, first = training()
    cluster.scale_up(first, 5)
    cluster.job("not-started", 4)
    assert outcome(cluster) == ("Pending", "short_of_capacity", False)
    assert judged(cluster)["not-started"].overdue


def test_an_elastic_job_between_two_pods_is_not_sent_back_until_it_is_suspended():
    cluster, first = training()
    cluster.scale_up(first, 5)
    cluster.objects[:] = [each for each in cluster.objects if each["kind"] != "Pod"]
    cluster.app("clock", ["a"])
    assert outcome(cluster) == ("Pending", "short_of_capacity", False)
    cluster.find("Job", "train")["spec"]["suspend"] = True
    assert outcome(cluster) == ("Pending", "short_of_capacity", True)


def test_a_scale_up_that_no_node_could_hold_is_not_rejected():
    cluster, first = training(["a"], gpu=4)
    cluster.scale_up(first, 2)
    for amounts in ("capacity", "allocatable"):
        cluster.find("Node", "a")["status"][amounts][GPU] = "2"
    assert outcome(cluster) == ("Pending", "kueue_never_fits", False)


@pytest.mark.parametrize(("gpu", "reason"), [(4, "short_of_capacity"), (8, "kueue_never_fits")])
def test_a_job_that_is_not_elastic_is_not_stopped_while_it_has_a_running_pod(gpu, reason):
    cluster = Queued(now=LONG_AGO)
    cluster.gpu_node("a")
    cluster.job("train", gpu, nodes=["a"])
    assert outcome(cluster) == ("Pending", reason, False)


@pytest.mark.parametrize("named", ["workload", "workload-slice-name"])
def test_pods_that_another_controller_owns_are_found_once_their_workload_is_deleted(named):
    cluster, first = training()
    marks = cluster.scale_up(first, 4)["metadata"]["annotations"]
    if named == "workload-slice-name":
        marks[f"{GROUP}/{named}"] = "job-train"
        marks[f"{GROUP}/workload-slice-replacement-for"] = "ml/job-between"
    cluster.objects.remove(first)
    for pod in (each["metadata"] for each in cluster.objects if each["kind"] == "Pod"):
        pod["annotations"] = {f"{GROUP}/{named}": "job-train"}
        pod["ownerReferences"] = [pod["ownerReferences"][0] | {"kind": "RayCluster"}]
    assert outcome(cluster) == ("Ready", "fits", False)


def test_a_pod_from_before_the_scale_up_that_still_waits_counts_too():
    cluster, first = training(["a", None], gpu=2)
    cluster.scale_up(first, 3)
    assert outcome(cluster)[0] == "Pending"
    cluster.gpu_node("b")
    assert outcome(cluster)[0] == "Ready"


@pytest.mark.parametrize(("count", "verdict"), [(5, "kueue_queue"), (6, "kueue_quota")])
def test_a_queued_scale_up_needs_quota_for_the_added_pods_in_the_flavor_that_it_has(count, verdict):
    cluster, first = training()
    cluster.flavor("spare")
    cluster.objects[:] = [each for each in cluster.objects if not each["kind"].endswith("Queue")]
    queue = cluster.queue("main", 5, reserved=3, flavors=["a100", "spare"])
    del queue["status"]["flavorsReservation"][1]
    cluster.scale_up(first, count, state="queued")
    assert waiting(cluster) == [(count - 3, verdict)]


def test_pods_belong_to_the_workload_with_quota_while_the_next_one_waits():
    cluster, first = training()
    second = cluster.scale_up(first, 9)
    cluster.scale_up(second, 10, state="queued")
    snapshot = from_objects(cluster.objects)
    assert {snapshot.kueue_workload(pod).name for pod in snapshot.pods} == {"job-train-9"}
    assert outcome(cluster) == ("Pending", "short_of_capacity", False)
