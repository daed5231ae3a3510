import pytest

from rebalance.cluster.client.connection import connect
from rebalance.cluster.reads import cached_list
from tests.harness.objects import Cluster


@pytest.fixture
def api(live):
    return connect(live.kubeconfig)


@pytest.fixture
def only_pages(monkeypatch):
    """Pods are listed in pages without being counted first, as from a server before 1.33."""
    monkeypatch.setattr(cached_list, "_STREAMS_JSON", (2, 0, 0))


@pytest.fixture
def web(live):
    """Nodes n-0 and n-1, and the pods web-0, web-1 and web-2 on the first."""
    cluster = Cluster()
    cluster.node("n-1")
    cluster.app("web", [cluster.node("n-0")] * 3)
    live.load(cluster)
    return cluster
