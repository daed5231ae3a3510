"""Upstream reads only its plugins' arguments strictly, and passes over other unknown keys."""

from typing import Any

from msgspec import inspect

from rebalance.files.yaml_text import Place
from rebalance.policy.decoding import format_place, suggestion
from rebalance.policy.upstream.schema import DeschedulerPolicy


def without_ignored_keys(raw: dict[str, Any], notices: list[str]) -> Any:
    return _known(raw, inspect.type_info(DeschedulerPolicy), (), notices)


def _known(value: Any, kind: inspect.Type, place: Place, notices: list[str]) -> Any:
    if isinstance(value, list) and isinstance(kind, inspect.VarTupleType):
        return [_known(each, kind.item_type, (*place, i), notices) for i, each in enumerate(value)]
    if not (isinstance(value, dict) and isinstance(kind, inspect.StructType)):
        return value
    fields = {each.encode_name: each.type for each in kind.fields}
    for key in sorted(value.keys() - fields.keys()):
        where, hint = format_place((*place, key)), suggestion(key, fields)
        notices.append(f"{where}: it is ignored, here as upstream; {hint}")
    return {
        key: _known(each, fields[key], (*place, key), notices)
        for key, each in value.items()
        if key in fields
    }
