import pytest

from rebalance.cluster.writes import fences
from rebalance.commands.release import lift_fences
from rebalance.model.errors import ClusterError
from rebalance.model.nodes import Fence
from tests.harness.objects import taint

pytestmark = pytest.mark.usefixtures("web")


def fence(expiry):
    return taint("rebalance/fence", "PreferNoSchedule", expiry)


def set_taints(live, node, *taints):
    live.call("PATCH", f"/api/v1/nodes/{node}", {"spec": {"taints": list(taints)}})


def test_fences_are_placed_renewed_and_lifted_beside_other_taints(live, api):
    set_taints(live, "n-0", taint("gpu"))
    fences.fence(api, dict.fromkeys(["n-0", "n-1", "deleted"], Fence(100)), 0)
    fences.fence(api, dict.fromkeys(["n-0"], Fence(199.5)), 0)
    assert live.taints() == {"n-0": [taint("gpu"), fence("200")], "n-1": [fence("100")]}
    assert fences.standing(api) == {"n-0": Fence(200), "n-1": Fence(100)}
    fences.lift(api, ["n-1"])
    assert lift_fences(api) == ["n-0"]
    assert live.taints() == {"n-0": [taint("gpu")]}
    written = len(live.proxy.writes())
    fences.lift(api, ["n-0", "n-1"])
    assert len(live.proxy.writes()) == written


def test_a_taint_written_between_our_read_and_our_write_is_kept(live, api):
    live.proxy.on("patch", "nodes").before(lambda _: set_taints(live, "n-0", taint("theirs")))
    fences.fence(api, dict.fromkeys(["n-0"], Fence(100)), 0)
    assert live.taints() == {"n-0": [taint("theirs"), fence("100")]}
    assert [request.status for request in live.proxy.writes()] == [409, 200]


def test_a_lost_reply_leaves_one_fence(live, api):
    live.proxy.on("patch", "nodes").drop_reply()
    fences.fence(api, dict.fromkeys(["n-0"], Fence(100)), 0)
    assert live.taints() == {"n-0": [fence("100")]}


def test_one_node_that_fails_does_not_keep_the_others_fenced(live, api):
    set_taints(live, "n-0", fence("soon"))
    set_taints(live, "n-1", fence("100"))
    live.proxy.on("patch", "nodes", "n-0").answer(403)
    with pytest.raises(ClusterError, match="n-0 with 403"):
        lift_fences(api)
    assert fences.standing(api) == {"n-0": Fence(0)}


def test_an_unreachable_server_is_not_waited_for_once_for_each_node(live, api):
    api.get("/version")
    api.patience = 0
    live.proxy.on(times=None).drop_request()
    with pytest.raises(ClusterError, match="cannot reach"):
        fences.lift(api, [f"n-{index}" for index in range(200)])
    assert len(live.proxy.seen("get", "nodes")) <= 8
