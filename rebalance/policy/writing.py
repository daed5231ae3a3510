"""Writes a policy in the form in which it is read."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec
import yaml

from rebalance.model.blockers import Blocker
from rebalance.model.values.durations import format_duration
from rebalance.model.values.quantities import format_millis
from rebalance.model.values.urls import Url
from rebalance.policy.scheduling import SchedulerConfig
from rebalance.policy.schema import Policy
from rebalance.policy.values import Duration, Quantity


def to_data(value: Any, *, sparse: bool = False) -> Any:
    """A policy or any of its values as plain data.

    `sparse` leaves out the keys at their default, as is always done under `scheduler`.
    """
    if isinstance(value, Duration):
        return format_duration(value)
    if isinstance(value, Url):
        return value.redacted
    if isinstance(value, Quantity):
        text = format_millis(value)
        return int(text) if text.isdigit() else text
    if isinstance(value, msgspec.Struct):
        sparse = sparse or isinstance(value, SchedulerConfig)
        return {
            field.encode_name: to_data(getattr(value, field.name), sparse=sparse)
            for field in msgspec.structs.fields(value)
            if not (sparse and getattr(value, field.name) == field.default)
        }
    if isinstance(value, Mapping):
        return {key: to_data(each, sparse=sparse) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [to_data(each, sparse=sparse) for each in value]
    return value


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# PyYAML would leave these bare, though they are numbers to `parse_yaml`.
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?[0-9]*\.[0-9]*(?:[eE][-+]?[0-9]+)?\Z"),
    "+-.0123456789",
)


def format_policy(policy: Policy) -> str:
    """YAML that reads back as an equal policy."""
    data = to_data(policy)
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def encode_value(value: Any) -> Any:
    """msgspec's `enc_hook` for every published document, which may have a policy or blockers."""
    if isinstance(value, Blocker):
        return value.record
    if not isinstance(value, Duration | Quantity | Url):
        raise NotImplementedError(type(value).__name__)
    return to_data(value)
