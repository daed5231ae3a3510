"""Pods streamed from the watch cache, and each way in which that cache can mislead."""

import json
import random
import time

import pytest

from rebalance.cluster.client.connection import connect
from rebalance.cluster.reads import cached_list
from rebalance.cluster.reads.reading import Reading
from rebalance.snapshot.kinds import POD
from tests.harness.admin import path_of
from tests.harness.objects import Cluster
from tests.harness.waiting import wait_until

STREAM, CACHED_COUNT = "?resourceVersion=0", "?limit=1&resourceVersion=1"
NAMES = ["solo-0", "solo-1", "solo-2"]
either_use = pytest.mark.parametrize("for_report", [True, False], ids=["report", "run"])


@pytest.fixture
def pods(live, monkeypatch):
    """Three pods, each a page long, whose text looks like the border between two."""
    monkeypatch.setattr(cached_list, "FEWEST_OBJECTS", 2)
    monkeypatch.setattr(cached_list, "PAGE_BYTES", 10_000)
    monkeypatch.setattr(cached_list, "_QUIET_SECONDS", 0)
    cluster = Cluster()
    made = cluster.app("solo", [cluster.node("n-0")] * 3, kind=None)
    for pod in made:
        text = random.Random(1).randbytes(60_000).hex()
        pod["metadata"]["annotations"]["large"] = text + '},{"metadata":{"name":"x"}}]}' + text
    live.load(cluster)
    label(live, made[0], "old")
    live.patch(cluster.find("Node", "n-0"), {"metadata": {"labels": {"later": "write"}}})
    return made


def label(live, pod, value):
    """Returns once the cache has the change."""
    version = live.patch(pod, {"metadata": {"labels": {"mark": value}}})["metadata"]
    wait_until(lambda: version["resourceVersion"] in cached(live, STREAM))


def cached(live, query):
    query += "&resourceVersionMatch=NotOlderThan"
    return json.dumps(live.call("GET", f"/api/v1/pods{query}"), separators=(",", ":"))


def is_stream(request):
    return request.query.get("resourceVersion") == "0"


def is_cached_count(request):
    return "resourceVersionMatch" in request.query


def read(live, api, for_report):
    """Each pod's mark by its name, and whether the pods were asked for in pages."""
    found = Reading(api, kinds=[POD], for_report=for_report).snapshot().pods
    lists = live.proxy.seen("list", "pods")
    paged = any("fieldSelector" in each.query and not is_stream(each) for each in lists)
    return {pod.name: pod.labels.get("mark") for pod in found}, paged


def marks(first, names=NAMES):
    return dict.fromkeys(names) | {"solo-0": first}


@either_use
def test_a_cache_that_is_as_new_as_a_consistent_read_is_used(live, api, pods, for_report):
    live.proxy.on("list", "pods", where=is_stream).before(lambda _: label(live, pods[0], "new"))
    assert read(live, api, for_report) == (marks("new"), False)
    assert len(live.proxy.seen("list", "pods")) == 2


@pytest.mark.usefixtures("pods")
def test_the_stream_is_handed_over_in_pieces(live):
    api = connect(live.direct_kubeconfig)  # the proxy would join the chunks of the reply
    pages = cached_list.freshest_pages(api, POD, {}, (1, 34, 0), for_report=True)
    pieces = [[item["metadata"]["name"] for item in json.loads(p.body)["items"]] for p in pages]
    assert pieces == [["solo-0"], ["solo-1"], ["solo-2"]]


@either_use
@pytest.mark.usefixtures("pods")
def test_a_quiet_cache_with_no_proof_is_enough_only_for_a_report(live, api, for_report):
    assert read(live, api, for_report) == (marks("old"), not for_report)


@either_use
def test_a_cache_that_lags_gives_no_stale_pod(live, api, pods, for_report):
    live.proxy.on("list", "pods", where=is_stream).answer(200, cached(live, STREAM))
    label(live, pods[0], "new")
    assert read(live, api, for_report) == (marks("new"), True)


@pytest.mark.parametrize("sign", ["a pod is gone", "the server waits for it"])
def test_a_cache_that_is_stuck_is_found_out(live, api, pods, monkeypatch, sign):
    live.proxy.on("list", "pods", where=is_stream).answer(200, cached(live, STREAM))
    live.proxy.on("list", "pods", where=is_cached_count).answer(200, cached(live, CACHED_COUNT))
    label(live, pods[0], "new")
    if is_gone := sign == "a pod is gone":
        live.call("DELETE", path_of(pods[2]), {"gracePeriodSeconds": 0})
    else:
        monkeypatch.setattr(cached_list, "_STUCK_SECONDS", 0.1)
        live.proxy.on("list", "pods", times=2).before(lambda _: time.sleep(0.1))
    assert read(live, api, True) == (marks("new", NAMES[: 3 - is_gone]), True)


def test_a_stream_that_is_not_the_whole_list_is_forgotten(live, api, pods):
    whole = cached(live, STREAM).replace("solo-1", "ghost")
    faults = (
        lambda rule: rule.before_last_byte(lambda _: True),
        lambda rule: rule.drop_reply(),
        lambda rule: rule.answer(429),
        lambda rule: rule.answer(200, whole[:-5]),
        lambda rule: rule.answer(200, whole.replace('"metadata":{', '"metadata":{"continue":"x",')),
        lambda rule: rule.answer(200, json.loads(whole)),  # a proxy has encoded it again
    )
    for fault in faults:
        live.proxy.reset()
        fault(live.proxy.on("list", "pods", where=is_stream))
        assert read(live, api, True) == (marks("old"), True)


@pytest.mark.usefixtures("pods")
def test_a_server_that_would_build_the_whole_reply_in_memory_is_asked_for_pages(live, api):
    live.proxy.on(where=lambda r: r.path == "/version").answer(200, {"gitVersion": "v1.32.9"})
    assert read(live, api, True) == (marks("old"), True)
    assert not any(map(is_stream, live.proxy.seen("list", "pods")))
