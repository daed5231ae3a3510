"""Our writes to Kueue: our check and `active` on a Workload, and an AdmissionCheck's Active."""

import math
import time
from collections.abc import Callable, Collection
from functools import partial

import msgspec

from rebalance.cluster.access import Permission
from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Object
from rebalance.cluster.reads.discovery import locate
from rebalance.cluster.reads.fresh import read_kind
from rebalance.cluster.writes.events import Regarding
from rebalance.cluster.writes.updating import is_written_with, patch_unchanged, update
from rebalance.model.errors import ClusterError
from rebalance.model.kueue import DEACTIVATIONS, GROUP, OUR_CONTROLLER, REACTIVATE_AT, KueueWorkload
from rebalance.model.values.wording import timestamp
from rebalance.snapshot.kueue import ADMISSION_CHECK, WORKLOAD
from rebalance.snapshot.wire.base import Shared

_LONGEST_MESSAGE = 2000


def to_admit() -> list[Permission]:
    plurals = (WORKLOAD.plural, ADMISSION_CHECK.plural)
    return [
        *(Permission("get", plural, GROUP) for plural in plurals),
        *(Permission("patch", f"{plural}/status", GROUP) for plural in plurals),
        Permission("patch", WORKLOAD.plural, GROUP),  # to deactivate one that gets no room
    ]


def is_installed(api: Api) -> bool:
    return len(locate(api, [WORKLOAD, ADMISSION_CHECK])) == 2


class Checks:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._versions = versions = locate(api, [WORKLOAD, ADMISSION_CHECK])
        if len(versions) < 2:
            wanted = " or ".join(WORKLOAD.versions)
            raise ClusterError(f"Kueue is not installed: {api.server} serves no {GROUP} {wanted}")
        self._api_version = WORKLOAD.api_version(versions[WORKLOAD])
        self._checks_path = ADMISSION_CHECK.path(versions[ADMISSION_CHECK])

    def regarding(self, workload: KueueWorkload) -> Regarding:
        names = (workload.namespace, workload.name, workload.uid)
        return Regarding(self._api_version, WORKLOAD.kind, *names)

    def ours(self) -> list[str]:
        """The AdmissionChecks that name our controller, read afresh."""
        kueue = read_kind(self._api, ADMISSION_CHECK, self._versions[ADMISSION_CHECK]).kueue
        return kueue.our_check_names

    def marked(self) -> list[KueueWorkload]:
        """The Workloads that have an annotation of ours, read afresh."""
        every = read_kind(self._api, WORKLOAD, self._versions[WORKLOAD]).kueue.workloads.values()
        return [each for each in every if each.deactivations or each.reactivate_at is not None]

    def activate(self, name: str) -> None:
        """Kueue admits nothing to a ClusterQueue until all its checks are Active."""
        self._set_active(name, "True", "Active", "rebalance admit decides this check")

    def close(self, name: str) -> None:
        """Deactivates the check, or jobs would take quota, even by preemption, and wait forever."""
        message = "rebalance admit has been removed, so nothing decides this check"
        self._set_active(name, "False", "ControllerRemoved", message)

    def _set_active(self, name: str, status: str, reason: str, message: str) -> None:
        def change(seen: Object) -> Object | None:
            conditions = (seen.get("status") or {}).get("conditions") or []
            is_set = any((c["type"], c["status"]) == ("Active", status) for c in conditions)
            if is_set or seen.get("spec", {}).get("controllerName") != OUR_CONTROLLER:
                return None
            active = {
                "type": "Active",
                "status": status,
                "reason": reason,
                "message": message,
                "observedGeneration": seen["metadata"].get("generation", 0),
                "lastTransitionTime": timestamp(time.time()),
            }
            others = [each for each in conditions if each["type"] != "Active"]
            return {"status": {"conditions": [*others, active]}}

        update(self._api, f"{self._checks_path}/{name}", change, "/status")

    def deactivate(self, judged: KueueWorkload, until: float) -> bool:
        """One patch also says when to undo it, so a crash cannot leave it deactivated for good."""
        marks = {REACTIVATE_AT: str(math.ceil(until)), DEACTIVATIONS: str(judged.deactivations + 1)}
        patch = {"metadata": {"annotations": marks}, "spec": {"active": False}}
        return self._patch(judged, lambda _: patch)

    def reactivate(self, judged: KueueWorkload) -> bool:
        """A Workload that someone else has deactivated since only loses our annotation."""
        return self._patch(judged, lambda seen: _undoing(seen, [REACTIVATE_AT]))

    def restore(self, workload: KueueWorkload) -> bool:
        """Undoes our deactivation, and removes our annotations. Returns whether it is active."""
        undo = partial(_undoing, keys=(REACTIVATE_AT, DEACTIVATIONS))
        now = update(self._api, self._path(workload), undo)
        return now is not None and _as_model(now).active

    def _patch(self, judged: KueueWorkload, change: Callable[[Object], Object]) -> bool:
        seen = self._still_as(judged)
        return bool(seen and patch_unchanged(self._api, self._path(judged), seen, change(seen)))

    def _still_as(self, judged: KueueWorkload) -> Object | None:
        seen = self._api.find(self._path(judged))
        return seen if seen and _as_model(seen) == judged else None

    def _path(self, workload: KueueWorkload) -> str:
        namespace = f"/apis/{self._api_version}/namespaces/{workload.namespace}"
        return f"{namespace}/workloads/{workload.name}"

    def set_state(
        self, judged: KueueWorkload, names: Collection[str], state: str, message: str
    ) -> bool:
        """Sets the named checks only if the Workload is still as it was `judged`.

        The other checks go back exactly as read, and the patch is conditional on that read.
        """
        path, seen = self._path(judged), self._still_as(judged)
        if seen is None:
            return False
        checks = seen["status"]["admissionChecks"]
        for check in (each for each in checks if each["name"] in names):
            if check.get("state") != state:
                check["lastTransitionTime"] = timestamp(time.time())
            check |= {"state": state, "message": message[:_LONGEST_MESSAGE]}
            check.pop("requeueAfterSeconds", None)
        patch = {"status": {"admissionChecks": checks}}
        if patch_unchanged(self._api, f"{path}/status", seen, patch):
            return True
        # If a reply was lost, the repeated patch conflicts with our own first one.
        now = ((self._api.find(path) or {}).get("status") or {}).get("admissionChecks") or ()
        ours = [(c.get("state"), c.get("message")) for c in now if c["name"] in names]
        return bool(ours) and set(ours) == {(state, message[:_LONGEST_MESSAGE])}


def _undoing(seen: Object, keys: Collection[str]) -> Object:
    patch: Object = {"metadata": {"annotations": dict.fromkeys(keys)}}
    is_ours = is_written_with(seen, ("active",), REACTIVATE_AT)
    return patch | {"spec": {"active": True}} if is_ours else patch


def _as_model(seen: Object) -> KueueWorkload:
    made: KueueWorkload = WORKLOAD.convert(WORKLOAD.decode(msgspec.json.encode(seen)), Shared())
    return made
