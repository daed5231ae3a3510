"""Watches, and the copy of the cluster that they keep current."""

import threading

import pytest

from rebalance.cluster.client.connection import connect
from rebalance.cluster.reads import listing, watching
from rebalance.cluster.reads.informer import Informer
from rebalance.cluster.reads.reading import Reading
from rebalance.model.errors import ClusterError
from rebalance.snapshot.kinds import NODE, POD
from tests.harness.admin import path_of
from tests.harness.objects import Cluster
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.usefixtures("only_pages")


@pytest.fixture
def solo(live):
    """Three pods on n-0 that nothing recreates."""
    cluster = Cluster()
    cluster.app("solo", [cluster.node("n-0")] * 3, kind=None)
    live.load(cluster)
    return cluster


def drain_until(informer, condition):
    changes = []

    def is_done():
        informer.wait(0.1)
        changes.extend(informer.drain())
        return condition(informer.snapshot())

    wait_until(is_done)
    return changes


def mark(live, value):
    live.call("PATCH", "/api/v1/nodes/n-0", {"metadata": {"labels": {"mark": value}}})
    return lambda snapshot: snapshot.nodes[0].labels.get("mark") == value


def remove(live, pod):
    live.call("DELETE", path_of(pod), {"gracePeriodSeconds": 0})


def test_a_replacement_is_seen_from_creation_to_ready_without_another_list(live, api, web):
    with Informer(Reading(api)) as informer:
        before = informer.snapshot()
        live.delete(web.find("Pod", "web-0"))
        live.wait_ready("web", 3)
        assert informer.wait(30)
        assert informer.snapshot().pods == before.pods  # it stays the same until it is drained
        changes = drain_until(
            informer,
            lambda now: (
                len(now.pods) == 3
                and not set(now.pods) >= set(before.pods)
                and all(pod.ready and not pod.terminating for pod in now.pods)
            ),
        )
    (move,) = live.kubelet.moves
    pods = [change for change in changes if change.kind is POD]
    steps = [(new.node, new.ready) for _, _, new in pods if new and new.name == move.replacement]
    assert list(dict.fromkeys(steps)) == [("", False), ("n-1", False), ("n-1", True)]
    assert [old.name for _, old, new in pods if new is None] == ["web-0"]
    assert len(live.proxy.seen("list", "pods")) == 1


@pytest.mark.usefixtures("solo")
def test_a_change_that_the_model_does_not_see_is_left_out(live, api):
    with Informer(Reading(api)) as informer:
        live.call("PATCH", "/api/v1/nodes/n-0/status", {"status": {"nodeInfo": {"bootID": "2"}}})
        ((kind, old, new),) = drain_until(informer, mark(live, "1"))
    assert (kind, old.labels.get("mark"), new.labels["mark"]) == (NODE, None, "1")


@pytest.mark.usefixtures("solo")
def test_a_broken_watch_is_known_and_resumes_where_it_was_even_at_a_bookmark(live, api):
    with Informer(Reading(api)) as informer:
        drain_until(informer, mark(live, "1"))
        live.proxy.on("watch", "nodes", times=None).drop_request()
        live.proxy.cut_watches("nodes")
        wait_until(lambda: not informer.connected)
        mark(live, "2")
        later = live.call("GET", "/api/v1/nodes")["metadata"]["resourceVersion"]
        mark(live, "3")
        live.proxy.heal()
        changes = drain_until(informer, mark(live, "4"))
        assert [new.labels["mark"] for _, _, new in changes] == ["2", "3", "4"]
        assert informer.connected

        bookmark = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": later}}}
        live.proxy.on("watch", "nodes").answer(200, bookmark)
        live.proxy.cut_watches("nodes")
        wait_until(lambda: live.proxy.seen("watch", "nodes")[-1].query["resourceVersion"] == later)
    assert len(live.proxy.seen("list", "nodes")) == 1


def test_what_an_expired_watch_missed_arrives_as_ordinary_changes(live, api, solo, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 1)
    gone, reborn = solo.find("Pod", "solo-0"), solo.find("Pod", "solo-1")

    def meanwhile(_):
        remove(live, gone)
        remove(live, reborn)
        live.load([reborn])

    with Informer(Reading(api)) as informer:
        live.proxy.on("watch", "pods").before(meanwhile).expire_watch()
        live.proxy.on("list", "pods", skip=1).answer(410)
        live.proxy.cut_watches("pods")
        changes = drain_until(informer, lambda now: len(now.pods) == 2)
        wait_until(lambda: informer.connected)
    assert len(live.proxy.seen("list", "pods")) == 3 + 2 + 2  # at first, cut short, and again
    steps = [(old and old.name, new and new.name) for kind, old, new in changes if kind is POD]
    assert steps == [("solo-0", None), ("solo-1", None), (None, "solo-1")]


@pytest.mark.usefixtures("solo")
def test_a_list_that_breaks_off_leaves_the_last_whole_copy(live, api, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 1)
    with Informer(Reading(api)) as informer:
        live.proxy.on("watch", "pods").answer(410)
        live.proxy.on("list", "pods", skip=1).answer(400)
        live.proxy.cut_watches("pods")
        with pytest.raises(ClusterError, match="with 400"):
            drain_until(informer, lambda _: False)
        assert (len(informer.snapshot().pods), informer.connected) == (3, False)


@pytest.mark.usefixtures("solo")
def test_it_follows_the_cluster_across_a_restart_of_the_api_server(live, api):
    with Informer(Reading(api)) as informer:
        live.plane.stop("kube-apiserver")
        wait_until(lambda: not informer.connected)
        live.restart_api_server()
        is_marked = mark(live, "1")
        changes = drain_until(informer, lambda now: is_marked(now) and informer.connected)
    assert [change.kind for change in changes] == [NODE]


def test_a_watch_whose_next_turn_is_never_answered_counts_as_down(live, api, monkeypatch):
    monkeypatch.setattr(watching, "_TURN_SECONDS", (2, 2))
    monkeypatch.setattr(watching, "_CHANGEOVER_SECONDS", 0.5)
    answered = threading.Event()
    live.proxy.on("watch", "pods", skip=1).before(lambda _: answered.wait(60))
    with Informer(Reading(api)) as informer:
        wait_until(lambda: not informer.connected, seconds=10)  # before the request times out
        answered.set()
        wait_until(lambda: informer.connected)


def test_a_watch_that_stays_down_is_an_error(live, api):
    with Informer(Reading(api)) as informer:
        api.patience = 0.5
        live.proxy.on("watch", "poddisruptionbudgets", times=None).answer(503)
        live.proxy.cut_watches("poddisruptionbudgets")
        with pytest.raises(ClusterError, match=r"lost sight of .*poddisruptionbudgets.*503"):
            drain_until(informer, lambda _: False)


def test_a_missing_right_to_watch_is_named_at_the_start(live):
    token = live.account([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}])
    informer = Informer(Reading(connect(live.kubeconfig_with({"token": token}))))
    with pytest.raises(ClusterError, match=r"^a permission is missing.*cannot watch"):
        informer.__enter__()
