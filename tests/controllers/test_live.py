"""Predictions against what the real controllers and API server do after an eviction."""

import pytest

from rebalance.controllers.quota import quota_refusal
from rebalance.controllers.replacement import Replacements
from rebalance.model.blockers import Blocker
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy, Protect
from rebalance.protection.protections import Protections
from rebalance.snapshot.kinds import KINDS
from tests.controllers.predicting import limit_range, quota
from tests.harness.admin import ApiError
from tests.harness.objects import Cluster, avoiding, running, spread, tolerating
from tests.harness.waiting import wait_until
from tests.inputs import from_objects

EVEN_IF_DEGRADED = Policy(protect=Protect(degraded=False))


def snapshot_of(live):
    return from_objects(
        item for kind in KINDS if not kind.optional for item in live.items(kind.path())
    )


def evict(live, name):
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    live.call("POST", f"/api/v1/namespaces/shop/pods/{name}/eviction", body)


def in_shop(snapshot):
    return [pod for pod in snapshot.pods if pod.namespace == "shop"]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "ReplicationController"])
def test_the_real_replacement_is_the_predicted_one_after_the_rules_have_changed(live, kind):
    rules, workload, later = Cluster(), Cluster(), Cluster()
    rules.node("a", labels={"sandbox": "yes"})
    rules.node("b", "b", labels={"sandbox": "yes"})
    bounds = limit_range(rules, defaultRequest={"cpu": "300m"}, default={"cpu": "2"})
    runtime = rules.add(
        "node.k8s.io/v1", "RuntimeClass", "kata", handler="kata",
        overhead={"podFixed": {"cpu": "100m"}},
        scheduling={"nodeSelector": {"sandbox": "yes"}, "tolerations": [tolerating("sandbox")]},
    )  # fmt: skip
    affinity = avoiding("web", weight=5)
    (term,) = affinity["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    term["podAffinityTerm"]["matchLabelKeys"] = ["pod-template-hash"]
    workload.controller(
        kind, "web", 1,
        containers=[{"name": "main", "image": "app:1", "resources": {"limits": {"memory": "1Gi"}}}],
        initContainers=[{"name": "setup", "image": "app:1"}],
        topologySpreadConstraints=[spread("web", matchLabelKeys=["pod-template-hash"])],
        affinity=affinity, runtimeClassName="kata",
    )  # fmt: skip
    live.load(rules)
    live.load(workload)
    live.wait_ready("web", 1)
    later.priority_class("usual", 5, globalDefault=True)
    live.load(later)
    lower = {"type": "Container", "defaultRequest": {"cpu": "200m"}, "default": {"cpu": "1"}}
    live.patch(bounds, {"spec": {"limits": [lower]}})
    live.patch(runtime, {"overhead": {"podFixed": {"cpu": "250m"}}})
    live.catch_up()

    before = snapshot_of(live)
    (victim,) = in_shop(before)
    expected = Replacements(before, Policy()).of(victim).pod
    evict(live, victim.name)
    wait_until(lambda: any(pod["metadata"]["uid"] != victim.uid for pod in live.pods("web")))

    (real,) = [pod for pod in in_shop(snapshot_of(live)) if pod.uid != victim.uid]
    assert (real.spec, real.labels) == (expected.spec, expected.labels)
    assert (victim.spec.priority, real.spec.priority) == (0, 5)
    assert [pod.spec.containers[0].requests["cpu"] for pod in (victim, real)] == [300, 200]
    assert (real.name == expected.name) is (kind == "StatefulSet")


@pytest.mark.parametrize(
    ("rule", "code", "words"),
    [
        (lambda c: quota(c, {"requests.cpu": "2"}), "quota_exceeded", "exceeded quota"),
        (lambda c: quota(c, {"limits.cpu": "9"}), "not_admitted", "must specify limits.cpu"),
        (lambda c: limit_range(c, min={"cpu": "2"}), "not_admitted", "minimum cpu usage"),
    ],
)
def test_a_replacement_that_we_expect_to_be_refused_is_refused(live, rule, code, words):
    cluster = Cluster()
    cluster.app("web", [cluster.node("a")] * 2)
    rule(cluster)
    live.load(cluster)
    live.catch_up()
    live.kubelet.stop_seconds = 30
    snapshot = snapshot_of(live)
    victim = in_shop(snapshot)[0]
    made = Replacements(snapshot, Policy()).of(victim)
    if not isinstance(made, Blocker):
        made = quota_refusal(Placement(snapshot), made.pod, victim, made.overlaps)
    assert made.code == code

    evict(live, victim.name)
    owner = cluster.find("ReplicaSet", "web")
    wait_until(lambda: words in str(live.get(owner)["status"].get("conditions")), what=words)
    assert [pod["metadata"]["name"] for pod in live.pods("web")] == ["web-1"]


@pytest.mark.parametrize(("order", "code"), [("OrderedReady", "not_recreated"), ("Parallel", None)])
def test_a_stateful_set_recreates_a_pod_behind_an_unready_one_only_if_we_say_so(live, order, code):
    cluster = Cluster()
    first, _ = cluster.app(
        "db",
        [cluster.node("a")] * 2,
        kind="StatefulSet",
        owner={"podManagementPolicy": order},
        annotations={"rebalance/evict": "true"},
    )
    live.load(cluster)
    live.catch_up()
    live.patch(first, {"status": running(ready=False)}, "status")
    snapshot = snapshot_of(live)
    protections = Protections(Placement(snapshot), EVEN_IF_DEGRADED)
    refusals = [protections.refusal(pod) for pod in in_shop(snapshot)]
    assert [each and each.code for each in refusals] == [None, code]

    def is_recreated():
        return {pod["metadata"]["uid"] for pod in live.pods("db")} - {p.uid for p in snapshot.pods}

    evict(live, "db-1")
    if code:
        wait_until(lambda: len(live.pods("db")) == 1)
        live.kubelet.settle()
        assert not is_recreated()
        live.kubelet.make_ready(live.pod("db-0"))
    wait_until(is_recreated)


def test_the_eviction_api_refuses_exactly_the_pods_that_we_say_their_pdbs_block(live):
    cluster = Cluster()
    cluster.node("a")
    for name, unavailable in (("free", 1), ("held", 0), ("twice", 1), ("sick", 1), ("dying", 0)):
        pods = cluster.app(name, ["a"] * 2, annotations={"rebalance/evict": "true"})
        cluster.pdb(name, 2, unavailable)
        if name in ("sick", "dying"):
            pods[0]["status"]["conditions"][-1]["status"] = "False"
    cluster.pdb("twice", 2, 1, name="again")
    live.load(cluster)
    placement = Placement(snapshot_of(live))
    protections = Protections(placement, EVEN_IF_DEGRADED)

    def allowed(name):
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        try:
            live.call("POST", f"/api/v1/namespaces/shop/pods/{name}/eviction?dryRun=All", body)
        except ApiError:
            return False
        return True

    pods = in_shop(placement.snapshot)
    ours = [pod.name for pod in pods if not protections.refusal(pod)]
    assert ours == [pod.name for pod in pods if allowed(pod.name)] == ["free-0", "free-1", "sick-0"]
