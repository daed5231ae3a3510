"""Our writes to Kueue: our check and `active` on a Workload, and an AdmissionCheck's Active."""

import math
import time
from collections.abc import Collection

import msgspec

from rebalance.cluster.access import Permission
from rebalance.cluster.api import Api
from rebalance.cluster.discovery import locate
from rebalance.cluster.events import Regarding
from rebalance.cluster.replies import Object
from rebalance.cluster.updating import patch_unchanged
from rebalance.model.errors import ClusterError
from rebalance.model.kueue import DEACTIVATIONS, GROUP, OUR_CONTROLLER, REACTIVATE_AT, KueueWorkload
from rebalance.model.wording import timestamp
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


class Checks:
    def __init__(self, api: Api) -> None:
        self._api = api
        versions = locate(api, [WORKLOAD, ADMISSION_CHECK])
        if len(versions) < 2:
            wanted = " or ".join(WORKLOAD.versions)
            raise ClusterError(f"Kueue is not installed: {api.server} serves no {GROUP} {wanted}")
        self._api_version = WORKLOAD.api_version(versions[WORKLOAD])
        self._checks_path = ADMISSION_CHECK.path(versions[ADMISSION_CHECK])

    def regarding(self, workload: KueueWorkload) -> Regarding:
        names = (workload.namespace, workload.name, workload.uid)
        return Regarding(self._api_version, WORKLOAD.kind, *names)

    def activate(self, name: str) -> None:
        """Kueue admits nothing to a ClusterQueue until all its checks are Active."""
        path = f"{self._checks_path}/{name}"
        seen = self._api.find(path)
        if seen is None or seen.get("spec", {}).get("controllerName") != OUR_CONTROLLER:
            return
        conditions = (seen.get("status") or {}).get("conditions") or []
        if any((each["type"], each["status"]) == ("Active", "True") for each in conditions):
            return
        active = {
            "type": "Active",
            "status": "True",
            "reason": "Active",
            "message": "rebalance admit decides this check",
            "observedGeneration": seen["metadata"].get("generation", 0),
            "lastTransitionTime": timestamp(time.time()),
        }
        others = [each for each in conditions if each["type"] != "Active"]
        # After a conflict, the change that caused it brings the caller here again.
        patch_unchanged(
            self._api, f"{path}/status", seen, {"status": {"conditions": [*others, active]}}
        )

    def deactivate(self, judged: KueueWorkload, until: float) -> bool:
        """One patch also says when to undo it, so a crash cannot leave it deactivated for good."""
        marks = {REACTIVATE_AT: str(math.ceil(until)), DEACTIVATIONS: str(judged.deactivations + 1)}
        return self._patch(judged, {"metadata": {"annotations": marks}, "spec": {"active": False}})

    def reactivate(self, judged: KueueWorkload) -> bool:
        marks = {REACTIVATE_AT: None}
        return self._patch(judged, {"metadata": {"annotations": marks}, "spec": {"active": True}})

    def _patch(self, judged: KueueWorkload, patch: Object) -> bool:
        seen = self._still_as(judged)
        return bool(seen and patch_unchanged(self._api, self._path(judged), seen, patch))

    def _still_as(self, judged: KueueWorkload) -> Object | None:
        seen = self._api.find(self._path(judged))
        return seen if seen and _as_model(seen) == judged else None

    def _path(self, workload: KueueWorkload) -> str:
        return (
            f"/apis/{self._api_version}/namespaces/{workload.namespace}/workloads/{workload.name}"
        )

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


def _as_model(seen: Object) -> KueueWorkload:
    made: KueueWorkload = WORKLOAD.convert(WORKLOAD.decode(msgspec.json.encode(seen)), Shared())
    return made
