"""The Eviction API. A refusal is an answer, so it is returned as a value and never retried here.

The caller decides whether to ask again, after checking that the move is still wanted.
"""

import time
from dataclasses import dataclass
from enum import StrEnum

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Object, Refused, Reply, Unreachable
from rebalance.model.errors import ClusterError
from rebalance.model.pods import SURGE_LABEL, Pod

_SERVER_SECONDS = 15  # after this the server abandons the request, so it cannot act much later
_SETTLE_PAUSES = (0, 0.3, 1)


class EvictionOutcome(StrEnum):
    EVICTED = "evicted"
    POD_GONE = "pod_gone"  # deleted, terminating or replaced by a namesake, and not by us
    BLOCKED_BY_PDB = "blocked_by_pdb"
    PDB_NOT_READY = "pdb_not_ready"  # its controller has not seen its latest change
    SEVERAL_PDBS = "several_pdbs"
    THROTTLED = "throttled"
    CONFLICT = "conflict"
    FORBIDDEN = "forbidden"
    NAMESPACE_TERMINATING = "namespace_terminating"
    REFUSED = "refused"  # by a webhook or an admission policy
    UNAVAILABLE = "unavailable"  # the server failed or was not reached, and nothing was done
    UNKNOWN = "unknown"  # sent, unanswered, and not seen to take effect: it still may


_MAY_PASS = {
    EvictionOutcome.BLOCKED_BY_PDB,
    EvictionOutcome.PDB_NOT_READY,
    EvictionOutcome.THROTTLED,
    EvictionOutcome.CONFLICT,
    EvictionOutcome.UNAVAILABLE,
    EvictionOutcome.UNKNOWN,
}


@dataclass(frozen=True)
class EvictionAnswer:
    outcome: EvictionOutcome
    message: str = ""
    retry_after: float | None = None  # seconds, if the server named a time

    @property
    def evicted(self) -> bool:
        return self.outcome is EvictionOutcome.EVICTED

    @property
    def may_pass(self) -> bool:
        """Whether asking again later could succeed."""
        return self.outcome in _MAY_PASS


