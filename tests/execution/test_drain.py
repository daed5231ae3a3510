"""`drain --execute` on a node that is full, troubled or dead."""

import signal

import pytest

from tests.execution.clusters import QUICK
from tests.execution.running import EVICTION, held, shorten_lease
from tests.execution.strategies.test_surge import on_detach
from tests.execution.strategies.test_surge_endings import DENIED
from tests.execution.test_reservations import reserve
from tests.harness.objects import NEVER_READY, NEVER_TERMINATES, Cluster
from tests.harness.proxy import status_body
from tests.harness.waiting import wait_until
from tests.solver.planning import pool
from tests.solver.test_drain import sized

UNREADY = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}


def on_old(live):
    pods = live.items("/api/v1/pods?fieldSelector=spec.nodeName=old")
    return sorted(pod["metadata"]["name"] for pod in pods)


def is_cordoned(live):
    return live.node("old")["spec"].get("unschedulable", False)


def drain(tool, *flags, **keys):
    return tool.start("drain", "old", "--execute", "--policy", tool.policy(**keys), *flags)


def serving(*nodes, **options):
    cluster = sized(old=8, a=8, b=8)
    cluster.app("web", list(nodes), kind="Deployment", **QUICK | options)
    return cluster


def test_a_full_node_is_emptied_into_nodes_that_have_just_the_room(live, tool):
    cluster = sized(old=48, **{f"n{index}": 7 for index in range(6)})
    for index, cores in enumerate([1] * 12 + [2] * 6 + [3] * 6):
        cluster.app(f"app-{index}", ["old"], cpu=cores, **QUICK)
    live.load(cluster)
    live.kubelet.start_seconds = live.kubelet.stop_seconds = 0.05
    budgets = dict.fromkeys(("total", "perNode", "perNamespace"), 24)
    said = drain(tool, budgets=budgets).wait().expect(0).stderr
    assert (on_old(live), len(live.evicted()), "planned the rest" in said) == ([], 24, False)
    assert all(move.target.startswith("n") for move in live.kubelet.moves)


def test_it_returns_only_once_a_terminating_pod_has_ended(live, tool):
    live.load(serving("old", "a", labels={NEVER_TERMINATES: ""}))
    live.patch(live.node("old"), {"spec": {"unschedulable": True}})
    live.delete(last := live.pod("web-0"))
    running = drain(tool)
    wait_until(lambda: "waiting for shop/web-0 to end" in running.stderr)
    live.kubelet.remove(last)
    running.wait().expect(0)
    assert (on_old(live), live.evicted()) == ([], [])


def test_the_pods_of_a_dead_node_are_moved_and_named_as_stuck(live, runner, tool):
    live.load(serving("old", "a", labels={NEVER_TERMINATES: ""}))
    live.patch(live.node("old"), UNREADY, "status")
    live.kubelet.make_unready(live.pod("web-0"))
    said = " ".join(drain(tool).wait().expect(1).stdout.split())
    assert "shop/web-0 (victim_stuck) old is not Ready" in said.replace(":", "")
    assert (live.nodes_of("web"), runner.memory.recall().halt) == (["a", "b"], None)


def test_it_waits_for_a_sibling_before_it_cordons(live, tool):
    live.load(serving("old", "a"))
    live.kubelet.make_unready(live.pod("web-1"))
    running = drain(tool)
    wait_until(lambda: "waiting up to" in running.stderr)
    assert not is_cordoned(live)
    live.kubelet.make_ready(live.pod("web-1"))
    running.wait().expect(0)
    assert live.nodes_of("web") == ["a", "b"]


def test_other_pods_go_while_one_waits_for_its_sibling(live, tool):
    cluster = serving("old", "a", cpu=2)
    cluster.app("first", ["old"], cpu=3, **QUICK)
    cluster.app("last", ["old"], cpu=1, **QUICK)
    live.load(cluster)
    live.proxy.on(*EVICTION).before(lambda _: live.kubelet.make_unready(live.pod("web-1")))
    running = drain(tool)
    wait_until(lambda: len(live.evicted()) == 2)
    live.kubelet.make_ready(live.pod("web-1"))
    running.wait().expect(0)
    assert live.evicted() == ["first-0", "last-0", "web-0"]


