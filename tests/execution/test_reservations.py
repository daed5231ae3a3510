"""The room that `run -f` holds for pods to come, among other manifests and later runs."""

import json
import time

from rebalance.cluster.client.connection import connect
from rebalance.cluster.writes.fences import fence
from rebalance.model.nodes import RESERVATION, Fence
from tests.execution.clusters import skewed
from tests.execution.running import EVICTION, held
from tests.harness.objects import Cluster
from tests.harness.proxy import status_body
from tests.solver.planning import pool, slots


def reserve(tool, name, *flags, pods=1, gpu=4):
    (tool.folder / name).write_text(json.dumps(Cluster().controller("Job", name, pods, gpu=gpu)))
    return tool("run", "-f", name, "--execute", *flags).expect(0)


def test_two_manifests_get_a_room_each(live, tool):
    live.load(pool(1, 1, 2))
    reserve(tool, "first", "--hold-for", "8h")
    first = held(live)
    reserve(tool, "second", "--hold-for", "10m")
    assert (len(held(live)), first.items() <= held(live).items()) == (2, True)
    assert held(live).keys().isdisjoint(live.nodes_of("serve"))


def test_a_reservation_is_renewed_where_it_is_and_no_hold_replaces_it(live, tool):
    live.load(pool(0, 0, 1))
    policy = tool.policy(goals=slots(hold=True, keepFree=2, maxHeldPercent=100))
    tool("plan", "--policy", policy, "--out", "plan.json").expect(0)
    reserve(tool, "first", "--hold-for", "1h")
    ((node, value),) = held(live).items()
    reserve(tool, "first", "--hold-for", "8h")
    ((renewed, later),) = held(live).items()
    assert (renewed, later > value) == (node, True)
    tool("apply", "plan.json").expect(0)
    assert held(live)[node] == later


def test_room_that_was_not_made_is_not_reserved(live, tool):
    live.load(pool(1, 2, 2))
    denied = status_body(403, 'admission webhook "keep.example.com" denied the request')
    live.proxy.on(*EVICTION, times=None).answer(403, denied)
    assert "RESERVED" not in reserve(tool, "first").stdout
    assert held(live) == {}


def test_after_a_refused_eviction_the_room_begun_is_finished_another_way(live, tool):
    cluster = Cluster()
    for name in "abcd":
        cluster.app(name, [cluster.node(name, gpu=4)], gpu=1)
    live.load(cluster)
    live.kubelet.stop_seconds = 2
    denied = status_body(403, 'admission webhook "keep.example.com" denied the request')
    live.proxy.on(*EVICTION, skip=1).answer(403, denied)
    reserve(tool, "first", pods=2)
    assert sorted(held(live)) == sorted(move.source for move in live.kubelet.moves)
    assert len(held(live)) == 2


def test_a_pod_that_waits_now_goes_first_and_the_report_says_so(live, tool):
    live.load(pool(2, 3, 3, 3))
    reserve(tool, "first", gpu=3)
    waiting = Cluster()
    waiting.app("other", [None], gpu=4)
    live.load(waiting)
    assert "on gpu-0 that `run -f` reserved" in tool("plan").expect(0).stdout


def test_an_expired_one_does_not_end_a_run_that_may_not_lift_it(live, runner):
    live.load(skewed())
    fence(connect(live.direct_kubeconfig), {"b": Fence(time.time() - 60, RESERVATION)}, 0)
    live.proxy.on("patch", "nodes", times=None).answer(403)
    run = runner(steering="none")
    assert (run.halt, live.nodes_of("web")) == (None, ["a", "b", "c"])


def test_one_whose_room_has_gone_is_flagged_and_its_own_command_lifts_it(live, tool):
    live.load(pool(0))
    reserve(tool, "first")
    assert tool("status", "-o", "json").expect(0).json()["lostReservations"] == {}
    squatter = Cluster()
    squatter.app("squatter", ["gpu-0"], gpu=1, kind=None)
    live.load(squatter)
    assert "gpu-0: it no longer has the room" in tool("status").expect(0).stdout
    reserve(tool, "first")
    assert held(live) == {}


def test_release_lifts_a_reservation_and_writes_that_in_its_journal(live, tool):
    live.load(pool(0, 1))
    reserve(tool, "first")
    (node,) = held(live)
    tool("release", "--journal", "journal").expect(0)
    entry = json.loads((tool.folder / "journal").read_text())
    assert (held(live), entry["action"], entry["nodes"]) == ({}, "lift", [node])
