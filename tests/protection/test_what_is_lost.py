"""What the default policy keeps: data, a workload's last healthy pod, a quorum, and work."""

import pytest

from tests.checker.scenes import MOVED, one_way_out, verdict
from tests.goals.judging import in_state
from tests.harness.devices import API, DRIVER, MIG, DeviceCluster, claim_for, selectors, wanting
from tests.harness.objects import LONG_AGO, NOW, Cluster, container, running, taint

FIVE_MINUTES_AGO = "2026-01-01T23:55:00Z"
CRASH_LOOP = {"waiting": {"reason": "CrashLoopBackOff"}}


def mounting(*paths, medium="", init=None, **mount):
    mounts = [{"name": "files", "mountPath": path, **mount} for path in paths]
    volumes = [{"name": "files", "emptyDir": {"medium": medium}}]
    spec = {"containers": [container(gpu=1, volumeMounts=mounts)], "volumes": volumes}
    if init is not None:
        filled = [{"name": "files", "mountPath": "/models"}]
        spec["initContainers"] = [container("fetch", volumeMounts=filled, **init)]
    return one_way_out(**spec)


@pytest.mark.parametrize("medium", ["", "Memory"])
def test_an_empty_dir_is_data_or_scratch_by_where_it_is_mounted(medium):
    scratch = ("/dev/shm", "/tmp/", "/var/tmp/x", "/run", "/var/run/app", "/var/log/nginx")
    for path in (*scratch, "/var/cache/nginx", "/root/.cache/huggingface", "/model-cache"):
        assert verdict(mounting(path, medium=medium)) == MOVED, path
    for path in ("/data", "/var/lib/memcached", "/tmpdata", "/runner", "/tmp/../db", "/srv/tmp"):
        assert verdict(mounting(path, medium=medium)) == "local_storage", path


def test_an_empty_dir_is_data_if_any_mount_is_or_if_the_snapshot_holds_none():
    assert verdict(mounting("/tmp", "/bitnami/postgresql")) == "local_storage"
    assert verdict(mounting()) == verdict(mounting(medium="Memory")) == "local_storage"


def test_what_only_an_init_container_writes_is_made_again():
    assert verdict(mounting("/models", readOnly=True, init={})) == MOVED
    assert verdict(mounting("/models", init={})) == "local_storage"
    sidecar = {"restartPolicy": "Always"}
    assert verdict(mounting("/models", readOnly=True, init=sidecar)) == "local_storage"


def restarted(pod, at):
    in_state(pod, {"running": {}}, restarts=7)
    pod["status"]["containerStatuses"][0]["lastState"] = {"terminated": {"finishedAt": at}}


@pytest.mark.parametrize(
    ("at", "expected"), [(FIVE_MINUTES_AGO, "only_replica"), (LONG_AGO, MOVED)]
)
def test_a_sibling_that_has_restarted_lately_does_not_count(at, expected):
    cluster = one_way_out()
    restarted(cluster.find("Pod", "web-1"), at)
    assert verdict(cluster) == expected
    earlier_release = cluster.find("Pod", "web-1")  # which did not save the last state
    earlier_release["status"] = running(since=at)
    in_state(earlier_release, {"running": {}}, restarts=7)
    assert verdict(cluster) == expected


@pytest.mark.parametrize(("seconds", "expected"), [(600, "only_replica"), (60, MOVED)])
def test_a_sibling_counts_once_it_is_available(seconds, expected):
    cluster = one_way_out(kind="Deployment", owner={"minReadySeconds": seconds})
    cluster.find("Pod", "web-1")["status"] = running(since=FIVE_MINUTES_AGO)
    assert verdict(cluster) == expected


def test_a_sibling_on_a_node_that_is_going_does_not_count():
    def with_node(spec=None, condition=None):
        cluster = one_way_out()
        node = cluster.find("Node", "full")
        node["spec"] |= spec or {}
        node["status"]["conditions"] += [condition] if condition else []
        return verdict(cluster)

    assert with_node() == MOVED
    assert with_node({"taints": [taint("karpenter.sh/disrupted")]}) == "only_replica"
    assert with_node({"unschedulable": True}) == "only_replica"
    assert with_node(condition={"type": "Ready", "status": "Unknown"}) == "only_replica"
    assert with_node(condition={"type": "PreemptScheduled", "status": "True"}) == "only_replica"


