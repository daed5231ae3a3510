"""The policy of the tests whose subject is not the defaults."""

from rebalance.policy.migration import decode_policy
from rebalance.policy.schema import API_VERSION, default_goals

_PROTECT = {"onlyReplica": False}
_GOALS = {"pending": {"minWait": "0s"}, "gpuFragmentation": {"keepFree": None}}


def lenient(**keys):
    """It may evict a workload of one pod, so that a test's cluster can stay small. It serves a
    waiting pod at once, and wants every slot. With an `apiVersion`, the keys are the whole policy.
    """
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
