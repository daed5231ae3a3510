from collections import Counter

from tests.execution.clusters import QUICK, pulled_back, served, skewed, stranded
from tests.execution.running import EVICTION, codes, fenced
from tests.harness.objects import NEVER_READY, NEVER_TERMINATES, Cluster, taint

SOON = {"readyTimeout": "4s"}


def in_flight_at_each_eviction(runner):
    flying, seen = set(), []
    for entry in runner.journal():
        if entry["action"] == "evict":
            flying.add(entry["pod"])
            seen.append(set(flying))
        elif entry["action"] == "settled":
            flying -= set(entry["pods"])
    return seen


def test_a_node_is_cleared_and_the_waiting_pod_starts_on_it(live, runner):
    live.load(stranded())
    run = runner()
    (cleared,) = runner.plan.fixes[0].clears
    assert (run.halt, run.skipped, run.in_flight) == (None, (), ())
    assert live.nodes_of("train") == [cleared]
    landings = [(f"shop/{move.victim}", move.target) for move in live.kubelet.moves]
    assert [(each.pod, each.landed_on) for each in run.evictions] == landings
    assert {node for _, node in landings} == {f"gpu-{i}" for i in range(4)} - {cleared}
    assert len(runner.journal("evict")) == 3


def test_parallelism_grows_from_one_and_later_fixes_use_it_within_each_pdb(live, runner):
    live.load(skewed("cart", "web", "api", replicas=6, pdb=2))
    live.kubelet.start_seconds, unbound = 3, []
    live.proxy.on(*EVICTION, times=None).before(
        lambda _: unbound.extend(pod for pod in live.pods() if "nodeName" not in pod["spec"])
    )
    run = runner(guards={"waveSize": 5}, budgets={"perNode": 12, "perNamespace": 12})
    assert run.halt is None
    flying = in_flight_at_each_eviction(runner)
    assert [len(pods) for pods in flying[:3]] == [1, 1, 2]
    assert 3 <= max(map(len, flying)) <= 5
    by_app = [Counter(pod.rpartition("-")[0] for pod in pods) for pods in flying]
    assert max(count for each in by_app for count in each.values()) == 2
    assert max(live.kubelet.most_down.values()) <= 2
    assert not unbound, "the scheduler never has two of our replacements before it"
    for app in ("cart", "web", "api"):
        assert live.nodes_of(app) == list("aabbcc")
    whole_lists = [r for r in live.proxy.seen("list", "pods") if r.query["limit"] != "1"]
    assert len(whole_lists) == 1


def test_a_slow_starter_delays_no_other_workload(live, runner):
    live.load(skewed("web", "cart", "api"))
    slow = []

    def stall_the_second(_):
        live.kubelet.start_seconds = 600 if len(live.evicted()) == 1 else 0.1

    def release_it(statuses):
        if len(live.kubelet.landed) >= 5 and not slow:
            slow.extend(live.kubelet.moves[1:2])
            live.kubelet.make_ready(live.pod(slow[0].replacement))
        shown.update(each.waits_for for each in statuses)

    shown = set()
    live.proxy.on(*EVICTION, times=None).before(stall_the_second)
    run = runner(display=release_it)
    assert (run.halt, len(slow)) == (None, 1)
    assert [live.nodes_of(app) for app in ("web", "cart", "api")] == [list("abc")] * 3
    assert {"the replacement to be Ready", "a move to end, at a parallelism of 1"} <= shown


def retiring(**owner):
    """After its first pod, both of the others of `db` on `old` could be in flight."""
    cluster = Cluster()
    old = cluster.node("old", taints=[taint("retired")])
    for index in range(3):
        cluster.node(f"new-{index}")
    other = cluster.node("other", cpu=1)  # full with its one pod
    cluster.app("db", [old, old, old, other], kind="StatefulSet", owner=owner)
    cluster.pdb("db", 4, 2)
    return cluster


def test_an_ordered_stateful_set_has_one_pod_in_flight_whatever_its_pdb(live, runner):
    live.load(retiring(podManagementPolicy="OrderedReady"))
    live.kubelet.start_seconds = 1.5
    # While the first replacement settles, the PDB's status comes to allow two again.
    assert runner(goals={"taints": {}}, guards={"settle": "1s"}).halt is None
    assert ("old" in live.nodes_of("db"), live.kubelet.most_down["db"]) == (False, 1)


