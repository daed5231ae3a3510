"""A policy as plain values, in the form in which people write it."""

from typing import Any

import msgspec

from rebalance.model.durations import format_duration
from rebalance.model.quantities import format_millis
from rebalance.policy.schema import Policy
from rebalance.policy.values import Duration, Quantity


def encode_value(value: object) -> str:
    """An `enc_hook` for any document that holds a policy."""
    if isinstance(value, Duration):
        return format_duration(value)
    if isinstance(value, Quantity):
        return format_millis(value)
    raise NotImplementedError(type(value))


def policy_to_data(policy: Policy) -> dict[str, Any]:
    data: dict[str, Any] = msgspec.to_builtins(policy, enc_hook=encode_value)
    return data
