"""Reads a policy of any version as one of today's, whose defaults are those of the schema."""

from collections.abc import Mapping
from typing import Any

from rebalance.policy.decoding import decode_section
from rebalance.policy.schema import API_VERSION, Policy, default_goals

V1 = "rebalance/v1"

# These defaults of v1 keep more pods than today's do, so a v1 policy still gets them.
_V1_PROTECT = {"localStorage": True, "persistentVolumeClaims": True}
_V1_GOALS: dict[str, dict[str, Any]] = {"spread": {"preferences": False}}
# A v1 policy that named this goal asked for as many slots as could be had.
_V1_NAMED_GOALS = _V1_GOALS | {"gpuFragmentation": {"keepFree": None}}


def decode_policy(raw: Any, place: str = "") -> Policy:
    return decode_section(migrated(raw), Policy, place)


def migrated(raw: Any) -> Any:
    """The policy with its version's defaults written in. The decoder refuses what is malformed."""
    policy = {} if raw is None else raw
    if not isinstance(policy, Mapping):
        return raw
    policy = _with_only_replica_set(policy)
    if isinstance(goals := policy.get("goals"), Mapping):
        policy["goals"] = {name: _with_only_replica_set(each) for name, each in goals.items()}
    if policy.get("apiVersion", V1) != V1:
        return policy

    # An empty budget or selection stays an error, since its default might evict more than meant.
    for section in policy.keys() & {"gpus", "guards"}:
        policy[section] = _over({}, policy[section])
    kept = _V1_NAMED_GOALS if "goals" in policy else _V1_GOALS
    if isinstance(goals := policy.get("goals", default_goals()), Mapping):
        policy["goals"] = {name: _over(kept.get(name, {}), each) for name, each in goals.items()}
    protect = _over(_V1_PROTECT, policy.get("protect"))
    return policy | {"apiVersion": API_VERSION, "protect": protect}


def _over(defaults: Mapping[str, Any], written: Any) -> Any:
    """The keys that were given a value, laid over the defaults."""
    if not isinstance(written, Mapping | None):
        return written
    return {**defaults, **{key: each for key, each in (written or {}).items() if each is not None}}


def _with_only_replica_set(section: Any) -> Any:
    """The section with true for `onlyReplica: null`, which both versions once allowed."""
    if not isinstance(section, Mapping):
        return section
    protect = section.get("protect")
    if isinstance(protect, Mapping) and protect.get("onlyReplica", True) is None:
        return {**section, "protect": {**protect, "onlyReplica": True}}
    return dict(section)
