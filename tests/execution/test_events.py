"""What a tenant can learn of a move afterwards, from `kubectl describe` and from `explain`."""

import subprocess
import threading

import pytest

from rebalance.cluster.client.connection import connect
from rebalance.cluster.reads.api_versions import api_version_of
from rebalance.execution.move_events import top_controller
from rebalance.model.errors import ClusterError
from tests.cli.invoking import rebalance
from tests.execution.clusters import served, skewed
from tests.execution.running import EVICTION, results
from tests.harness.jobs import FRAGILE, PENDING, SUSPEND, split_ring
from tests.harness.objects import Cluster, owned_by
from tests.harness.programs import program
from tests.inputs import from_objects


@pytest.fixture
def described(live, tmp_path):
    """The Events that the real kubectl shows of an object."""

    def describe(kind, name, namespace="shop"):
        access = f"--kubeconfig={live.direct_kubeconfig}", f"--namespace={namespace}"
        command = [program("kubectl"), *access, "describe", kind, name]
        env = {"HOME": str(tmp_path)}
        done = subprocess.run(command, env=env, capture_output=True, check=True, text=True)
        return done.stdout.partition("\nEvents:")[2]

    return describe


def explain(live, key, *flags):
    arguments = key, "--kubeconfig", live.kubeconfig, "-o", "json", *flags
    return rebalance("explain", *arguments, env={"HOME": str(live.folder)})


def answers(live, key):
    found = explain(live, key).expect(0).json()["answers"]
    return [(each["state"], each["verdict"], each["message"]) for each in found]


def regarded(live):
    sent = (each.body["regarding"] for each in live.proxy.seen("create", "events"))
    return {(each["apiVersion"], each["kind"], each["name"]) for each in sent}


def test_an_eviction_shows_on_the_deployment_and_is_explained_while_its_events_last(
    live, runner, described
):
    live.load(skewed(replicas=2, kind="Deployment"))
    run = runner()
    (move,), (eviction,), (fix,) = live.kubelet.moves, run.evictions, runner.plan.fixes
    key, why = f"shop/{move.victim}", f"for the goal {fix.goal}: {fix.summary}"
    assert f"Run {run.id} evicted pod {move.victim} on a, {why}" in described("deployment", "web")
    assert regarded(live) == {("v1", "Pod", move.victim), ("apps/v1", "Deployment", "web")}

    ((state, verdict, message),) = answers(live, key)
    assert (state, verdict) == ("ended", "evicted")
    assert message.startswith(f"run {run.id} evicted it from node a at 20")
    replacement = eviction.replacement.removeprefix("shop/")
    assert message.endswith(f"{why}; its replacement {replacement} landed on {move.target}")

    redacted = explain(live, key, "--redact").expect(2).stderr
    assert ("--redact reads none" in redacted, move.victim in redacted) == (True, False)
    live.proxy.on("list", "events").answer(403)
    assert "its Events could not be listed" in explain(live, key).expect(2).stderr
    live.call("DELETE", "/api/v1/namespaces/shop/events")
    expired = explain(live, key).expect(2).stderr
    assert ("expire after about an hour" in expired, "The journal" in expired) == (True, True)


def test_a_stateful_sets_pod_is_told_from_the_earlier_one_of_its_name(live, runner, described):
    live.load(skewed(replicas=2, kind="StatefulSet"))
    run = runner(protect={"statefulSets": False})
    (move,) = live.kubelet.moves
    assert f"evicted pod {move.victim} on a" in described("statefulset", "web")
    present, earlier = answers(live, f"shop/{move.victim}")
    assert (present[0], earlier[:2]) == ("running", ("ended", "evicted"))
    assert earlier[2].startswith(f"run {run.id} evicted an earlier pod of this name from node a")
    assert earlier[2].endswith(f"its replacement {move.victim} landed on {move.target}")
    live.proxy.on("list", "events").answer(403)
    assert answers(live, f"shop/{move.victim}") == [present]


def test_a_surge_is_told_once_its_victim_is_evicted(live, runner, described):
    live.load(served())
    runner(surge="needed", **PENDING)
    told = described("deployment", "model")
    assert (told.count("evicted pod model-0 on big"), "is Ready on small" in told) == (1, True)
    ((_, verdict, message),) = answers(live, "shop/model-0")
    assert (verdict, message.endswith("landed on small")) == ("evicted", True)


def test_a_suspension_shows_on_the_job_and_is_not_called_an_eviction(live, runner, described):
    live.load(split_ring(FRAGILE))
    eviction = runner(**PENDING, **SUSPEND).evictions[0]
    pod = eviction.pod.removeprefix("ml/")
    assert f"suspended the job of pod {pod} on {eviction.source}" in described("job", "ring", "ml")
    assert ("batch/v1", "Job", "ring") in regarded(live)
    ((_, verdict, message),) = answers(live, eviction.pod)
    assert (verdict, message.endswith(f"landed on {eviction.landed_on}")) == ("job_suspended", True)


def test_a_pod_whose_eviction_was_refused_is_not_said_to_be_evicted(live, runner):
    live.load(skewed(replicas=2))
    live.proxy.on(*EVICTION, times=None).answer(400)
    (refused,) = runner(replan=False).evictions
    pod = live.pod(refused.pod.removeprefix("shop/"))
    live.call(
        "DELETE", f"/api/v1/namespaces/shop/pods/{pod['metadata']['name']}?gracePeriodSeconds=0"
    )
    assert regarded(live) == set()
    assert "No Event says that a run evicted it" in explain(live, refused.pod).expect(2).stderr


def test_an_event_that_hangs_and_then_fails_holds_up_no_eviction(live, runner):
    live.load(skewed())
    second, waited = threading.Event(), []
    live.proxy.on(*EVICTION, skip=1).after(lambda _: second.set())
    live.proxy.on("create", "events").before(lambda _: waited.append(second.wait(4))).answer(403)
    run = runner()
    assert (waited, run.halt, results(run)) == ([True], None, ["evicted"] * 2)
    assert live.nodes_of("web") == ["a", "b", "c"]


def test_the_version_of_any_other_kind_is_asked_of_the_cluster_with_no_role(live):
    api = connect(live.kubeconfig_with({"token": live.account()}))
    assert api_version_of(api, "autoscaling", "HorizontalPodAutoscaler") == "autoscaling/v2"
    with pytest.raises(ClusterError, match="serves no Rollout"):
        api_version_of(api, "autoscaling", "Rollout")


def test_the_workload_of_a_leaders_worker_is_what_owns_the_leader():
    cluster = Cluster()
    (leader,) = cluster.app("serve", [cluster.node("a")], kind="StatefulSet")
    cluster.app("workers", ["a"], kind="StatefulSet")
    top = cluster.add("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "serve", "shop")
    cluster.find("StatefulSet", "serve")["metadata"]["ownerReferences"] = owned_by(top)
    cluster.find("StatefulSet", "workers")["metadata"]["ownerReferences"] = owned_by(leader)
    snapshot = from_objects(cluster.objects)
    found = {pod.name: top_controller(snapshot, pod).uid for pod in snapshot.pods}
    assert found == dict.fromkeys(("serve-0", "workers-0"), top["metadata"]["uid"])
