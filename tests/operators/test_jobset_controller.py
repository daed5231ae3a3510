"""JobSet's own controller and webhooks work on the tests' control plane."""

from tests.harness.objects import Cluster
from tests.harness.waiting import wait_until
from tests.operators.objects import jobset
from tests.operators.placing import members, start_on


def test_a_jobset_starts_where_it_is_put_and_resumes_elsewhere(live, jobset_controller):
    cluster = Cluster()
    for name in "abc":
        cluster.node(name, gpu=4)
    live.load(cluster)
    pods = start_on(live, train := jobset("train"), ["c", "a"])
    assert [pod["spec"]["nodeName"] for pod in pods] == ["c", "a"]
    assert pods[0]["spec"]["restartPolicy"] == "OnFailure"  # the webhook's default

    live.patch(live.node("a"), {"spec": {"unschedulable": True}})
    live.patch(train, {"spec": {"suspend": True}})
    wait_until(lambda: not members(live, "train"))
    live.patch(train, {"spec": {"suspend": False}})
    live.wait_ready("train", 2)
    assert live.nodes_of("train") == ["b", "c"]
