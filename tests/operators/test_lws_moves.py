"""A LeaderWorkerSet's group is moved whole, and only with consent, beside its own controller."""

from threading import Timer

import pytest

from tests.execution.running import EVICTION
from tests.harness.objects import NEVER_TERMINATES
from tests.operators.objects import leader_worker_set
from tests.operators.placing import members, start_on
from tests.operators.scenes import add_waiting_pod, moves, nodes, real_moves, run

pytestmark = pytest.mark.usefixtures("lws_controller")

CONSENT = {"rebalance/evict": "true"}
ON_LARGE = pytest.mark.parametrize(
    "places", [["large", "small-0"], ["small-0", "large"]], ids=["leader", "worker"]
)


def start(live, places, **fields):
    """The worker is slower to end than its leader, so a new group could meet it."""
    live.load(nodes())
    _, worker = start_on(live, leader_worker_set("model", gpu=2, **fields), places)
    live.patch(worker, {"metadata": {"labels": {NEVER_TERMINATES: ""}}})
    first = live.proxy.on(*EVICTION, where=lambda request: "dryRun" not in request.query)
    first.after(lambda _: Timer(3, live.kubelet.remove, [worker]).start())
    return members(live, "model")


def assert_restarted_once(live, before, result):
    live.kubelet.settle(2)
    assert live.nodes_of("model") == ["small-0", "small-1"]
    assert moves(result) == real_moves("evict", before, members(live, "model"))
    for record in (live.kubelet.left, live.kubelet.landed):
        assert sorted(each.name for each in record if each.app == "model") == [
            "model-0",
            "model-0-1",
        ]
    assert live.evicted()[0] == "model-0"
    assert live.taints().keys() <= {"large"}  # a drain's cordon


@ON_LARGE
@pytest.mark.parametrize("restart_policy", ["RecreateGroupOnPodRestart", "None"])
def test_a_group_makes_room_for_a_waiting_pod(live, tool, places, restart_policy):
    before = start(live, places, annotations=CONSENT, restart_policy=restart_policy)
    add_waiting_pod(live)
    assert_restarted_once(live, before, run(tool))
    assert live.nodes_of("waiter") == ["large"]


@ON_LARGE
def test_a_group_leaves_a_node_that_is_drained(live, tool, places):
    before = start(live, places, annotations=CONSENT)
    result = tool("drain", "large", "--execute", "-o", "json").expect(0).json()
    assert_restarted_once(live, before, result)


def test_a_group_stays_without_consent(live, tool):
    before = start(live, ["large", "small-0"])
    add_waiting_pod(live)
    assert moves(run(tool)) == {}
    drain = tool("drain", "large", "--execute")
    assert drain.status != 0
    assert "has not consented to a restart" in " ".join(drain.stdout.split())
    assert (members(live, "model"), live.nodes_of("waiter")) == (before, [None])
