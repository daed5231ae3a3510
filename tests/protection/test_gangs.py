"""What is a gang, when it may restart, and how."""

import pytest

from rebalance.explanation.plans import make_plan
from rebalance.plan.request import DrainRequest
from tests.harness.jobs import (
    ANY_JOB,
    FRAGILE,
    PENDING,
    RETRIES,
    SURVIVES,
    SUSPEND,
    Training,
    in_the_way,
    split_ring,
)
from tests.harness.objects import ZONE, joining, owned_by, spread
from tests.inputs import from_objects
from tests.solver.planning import codes, plan_of, policy_of, routes

CONSENT = {"rebalance/evict": "true"}
LWS = "leaderworkerset.sigs.k8s.io"


def outcome(cluster, **policy):
    """The strategy and the number of moves, or else the code of the one blocker."""
    plan = plan_of(cluster, **PENDING | policy)
    if plan.moves:
        return {move.strategy.value for move in plan.moves}.pop(), len(plan.moves)
    (found,) = plan.blockers
    return found.code


def test_a_ring_restarts_whole_and_a_member_returns_to_its_own_node():
    plan = plan_of(split_ring(), **PENDING)
    (kept,) = {"a", "b"} - set(plan.fixes[0].clears)
    assert sorted(routes(plan)) == [("ring-0", "a", kept), ("ring-1", "b", kept)]
    assert {move.unit for move in plan.moves} == {"Job ml/ring"}


def test_a_parallel_job_without_a_subdomain_is_single_pods_and_is_never_suspended():
    assert outcome(split_ring(ring=False), **SUSPEND) == ("evict", 1)


@pytest.mark.parametrize(("limit", "found"), [(1, "job_would_fail"), (2, ("evict", 2))])
def test_each_member_spends_a_retry(limit, found):
    cluster = split_ring({"backoffLimit": limit, "podReplacementPolicy": "Failed"})
    assert outcome(cluster) == found


def test_the_back_off_doubles_for_each_member_and_a_suspension_has_none():
    seconds = [plan_of(split_ring(), **PENDING, **p).expected_seconds for p in ({}, SUSPEND)]
    assert seconds == [30 + 20, 30]


@pytest.mark.parametrize("policy", [{}, SUSPEND], ids=["evict", "suspend"])
@pytest.mark.parametrize(("allowed", "moves"), [(0, False), (1, False), (2, True)])
def test_its_pdb_must_allow_every_member_at_once(policy, allowed, moves):
    cluster = split_ring()
    cluster.pdb("ring", 2, allowed, "ml")
    found = outcome(cluster, **policy)
    assert found[1] == 2 if moves else found == "pdb_exhausted"


@pytest.mark.parametrize(
    ("budgets", "code"),
    [
        ({"total": 1}, "budget_total"),
        ({"perNamespace": 1}, "budget_namespace"),
        ({"lostGpuHours": 1}, "budget_lost_work"),
    ],
)
def test_every_member_counts_against_the_budgets(budgets, code):
    assert outcome(split_ring(checkpoint="10m"), budgets=budgets) == code


def test_one_protected_member_keeps_all():
    cluster = split_ring()
    cluster.find("Pod", "ring-1")["metadata"]["annotations"]["rebalance/evict"] = "false"
    assert outcome(cluster) == "opted_out"


def test_a_gang_with_no_checkpoint_has_the_price_of_all_its_members():
    (found,) = plan_of(split_ring(checkpoint=""), **PENDING).blockers
    assert (found.code, "192 GPU-hours" in found.message) == ("gang_member", True)
    assert outcome(split_ring(checkpoint=""), **ANY_JOB) == ("evict", 2)


def test_a_gang_that_is_short_of_a_member_stays_whatever_is_allowed():
    cluster = Training(a=8, b=8)
    cluster.train("ring", ["a", "b", None], 4, nodeSelector={ZONE: "a"})
    cluster.find("Pod", "ring-2")["spec"]["schedulingGates"] = [{"name": "example.com/wait"}]
    cluster.waits()
    plan = plan_of(cluster, protect={"degraded": False}, **PENDING)
    assert codes(plan)["ml/large-0"] == "gang_member"


def test_a_failed_member_is_not_cleared_from_under_its_operator():
    cluster = Training(a=8)
    marker = {"training.kubeflow.org/job-name": "torch"}
    failed, *_ = cluster.app("torch", ["a"] * 3, kind=None, labels=marker)
    failed["status"]["phase"] = "Failed"
    plan = plan_of(cluster, goals={"failed": {"minAge": "0s"}})
    assert (plan.moves, set(codes(plan).values())) == ((), {"gang_member"})


def test_a_ring_with_a_rank_that_has_finished_could_not_meet_again():
    cluster = split_ring(SURVIVES | {"completions": 3, "parallelism": 3})
    cluster.find("Job", "ring")["status"]["succeeded"] = 1
    assert [outcome(cluster), outcome(cluster, **SUSPEND)] == ["gang_member"] * 2


