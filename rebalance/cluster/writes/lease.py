"""The Lease that lets only one run evict at a time. The server enforces nothing; we do."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Self

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Object
from rebalance.cluster.writes.updating import apply_empty, find_or_create, patch_unchanged
from rebalance.model.errors import ClusterError
from rebalance.snapshot.wire.base import seconds as epoch_seconds

log = logging.getLogger(__name__)

DURATION_SECONDS = 15
_LONGEST_WAIT_SECONDS = 28


class LeaseHeld(ClusterError):
    """Another run holds the Lease."""

    def __init__(self, place: str, holder: str, since: str) -> None:
        super().__init__(f"another run is in progress: {holder} has held {place} since {since}")
        self.holder = holder


def micro_time() -> str:
    """Now, with the six decimals that a Lease or an Event requires."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Lease:
    """A context manager that acquires the Lease, renews it in the background, and releases it.

    `holder` must be unique to the run. Waiting for a lapse ends early once `cancelled()` is true.
    """

    def __init__(
        self,
        api: Api,
        namespace: str,
        name: str,
        holder: str = "",
        *,
        seconds: int = DURATION_SECONDS,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> None:
        self._api, self._holder, self._seconds, self._cancelled = api, holder, seconds, cancelled
        self._path = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}"
        self.place = f"Lease {namespace}/{name}"
        self.lost = ""  # why it is no longer ours, for good
        self._record: Object = {}
        self._renewed = (0.0, 0.0)
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep, name="lease", daemon=True)

    def holder(self) -> str:
        """Whom the Lease names now, which may be a run that was killed. Empty if nobody."""
        return _holder(self._api.find(self._path) or {})

    def recent_holder(self) -> str:
        """The holder, if it has renewed lately. It trusts the clocks, so only reports use it."""
        record = self._api.find(self._path) or {}
        renewed = epoch_seconds(record.get("spec", {}).get("renewTime"))
        return _holder(record) if time.time() - renewed < 2 * self._seconds else ""

    @property
    def held(self) -> bool:
        """Whether it is safe to act now. Unless `lost`, a late renewal makes it true again."""
        # The monotonic clock stands still while a laptop sleeps, and the wall clock can be reset.
        age = max(time.monotonic() - self._renewed[0], time.time() - self._renewed[1])
        return not (self.lost or self._released.is_set()) and age < self._seconds * 2 / 3

    def is_renewed(self) -> bool:
        """Whether a run holds it and is alive. It may take the Lease's duration to tell."""
        try:
            self._await_vacancy(self._api.find(self._path) or {})
        except LeaseHeld:
            return True
        return False

    def refusal(self) -> str:
        """Why admission would refuse to write it, by a dry run. Empty if it would not."""
        reply = apply_empty(self._api, self._path, "coordination.k8s.io/v1", "Lease", dry_run=True)
        return reply.message if reply.is_denial else ""

    def delete(self) -> None:
        self._api.request("DELETE", self._path, allow=(404,))

    def __enter__(self) -> Self:
        record = find_or_create(self._api, self._path, "coordination.k8s.io/v1", "Lease")
        while _holder(record) != self._holder:
            if lapsed := _holder(record := self._await_vacancy(record)):
                log.warning("taking over %s, which %s let lapse", self.place, lapsed)
            transitions = record.get("spec", {}).get("leaseTransitions", -1) + 1
            self._write(record, {"acquireTime": micro_time(), "leaseTransitions": transitions})
            # Read back, since a write whose reply was lost looks like a conflict.
            record = self._api.get(self._path)
        self._record = record
        self._renew()
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._renewer.join()
        try:
            reply = self._api.request("GET", self._path, allow=(404,), patience=2, timeout=2)
            if _holder(record := reply.json()) == self._holder:
                vacant = {"spec": {"holderIdentity": None}}
                patch_unchanged(self._api, self._path, record, vacant, within=2)
        except ClusterError as error:
            log.warning("%s was not released, and lapses by itself: %s", self.place, error)

    def _await_vacancy(self, first: Object) -> Object:
        """Waits until the Lease is free. Clocks differ, so it lapses only if seen unrenewed."""
        spec = first.get("spec", {})
        duration = spec.get("leaseDurationSeconds", self._seconds)
        began, record = time.monotonic(), first
        if _holder(first):
            log.info("%s names %s; waiting to see if that run is alive", self.place, _holder(first))
        while _holder(record):
            waited = time.monotonic() - began
            if record["spec"] != spec or waited > _LONGEST_WAIT_SECONDS or self._cancelled():
                since = record["spec"].get("acquireTime", "an unknown time")
                raise LeaseHeld(self.place, _holder(record), since)
            if waited > duration:
                break
            time.sleep(0.25)
            record = self._api.get(self._path)
        return record

    def _write(self, record: Object, spec: Object) -> Object | None:
        ours = {"holderIdentity": self._holder, "leaseDurationSeconds": self._seconds}
        patch = {"spec": ours | spec | {"renewTime": micro_time()}}
        return patch_unchanged(self._api, self._path, record, patch, within=self._seconds / 3)

    def _renew(self) -> None:
        began = time.monotonic(), time.time()
        if written := self._write(self._record, {}):
            self._record, self._renewed = written, began
            return
        reply = self._api.request("GET", self._path, allow=(404,), patience=0, timeout=5)
        record = reply.json() if reply.ok else {}
        if _holder(record) == self._holder:  # a lost reply, or an edit that left it ours
            self._record = record
        elif _holder(record):
            self.lost = f"{self.place} was taken by {_holder(record)}"
        else:
            self.lost = f"{self.place} was cleared or deleted"

    def _keep(self) -> None:
        while not (self.lost or self._released.wait(self._seconds / 8)):
            try:
                self._renew()
            except ClusterError as error:
                log.warning("%s was not renewed: %s", self.place, error)


def _holder(record: Object) -> str:
    return str(record.get("spec", {}).get("holderIdentity") or "")
