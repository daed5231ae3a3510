"""A document as JSON or YAML, with nothing in it that a terminal would obey."""

import json

import msgspec
import yaml

from rebalance.policy.schema import Policy
from rebalance.policy.writing import encode_value, format_policy, to_data


def as_json(document: object) -> str:
    # The standard encoder escapes all but ASCII, and msgspec indents many times faster.
    compact = json.dumps(msgspec.to_builtins(document, enc_hook=encode_value))
    return msgspec.json.format(compact, indent=2)


def as_yaml(document: object) -> str:
    # By way of JSON, which leaves no shared values for YAML to write as aliases.
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    return yaml.dump(json.loads(as_json(document)), Dumper=dumper, sort_keys=False)


def policy_as(form: str, policy: Policy) -> str:
    """The policy as JSON or YAML, either of which reads back as an equal policy."""
    return as_json(to_data(policy)) if form == "json" else format_policy(policy)
