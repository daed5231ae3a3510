"""JSON Schemas, generated from the types that read and write the documents."""

import functools
import operator
from types import UnionType
from typing import Any, Literal, get_args, get_origin

import msgspec

from rebalance.goals.registry import settings_types
from rebalance.model.blockers import Blocker, BlockerRecord
from rebalance.model.values.urls import Url
from rebalance.plan.plan import Plan
from rebalance.policy.schema import Policy, Protect, Select
from rebalance.policy.values import Duration, Quantity
from rebalance.policy.writing import encode_value
from rebalance.results.capacity import Capacity
from rebalance.results.diff import Diff
from rebalance.results.result import RunResult
from rebalance.results.status import Status


class _DurationOrAuto:
    """A stand-in for that union, as msgspec describes none that has a type of ours in it."""


_DOCUMENTS = {
    "policy": Policy,
    "plan": Plan,
    "status": Status,
    "capacity": Capacity,
    "diff": Diff,
    "run": RunResult,
}
_SCALARS: dict[type, dict[str, Any]] = {
    Duration: {"type": ["string", "number"], "description": "Such as 90s, 5m or 1h30m."},
    _DurationOrAuto: {"type": ["string", "number"], "description": "Such as 5m, or auto."},
    Url: {"type": "string"},
    Quantity: {"type": ["string", "number"], "description": "Such as 500m, 64 or 256Gi."},
}


def schema_of(document: str) -> dict[str, Any]:
    top = _DOCUMENTS[document]
    goals = settings_types() if top in (Policy, Plan, Capacity, RunResult) else {}
    (root, *settings), definitions = msgspec.json.schema_components(
        map(_describable, [top, *goals.values()]), schema_hook=_SCALARS.__getitem__
    )
    if goals:
        _type_goals(definitions, dict(zip(goals, settings, strict=True)))
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **root, "$defs": definitions}


def _describable(kind: Any) -> Any:
    """The same type with its defaults as JSON values, as msgspec cannot write a Duration's."""
    if kind is Blocker:
        return msgspec.defstruct("Blocker", [], bases=(BlockerRecord,))
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        return _describable_struct(kind)
    if (origin := get_origin(kind)) is None:
        return kind
    if Literal["auto"] in get_args(kind):
        return _DurationOrAuto
    parts = tuple(map(_describable, get_args(kind)))
    return functools.reduce(operator.or_, parts) if origin is UnionType else origin[parts]


@functools.cache
def _describable_struct(struct: type[msgspec.Struct]) -> type[msgspec.Struct]:
    fields: list[Any] = []
    for each in msgspec.structs.fields(struct):
        if each.required:
            field = msgspec.field(name=each.encode_name)
        elif each.default is msgspec.NODEFAULT or isinstance(each.default, msgspec.Struct):
            # Optional, with no default shown: a section's keys show their own.
            field = msgspec.field(name=each.encode_name, default_factory=object)
        else:
            default = msgspec.to_builtins(each.default, enc_hook=encode_value)
            field = msgspec.field(name=each.encode_name, default=default)
        fields.append((each.name, _describable(each.type), field))
    return msgspec.defstruct(
        struct.__name__,
        fields,
        namespace={"__doc__": struct.__doc__},
        kw_only=True,
        forbid_unknown_fields=struct.__struct_config__.forbid_unknown_fields,
    )


def _type_goals(definitions: dict[str, Any], settings: dict[str, Any]) -> None:
    """Gives each goal its schema. The policy has mere mappings, as goals declare their keys."""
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
