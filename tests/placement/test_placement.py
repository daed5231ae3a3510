import dataclasses
import random

import numpy as np
import pytest
from msgspec.structs import replace

from rebalance.model.values.selectors import Requirement, Selector
from rebalance.placement.placement import Placement
from rebalance.policy.scheduling import SchedulerConfig
from rebalance.scheduler.framework import Scheduler
from tests.conformance.random_clusters import scenario
from tests.harness.objects import ZONE, Cluster
from tests.inputs import from_objects
from tests.scheduler.scheduling import Model

WEB = Selector.of({"app": "web"})


@pytest.fixture
def model():
    cluster = Cluster()
    cluster.node("a", "east", cpu=4, pods=3)
    cluster.node("b", None, cpu=2)
    pods = cluster.app("web", ["a", "a", "b", "gone", None, "b"], cpu=1.5)
    pods[1]["metadata"]["deletionTimestamp"] = "2026-01-02T00:00:00Z"
    pods[5]["status"] = {"phase": "Succeeded"}
    return Model(cluster)


def names(pods):
    return sorted(pod.name for pod in pods)


def test_terminating_pods_take_up_room_and_finished_ones_do_not(model):
    assert model.placement.free("cpu").tolist() == [1000, 500]
    assert model.placement.free("pods").tolist() == [1, 109]
    assert model.pod("web-5") is None


def test_members_leave_out_a_pod_whose_node_is_gone_as_the_scheduler_does(model):
    assert names(model.placement.members("shop", WEB)) == ["web-0", "web-1", "web-2"]
    assert names(model.placement.waiting()) == ["web-4"]
    assert not model.placement.members("other", WEB)


def test_slots_are_limited_by_each_resource_and_by_the_pod_count(model):
    assert model.placement.slots({"cpu": 250}).tolist() == [1, 2]
    assert model.placement.slots({"cpu": 250, "example.com/none": 1}).tolist() == [0, 0]
    assert model.placement.slots({"memory": 10**30}).tolist() == [0, 0]


def test_a_trial_is_undone_even_when_it_raises(model):
    placement, pod = model.placement, model.pod("web-0")
    before = placement.version
    with pytest.raises(RuntimeError), placement.trial():  # noqa: PT012
        placement.add(replace(pod, node="b"))
        assert placement.free("cpu").tolist() == [2500, -1000]
        raise RuntimeError
    assert placement.free("cpu").tolist() == [1000, 500]
    assert names(placement.pods_on(0)) == ["web-0", "web-1"]
    assert placement.version != before


def test_a_prediction_is_reused_only_while_the_same_pods_are_in_the_same_places(model):
    placement, pod = model.placement, model.pod("web-0")
    new, unfenced = replace(pod, name="new", node=""), ~placement.everywhere()
    first = model.scheduler.landing(new, unfenced)
    with placement.trial():
        placement.remove(pod)
        assert model.scheduler.landing(new, unfenced).feasible.tolist() == [True, False]
    assert first.feasible.tolist() == [False, False]
    assert model.scheduler.landing(new, unfenced) is first


def test_an_owner_does_not_get_the_pods_of_its_namesake(model):
    owner = model.pod("web-0").owner
    assert len(model.placement.owned_by("shop", owner)) == 5
    assert not model.placement.owned_by("shop", replace(owner, uid="another"))


def test_a_node_without_the_label_is_in_no_domain(model):
    domains = model.placement.domains(ZONE)
    assert (domains.ids.tolist(), domains.names) == ([0, -1], ("east",))
    elsewhere = Selector((Requirement(ZONE, "NotIn", ("east",)),))
    assert model.names(model.placement.nodes_matching(elsewhere)) == {"b"}


def test_a_cluster_without_nodes_has_no_landing():
    cluster = Cluster()
    cluster.app("web", [None])
    assert Model(cluster).landing("web-0") == set()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_after_changes_and_rollbacks_it_answers_as_a_new_placement_would(seed):
    rng, made = random.Random(seed), scenario(seed, 25)
    snapshot = from_objects(made.objects + made.residents + made.probes)
    placement = Placement(snapshot)
    scheduler, probes = Scheduler(placement, SchedulerConfig()), list(placement.waiting())
    unfenced = np.zeros(len(snapshot.nodes), np.bool_)

    def answers(scheduler):
        landings = (scheduler.landing(pod, unfenced) for pod in probes)
        return [(each.feasible.tolist(), each.scores.tolist()) for each in landings]

    at_first = answers(scheduler)
    for _ in range(3):
        for pod in rng.sample(list(placement.pods()), 12):
            placement.remove(pod)
            if rng.random() < 0.7:
                placement.add(replace(pod, node=rng.choice(snapshot.nodes).name))
        rebuilt = Placement(dataclasses.replace(snapshot, pods=tuple(placement.pods())))
        assert answers(scheduler) == answers(Scheduler(rebuilt, SchedulerConfig())) != at_first
    placement.rollback(0)
    assert answers(scheduler) == at_first


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_an_index_first_built_after_changes_counts_them_and_no_other_placement_does(seed):
    rng, made = random.Random(seed), scenario(seed, 25)
    snapshot = from_objects(made.objects + made.residents + made.probes)
    probes = list(Placement(snapshot).waiting())

    def answers(placement):
        scheduler = Scheduler(placement, SchedulerConfig())
        landings = (scheduler.landing(pod, placement.nowhere()) for pod in probes)
        return [(each.feasible.tolist(), each.scores.tolist()) for each in landings]

    at_first, changed = answers(Placement(dataclasses.replace(snapshot))), Placement(snapshot)
    for pod in rng.sample(list(changed.pods()), 30):
        changed.remove(pod)
        if rng.random() < 0.7:
            changed.add(replace(pod, node=rng.choice(snapshot.nodes).name))
    rebuilt = Placement(dataclasses.replace(snapshot, pods=tuple(changed.pods())))
    assert answers(changed) == answers(rebuilt) != at_first == answers(Placement(snapshot))
