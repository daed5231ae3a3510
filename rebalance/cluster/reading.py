"""Reads a live cluster into a Snapshot."""

import time

from rebalance.cluster import usage
from rebalance.cluster.api import Api, Query
from rebalance.cluster.connection import identify
from rebalance.cluster.discovery import locate
from rebalance.cluster.listing import FetchAhead, Page, list_pages
from rebalance.goals.goal import Needs
from rebalance.model.snapshot import Snapshot
from rebalance.policy.schema import Prometheus
from rebalance.snapshot.builder import SnapshotBuilder
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.kinds import KINDS, POD

_UNFINISHED: Query = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}


class Reading:
    """Lists every kind once, on creation. With `keep`, `builder` can be saved or redacted."""

    def __init__(
        self,
        api: Api,
        needs: Needs | None = None,
        prometheus: Prometheus | None = None,
        *,
        keep: bool = False,
    ) -> None:
        self._api, self._needs = api, needs or Needs()
        self._prometheus = prometheus or Prometheus()
        self.origin = identify(api)
        self.builder = SnapshotBuilder(keep=keep)
        self.paths = {kind: kind.path(version) for kind, version in locate(api, KINDS).items()}
        self.list_versions: dict[Kind, str] = {}
        lists = {kind: list_pages(api, path, self.query(kind)) for kind, path in self.paths.items()}
        with FetchAhead(lists) as pages:
            for kind, page in pages:
                self._add(kind, page)
        self.measure()

    def query(self, kind: Kind) -> Query:
        return _UNFINISHED if kind is POD and not self._needs.finished_pods else {}

    def measure(self) -> None:
        """Reads usage afresh, if a goal needs it. It cannot be watched."""
        if self._needs.usage == "metrics":
            usage.read_metrics_api(self._api, self.builder)
        elif self._needs.usage == "prometheus":
            usage.read_query(self._prometheus, self._needs.query, self.builder)

    def snapshot(self) -> Snapshot:
        return self.builder.build(self.origin, time.time())

    def _add(self, kind: Kind, page: Page) -> None:
        if page.first:
            self.builder.replace(kind, ())
        self.builder.add_page(kind, page.body)
        self.list_versions[kind] = page.version


def read_snapshot(
    api: Api, needs: Needs | None = None, prometheus: Prometheus | None = None
) -> Snapshot:
    return Reading(api, needs, prometheus).snapshot()
