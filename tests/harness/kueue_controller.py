"""Small CRDs for the fields that we use, and Kueue's part in an admission, played on request."""

from datetime import UTC, datetime, timedelta

from tests.harness.kueue_objects import GROUP, MODEL, OURS, condition
from tests.harness.objects import GPU, Cluster
from tests.harness.waiting import wait_until

_SCOPES = {"Workload": "Namespaced", "LocalQueue": "Namespaced"}
_SCOPES |= dict.fromkeys(
    ("ClusterQueue", "Cohort", "ResourceFlavor", "AdmissionCheck", "Topology"), "Cluster"
)


def ago(seconds=0):
    return f"{datetime.now(UTC) - timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%SZ}"


def _open(**properties):
    return {
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": True,
        "properties": properties,
    }


def _list_of(required, **properties):
    return {"type": "array", "items": _open(**properties) | {"required": required}}


def definitions(version):
    """What we write is validated as Kueue's own schema would: required fields, states and times."""
    time = {"type": "string", "format": "date-time"}
    status = _open(
        admissionChecks=_list_of(
            ["name", "state", "message", "lastTransitionTime"],
            state={"type": "string", "enum": ["Pending", "Ready", "Retry", "Rejected"]},
            lastTransitionTime=time,
        ),
        conditions=_list_of(
            ["type", "status", "reason", "message", "lastTransitionTime"], lastTransitionTime=time
        ),
    )
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    served["schema"] = {"openAPIV3Schema": _open(status=status)}
    made = Cluster()
    for kind, scope in _SCOPES.items():
        names = {"kind": kind, "plural": f"{kind.lower()}s".replace("gys", "gies")}
        spec = {"group": GROUP, "scope": scope, "names": names, "versions": [served]}
        name = f"{names['plural']}.{GROUP}"
        made.add("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)
    return made.objects


class StandIn:
    def __init__(self, live):
        self._live = live

    def check(self, workload, name=OURS):
        checks = self._live.get(workload)["status"]["admissionChecks"]
        return next(each for each in checks if each["name"] == name)

    def await_state(self, workload, state, reason=""):
        def reached():
            check = self.check(workload)
            return check["state"] == state and check["message"].startswith(reason)

        wait_until(reached, what=f"{workload['metadata']['name']} to be {state} {reason}")

    def events(self, workload):
        """The reasons of its Events, oldest first."""
        events = self._live.items("/apis/events.k8s.io/v1/namespaces/ml/events")
        uid = self._live.get(workload)["metadata"]["uid"]
        own = (each for each in events if each["regarding"].get("uid") == uid)
        return [each["reason"] for each in sorted(own, key=lambda each: each["eventTime"])]

    def admit(self, workload, start=True):
        """Admits a Workload whose checks are Ready, and starts its Job in the assigned flavor."""
        status = self._live.get(workload)["status"]
        assert {each["state"] for each in status["admissionChecks"]} == {"Ready"}
        conditions = [*status["conditions"], condition("Admitted", at=ago())]
        self._live.patch(workload, {"status": {"conditions": conditions}}, "status")
        if start:
            flavor = status["admission"]["podSetAssignments"][0]["flavors"][GPU]
            name = workload["metadata"]["ownerReferences"][0]["name"]
            template = {"spec": {"nodeSelector": {MODEL: flavor}}}
            path = f"/apis/batch/v1/namespaces/ml/jobs/{name}"
            self._live.call("PATCH", path, {"spec": {"suspend": False, "template": template}})

    def take_quota_back(self, workload):
        checks = self._live.get(workload)["status"]["admissionChecks"]
        status = {
            "admission": None,
            "conditions": [
                condition("QuotaReserved", False, ago()),
                condition("Evicted", at=ago()),
            ],
            "admissionChecks": [each | {"state": "Pending", "message": "Reset"} for each in checks],
        }
        self._live.patch(workload, {"status": status}, "status")

    def set_check(self, workload, name, **fields):
        checks = self._live.get(workload)["status"]["admissionChecks"]
        checks = [each | fields if each["name"] == name else each for each in checks]
        self._live.patch(workload, {"status": {"admissionChecks": checks}}, "status")