class Evictor:
    """Evicts for a whole run, since it must remember the requests whose answer never came."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._unanswered: set[str] = set()

    def evict(
        self, pod: Pod, annotations: dict[str, str] | None = None, *, in_foreground: bool = False
    ) -> EvictionAnswer:
        """Sends at most one eviction, of this very pod. Webhooks can read `annotations`.

        A detached pod's eviction applies only while the pod is unchanged, so it cannot land after
        the pod has been given back to its ReplicaSet. With `in_foreground`, the pod's object stays
        until what it owns has gone.
        """
        path = _path(pod)
        # The server spends a PDB's budget before it checks the UID, so look first.
        try:
            if (meta := self._staying(pod, path, patience=0)) is None:
                return self._gone(pod)
        except ClusterError as error:
            is_final = isinstance(error, Refused) and not error.may_pass
            outcome = EvictionOutcome.FORBIDDEN if is_final else EvictionOutcome.UNAVAILABLE
            return self._not_sent(pod, outcome, error)
        conditions = {"uid": pod.uid}
        if pod.detached:
            if SURGE_LABEL not in meta.get("labels", {}):
                return EvictionAnswer(EvictionOutcome.CONFLICT, f"{pod.key} is no longer detached")
            conditions["resourceVersion"] = meta["resourceVersion"]
        options: Object = {"preconditions": conditions}
        options |= {"propagationPolicy": "Foreground"} if in_foreground else {}
        try:
            reply = self._send(pod, annotations or {}, options)
        except ClusterError as error:
            if isinstance(error, Unreachable) and error.sent:
                return self._settle(pod, path, EvictionAnswer(EvictionOutcome.UNKNOWN, str(error)))
            return self._not_sent(pod, EvictionOutcome.UNAVAILABLE, error)
        answer = self._answer(pod, reply)
        if reply.status >= 500 and answer.may_pass:
            return self._settle(pod, path, answer)
        return answer

    def rehearse(self, pod: Pod, annotations: dict[str, str]) -> EvictionAnswer:
        """What PDBs and webhooks would answer. It evicts nothing, and spends no PDB's budget."""
        try:
            reply = self._send(pod, annotations, {"preconditions": {"uid": pod.uid}}, dry_run=True)
        except ClusterError as error:
            return EvictionAnswer(EvictionOutcome.UNAVAILABLE, str(error))
        return self._answer(pod, reply)

    def _answer(self, pod: Pod, reply: Reply) -> EvictionAnswer:
        if reply.ok:
            return EvictionAnswer(EvictionOutcome.EVICTED)
        if reply.is_denial:
            return EvictionAnswer(EvictionOutcome.REFUSED, reply.message)
        if reply.status == 404:
            return self._gone(pod)
        message = reply.causes.get("DisruptionBudget") or str(reply.refusal())
        return EvictionAnswer(_classify(reply), message, reply.retry_after)

    def _send(
        self,
        pod: Pod,
        annotations: dict[str, str],
        options: Object,
        *,
        dry_run: bool = False,
    ) -> Reply:
        body: Object = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name, "annotations": annotations},
            "deleteOptions": options,
        }
        return self._api.request(
            "POST",
            f"{_path(pod)}/eviction",
            body,
            query={"timeout": f"{_SERVER_SECONDS}s"} | ({"dryRun": "All"} if dry_run else {}),
            allow=range(600),
            patience=0,
            timeout=_SERVER_SECONDS + 5,
        )

    def _staying(self, pod: Pod, path: str, patience: float | None) -> Object | None:
        """The pod's metadata, unless it is leaving or gone."""
        reply = self._api.request("GET", path, allow=(404,), patience=patience, timeout=10)
        meta: Object = reply.json()["metadata"] if reply.ok else {}
        return None if meta.get("uid") != pod.uid or "deletionTimestamp" in meta else meta

    def _gone(self, pod: Pod) -> EvictionAnswer:
        if pod.uid in self._unanswered:
            message = "the reply was lost, but the pod is leaving"
            return EvictionAnswer(EvictionOutcome.EVICTED, message)
        return EvictionAnswer(EvictionOutcome.POD_GONE, f"{pod.key} is already leaving or gone")

    def _not_sent(self, pod: Pod, outcome: EvictionOutcome, error: ClusterError) -> EvictionAnswer:
        """The outcome stays unknown while an earlier request for the pod may still take effect."""
        is_in_doubt = pod.uid in self._unanswered
        return EvictionAnswer(EvictionOutcome.UNKNOWN if is_in_doubt else outcome, str(error))

    def _settle(self, pod: Pod, path: str, otherwise: EvictionAnswer) -> EvictionAnswer:
        """Finds out from the pod whether a request with no clear answer was carried out."""
        self._unanswered.add(pod.uid)
        try:
            for pause in _SETTLE_PAUSES:
                time.sleep(pause)
                if self._staying(pod, path, patience=None) is None:
                    return self._gone(pod)
        except ClusterError as error:
            return EvictionAnswer(EvictionOutcome.UNKNOWN, str(error))
        return otherwise


def _path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


def _classify(reply: Reply) -> EvictionOutcome:
    match reply.status:
        case 429 if "DisruptionBudget" in reply.causes and reply.retry_after:
            return EvictionOutcome.PDB_NOT_READY
        case 429 if "DisruptionBudget" in reply.causes:
            return EvictionOutcome.BLOCKED_BY_PDB
        case 429:
            return EvictionOutcome.THROTTLED
        case 409:  # if it was the UID, the next attempt finds the pod gone
            return EvictionOutcome.CONFLICT
        case 403 if "NamespaceTerminating" in reply.causes:
            return EvictionOutcome.NAMESPACE_TERMINATING
        case 500 if "more than one PodDisruptionBudget" in reply.message:
            return EvictionOutcome.SEVERAL_PDBS
        case 502 | 504:  # whoever gave up waiting, the server may still be at work
            return EvictionOutcome.UNKNOWN
    if reply.may_pass:
        return EvictionOutcome.UNAVAILABLE
    return EvictionOutcome.FORBIDDEN if reply.status in (401, 403) else EvictionOutcome.REFUSED