def test_it_stops_once_a_later_pod_opts_out(live, tool):
    cluster = sized(old=8, a=8)
    for name, cores in {"first": 3, "second": 2, "last": 1}.items():
        cluster.app(name, ["old"], cpu=cores, **QUICK)
    live.load(cluster)
    opt_out = {"metadata": {"annotations": {"rebalance/evict": "false"}}}
    live.proxy.on(*EVICTION).before(lambda _: live.patch(live.pod("last-0"), opt_out))
    assert "shop/last-0 (opted_out)" in drain(tool).wait().expect(1).stdout
    assert live.evicted() == ["first-0"]


def test_a_pod_that_is_bound_just_before_the_cordon_is_moved_too(live, tool):
    live.load(serving("a", "b"))
    late = Cluster()
    late.app("late", ["old"], **QUICK)
    live.proxy.on("patch", "nodes", where=lambda r: "dryRun" not in r.query).before(
        lambda _: live.load(late)
    )
    drain(tool).wait().expect(0)
    assert (on_old(live), live.evicted()) == ([], ["late-0"])


def test_a_crashing_pod_is_moved_and_its_replacement_need_not_do_better(live, tool):
    cluster = serving("old", "a", labels={NEVER_READY: ""})
    cluster.pdb("web", 2, 1)["spec"]["unhealthyPodEvictionPolicy"] = "AlwaysAllow"
    live.load(cluster)
    for pod in live.pods("web"):
        live.kubelet.crash(pod)
    live.catch_up()
    drain(tool).wait().expect(0)
    assert (on_old(live), live.nodes_of("web")) == ([], ["a", "b"])


@pytest.mark.parametrize("surge", ["never", "always"])
def test_the_same_command_carries_on_after_a_kill(live, tool, surge):
    live.load(serving("old", "old", "a"))
    live.kubelet.start_seconds = 3
    moment = on_detach(live) if surge == "always" else live.proxy.on(*EVICTION)
    moment.after(lambda _: killed.signal(signal.SIGKILL))
    killed = drain(tool, surge=surge)
    killed.wait()
    wait_until(lambda: live.kubelet.landed)
    live.kubelet.start_seconds = 0
    shorten_lease(live)
    drain(tool, surge=surge).wait().expect(0)
    assert (on_old(live), len(live.pods("web")), live.kubelet.most_down["web"] <= 1) == (
        [],
        3,
        True,
    )


def test_the_same_command_carries_on_after_a_slow_starter(live, tool):
    live.load(serving("old", "old", "a"))
    live.kubelet.start_seconds = 600
    drain(tool, "--ready-timeout", "2s").wait().expect(3)
    live.kubelet.start_seconds = 0
    running = drain(tool)
    wait_until(lambda: "for which the last run halted" in running.stderr)
    live.kubelet.make_ready(live.pod(live.kubelet.landed[0].name))
    running.wait().expect(0)
    assert on_old(live) == []


def test_it_lifts_the_reservation_of_its_node(live, tool):
    live.load(pool(1, 1, 2))
    reserve(tool, "first")
    (node,) = held(live)
    assert "it lifts what `run -f` reserved" in tool("drain", node).expect(0).stdout
    tool("drain", node, "--execute").expect(0)
    assert held(live) == {}


def test_a_saved_drain_that_would_leave_a_pod_touches_nothing(live, tool):
    live.load(serving("old", "a"))
    (tool.folder / "plan.json").write_text(tool("drain", "old", "-o", "json").expect(0).stdout)
    late = Cluster()
    late.app("late", ["old"], **QUICK)
    live.load(late)
    assert "shop/late-0: no move" in tool("apply", "plan.json", "--yes").expect(4).stderr
    assert (is_cordoned(live), live.evicted()) == (False, [])


def test_nothing_is_cordoned_for_a_surge_that_would_be_refused(live, tool):
    live.load(serving("old"))
    live.proxy.on("patch", "pods", times=None).answer(403, status_body(403, DENIED))
    refused = drain(tool, surge="needed", protect={"onlyReplica": True}).wait().expect(1)
    assert ("(surge_refused)" in refused.stdout, is_cordoned(live)) == (True, False)


def test_an_uncordon_calls_it_off(live, tool):
    live.load(serving("old", "old", "a"))
    uncordon = {"spec": {"unschedulable": None}}
    live.proxy.on(*EVICTION).after(lambda _: live.patch(live.node("old"), uncordon))
    assert "someone has uncordoned old" in drain(tool).wait().expect(3).stdout
    assert (is_cordoned(live), len(live.evicted())) == (False, 1)