def test_an_ordered_stateful_set_gets_its_min_ready_seconds_between_evictions(live, runner):
    live.load(retiring(minReadySeconds=2))
    run = runner(goals={"taints": {}}, replan=False)
    assert (run.halt, run.skipped, "old" in live.nodes_of("db")) == (None, (), False)
    first, second, third = (each.at for each in run.evictions)
    assert min(second - first, third - second) > 2


def test_moves_in_flight_leave_room_in_a_quota_for_each_replacement(live, runner):
    cluster = skewed("cart", "web", "api")
    hard = {"requests.cpu": "10"}
    status = {"hard": hard, "used": {"requests.cpu": "9"}}
    cluster.add("v1", "ResourceQuota", "compute", "shop", spec={"hard": hard}, status=status)
    live.load(cluster)
    live.kubelet.stop_seconds = 0.4
    run = runner(budgets={"total": 3})
    assert (run.halt, run.skipped, len(live.kubelet.moves)) == (None, (), 3)
    assert not [e for e in live.items("/api/v1/events") if e["reason"] == "FailedCreate"]


def test_fences_stand_at_each_eviction_and_other_writers_taints_survive(live, runner):
    live.load(pulled_back())
    theirs, seen = taint("theirs", "PreferNoSchedule"), []

    def write_first(_):
        live.call("PATCH", "/api/v1/nodes/fast", {"spec": {"taints": [theirs]}})

    live.proxy.on("patch", "nodes", "fast").before(write_first)
    live.proxy.on(*EVICTION, times=None).before(lambda _: seen.append(fenced(live)))
    runner()
    assert live.nodes_of("web") == ["fast", "slow-0", "slow-1"]
    assert seen == [entry["fences"] for entry in runner.journal("evict")]
    assert "fast" in seen[0]
    assert live.taints() == {"fast": [theirs]}


def test_a_stateful_sets_pod_is_followed_under_its_old_name(live, runner):
    cluster = Cluster()
    cluster.node("a")
    rule = skewed().find("Pod", "web-0")["spec"]["topologySpreadConstraints"]
    cluster.controller("StatefulSet", "web", 2, topologySpreadConstraints=rule, **QUICK)
    live.load(cluster)
    live.wait_ready("web", 2)
    later = Cluster()
    later.node("b", "b")
    live.load(later)
    (eviction,) = runner().evictions
    assert (eviction.replacement, eviction.landed_on) == (eviction.pod, "b")
    assert live.nodes_of("web") == ["a", "b"]


def test_a_finished_pod_is_cleared_with_no_wait_for_a_replacement(live, runner):
    cluster = Cluster()
    (pod,) = cluster.app("old", [cluster.node("a")], kind=None)
    pod["status"] = {"phase": "Failed"}
    live.load(cluster)
    run = runner(goals={"failed": {"minAge": "0s"}})
    assert [(each.pod, each.target) for each in run.evictions] == [("shop/old-0", "")]
    assert (run.halt, live.pods()) == (None, [])


def test_a_replacement_that_is_never_ready_costs_one_pod_and_pauses_runs_until_it_is(live, runner):
    live.load(skewed("web", "cart", labels={NEVER_READY: "yes"}))
    run = runner(guards=SOON)
    (victim,) = live.evicted()
    assert (run.halt.code, run.in_flight) == ("not_ready", (f"shop/{victim}",))

    paused = runner(guards=SOON)
    assert runner.plan.moves, "the other workload could still be harmed"
    assert (paused.halt.code, live.evicted()) == ("earlier_halt", [victim])
    assert run.halt.message in paused.halt.message

    app = victim.partition("-")[0]
    live.kubelet.make_ready(live.pod(live.kubelet.moves[0].replacement))
    live.wait_ready(app, 3)
    assert runner(budgets={"total": 0}).halt is None
    assert [entry["code"] for entry in runner.journal("resume")] == ["not_ready"]


def test_a_job_whose_room_never_came_is_not_counted_as_started(live, runner):
    live.load(served(protected=False, labels={NEVER_TERMINATES: "yes"}))
    run = runner(goals={"pending": {}}, guards=SOON)
    assert (run.halt.code, run.halt.subject) == ("victim_stuck", "shop/model-0")
    assert run.rooms.jobs_started == 0


def test_a_fix_that_does_not_fit_the_days_budget_is_not_begun(live, runner):
    live.load(stranded())
    run = runner(budgets={"perDay": 2})
    assert (codes(run.skipped), live.evicted()) == (["budget_day"], [])