def test_no_other_goal_restarts_a_gang():
    cluster = Training(a=8)
    cluster.node("b", "b", gpu=8)
    cluster.train("ring", ["a", "a"], 2, topologySpreadConstraints=[spread("ring", hard=False)])
    assert codes(plan_of(cluster, goals={"spread": {}})) == {"ml/ring": "gang_member"}


def test_members_that_require_each_other_are_not_guessed_at():
    assert outcome(split_ring(affinity=joining("ring", ZONE))) == "unmodelled_plugin"


def test_a_drain_restarts_the_gang_once_for_both_of_its_nodes():
    cluster = Training(a=8, b=8, c=8, spare=8, other=8)
    cluster.train("ring", ["a", "b", "c"], 8, terms=RETRIES)
    cluster.app("web", ["a", "c"])
    plan = make_plan(from_objects(cluster.objects), policy_of(), DrainRequest(("a", "b")))
    first, *members = routes(plan)
    assert (first[0], ("ring-2", "c", "c") in members) == ("web-0", True)
    assert sorted(target for _, _, target in members) == ["c", "other", "spare"]


def group(annotations):
    """A LeaderWorkerSet's group of two, whose leader owns the StatefulSet of its worker."""
    cluster = Training(a=8, b=8)
    marks = {
        "labels": {f"{LWS}/name": "llm", f"{LWS}/group-index": "0"},
        "annotations": {f"{LWS}/size": "2"} | annotations,
    }
    (leader,) = cluster.app("llm", ["a"], gpu=4, kind="StatefulSet", **marks)
    cluster.app("llm-0", ["b"], gpu=4, kind="StatefulSet", **marks)
    cluster.find("StatefulSet", "llm-0")["metadata"]["ownerReferences"] = owned_by(leader)
    cluster.waits()
    return cluster


def test_a_gang_that_is_no_job_needs_the_consent_of_every_member():
    half = group(CONSENT)
    del half.find("Pod", "llm-0")["metadata"]["annotations"]["rebalance/evict"]
    assert [outcome(each, **ANY_JOB) for each in (group({}), half)] == ["gang_member"] * 2
    plan = plan_of(group(CONSENT), **PENDING, **SUSPEND)
    assert [(move.strategy, move.outage) for move in plan.moves] == [("evict", True)] * 2


def ray(annotations, **labels):
    cluster = Training(a=8, b=4)
    owner = cluster.add("ray.io/v1", "RayCluster", "rl", "ml")
    for name, node in (("head", "b"), ("worker", "a")):
        marks = {"ray.io/cluster": "rl", "ray.io/node-type": name} | labels
        (pod,) = cluster.app(name, [node], 1, 1, 1, "ml", None, marks, annotations)
        pod["metadata"]["ownerReferences"] = owned_by(owner)
    cluster.waits()
    return cluster


def test_a_ray_worker_moves_alone_with_consent_unless_it_is_one_host_of_several():
    assert routes(plan_of(ray(CONSENT), **PENDING)) == [("worker-0", "a", "b")]
    hosts = {"ray.io/worker-group-replica-name": "gpu-x"}
    assert [outcome(ray({})), outcome(ray(CONSENT, **hosts))] == ["gang_member"] * 2


def under(cluster, version, kind, child="small", **spec):
    above = cluster.add(version, kind, "above", "ml", spec=spec)
    cluster.find("Job", child)["metadata"]["ownerReferences"] = owned_by(above)
    return above


@pytest.mark.parametrize(
    ("version", "kind", "spec", "found"),
    [
        ("batch/v1", "CronJob", {}, ("suspend", 1)),
        ("jobset.x-k8s.io/v1alpha2", "JobSet", {}, ("suspend", 1)),
        ("jobset.x-k8s.io/v1alpha2", "JobSet", {"suspend": True}, "job_would_fail"),
        ("ray.io/v1", "RayJob", {"shutdownAfterJobFinishes": True}, ("suspend", 1)),
        ("ray.io/v1", "RayJob", {}, "job_would_fail"),
        ("example.com/v1", "Pipeline", {}, "job_would_fail"),
    ],
)
def test_only_a_job_that_nothing_would_resume_behind_us_is_suspended(version, kind, spec, found):
    cluster = in_the_way(terms=FRAGILE)
    under(cluster, version, kind, **spec)
    assert outcome(cluster, **SUSPEND) == found


def test_a_pytorch_job_is_never_evicted_whatever_the_policy_trusts():
    cluster = Training(a=8, b=4)
    owner = cluster.add("kubeflow.org/v1", "PyTorchJob", "torch", "ml")
    owner["metadata"]["annotations"] = {"rebalance/checkpoint": "on-stop"}
    (pod,) = cluster.app("torch-master", ["a"], gpu=2, namespace="ml", kind=None)
    pod["metadata"]["ownerReferences"] = owned_by(owner)
    cluster.waits()
    assert outcome(cluster, owners=["PyTorchJob"], **ANY_JOB) == "job_would_fail"
    assert outcome(cluster, **SUSPEND) == ("suspend", 1)


def test_a_job_that_cannot_be_suspended_is_evicted_if_it_survives_that():
    cluster = in_the_way()
    under(cluster, "example.com/v1", "Pipeline")
    assert outcome(cluster, **SUSPEND) == ("evict", 1)
