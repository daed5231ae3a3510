"""`run` and `admit` beside Kueue's own controller."""

import time

from tests.harness.kueue_objects import GROUP
from tests.harness.objects import GPU, HOST, Cluster
from tests.harness.waiting import wait_until

API, RACK, QUEUE = f"{GROUP}/v1beta2", "example.com/rack", {f"{GROUP}/queue-name": "main"}
JOBS, ELASTIC = "/apis/batch/v1/namespaces/shop/jobs", f"{GROUP}/elastic-job"


def racks(used, quota=64, topology=True, checks=()):
    """Four-GPU nodes, two to a rack, each with that many one-GPU pods that Kueue does not know."""
    cluster = Cluster()
    cluster.namespace("shop")
    for index, pods in enumerate(used):
        node = cluster.node(f"n{index}", gpu=4, labels={RACK: f"r{index // 2}", "pool": "gpu"})
        if pods:
            cluster.app(f"serve-{node}", [node] * pods, gpu=1)
    cluster.add(API, "Topology", "racks", spec={"levels": [{"nodeLabel": k} for k in (RACK, HOST)]})
    placed = {"topologyName": "racks"} if topology else {}
    cluster.add(API, "ResourceFlavor", "gpu", spec={"nodeLabels": {"pool": "gpu"}, **placed})
    amounts = {"cpu": 100, "memory": "1Ti", GPU: quota}
    resources = [{"name": name, "nominalQuota": n} for name, n in amounts.items()]
    group = {"coveredResources": [*amounts], "flavors": [{"name": "gpu", "resources": resources}]}
    spec = {"namespaceSelector": {}, "resourceGroups": [group]}
    for name in checks:
        cluster.add(API, "AdmissionCheck", name, spec={"controllerName": "rebalance/fit"})
        spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": name}]}
    cluster.add(API, "ClusterQueue", "main", spec=spec)
    cluster.add(API, "LocalQueue", "main", "shop", spec={"clusterQueue": "main"})
    return cluster


def submit(live, name, gpu, pods=1, kind="Job", level=""):
    made = Cluster().controller(kind, name, pods, gpu=gpu)
    made["metadata"]["labels"] = QUEUE
    if level:
        made["spec"]["template"]["metadata"]["annotations"] = {
            f"{GROUP}/podset-required-topology": level
        }
    path = (
        "batch/v1/namespaces/shop/jobs" if kind == "Job" else "apps/v1/namespaces/shop/deployments"
    )
    del made["metadata"]["uid"]
    live.call("POST", f"/apis/{path}", made)


def workload(live, job):
    found = live.items(f"/apis/{API}/namespaces/shop/workloads")
    return next((each for each in found if f"-{job}-" in each["metadata"]["name"]), {})


def await_topology(live, job):
    wait_until(lambda: "topology" in str(workload(live, job).get("status")), what="Kueue's refusal")


def run(tool, status=0):
    return (
        tool("run", "--execute", "--policy", tool.policy(goals={"pending": {}}), "-o", "json")
        .expect(status)
        .json()
    )


def test_a_job_that_waited_for_a_node_runs(live, tool):
    live.load(racks([2, 1, 3, 3]))
    submit(live, "train", 4)
    await_topology(live, "train")
    assert tool("explain", "shop/train", "-o", "json").json()["answers"][0]["verdict"] == "topology"
    assert not run(tool)["run"]["skipped"]
    assert "admission" in workload(live, "train")["status"]
    live.wait_ready("train", 1)
    assert (live.evicted(), live.nodes_of("train"), live.taints()) == (["serve-n1-0"], ["n1"], {})


def test_a_job_that_waited_for_a_rack_runs_in_the_cheapest(live, tool):
    live.load(racks([1, 3, 1, 2, 0, 4]))
    submit(live, "train", 4, pods=2, level=RACK)
    await_topology(live, "train")
    assert not run(tool)["run"]["skipped"]
    live.wait_ready("train", 2)
    assert sorted(live.evicted()) == ["serve-n2-0", "serve-n3-0", "serve-n3-1"]
    assert live.nodes_of("train") == ["n2", "n3"]


def test_a_deployments_pod_goes_where_kueue_was_predicted_to_put_it(live, tool):
    cluster = racks([0, 0, 0])
    cluster.app("fixed", ["n1"] * 2 + ["n2"], gpu=1, kind=None)
    for name in ("n1", "n2"):
        cluster.find("Node", name)["spec"] = {"unschedulable": True}
    live.load(cluster)
    submit(live, "serve", 1, kind="Deployment")
    live.wait_ready("serve", 1)
    for name in ("n1", "n2"):
        live.patch(cluster.find("Node", name), {"spec": {"unschedulable": False}})
    submit(live, "train", 4)
    await_topology(live, "train")
    result = run(tool)
    assert [(m["source"], m["landingSet"]) for m in result["plan"]["moves"]] == [("n0", ["n1"])]
    live.wait_ready("train", 1)
    assert (live.nodes_of("serve"), live.nodes_of("train")) == (["n1"], ["n0"])


def test_a_job_that_can_never_get_room_does_not_starve_a_smaller_one(live, tool):
    cluster = racks([0, 0], quota=4, topology=False, checks=["fits"])
    cluster.app("fixed", ["n0", "n1"], gpu=1, kind=None)
    live.load(cluster)
    policy = tool.policy(admit={"maxWait": "4s", "backoff": "16s"})
    tool.start("admit", "--execute", "--watch", "--policy", policy)
    submit(live, "large", 4)
    wait_until(lambda: "admission" in workload(live, "large").get("status", {}))
    submit(live, "small", 1)
    live.wait_ready("small", 1)
    assert not workload(live, "large")["spec"]["active"]
    wait_until(lambda: workload(live, "large")["spec"]["active"], what="its return to the queue")
    assert live.nodes_of("large") == []


