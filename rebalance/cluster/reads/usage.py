"""Measured usage, for the goals that judge by it and not by requests."""

import math

import msgspec

from rebalance.cluster import prometheus
from rebalance.cluster.client.api import Api
from rebalance.cluster.reads.discovery import locate
from rebalance.cluster.reads.listing import list_pages
from rebalance.model.errors import ClusterError, InputError
from rebalance.policy.schema import Prometheus
from rebalance.snapshot.builder import ListPage, SnapshotBuilder
from rebalance.snapshot.kinds import NODE_METRICS, POD_METRICS

_MILLIONTHS = 1_000_000


def read_metrics_api(api: Api, builder: SnapshotBuilder) -> None:
    kinds = (NODE_METRICS, POD_METRICS)
    versions = locate(api, kinds)
    if len(versions) < len(kinds):
        raise ClusterError(
            f"the policy asks for measured usage, but {api.server} does not serve metrics.k8s.io. "
            "Install metrics-server, or judge by requests."
        )
    for kind, version in versions.items():
        builder.replace(list_pages(api, kind, version))


def read_query(server: Prometheus, query: str, builder: SnapshotBuilder) -> None:
    """Stores each node's value, in millionths, as its usage of the resource `query`."""
    if not server.url:
        raise InputError("the policy asks for usage from Prometheus, but sets no prometheus.url")
    answer = prometheus.query(server, query)
    if answer.result is not prometheus.QueryStatus.VALUES:
        raise ClusterError(f"the usage query {query} failed: {answer.message}")
    usage: dict[str, int] = {}
    for sample in answer.samples:
        node = sample.labels.get("node") or sample.labels.get("instance", "").partition(":")[0]
        if not node or node in usage or not 0 <= sample.value < math.inf:
            raise ClusterError(
                f"the usage query {query} must give one finite value of 0 or more for each node, "
                f"named by a node or instance label, but gave {sample.value} for {sample.labels}"
            )
        usage[node] = round(sample.value * _MILLIONTHS)
    items = [{"metadata": {"name": node}, "usage": {"query": str(n)}} for node, n in usage.items()]
    builder.replace([ListPage(NODE_METRICS, msgspec.json.encode({"items": items}))])
