"""Reads a live cluster into a Snapshot."""

import os
import time
from collections.abc import Iterable, Iterator
from http import HTTPStatus

from rebalance.cluster import access
from rebalance.cluster.client.api import Api, Query
from rebalance.cluster.client.connection import identify
from rebalance.cluster.client.replies import Refused
from rebalance.cluster.reads import usage
from rebalance.cluster.reads.cached_list import freshest_pages
from rebalance.cluster.reads.listing import FetchAhead, list_pages
from rebalance.goals.goal import Needs
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.versions import parse_version
from rebalance.policy.schema import Prometheus
from rebalance.snapshot.builder import ListPage, SnapshotBuilder, WatchEvent
from rebalance.snapshot.capture import Capture
from rebalance.snapshot.kind import Kind
from rebalance.snapshot.kinds import KINDS, POD

# The downward API sets it to the pod's UID, in a pod that ends when the command does.
OWN_POD_VARIABLE = "REBALANCE_POD_UID"
# Failed pods are read, since they show what a kubelet has rejected.
_NOT_SUCCEEDED: Query = {"fieldSelector": "status.phase!=Succeeded"}


class Reading:
    """Lists every kind once, on creation. With `keep`, `builder` can be saved or redacted.

    Pass `for_report` only if nothing is changed on the strength of it (see `cached_list`).
    """

    def __init__(
        self,
        api: Api,
        needs: Needs | None = None,
        prometheus: Prometheus | None = None,
        *,
        keep: bool = False,
        kinds: Iterable[Kind] = KINDS,
        for_report: bool = False,
    ) -> None:
        self.api, self._needs, self._for_report = api, needs or Needs(), for_report
        self._prometheus = prometheus or Prometheus()
        self.origin = identify(api)
        self.builder = SnapshotBuilder(keep=keep)
        self.builder.shared.own_pod = os.environ.get(OWN_POD_VARIABLE, "")
        self._versions = access.readable(api, kinds)
        self.list_versions: dict[Kind, str] = {}
        try:
            self.list_again(self._versions)
        except Refused as error:
            if error.status == HTTPStatus.FORBIDDEN:  # the server names only one missing right
                access.require(api, access.to_read(api, kinds=self._versions))
            raise
        self.measure()

    def list_again(self, kinds: Iterable[Kind]) -> Iterator[WatchEvent]:
        with FetchAhead(map(self.pages, kinds)) as pages:
            return self.builder.replace(map(self._noted, pages))

    def path(self, kind: Kind) -> str:
        return kind.path(self._versions[kind])

    def query(self, kind: Kind) -> Query:
        return _NOT_SUCCEEDED if kind is POD and not self._needs.finished_pods else {}

    def measure(self) -> None:
        """Reads usage afresh, if a goal needs it. It cannot be watched."""
        if self._needs.usage == "metrics":
            usage.read_metrics_api(self.api, self.builder)
        elif self._needs.usage == "prometheus":
            usage.read_query(self._prometheus, self._needs.query, self.builder)

    def snapshot(self) -> Snapshot:
        return self.capture().snapshot()

    def capture(self) -> Capture:
        return Capture(self.builder, self.origin, time.time())

    def pages(self, kind: Kind) -> Iterator[ListPage]:
        if kind is POD:
            server = parse_version(self.origin.version)
            query = self.query(kind)
            return freshest_pages(self.api, kind, query, server, for_report=self._for_report)
        return list_pages(self.api, kind, self._versions[kind], self.query(kind))

    def _noted(self, page: ListPage) -> ListPage:
        self.list_versions[page.kind] = page.version
        return page