def slices(live):
    """The unfinished Workloads, the smallest first."""
    found = live.items(f"/apis/{API}/namespaces/shop/workloads")
    unfinished = (each for each in found if "Finished" not in conditions(each))
    return sorted(unfinished, key=lambda each: each["spec"]["podSets"][0]["count"])


def conditions(workload):
    every = workload.get("status", {}).get("conditions", ())
    return {each["type"] for each in every if each["status"] == "True"}


def decide(tool, **settings):
    policy = tool.policy(admit=settings)
    outcome = tool("admit", "--execute", "--policy", policy, "-o", "json").expect(0)
    return [(each["state"], each["reason"]) for each in outcome.json()["decisions"]]


def test_an_elastic_job_gets_room_for_the_pods_that_it_adds_and_is_never_stopped(live, tool):
    def scale(pods):
        live.call("PATCH", f"{JOBS}/train", {"spec": {"parallelism": pods}})
        wait_until(lambda: slices(live)[-1]["spec"]["podSets"][0]["count"] == pods)

    def await_quota():
        wait_until(lambda: [conditions(each) for each in slices(live)] == [{"QuotaReserved"}])

    def running():
        return {pod["metadata"]["uid"] for pod in live.pods("train") if "nodeName" in pod["spec"]}

    def waiting():
        rows = tool("status", "-o", "json").expect(0).json()["waiting"]
        return [(each["subject"], each["pods"], each["verdict"]) for each in rows]

    live.load(racks([0], quota=5, topology=False, checks=["fits"]))
    decide(tool)
    job = Cluster().controller("Job", "train", 3, gpu=1)
    job["metadata"] = {"name": "train", "labels": QUEUE, "annotations": {ELASTIC: "true"}}
    job["spec"]["completions"] = 100
    live.call("POST", JOBS, job)
    await_quota()
    assert decide(tool) == [("Ready", "fits")]
    live.wait_ready("train", 3)
    first = running()

    scale(4)
    await_quota()
    assert decide(tool, maxWait="1s") == [("Ready", "fits")]
    live.wait_ready("train", 4)

    scale(7)
    wait_until(lambda: "insufficient" in str(slices(live)[-1].get("status")))
    assert waiting() == [("shop/train", 3, "kueue_quota")]

    scale(5)
    await_quota()
    assert waiting() == [("shop/train", 1, "short_of_capacity")]
    time.sleep(1)
    assert [state for state, _ in decide(tool, maxWait="1s")] == ["Pending"]
    assert [each["spec"]["active"] for each in slices(live)] == [True]
    assert first < running()
    assert not live.call("GET", f"{JOBS}/train")["spec"]["suspend"]


def test_release_requeues_a_job_and_closing_the_check_stops_no_running_one(live, tool):
    live.load(racks([0], topology=False, checks=["fits"]))
    decide(tool)
    for name, gpu in (("small", 1), ("large", 4)):
        submit(live, name, gpu)
        wait_until(lambda name=name: "QuotaReserved" in conditions(workload(live, name)))
        time.sleep(1)
        decide(tool, maxWait="1s", backoff="1h", maxBackoff="1h")
    live.wait_ready("small", 1)
    wait_until(lambda: "QuotaReserved" not in conditions(workload(live, "large")))
    assert not workload(live, "large")["spec"]["active"]

    tool("release").expect(0)
    wait_until(lambda: "QuotaReserved" in conditions(workload(live, "large")))
    assert "rebalance/" not in str(workload(live, "large")["metadata"].get("annotations"))

    tool("release", "--close-checks").expect(0)
    wait_until(lambda: not conditions(live.call("GET", f"/apis/{API}/clusterqueues/main")))
    assert "Admitted" in conditions(workload(live, "small"))
    assert live.nodes_of("small") == ["n0"]


def test_a_job_and_its_twin_run_on_the_quota_of_a_cohort_above_their_own(live, tool):
    cluster = racks([1, 1, 2, 2], quota=0)
    spec = cluster.find("ClusterQueue", "main")["spec"]
    spec["cohortName"] = "team"
    flavors = [{"name": "gpu", "resources": [{"name": GPU, "nominalQuota": 8}]}]
    groups = [{"coveredResources": [GPU], "flavors": flavors}]
    cluster.add(API, "Cohort", "org", spec={"resourceGroups": groups})
    cluster.add(API, "Cohort", "team", spec={"parentName": "org"})
    live.load(cluster)
    time.sleep(3)  # Kueue tries every job again for a while after its queues change
    submit(live, "train", 4)
    await_topology(live, "train")
    submit(live, "twin", 4)
    wait_until(lambda: workload(live, "twin"))
    rows = tool("status", "-o", "json").expect(0).json()["waiting"]
    assert "QuotaReserved" not in str(workload(live, "twin").get("status"))
    assert [each["verdict"] for each in rows] == ["topology"] * 2
    assert not run(tool)["run"]["skipped"]
    live.wait_ready("train", 1)
    live.wait_ready("twin", 1)
    assert sorted(live.evicted()) == ["serve-n0-0", "serve-n1-0"]
