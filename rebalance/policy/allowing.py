"""What --allow does to a policy."""

from collections.abc import Collection

from msgspec.structs import fields, replace

from rebalance.model.errors import InputError
from rebalance.policy.decoding import suggestion
from rebalance.policy.schema import Policy


def allowing(policy: Policy, keys: Collection[str]) -> Policy:
    """Lifts each protection, also where a goal sets it for itself."""
    names = {each.encode_name: each.name for each in fields(policy.protect)}
    for key in keys:
        if key not in names:
            raise InputError(f"--allow: {key!r} is no key of `protect`; {suggestion(key, names)}")
    goals = {
        name: own | {"protect": own["protect"] | dict.fromkeys(keys, False)}
        if own.get("protect")
        else own
        for name, own in policy.goals.items()
    }
    protect = replace(policy.protect, **{names[key]: False for key in keys})
    return replace(policy, protect=protect, goals=goals)
