"""Lists, and the Snapshot made from them."""

import random
import time

import pytest

from rebalance.cluster import access
from rebalance.cluster.client.connection import connect
from rebalance.cluster.reads import listing
from rebalance.cluster.reads.discovery import locate
from rebalance.cluster.reads.reading import Reading
from rebalance.goals.goal import Needs
from rebalance.model.errors import ClusterError
from rebalance.snapshot.kinds import KINDS
from rebalance.snapshot.kueue import KUEUE_KINDS
from tests.harness.definitions import definition
from tests.harness.objects import Cluster
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.usefixtures("only_pages")


def names(snapshot):
    return [pod.name for pod in snapshot.pods]


def is_later_page(request):
    return "continue" in request.query


def test_a_snapshot_shows_the_cluster_and_is_read_in_pages_with_no_write(
    live, api, web, monkeypatch
):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    snapshot = Reading(api).snapshot()
    assert [(pod.name, pod.node) for pod in snapshot.pods] == [
        (f"web-{i}", "n-0") for i in range(3)
    ]
    assert [node.name for node in snapshot.nodes] == ["n-0", "n-1"]
    assert snapshot.workload("shop", snapshot.pods[0].owner).name == "web"
    assert snapshot.origin.context == "test"
    assert len(live.proxy.seen("list", "pods")) == 2
    assert live.proxy.writes() == []


def test_a_list_that_expires_starts_again_and_forgets_its_first_pages(live, api, monkeypatch):
    cluster = Cluster()
    first, *_ = cluster.app("solo", [None] * 3, kind=None)
    live.load(cluster)
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    live.proxy.on("list", "pods", where=is_later_page).before(lambda _: live.delete(first)).answer(
        410
    )
    assert names(Reading(api).snapshot()) == ["solo-1", "solo-2"]
    monkeypatch.setattr(listing, "PAGE_SIZE", 1)
    live.proxy.on("list", "pods", where=is_later_page, times=None).answer(410)
    with pytest.raises(ClusterError, match="/api/v1/pods expired 4 times"):
        Reading(api).snapshot()


def bulky(live, count, size):
    """Unbound pods whose pages are longer than what the client looks at early."""
    cluster = Cluster()
    pods = cluster.app("solo", [None] * count, kind=None)
    for pod in pods:
        pod["metadata"]["annotations"]["large"] = random.Random(1).randbytes(size // 2).hex()
    live.load(cluster)
    return pods


@pytest.mark.parametrize("size", [5_000, 200_000], ids=["plain", "compressed"])
def test_the_next_page_is_asked_for_while_one_arrives_and_no_further_one(
    live, api, monkeypatch, size
):
    bulky(live, 3, size)
    monkeypatch.setattr(listing, "PAGE_SIZE", 1)
    asked = []

    def delay(_):
        wait_until(lambda: len(live.proxy.seen("list", "pods")) > 1)
        time.sleep(0.3)
        asked.append(len(live.proxy.seen("list", "pods")))

    live.proxy.on("list", "pods").before_last_byte(delay)
    assert names(Reading(api).snapshot()) == ["solo-0", "solo-1", "solo-2"]
    assert (asked, len(live.proxy.seen("list", "pods"))) == ([2], 3)


def test_a_first_page_that_is_cut_off_is_not_joined_to_the_rest_of_its_old_list(
    live, api, monkeypatch
):
    *_, last = bulky(live, 3, 5_000)
    monkeypatch.setattr(listing, "PAGE_SIZE", 1)

    def cut(_):
        wait_until(lambda: len(live.proxy.seen("list", "pods")) > 1)
        live.delete(last)
        return True

    live.proxy.on("list", "pods").before_last_byte(cut)
    assert names(Reading(api).snapshot()) == ["solo-0", "solo-1"]


def test_finished_pods_stay_on_the_server_unless_a_goal_needs_them(live, api):
    cluster = Cluster()
    done, _ = cluster.app("solo", [cluster.node("n-0")] * 2, kind=None)
    done["status"] = {"phase": "Succeeded"}
    live.load(cluster)
    assert names(Reading(api).snapshot()) == ["solo-1"]
    assert names(Reading(api, Needs(finished_pods=True)).snapshot()) == ["solo-0", "solo-1"]


def test_a_large_list_comes_compressed(live, api):
    cluster = Cluster()
    cluster.node("n-0", annotations={"large": "x" * 200_000})  # the server leaves small ones alone
    live.load(cluster)
    response = api.open("GET", "/api/v1/nodes")
    assert response.headers["Content-Encoding"] == "gzip"
    assert len(api.read("the list", response).json()["items"]) == 1


def test_a_kind_that_may_not_be_listed_is_an_error_and_not_an_empty_list(live):
    groups = sorted({kind.group for kind in KINDS} - {"policy"})
    token = live.account([{"apiGroups": groups, "resources": ["*"], "verbs": ["list"]}])
    api = connect(live.kubeconfig_with({"token": token}))
    with pytest.raises(ClusterError, match="permissions are missing: list poddisruptionbudgets"):
        Reading(api).snapshot()
    lacking = access.missing(api, access.to_read(api))
    assert list(map(str, lacking)) == ["list poddisruptionbudgets.policy"]


def test_an_optional_kind_is_read_in_the_version_that_the_cluster_serves(live, api):
    def optional():
        return {k.resource: version for k, version in locate(api, KUEUE_KINDS).items()}

    wait_until(lambda: not optional())
    cluster = Cluster()
    definition(cluster, "kueue.x-k8s.io", "v1beta1", "Workload", "workloads", "Namespaced")
    live.load(cluster)
    assert wait_until(optional) == {"workloads.kueue.x-k8s.io": "v1beta1"}
    Reading(api).snapshot()
    (request,) = live.proxy.seen("list", "workloads")
    assert (request.path, request.status) == ("/apis/kueue.x-k8s.io/v1beta1/workloads", 200)


def test_usage_comes_from_the_metrics_api_and_its_absence_is_an_error(live, api):
    with pytest.raises(ClusterError, match=r"does not serve metrics\.k8s\.io"):
        Reading(api, Needs(usage="metrics")).snapshot()
    # Custom resources stand in for metrics-server, which needs real kubelets.
    served = Cluster()
    definition(served, "metrics.k8s.io", "v1beta1", "NodeMetrics", "nodes", "Cluster")
    definition(served, "metrics.k8s.io", "v1beta1", "PodMetrics", "pods", "Namespaced")
    live.load(served)
    usage = {"metadata": {"name": "n-0"}, "usage": {"cpu": "1500000n", "memory": "2Ki"}}
    usage |= {"apiVersion": "metrics.k8s.io/v1beta1", "kind": "NodeMetrics"}
    live.call("POST", "/apis/metrics.k8s.io/v1beta1/nodes", usage)
    wait_until(lambda: "metrics.k8s.io" in str(live.call("GET", "/apis")), what="discovery")
    snapshot = Reading(api, Needs(usage="metrics")).snapshot()
    assert snapshot.node_usage == {"n-0": {"cpu": 2, "memory": 2048}}
