"""A JobSet is moved whole or not at all, beside its own controller."""

import pytest

from rebalance.model.suspensions import SUSPENSION_RECORD
from tests.deploy.confined import confined, denials, rights
from tests.operators.objects import jobset
from tests.operators.placing import members, start_on
from tests.operators.scenes import SAVES, add_waiting_pod, moves, nodes, real_moves, run

pytestmark = pytest.mark.usefixtures("jobset_controller")


def in_the_way(live, **fields):
    live.load(nodes())
    train = jobset("train", gpu=2, annotations=SAVES, **fields)
    before = start_on(live, train, ["large", "small-0"])
    add_waiting_pod(live)
    return train, before


def assert_moved_whole(live, train, before, result, strategy):
    live.wait_ready("waiter", 1)
    assert (live.nodes_of("waiter"), live.nodes_of("train")) == (["large"], ["small-0", "small-1"])
    assert moves(result) == real_moves(strategy, before, members(live, "train"))
    assert len(live.kubelet.left) == len(before)
    now = live.get(train)
    assert SUSPENSION_RECORD not in now["metadata"].get("annotations", {})
    assert not now["spec"].get("suspend")
    assert not any(map(now["status"].get, ("restarts", "terminalState")))
    assert not any(job["status"].get("failed") for job in live.items("/apis/batch/v1/jobs"))
    assert live.taints() == {}


@pytest.mark.parametrize(("jobs", "pods"), [(1, 2), (2, 1)])
def test_it_is_suspended_and_spends_no_retry(live, tool, jobs, pods):
    train, before = in_the_way(live, jobs=jobs, pods=pods)
    assert_moved_whole(live, train, before, run(tool, suspend=True), "suspend")
    assert live.evicted() == []


def test_the_confined_role_is_enough_to_suspend_it(live, tool):
    train, before = in_the_way(live, failurePolicy={"rules": [{"action": "RestartJobSet"}]})
    live.load(rights())
    result = run(tool, "--kubeconfig", confined(live, train), suspend=True)
    assert_moved_whole(live, train, before, result, "suspend")
    assert (live.evicted(), denials(live)) == ([], [])


def test_it_is_evicted_where_its_jobs_ignore_disruptions(live, tool):
    train, before = in_the_way(live, ignores_disruptions=True)
    assert_moved_whole(live, train, before, run(tool), "evict")
    assert sorted(live.evicted()) == sorted(pod["metadata"]["name"] for pod in before)
    assert live.proxy.seen("patch", "jobsets") == []


def test_it_stays_where_an_eviction_would_fail_it(live, tool):
    _, before = in_the_way(live, backoff_limit=1)  # one retry, and two members
    assert moves(run(tool)) == {}
    assert (members(live, "train"), live.nodes_of("waiter")) == (before, [None])
    assert "backoffLimit of 1" in " ".join(tool("explain", "shop/waiter-0").stdout.split())
