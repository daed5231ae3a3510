"""Creates a described cluster on a running control plane, without racing its controllers.

A controller that saw an owner before its pods would make more pods. So everything is created from
the bottom up, without owner references, and each controller adopts what it finds already in place.
"""

import copy
from collections import defaultdict

from tests.harness.admin import (
    MERGE_PATCH,
    STRATEGIC_PATCH,
    ApiError,
    collection,
    concurrently,
    path_of,
)
from tests.harness.objects import REVISION
from tests.harness.waiting import wait_until

_ADOPTERS = {"ReplicaSet", "ReplicationController", "StatefulSet", "Job", "Deployment"}
_STATUS_BY_CONTROLLER = _ADOPTERS | {"PodDisruptionBudget", "ResourceQuota"}
_STAGES = {
    "Namespace": "scopes",
    "CustomResourceDefinition": "scopes",
    "Deployment": "deployments",
    "PodDisruptionBudget": "rules",
    "ResourceQuota": "rules",  # last, since pods may predate a rule that would now refuse them
    "LimitRange": "rules",
} | dict.fromkeys(_ADOPTERS - {"Deployment"}, "owners")


class Loader:
    """`catch_up` returns once the scheduler and the controllers have seen every pod so far."""

    def __init__(self, admin, catch_up):
        self._admin, self._catch_up = admin, catch_up
        self._uids = {}  # the builder's UID: the server's

    def load(self, objects):
        objects = copy.deepcopy(objects)
        self._adopters = {_uid(o) for o in objects if o["kind"] in _ADOPTERS}
        self._coming = {_uid(o) for o in objects} - {None}
        stages = defaultdict(list)
        for obj in objects:
            stages[self._stage(obj)].append(obj)
        self._create_all(stages["scopes"])
        self._create_all(stages["others"])
        for name in ("bound pods", "waiting pods"):
            self._create_all(stages[name])
            if stages[name]:
                self._catch_up()
        pods = stages["bound pods"] + stages["waiting pods"]
        sets = [owner for owner in stages["owners"] if owner["kind"] == "StatefulSet"]
        concurrently(lambda owner: self._create_stateful_set(owner, pods), sets)
        self._create_all([owner for owner in stages["owners"] if owner not in sets])
        for name in ("deployments", "rules"):
            self._create_all(stages[name])

    def _stage(self, obj):
        if obj["kind"] == "Pod":
            return "bound pods" if "nodeName" in obj["spec"] else "waiting pods"
        last = self._adopters & _owner_uids(obj)  # such as the Kueue Workload of a Job
        return _STAGES.get(obj["kind"], "rules" if last else "others")

    def _create_all(self, objects):
        while objects:
            here = {_uid(o) for o in objects}
            ready = [o for o in objects if not here & _owner_uids(o)]
            objects = [o for o in objects if here & _owner_uids(o)]
            concurrently(self._create, ready)
            concurrently(self._await_controller, ready)

    def _create(self, obj):
        body = copy.deepcopy(obj)
        meta = body["metadata"]
        meta.pop("uid", None)
        meta["ownerReferences"] = [
            owner | {"uid": self._uids.get(owner["uid"], owner["uid"])}
            for owner in meta.get("ownerReferences", [])
            if owner["uid"] not in self._coming
        ]
        try:
            made = self._admin.call("POST", collection(body), body)
        except ApiError as error:
            if (error.status, obj["kind"]) != (409, "Namespace"):
                raise
            marks = {key: meta.get(key) or {} for key in ("labels", "annotations")}
            made = self._admin.call("PATCH", path_of(obj), {"metadata": marks})
        self._uids[_uid(obj)] = _uid(made)
        self._coming.discard(_uid(obj))
        if obj.get("status") and obj["kind"] not in _STATUS_BY_CONTROLLER | {"Node"}:
            # The scheduler may have told its reason already, and does not tell it twice.
            patch = STRATEGIC_PATCH if self._stage(obj) == "waiting pods" else MERGE_PATCH
            self._admin.call("PATCH", f"{path_of(obj)}/status", {"status": obj["status"]}, patch)

    def _await_controller(self, obj):
        if obj["kind"] in _STATUS_BY_CONTROLLER | {"CustomResourceDefinition"}:
            what = f"the status of {path_of(obj)}"
            wait_until(lambda: _is_observed(self._admin.call("GET", path_of(obj))), 120, what)

    def _create_stateful_set(self, owner, pods):
        """Its pods need the revision that only the controller can name, or it would roll them."""
        strategy = owner["spec"].get("updateStrategy", {"type": "RollingUpdate"})
        planned = owner.get("status", {}).get("updateRevision")
        owner["spec"]["updateStrategy"] = {"type": "OnDelete"}
        self._create_all([owner])
        revision = self._admin.call("GET", path_of(owner))["status"]["updateRevision"]
        for pod in pods:
            if _uid(owner) in _owner_uids(pod) and pod["metadata"]["labels"][REVISION] == planned:
                patch = {"metadata": {"labels": {REVISION: revision}}}
                self._admin.call("PATCH", path_of(pod), patch)
        self._catch_up()
        self._admin.call("PATCH", path_of(owner), {"spec": {"updateStrategy": strategy}})
        self._await_controller(owner)


def _uid(obj):
    return obj["metadata"].get("uid")


def _owner_uids(obj):
    return {owner["uid"] for owner in obj["metadata"].get("ownerReferences", [])}


def _is_observed(obj):
    status = obj.get("status", {})
    conditions = {c["type"] for c in status.get("conditions") or [] if c["status"] == "True"}
    match obj["kind"]:
        case "CustomResourceDefinition":
            return "Established" in conditions
        case "ResourceQuota":
            return status.get("used", {}).keys() == obj["spec"].get("hard", {}).keys()
        case "Job":
            return "startTime" in status or bool(conditions) or "managedBy" in obj["spec"]
        case "PodDisruptionBudget" if status.get("conditions"):
            return True  # one that cannot be computed never gets an observed generation
    return status.get("observedGeneration") == obj["metadata"]["generation"]
