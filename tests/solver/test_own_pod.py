"""The run's own pod: its room is free for what waits, and not for replacements."""

import dataclasses
import json

import pytest
from msgspec.structs import replace

from rebalance.checker.checker import check_plan
from rebalance.explanation.plans import make_plan
from rebalance.model.requests import requests
from rebalance.placement.placement import Placement
from rebalance.plan.request import POLICY_GOALS, DrainRequest, ReserveRequest, ServeRequest
from rebalance.results.prediction import predict
from tests.execution.clusters import add_own_pod, beside_own_pod, skewed
from tests.harness.objects import GPU, HOST, Cluster, container
from tests.inputs import from_objects
from tests.solver.planning import codes, policy_of, routes
from tests.solver.random_clusters import mixed_cluster

OWN = "ops/run-0"
THE_FIX = [("serve-0", "near", "far")]


def from_inside(cluster):
    snapshot = from_objects(cluster.objects)
    pods = tuple(replace(pod, own=pod.key == OWN) for pod in snapshot.pods)
    return dataclasses.replace(snapshot, pods=pods)


def planned(cluster, request=POLICY_GOALS, **policy):
    snapshot = from_inside(cluster)
    plan = make_plan(snapshot, policy_of(**policy), request)
    assert check_plan(snapshot, plan) == []
    return plan


def test_a_waiting_pod_gets_its_room_only_if_the_pod_is_known_to_be_ours():
    cluster = beside_own_pod()
    plan, outside = planned(cluster), from_objects(cluster.objects)
    assert (routes(plan), plan.fixes[0].serves) == (THE_FIX, ("shop/train-0",))
    assert routes(make_plan(outside, policy_of())) == []
    assert [each.code for each in check_plan(outside, plan)] == ["not_better"]


def test_no_eviction_is_made_for_a_pod_that_lacks_only_its_room():
    cluster = Cluster()
    add_own_pod(cluster, cluster.node("near", gpu=4))
    cluster.app("serve", [cluster.node("far", gpu=4), cluster.node("small", gpu=2)], gpu=1)
    cluster.app("train", [None], 31, gpu=4)
    plan = planned(cluster)
    assert (routes(plan), codes(plan, "pending")) == ([], {"shop/train-0": "room_expected"})

    cluster.app("second", [None], 31, gpu=4)  # that room is for one of the two
    assert routes(planned(cluster, protect={"onlyReplica": False})) == [("serve-0", "far", "small")]


def test_a_pod_that_fits_beside_ours_would_take_the_room_first():
    cluster = beside_own_pod()
    cluster.app("modest", [None], 1, gpu=4)
    plan = planned(cluster, ServeRequest("shop/train"))
    assert (routes(plan), codes(plan)) == ([], {"shop/train-0": "gap_taken"})


def test_no_replacement_counts_on_its_room():
    def target(own_cpu):
        cluster = skewed(replicas=2, cpu=4)
        cluster.app("full", ["c"], 32, kind=None)
        add_own_pod(cluster, "b", own_cpu)
        return [move.target for move in planned(cluster).moves]

    assert (target(28), target(29)) == (["b"], [])


def test_a_slot_counts_with_its_room():
    goals = {"gpuFragmentation": {"shapes": [{"requests": {GPU: 4, "cpu": 31}}], "keepFree": 1}}
    cluster = beside_own_pod(train_cpu=0)
    cluster.node("small", gpu=1)
    assert routes(planned(cluster, goals=goals)) == [("serve-0", "near", "small")]

    cluster = Cluster()
    add_own_pod(cluster, cluster.node("near", gpu=4))
    cluster.app("serve", [cluster.node("far", gpu=4), cluster.node("small", gpu=2)], gpu=1)
    assert routes(planned(cluster, goals=goals)) == []


def test_room_for_a_manifest_counts_with_its_room(tmp_path):
    coming = Cluster()
    job = coming.controller("Job", "tonight", 1, cpu=31, gpu=4)
    (tmp_path / "job.json").write_text(json.dumps(job))
    plan = planned(beside_own_pod(train_cpu=0), ReserveRequest.read(str(tmp_path / "job.json"), 60))
    assert (routes(plan), [each.node for each in plan.holds]) == (THE_FIX, ["near"])


def test_a_drain_of_its_node_leaves_it_there():
    plan = planned(beside_own_pod(train_cpu=0), DrainRequest(("near",)))
    assert (routes(plan), plan.blockers) == (THE_FIX, ())


def test_it_is_not_named_as_in_the_way_where_another_pod_is():
    cluster = beside_own_pod(cpu=20)
    cluster.app("stays", ["near"], 2, kind=None)
    (why,) = (each for each in planned(cluster).blockers if each.goal == "pending")
    assert (why.code, OWN in why.message) == ("no_controller", False)


