"""The policy's versions. They have the same keys, and differ only in these defaults."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from rebalance.policy.decoding import decode_section
from rebalance.policy.schema import Policy, Protect
from rebalance.policy.writing import to_data

V1, V2 = "rebalance/v1", "rebalance/v2"
RECOMMENDED = "recommended"  # what --policy calls an empty v2 policy

_V2_DEFAULTS: dict[str, dict[str, Any]] = {
    "protect": {
        "onlyReplica": True,
        "localStorage": "data",
        "persistentVolumeClaims": "exclusive",
        "onDemand": True,
    },
    "guards": {"readyTimeout": "auto"},
    "goals.pending": {"minPriority": 0, "minWait": "2m"},
    "goals.spread": {"preferences": True},
    "goals.gpuFragmentation": {"keepFree": 1},
    "goals.restarts": {"sameNode": False},
}


def decode_policy(raw: Any, place: str = "") -> Policy:
    """With the defaults of its version. Raises PolicyError."""
    if isinstance(raw, Mapping) and raw.get("apiVersion") == V2:
        sections = (name for name in _V2_DEFAULTS if "." not in name)
        raw = {**raw, **{name: with_defaults(V2, name, raw.get(name)) for name in sections}}
    return decode_section(raw, Policy, place)


def with_defaults(version: str, section: str, raw: Any) -> Any:
    """One section's keys, over its version's defaults. What is no mapping is left to be refused."""
    if version != V2 or not isinstance(raw, Mapping | None):
        return raw
    return {**_V2_DEFAULTS.get(section, {}), **(raw or {})}


def with_recommended_protections(policy: Policy) -> Policy:
    """As it would be under v2: a key that is not at its v1 default stays."""
    changed = to_data(policy.protect, sparse=True)
    return replace(policy, protect=decode_section(with_defaults(V2, "protect", changed), Protect))
