"""Whether another installation, which has a Lease of its own, still needs what it has marked."""

from functools import cache, cached_property
from http import HTTPStatus

from rebalance.cluster.client.api import Api
from rebalance.cluster.writes.lease import Lease
from rebalance.model.nodes import Fence
from rebalance.model.pods import Pod
from rebalance.model.surge_records import SurgeRecord
from rebalance.model.suspensions import SuspensionRecord
from rebalance.policy.schema import Guards

_LEASES = "/apis/coordination.k8s.io/v1/leases"


class Installations:
    """Where Leases may not be listed, another's run counts as alive until its marks expire."""

    def __init__(self, api: Api, ours: Guards) -> None:
        self._api, self._ours = api, ours.installation
        self._is_running = cache(self._has_live_run)

    def needs(self, fence: Fence, now: float) -> bool:
        """Whether the fence is another's, and is a hold or belongs to a live run."""
        is_foreign = fence.is_foreign(self._ours, now)
        return is_foreign and (bool(fence.kind) or self._is_running(fence.installation))

    def still_moves(self, detached: Pod, now: float) -> bool:
        """Whether a live run of another installation has detached the pod."""
        record = SurgeRecord.of(detached)
        if record is None or record.installation == self._ours or record.expires <= now:
            return False
        return self._is_running(record.installation)

    def still_suspends(self, record: SuspensionRecord, now: float) -> bool:
        """Whether a live run of another installation has suspended the job."""
        is_foreign = record.installation != self._ours and record.expires > now
        return is_foreign and self._is_running(record.installation)

    def _has_live_run(self, installation: int) -> bool:
        if self._leases is None:
            return True
        named = (each for each in self._leases if each.installation == installation)
        return any(Lease(self._api, each.namespace, each.name).is_renewed() for each in named)

    @cached_property
    def _leases(self) -> list[Guards] | None:
        query = {"fieldSelector": "metadata.namespace!=kube-node-lease"}
        reply = self._api.request("GET", _LEASES, query=query, allow=(HTTPStatus.FORBIDDEN,))
        if not reply.ok:
            return None
        found = (each["metadata"] for each in reply.items())
        return [Guards(namespace=each["namespace"], name=each["name"]) for each in found]
