"""One kind, read afresh and not through a watch."""

from rebalance.cluster.client.api import Api, Query
from rebalance.cluster.reads.listing import list_pages
from rebalance.model.snapshot import Origin, Snapshot
from rebalance.snapshot.builder import SnapshotBuilder
from rebalance.snapshot.kind import Kind


def read_kind(api: Api, kind: Kind, version: str = "", query: Query | None = None) -> Snapshot:
    builder = SnapshotBuilder()
    builder.replace(list_pages(api, kind, version, query))
    return builder.build(Origin(), taken_at=0)
