"""Gives a policy the names of a redacted snapshot, so that it selects the same things there."""

from collections.abc import Callable
from functools import partial
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from msgspec.structs import replace

from rebalance.cli.flags import Flag
from rebalance.goals.registry import settings_types
from rebalance.model.errors import InputError
from rebalance.model.values.selector_syntax import format_selector, parse_selector
from rebalance.model.values.selectors import Requirement, Selector
from rebalance.model.values.urls import Url
from rebalance.policy.decoding import decode_section
from rebalance.policy.scheduling import ARGUMENTS, NodeRequirement, PluginConfig, SchedulerConfig
from rebalance.policy.schema import Guards, Policy, Prometheus
from rebalance.policy.values import Contains, KeysOf
from rebalance.policy.writing import to_data
from rebalance.redaction.pseudonyms import Renaming


def rename_policy(policy: Policy, renaming: Renaming) -> Policy:
    """The renamed policy. A plan prints it, so names that planning never reads are blanked out."""
    usual, renamer = Guards(), _Renamer(renaming)
    data = renamer.renamed(to_data(replace(policy, goals={})), Policy)
    data["goals"] = {
        name: renamer.renamed(own, settings_types()[name]) for name, own in policy.goals.items()
    }
    data["guards"] |= {"namespace": usual.namespace, "name": usual.name, "health": []}
    url = Url(policy.prometheus.url and "https://redacted.invalid")
    data["prometheus"] = to_data(Prometheus(url=url))
    return decode_section(data, Policy)


def rename_scheduler(config: SchedulerConfig, renaming: Renaming) -> Any:
    return _Renamer(renaming).renamed(to_data(config), SchedulerConfig)


class _Renamer:
    """Follows the types of the settings, which say what each text is."""

    def __init__(self, renaming: Renaming) -> None:
        self._renaming = renaming
        self._texts: dict[Contains, Callable[[str], str]] = {
            Contains.NO_NAME: str,
            Contains.LABEL_KEY: renaming.label,
            Contains.SELECTOR: self._selector,
            Contains.TAINT: self._taint,
            Contains.RESOURCE: renaming.resource,
            Contains.MODEL_OR_RESOURCE: self._model_or_resource,
            Contains.DOMAIN: renaming.domain,
            Contains.OWNER: self._owner,
            Contains.WORD: renaming.word,
        }

    def renamed(self, value: Any, kind: Any, key: str = "") -> Any:
        """The value, of the type `kind`, with its names replaced. It stands under `key`."""
        origin, parts = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return self._marked(value, parts[0], parts[1:], key)
        if origin in (UnionType, Union):
            return self.renamed(value, str if str in parts else parts[0], key)
        if isinstance(value, list):
            return [self.renamed(each, parts[0], key) for each in value]
        if isinstance(value, dict) and origin is dict:
            if parts[1] is Any:  # nothing says what is in it, and planning does not read it
                return {}
            return {
                self.renamed(k, parts[0]): self.renamed(v, parts[1], k) for k, v in value.items()
            }
        if isinstance(value, dict):
            return self._section(value, kind)
        is_text = kind is str and isinstance(value, str)
        return self._renaming.name(value) if is_text else value

    def _marked(self, value: Any, kind: Any, marks: tuple[Any, ...], key: str) -> Any:
        for mark in marks:
            if isinstance(mark, KeysOf):
                return self.renamed(value, mark.section)
            if mark is Contains.LABEL_VALUE:
                return self._renaming.value(key, value)
            if isinstance(mark, Contains):
                return self._texts[mark](value)
        return self.renamed(value, kind, key)

    def _section(self, value: dict[str, Any], section: type[msgspec.Struct]) -> dict[str, Any]:
        if section is NodeRequirement:
            written = Requirement(value["key"], value["operator"], tuple(value.get("values") or ()))
            requirement = self._requirement(written)
            return value | {"key": requirement.key, "values": list(requirement.values)}
        kinds = {each.encode_name: each.type for each in msgspec.structs.fields(section)}
        if section is PluginConfig:
            kinds["args"] = ARGUMENTS.get(value["name"], kinds["args"])
        return {key: self.renamed(each, kinds[key], key) for key, each in value.items()}

    def _requirement(self, requirement: Requirement) -> Requirement:
        key, values = requirement.key, requirement.values
        if requirement.operator not in ("Gt", "Lt"):
            values = tuple(map(partial(self._renaming.value, key), values))
        elif key in self._renaming.hidden_numbers:
            raise InputError(
                f"the policy compares the label {key}, whose values {Flag.REDACT} hides"
            )
        return Requirement(self._renaming.label(key), requirement.operator, values)

    def _selector(self, text: str) -> str:
        requirements = parse_selector(text).requirements
        return format_selector(Selector(tuple(map(self._requirement, requirements))))

    def _taint(self, text: str) -> str:
        key, sign, value = text.partition("=")
        return self._renaming.label(key) + sign + self._renaming.value(key, value)

    def _model_or_resource(self, text: str) -> str:
        return self._renaming.resource(text) if "/" in text else self._renaming.value("", text)

    def _owner(self, text: str) -> str:
        kind, dot, group = text.partition(".")
        return self._renaming.word(kind) + dot + self._renaming.domain(group)