def test_with_a_sidecar_that_may_outlive_the_run_it_keeps_its_room_and_is_never_a_victim():
    cluster = beside_own_pod(containers=[container("main", 2), container("proxy", 0.1)])
    plan = planned(cluster, protect={"optOuts": False, "jobs": False})
    assert routes(plan) == []
    assert codes(planned(cluster, DrainRequest(("near",)))) == {OWN: "own_pod"}


@pytest.mark.parametrize(("deadline", "moves"), [(1800, 0), (5400, 2), (None, 2)])
def test_no_pod_moves_whose_replacement_may_be_given_longer_than_the_job_has(deadline, moves):
    probe = {"httpGet": {"port": 80}, "periodSeconds": 10, "failureThreshold": 360}
    cluster = skewed(containers=[container(startupProbe=probe)])
    add_own_pod(cluster, "b", deadline=deadline)
    plan = planned(cluster)
    assert len(plan.moves) == moves
    assert moves or "raise activeDeadlineSeconds" in plan.blockers[0].remedy


def test_a_rival_that_needs_its_room_too_is_seen(tmp_path):
    cluster = beside_own_pod()  # `train` would take the room of a manifest
    (tmp_path / "job.json").write_text(json.dumps(Cluster().controller("Job", "tonight", 1, gpu=4)))
    plan = planned(cluster, ReserveRequest.read(str(tmp_path / "job.json"), 60))
    assert (routes(plan), codes(plan)) == ([], {"shop/tonight": "gap_taken"})

    cluster.node("small", gpu=1)  # and that of a slot
    goals = {"gpuFragmentation": {"shapes": [{"requests": {GPU: 4}}], "keepFree": 1}}
    assert routes(planned(cluster, goals=goals)) == []


def test_a_job_of_two_pods_is_not_half_started_for_such_a_rival():
    cluster = Cluster()
    nodes = [cluster.node(f"gpu-{index}", gpu=4) for index in range(2)]
    cluster.app("serve", [*nodes, cluster.node("small", gpu=3)], gpu=1)
    cluster.node("tiny", gpu=1)
    add_own_pod(cluster, "gpu-0")
    cluster.app("train", [None] * 2, 31, gpu=4, kind="Job")
    assert len(planned(cluster, ServeRequest("shop/train")).moves) == 2
    cluster.app("rival", [None], 31.5, gpu=1, nodeSelector={HOST: "gpu-0"})
    plan = planned(cluster, ServeRequest("shop/train"))
    assert (routes(plan), codes(plan)) == ([], {"shop/train": "gap_taken"})


@pytest.mark.parametrize(("own", "moves"), [(0, []), (1000, THE_FIX)])
def test_no_room_is_made_for_a_pod_that_would_preempt_the_run(own, moves):
    cluster = beside_own_pod()
    for pod in (each for each in cluster.objects if each["kind"] == "Pod"):
        pod["spec"]["priority"] = own if pod["metadata"]["name"] == "run-0" else 1000
    plan = planned(cluster)
    assert routes(plan) == moves
    assert moves or codes(plan, "pending") == {"shop/train-0": "would_preempt"}


def test_a_pod_that_waits_for_another_pod_on_its_node_does_not_use_up_its_room():
    cluster = beside_own_pod()
    (old,) = cluster.app("old", ["near"], 0, 100, kind=None)
    old["metadata"]["deletionTimestamp"] = "2026-01-02T00:00:20Z"
    cluster.app("side", [None], 0.1, 50, nodeSelector={HOST: "near"})
    assert routes(planned(cluster)) == THE_FIX


def test_packing_empties_the_node_that_it_runs_on():
    cluster = Cluster()
    cluster.app("busy", [cluster.node("busy", cpu=10)] * 6)
    cluster.app("light", [cluster.node("light", cpu=10)] * 2)
    add_own_pod(cluster, "light", 3)
    plan = planned(cluster, goals={"packing": {"low": {"cpu": 30}}})
    assert routes(plan) == [("light-0", "light", "busy"), ("light-1", "light", "busy")]


@pytest.mark.one_mode
@pytest.mark.parametrize("seed", range(12))
def test_replacements_fit_beside_it_and_all_pods_fit_once_it_has_gone(seed):
    cluster = mixed_cluster(seed)
    placement = Placement(from_objects(cluster.objects))
    free = placement.free("cpu")
    node = placement.nodes[int(free.argmax())].name
    add_own_pod(cluster, node, (int(free.max()) - 1000) / 1000)
    before, plan = from_inside(cluster), planned(cluster)
    after = Placement(predict(before, plan))
    position = after.index[node]
    started = [pod for pod in after.pods_on(position) if pod.predicted and not pod.victim_key]
    assert after.free("cpu", after_run=True)[position] >= 0
    assert after.free("cpu")[position] + sum(requests(pod)["cpu"] for pod in started) >= 0
    assert OWN not in [move.pod for move in plan.moves]
