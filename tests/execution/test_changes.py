"""The cluster changes under a run."""

import time

import pytest

from rebalance.policy.schema import Guards
from tests.execution.clusters import pulled_back, skewed, stranded
from tests.execution.running import EVICTION, codes
from tests.harness.objects import Cluster
from tests.harness.waiting import wait_until

IGNORES_FENCES = {"profiles": [{"plugins": {"score": {"disabled": [{"name": "TaintToleration"}]}}}]}


def cordon(live, *nodes):
    for node in nodes:
        live.call("PATCH", f"/api/v1/nodes/{node}", {"spec": {"unschedulable": True}})


def fill(live, *nodes):
    squatters = Cluster()
    for node in nodes:
        squatters.app(f"squatter-{node}", [node], cpu=32, kind=None)
    live.load(squatters)


def between_evictions(live, change):
    """While the first replacement is starting."""

    def act(_):
        wait_until(lambda: live.kubelet.moves and live.kubelet.moves[0].target)
        change()
        live.catch_up()

    live.proxy.on(*EVICTION).after(act)


@pytest.mark.parametrize("close", [cordon, fill])
def test_no_pod_is_evicted_for_a_target_that_has_closed(live, runner, close):
    live.load(skewed())
    between_evictions(live, lambda: close(live, *{"b", "c"} - {live.kubelet.moves[0].target}))
    run = runner()
    assert (run.halt, len(run.skipped)) == (None, 1)
    assert live.nodes_of("web") == ["a", "a", live.kubelet.moves[0].target]


def test_a_change_while_the_eviction_is_being_counted_is_not_overlooked(live, runner):
    live.load(skewed())

    def close_slowly(_):
        fill(live, "b", "c")
        live.catch_up()

    live.proxy.on("patch", "configmaps").before(close_slowly)
    run = runner()
    assert (run.halt, live.evicted()) == (None, [])
    assert runner.memory.recall().spent_in_a_day(time.time()) == 0


def test_a_landing_that_helps_as_much_is_no_miss(live, runner):
    cluster = skewed(replicas=2)
    cluster.node("roomy", "b", cpu=256, memory=1024, unschedulable=True)
    live.load(cluster)

    def swap_nodes(_):
        live.call("PATCH", "/api/v1/nodes/roomy", {"spec": {"unschedulable": False}})
        cordon(live, "b", "c")
        live.catch_up()

    live.proxy.on(*EVICTION).before(swap_nodes)
    run = runner()
    (eviction,) = run.evictions
    assert (eviction.landed_on, eviction.surprise, eviction.missed) == ("roomy", True, False)
    assert (run.halt, run.skipped, runner.memory.recall().cooldowns) == (None, (), {})


def test_run_plans_again_where_apply_skips(live, runner):
    live.load(skewed())

    def opt_out(plan):
        pod = live.pod(plan.moves[0].pod.removeprefix("shop/"))
        live.patch(pod, {"metadata": {"annotations": {"rebalance/evict": "false"}}})

    applied = runner(meanwhile=opt_out, replan=False)
    spared, moved = (move.pod for move in runner.plan.moves)
    assert [(each.code, each.subject) for each in applied.skipped] == [("opted_out", spared)]
    assert [each.pod for each in applied.evictions] == [moved]

    live.reset()
    live.load(skewed())
    run = runner(meanwhile=opt_out)
    assert spared not in [each.pod for each in run.evictions]
    assert live.nodes_of("web") == ["a", "b", "c"]


def test_a_new_plan_never_evicts_a_replacement_of_this_run(live, runner):
    cluster = Cluster()
    for zone in "ab":
        cluster.node(zone, zone)
    cluster.node("a-2", "a")
    cluster.objects += [obj for obj in skewed(replicas=4).objects if obj["kind"] != "Node"]
    live.load(cluster)

    def overfill_b():
        """Now the replacement in b is the only pod whose eviction would help."""
        crowd = Cluster()
        crowd.app("guest", ["b"] * 5, kind=None, labels={"app": "web"})
        for pod in crowd.objects[1:]:
            # Under another controller, so that the ReplicaSet does not adopt it.
            owner = {
                "apiVersion": "v1",
                "kind": "Node",
                "name": "b",
                "uid": "x",
                "controller": True,
            }
            live.call("POST", "/api/v1/namespaces/shop/pods", _with_owner(pod, owner))

    between_evictions(live, overfill_b)
    run = runner()
    assert len(live.evicted()) == 1
    assert runner.journal("plan"), run
    runner(meanwhile=lambda plan: live.proxy.on(*EVICTION).answer(400))
    assert [move.pod for move in runner.plan.moves] == [run.evictions[0].replacement]