def test_the_nodes_of_both_replicas_can_be_drained_together():
    cluster = Cluster()
    cluster.app("web", [cluster.node("old-0"), cluster.node("old-1")])
    for index in range(2):
        cluster.node(f"new-{index}")
    assert len(verdict(cluster, "old-0", "old-1", command="drain")) == 2


def test_a_node_that_is_going_can_be_drained_of_both_replicas():
    cluster = Cluster()
    cluster.app("web", [cluster.node("old", taints=[taint("karpenter.sh/disrupted")])] * 2)
    cluster.node("new")
    assert sorted(verdict(cluster, "old", command="drain")) == [("web-0", "new"), ("web-1", "new")]


def test_a_stateful_sets_pod_needs_a_pdb_or_consent():
    cluster = one_way_out(kind="StatefulSet")
    assert verdict(cluster) == "stateful_set"
    assert verdict(cluster, "--allow", "statefulSets") == MOVED
    cluster.pdb("web", 2, 1)
    assert verdict(cluster) == MOVED
    assert (
        verdict(one_way_out(kind="StatefulSet", annotations={"rebalance/evict": "true"})) == MOVED
    )


@pytest.mark.parametrize(
    ("device_class", "expected"),
    [("compute-domain-default-channel.nvidia.com", "gang_member"), ("nic.example.com", MOVED)],
)
def test_the_members_of_a_compute_domain_are_a_gang(device_class, expected):
    cluster = DeviceCluster()
    cluster.add(API, "DeviceClass", device_class, spec={"selectors": selectors("true")})
    for name, cores in (("home", 8), ("full", 1), ("other", 4)):
        cluster.publish(cluster.node(name, cpu=cores), {"devices": [{"name": "channel-0"}]})
    cluster.objects = [o for o in cluster.objects if o["metadata"]["name"] not in (DRIVER, MIG)]
    places = ((node, ["channel-0"]) for node in ("home", "full"))
    cluster.claiming("web", claim_for(wanting(of=device_class)), *places)
    cluster.app("job", [None], cpu=8)
    assert verdict(cluster) == expected


def with_started_job_pods(*states, waiting=True):
    """The waiting pod has siblings, each on a node of its own."""
    cluster = one_way_out()
    cluster.objects = [o for o in cluster.objects if not o["metadata"]["name"].startswith("job")]
    nodes = [cluster.node(f"own-{index}", gpu=8) for index in range(len(states))]
    pods = cluster.app("job", nodes + [None] * waiting, gpu=8)
    for pod, state in zip(pods, states, strict=False):
        if state == "between crashes":
            restarted(pod, NOW)
        elif state:
            pod["status"] = running(ready=False)
            in_state(pod, state, restarts=40)
    return cluster


def test_no_room_is_made_for_a_workload_whose_started_pods_all_crash():
    assert verdict(with_started_job_pods(CRASH_LOOP, "between crashes")) == "workload_crashes"
    assert verdict(with_started_job_pods(CRASH_LOOP, None)) == MOVED


@pytest.mark.parametrize(("failures", "expected"), [(2, MOVED), (3, "workload_crashes")])
def test_no_room_is_made_for_a_job_whose_pods_keep_failing(failures, expected):
    cluster = one_way_out()
    cluster.objects = [o for o in cluster.objects if not o["metadata"]["name"].startswith("job")]
    *failed, _ = cluster.app(
        "job",
        ["full"] * failures + [None],
        gpu=8,
        kind="Job",
        owner={"parallelism": 1, "completions": 1},
    )
    for pod in failed:
        pod["status"] = {"phase": "Failed", "startTime": FIVE_MINUTES_AGO}
        in_state(pod, {"terminated": {"exitCode": 1, "reason": "Error"}})
    assert verdict(cluster) == expected


def test_no_slot_is_made_for_a_workload_that_only_crashes():
    assert verdict(with_started_job_pods(None, waiting=False)) == MOVED
    assert verdict(with_started_job_pods(CRASH_LOOP, waiting=False)) == []


@pytest.mark.parametrize(("waiting", "expected"), [(True, MOVED), (False, "job_pod")])
def test_a_job_loses_its_work_for_a_waiting_pod_and_never_for_an_idle_slot(waiting, expected):
    cluster = one_way_out(kind="Job")
    if not waiting:
        job = cluster.find("Pod", "job-0")
        job["spec"]["nodeName"], job["status"] = cluster.node("own", gpu=8), running()
    assert verdict(cluster, "--allow", "jobs") == expected
