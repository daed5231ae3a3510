"""Follows how many Ready endpoints a Service has, as kube-proxy would see them."""

import contextlib
import threading

from tests.harness.admin import UNREACHABLE
from tests.harness.waiting import wait_until

_SLICES = "/apis/discovery.k8s.io/v1/endpointslices"


class Endpoints:
    """`fewest` is the least that the Service has had since it first had one."""

    def __init__(self, admin, service):
        self._admin, self._service = admin, service
        listing = wait_until(self._listing, what=f"an endpoint of {service}")
        self._ready = {each["metadata"]["name"]: self._count(each) for each in listing["items"]}
        self.fewest = self.most = sum(self._ready.values())
        version = listing["metadata"]["resourceVersion"]
        threading.Thread(target=self._follow, args=[version], daemon=True).start()

    def _listing(self):
        listing = self._admin.call("GET", _SLICES)
        return listing if any(map(self._count, listing["items"])) else None

    def _count(self, piece):
        if piece["metadata"]["labels"].get("kubernetes.io/service-name") != self._service:
            return 0
        return sum(each["conditions"]["ready"] for each in piece["endpoints"] or ())

    def _follow(self, version):
        with contextlib.suppress(*UNREACHABLE):
            for event in self._admin.watch(_SLICES, version, seconds=50):
                piece, gone = event["object"], event["type"] == "DELETED"
                self._ready[piece["metadata"]["name"]] = 0 if gone else self._count(piece)
                self.fewest = min(self.fewest, sum(self._ready.values()))
                self.most = max(self.most, sum(self._ready.values()))