def _with_owner(pod, owner):
    meta = {"name": pod["metadata"]["name"], "labels": pod["metadata"]["labels"]}
    return {"metadata": meta | {"ownerReferences": [owner]}, "spec": pod["spec"]}


def test_a_fix_is_dropped_when_its_waiting_pod_is_deleted(live, runner):
    cluster = stranded()
    live.load(cluster)

    def cancel():
        live.delete(cluster.find("ReplicaSet", "train"))
        live.catch_up()  # or its controller could still make another
        live.delete(cluster.find("Pod", "train-0"))

    between_evictions(live, cancel)
    run = runner(goals={"pending": {}})
    assert (run.halt, codes(run.skipped), len(live.evicted())) == (None, ["stale"], 1)


@pytest.mark.parametrize("change", ["scaled down", "deleted"])
def test_a_workload_that_wants_no_replacement_is_not_waited_for(live, runner, change):
    cluster = skewed()
    live.load(cluster)
    owner = cluster.find("ReplicaSet", "web")

    def shrink(request):
        if change == "deleted":
            live.delete(owner)
            return
        cheapest = {"controller.kubernetes.io/pod-deletion-cost": "-1"}
        live.patch(live.pod(request.name), {"metadata": {"annotations": cheapest}})
        live.catch_up()
        live.patch(owner, {"spec": {"replicas": 2}})

    live.proxy.on(*EVICTION).before(shrink)
    run = runner(replan=False)
    assert (run.halt, run.in_flight) == (None, ())
    assert (run.evictions[0].not_needed, run.evictions[0].replacement) == (True, "")


def test_a_workload_scaled_up_mid_run_is_not_evicted_past_balance(live, runner):
    cluster = skewed()
    live.load(cluster)

    def grow():
        live.patch(cluster.find("ReplicaSet", "web"), {"spec": {"replicas": 6}})
        live.wait_ready("web", 6)

    between_evictions(live, grow)
    run = runner()
    assert (run.halt, len(live.evicted())) == (None, 1)
    assert live.nodes_of("web") == list("aabbcc")


def test_a_workload_that_starts_rolling_out_is_left_alone(live, runner):
    cluster = skewed(kind="Deployment")
    live.load(cluster)

    def roll():
        live.wait_ready("web", 3)
        live.kubelet.start_seconds = 60
        template = {"metadata": {"annotations": {"restartedAt": "now"}}}
        live.patch(cluster.find("Deployment", "web"), {"spec": {"template": template}})

    between_evictions(live, roll)
    run = runner()
    assert (run.halt, codes(run.skipped), len(live.evicted())) == (None, ["rolling_out"], 1)


def test_a_scheduler_that_scores_differently_costs_one_pod_a_workload_and_then_halts(live, runner):
    live.configure_scheduler(IGNORES_FENCES)
    live.load(pulled_back("api", "cart", "pay", "web"))
    run = runner(scheduler="default")
    assert [(move.source, move.target) for move in live.kubelet.moves] == [("fast", "fast")] * 3
    assert run.halt.code == "too_many_misses"
    missed = {each.workload for each in run.evictions if each.missed}
    cooling = {each.key for each in runner.memory.recall().cooling(Guards(), time.time() + 3000)}
    assert (len(missed), cooling) == (3, missed)
    events = live.items("/apis/events.k8s.io/v1/namespaces/shop/events")
    warned = [e["regarding"] for e in events if e["reason"] == "MissedLanding"]
    assert {each["name"] for each in warned if each["kind"] == "Pod"} == set(live.evicted())
    assert {f"shop/{each['name']}" for each in warned if each["kind"] != "Pod"} == missed

    runner.memory.resume()
    later = runner(replan=False)
    assert {each.workload for each in later.evictions}.isdisjoint(missed)
    assert "cooling_down" in codes(later.skipped)
