"""The patches by which a kubelet reports a pod's life. tests/e2e compares them with a real one's.

Each is a strategic merge patch, so a condition that it does not name stays as it is.
"""

from datetime import UTC, datetime

from tests.harness.objects import address_of


def creating(pod):
    waiting = _containers(pod, {"waiting": {"reason": "ContainerCreating"}})
    conditions = _conditions(True, "Initialized") + _readiness(False)
    return {"phase": "Pending", "conditions": conditions, **_start(pod), **waiting}


def running(pod, ready=True):
    """The containers keep their count of restarts."""
    containers = _containers(pod, {"running": {}}, ready=ready)
    for new, old in zip(containers["containerStatuses"], _statuses(pod), strict=False):
        new |= {key: old[key] for key in ("restartCount", "lastState") if key in old}
    conditions = _conditions(True, "Initialized") + _readiness(ready)
    return {
        "phase": "Running",
        "conditions": conditions,
        **_start(pod),
        **containers,
        **address_of(pod),
    }


def exited(pod, code):
    """The pod turns unready, and only later is restarted or has its final phase."""
    conditions = _readiness(False, "ContainersNotReady" if code else "PodCompleted")
    return running(pod) | {"conditions": conditions, **_containers(pod, _terminated(code))}


def restarted(pod, ready):
    """Unless it is `ready`, it has crashed again, and waits for its next try."""
    state = {"running": {}} if ready else {"waiting": {"reason": "CrashLoopBackOff"}}
    again = _containers(pod, state, ready=ready, restartCount=1, lastState=_terminated(1))
    return running(pod, ready) | again


def ended(pod, code):
    """Even a pod that is evicted has Succeeded if it exits with 0."""
    conditions = _readiness(False, "PodFailed" if code else "PodCompleted")
    return exited(pod, code) | {
        "phase": "Failed" if code else "Succeeded",
        "conditions": conditions,
    }


def rejected(pod):
    cause = {"reason": "UnexpectedAdmissionError", "message": "Pod was rejected: Allocate failed"}
    return {"phase": "Failed", **cause, **_start(pod)}


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _start(pod):
    return {} if "startTime" in pod.get("status", {}) else {"startTime": _now()}


def _statuses(pod):
    return pod.get("status", {}).get("containerStatuses", ())


def _terminated(code):
    reason = "Error" if code else "Completed"
    return {"terminated": {"exitCode": code, "reason": reason, "finishedAt": _now()}}


def _containers(pod, state, **fields):
    usual = {"imageID": "", "ready": False, "restartCount": 0, "state": state}
    named = ({"name": each["name"], "image": each["image"]} for each in pod["spec"]["containers"])
    return {"containerStatuses": [each | usual | fields for each in named]}


def _readiness(ready, reason="ContainersNotReady"):
    return _conditions(ready, "Ready", "ContainersReady", reason=None if ready else reason)


def _conditions(holds, *kinds, reason=None):
    fields = {"status": str(holds), "reason": reason, "lastTransitionTime": _now()}
    return [{"type": kind, **fields} for kind in kinds]
