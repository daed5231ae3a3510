"""JSON Schemas, generated from the types that read and write the documents."""

from typing import Any

import msgspec

from rebalance.goals.registry import settings_types
from rebalance.policy.schema import Policy, Protect, Select
from rebalance.policy.values import Duration, Quantity
from rebalance.proof.diff import Diff
from rebalance.proof.plan import Plan
from rebalance.proof.result import RunResult
from rebalance.proof.status import Status

_DOCUMENTS = {"policy": Policy, "plan": Plan, "status": Status, "diff": Diff, "run": RunResult}
_SCALARS: dict[type, dict[str, Any]] = {
    Duration: {"type": ["string", "number"], "description": "Such as 90s, 5m or 1h30m."},
    Quantity: {"type": ["string", "number"], "description": "Such as 500m, 64 or 256Gi."},
}


def schema_of(document: str) -> dict[str, Any]:
    top = _DOCUMENTS[document]
    goals = settings_types() if top in (Policy, Plan, RunResult) else {}
    (root, *settings), definitions = msgspec.json.schema_components(
        [top, *goals.values()], schema_hook=_SCALARS.__getitem__
    )
    if goals:
        _type_goals(definitions, dict(zip(goals, settings, strict=True)))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def _type_goals(definitions: dict[str, Any], settings: dict[str, Any]) -> None:
    """The policy holds its goals as plain mappings, since each goal declares its own keys."""
    definitions[Policy.__name__]["properties"]["goals"] = {
        "type": "object",
        "properties": {
            name: {"anyOf": [each, {"type": "null"}]} for name, each in settings.items()
        },
        "additionalProperties": False,
    }
    for reference in settings.values():
        keys = definitions[reference["$ref"].rpartition("/")[2]]["properties"]
        for section in (Select, Protect):
            keys[section.__name__.lower()] = {"$ref": f"#/$defs/{section.__name__}"}
