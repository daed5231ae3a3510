"""What the CronJob is for, under a steady stream of requests."""

import pytest

from tests.e2e.cluster import SECONDS, SERVE, SHOP
from tests.e2e.installation import POLICY
from tests.e2e.scenes import SURGING, assert_train_runs, only_replica_in_the_way
from tests.e2e.traffic import FAILED, Traffic
from tests.harness.objects import spread
from tests.harness.waiting import wait_until

SOFT_SPREAD = {"topologySpreadConstraints": [spread("web", hard=False)]}


def test_a_scheduled_run_mends_a_skew_with_no_failed_request(cluster, installation):
    zone_a, zone_b = cluster.nodes[:2], cluster.nodes[2:]
    before = cluster.deploy("web", zone_a * 3, cluster.server(), **SOFT_SPREAD)
    traffic = Traffic(cluster, "web")
    installation.install("schedule=* * * * *", "suspend=false")

    assert installation.scheduled().wait().expect(0).says("3 evictions, 3 Ready again. It helped.")
    after, answers = cluster.placed("web"), traffic.answers()
    stayed = [node in zone_a for name, node in after.items() if name in before]
    came = [node in zone_b for name, node in after.items() if name not in before]
    assert stayed == came == [True] * 3
    assert (answers[FAILED], set(answers)) == (0, {*before, *after})
    last = installation.status()["lastRun"]
    assert (last["outcome"], last["evictions"], cluster.fenced()) == ("finished", 3, [])


def test_a_waiting_gpu_job_starts(cluster, installation):
    before = cluster.deploy("infer", cluster.nodes, cluster.server(gpus=1))
    cluster.job("train", gpus=cluster.gpus)
    traffic = Traffic(cluster, "infer")
    installation.install()

    assert installation.start().wait().expect(0).says("1 waiting pod started. It helped.")
    (node,) = cluster.placed("train").values()
    assert_train_runs(cluster, node)
    after = cluster.placed("infer")
    (victim,) = (name for name in before if before[name] == node)
    assert (victim in after, node in after.values()) == (False, False)
    assert (len(cluster.ready("infer")), traffic.answers()[FAILED]) == (4, 0)


@pytest.fixture
def production(cluster):
    """A priority class, whose pods may preempt any that have none."""
    path = "/apis/scheduling.k8s.io/v1/priorityclasses"
    cluster.call("POST", path, {"metadata": {"name": "e2e-production"}, "value": 1000})
    yield "e2e-production"
    cluster.call("DELETE", f"{path}/e2e-production")


def test_a_job_that_also_needs_the_room_of_the_runs_own_pod_starts(
    cluster, installation, production
):
    first, *others = cluster.nodes
    for index, node in enumerate(others):
        cluster.job(f"busy-{index}", node, production, gpus=1, millicores=600)
    whole_node = cluster.free_millicores(first) - 100
    server = cluster.server(gpus=1)
    before = cluster.deploy("infer", cluster.nodes[:2], server, priorityClassName=production)
    cluster.job("train", None, production, gpus=cluster.gpus, millicores=whole_node)
    traffic = Traffic(cluster, "infer")
    installation.install()

    ended = installation.start(node=first).wait().expect(0)
    (train,) = cluster.placed("train")
    assert ended.says(f"{SHOP}/{train} should start once this run's pod has ended")
    (victim,) = before.keys() - cluster.placed("infer").keys()
    assert before[victim] == first
    assert_train_runs(cluster, first)
    assert traffic.answers()[FAILED] == 0
    assert installation.status()["rooms"]["jobsStarted"] == 1


def test_a_surge_loses_no_request(cluster, installation):
    victim = only_replica_in_the_way(cluster)
    traffic = Traffic(cluster, "model")
    installation.install(*SURGING)

    assert installation.start().wait().expect(0).says("It helped.")
    ((newcomer, node),) = cluster.placed("model").items()
    assert node in cluster.nodes[1:]
    assert_train_runs(cluster, cluster.nodes[0])
    assert set(traffic.answers()) == {victim, newcomer}


def test_an_only_replica_that_is_evicted_does_lose_requests(cluster, installation):
    """The control for the other tests: the stream of requests notices an outage."""
    only_replica_in_the_way(cluster)
    traffic = Traffic(cluster, "model")
    installation.install("policy.protect.onlyReplica=false", "policy.guards.settle=0s")

    installation.start().wait().expect(0)
    assert traffic.answers()[FAILED] > 0


def test_a_drain_empties_the_node_that_it_runs_on(cluster, installation):
    first, second, third, _ = cluster.nodes
    web = cluster.deploy("web", [first, first, second, third], cluster.server())
    cluster.deploy("db", [first, second], cluster.server(gpus=1), kind="StatefulSet")
    cluster.pdb("web")
    cluster.pdb("db")
    traffic = Traffic(cluster, "web")
    installation.install()
    account = installation.account_that_may_cordon()

    run = installation.start("drain", first, "--execute", *POLICY, node=first, **account)
    assert run.wait().expect(0).says(f"empty: {first}, but for this run's own pod")
    assert cluster.node(first)["spec"]["unschedulable"]
    assert {name for name in web if name in cluster.placed("web")} == {
        name for name, node in web.items() if node != first
    }
    assert first not in [*cluster.placed("web").values(), *cluster.placed("db").values()]
    assert (len(cluster.ready("web")), cluster.ready("db")) == (4, ["db-0", "db-1"])
    assert traffic.answers()[FAILED] == 0


def test_a_replacement_that_crashes_after_ready_costs_one_pod(cluster, installation):
    settings = cluster.create("v1", "ConfigMap", "settings", data={"BROKEN": ""})
    script = SERVE.replace("& wait", '& [ -z "$BROKEN" ] || { sleep 10; exit 1; }; wait')
    server = cluster.server(script, envFrom=[{"configMapRef": {"name": "settings"}}])
    before = cluster.deploy("web", cluster.nodes[:2] * 3, server, **SOFT_SPREAD)
    cluster.pdb("web")
    cluster.patch(settings, {"data": {"BROKEN": "yes"}})
    traffic = Traffic(cluster, "web")
    installation.install()

    assert not installation.start().wait().expect(3).says("It helped")
    survivors = before.keys() & cluster.placed("web").keys()
    assert len(survivors) == 5
    halt = installation.status()["lastRun"]["halt"]
    assert halt["code"] == "restarted"
    assert halt["subject"] == f"{SHOP}/{(cluster.placed('web').keys() - survivors).pop()}"
    assert installation.start().wait().expect(3).says("earlier_halt")
    assert survivors <= {*cluster.ready("web")} & {*traffic.answers()}


def test_a_run_moves_no_pod_whose_replacement_could_outlast_its_job(cluster, installation):
    slow = {"httpGet": {"port": 8080}, "periodSeconds": 2, "failureThreshold": 1800}
    before = cluster.deploy(
        "web", cluster.nodes[:2], cluster.server(startupProbe=slow), **SOFT_SPREAD
    )
    installation.install("policy.guards.settle=0s")

    ended = installation.start(job={"activeDeadlineSeconds": 1800}).wait().expect(0)
    assert ended.says("raise activeDeadlineSeconds")
    assert cluster.placed("web") == before
    assert installation.start().wait().expect(0).says("It helped.")  # with the chart's own
    wait_until(lambda: set(cluster.placed("web").values()) & set(cluster.nodes[2:]), SECONDS)
