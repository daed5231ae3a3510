import pytest
from msgspec.structs import replace

from rebalance.checker.checker import check_plan
from rebalance.plan.strategy import Strategy
from rebalance.plan.timing import ready_timeout
from tests.execution.clusters import served
from tests.harness.objects import avoiding, container
from tests.inputs import from_objects
from tests.solver.planning import plan_of, policy_of, routes

V2 = {"apiVersion": "rebalance/v2", "goals": {"pending": {}}}
ON_HASH = {"app": "model", "pod-template-hash": "7d4b9c"}


def test_an_only_replica_is_moved_by_a_surge_and_its_blocker_says_so():
    (blocked,) = plan_of(served(), **V2).blockers
    assert (blocked.code, "--surge needed" in blocked.remedy) == ("only_replica", True)
    plan = plan_of(served(), surge="needed", **V2)
    assert routes(plan) == [("model-0", "big", "small")]
    assert (plan.moves[0].strategy, plan.moves[0].outage) == ("surge", False)


def test_the_checker_refuses_the_same_move_without_its_surge():
    plan = plan_of(served(), surge="needed", **V2)
    plain = replace(plan, moves=(replace(plan.moves[0], strategy=Strategy.EVICT),))
    assert [each.code for each in check_plan(from_objects(served().objects), plain)] == [
        "only_replica"
    ]


def recreated(cluster):
    cluster.find("Deployment", "model")["spec"]["strategy"] = {"type": "Recreate"}


def no_extra_pod(cluster):
    rolling = {"maxSurge": "0%", "maxUnavailable": 1}
    cluster.find("Deployment", "model")["spec"]["strategy"] = {"rollingUpdate": rolling}


def service_on_hash(cluster):
    cluster.find("Service", "model")["spec"]["selector"] = ON_HASH


def policy_on_hash(cluster):
    spec = {"podSelector": {"matchLabels": ON_HASH}}
    cluster.add("networking.k8s.io/v1", "NetworkPolicy", "canary", "shop", spec=spec)


def no_evictions(cluster):
    cluster.find("PodDisruptionBudget", "model")["spec"]["minAvailable"] = "100%"


def full_quota(cluster):
    amounts = {"requests.nvidia.com/gpu": "5"}
    status = {"hard": amounts, "used": amounts}
    cluster.add("v1", "ResourceQuota", "gpus", "shop", spec={"hard": amounts}, status=status)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (recreated, "Recreate"),
        (no_extra_pod, "maxSurge: 0"),
        (service_on_hash, "a Service selects"),
        (policy_on_hash, "NetworkPolicy shop/canary"),
        (no_evictions, "no evictions at all"),
        (full_quota, "gpus"),
    ],
)
def test_a_surge_that_cannot_be_proven_is_a_blocker_that_says_why(change, cause):
    cluster = served()
    change(cluster)
    plan = plan_of(cluster, surge="needed", **V2)
    assert (plan.moves, cause in plan.blockers[0].message) == ((), True), plan.blockers


def test_the_victim_still_counts_for_anti_affinity():
    cluster = served(protected=False, affinity=avoiding("model", "topology.kubernetes.io/zone"))
    assert not plan_of(cluster, surge="needed", **V2).moves


@pytest.mark.parametrize(("surge", "strategy"), [("needed", "evict"), ("always", "surge")])
def test_a_victim_that_can_simply_go_is_preferred(surge, strategy):
    cluster = served()
    cluster.app("web", [cluster.node("other", gpu=4), "small"], gpu=1, kind="Deployment")
    cluster.node("spare", gpu=1)
    (move,) = plan_of(cluster, surge=surge, **V2).moves
    assert (move.pod, move.strategy) == ("shop/web-0", strategy)


def test_the_automatic_timeout_allows_what_the_startup_probe_does():
    probe = {"httpGet": {"port": 80}, "periodSeconds": 30, "failureThreshold": 120}
    cluster = served(containers=[container(gpu=1, startupProbe=probe)])
    model, train = from_objects(cluster.objects).pods
    guards = policy_of(**V2).guards
    assert (ready_timeout(guards, model), ready_timeout(guards, train)) == (3600, 300)
    assert ready_timeout(policy_of(guards={"readyTimeout": "5m"}).guards, model) == 300
