"""LeaderWorkerSet's own controller and webhooks work on the tests' control plane."""

from tests.harness.objects import Cluster
from tests.harness.waiting import wait_until
from tests.operators.objects import leader_worker_set
from tests.operators.placing import start_on


def test_a_group_starts_where_it_is_put_and_restarts_whole_elsewhere(live, lws_controller):
    cluster = Cluster()
    for name in "abc":
        cluster.node(name, gpu=4)
    live.load(cluster)
    leader, worker = start_on(live, leader_worker_set("model"), ["c", "a"])
    assert [pod["spec"]["nodeName"] for pod in (leader, worker)] == ["c", "a"]

    live.patch(live.node("a"), {"spec": {"unschedulable": True}})
    live.delete(worker)
    wait_until(lambda: not live.kubelet.knows(leader), what="the old leader's end")
    live.wait_ready("model", 2)
    assert live.nodes_of("model") == ["b", "c"]
