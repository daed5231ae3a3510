"""The policy of the tests whose subject is not the defaults."""

from rebalance.policy.migration import decode_policy
from rebalance.policy.schema import API_VERSION, default_goals

_PROTECT = {"onlyReplica": False, "statefulSets": False}
_GOALS = {"pending": {"minWait": "0s"}, "gpuFragmentation": {"keepFree": None}}


def lenient(**keys):
    """It may evict an only replica, or a StatefulSet's pod with no PDB, so that a test's cluster
    can stay small. It serves a waiting pod at once, wants every slot, and lets nothing settle.

    With an `apiVersion`, the keys are the whole policy but for the settling.
    """
    keys["guards"] = {"settle": "0s"} | keys.get("guards", {})
    if "apiVersion" in keys:
        return keys
    goals = keys.get("goals", default_goals())
    return keys | {
        "apiVersion": API_VERSION,
        "protect": _PROTECT | keys.get("protect", {}),
        "goals": {name: _GOALS.get(name, {}) | (own or {}) for name, own in goals.items()},
    }


def lenient_policy(**keys):
    return decode_policy(lenient(**keys))
