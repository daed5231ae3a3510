import pytest

from rebalance.cluster.client.connection import connect
from tests.harness.objects import Cluster


@pytest.fixture
def api(live):
    return connect(live.kubeconfig)


@pytest.fixture
def web(live):
    """Nodes n-0 and n-1, and the pods web-0, web-1 and web-2 on the first."""
    cluster = Cluster()
    cluster.node("n-1")
    cluster.app("web", [cluster.node("n-0")] * 3)
    live.load(cluster)
    return cluster
