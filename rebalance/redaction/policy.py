"""Gives a policy the names of a redacted snapshot, so that it selects the same things there."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from rebalance.model.errors import InputError
from rebalance.model.selector_syntax import format_selector, parse_selector
from rebalance.model.selectors import Requirement, Selector
from rebalance.policy.decoding import decode_section
from rebalance.policy.schema import Guards, Policy, Prometheus
from rebalance.policy.writing import to_data
from rebalance.redaction.pseudonyms import Renaming


def rename_policy(policy: Policy, renaming: Renaming) -> Policy:
    """A plan prints its policy, so the names that planning never reads are blanked out."""
    usual = Guards()
    blanked = replace(
        policy,
        guards=replace(policy.guards, namespace=usual.namespace, name=usual.name, health=()),
        prometheus=Prometheus(url=policy.prometheus.url and "https://redacted.invalid"),
    )
    return decode_section(_Renamer(renaming).renamed(to_data(blanked)), Policy)


class _Renamer:
    """Goes by a key's name, wherever it stands, since the goals' own settings are untyped here."""

    def __init__(self, renaming: Renaming) -> None:
        self._renaming = renaming
        self._texts: dict[str, Callable[[str], str]] = {}
        for rename, keys in (
            (renaming.name, "namespaces excludeNamespaces priorityBelow schedulerName"),
            (renaming.label, "modelLabels topologyKey matchLabelKeys"),
            (renaming.resource, "resources ignoredResources"),
            (renaming.domain, "ignoredResourceGroups"),
            (self._selector, "labels namespaceLabels nodeLabels"),
            (self._taint, "included excluded"),
            (self._owner, "owners"),
            (lambda text: text and "redacted", "query"),
        ):
            self._texts |= dict.fromkeys(keys.split(), rename)

    def renamed(self, value: Any, field: str = "") -> Any:
        if isinstance(value, str):
            return self._texts.get(field, str)(value)
        if isinstance(value, list):
            return [self.renamed(each, field) for each in value]
        return self._mapping(value, field) if isinstance(value, dict) else value

    def _mapping(self, value: dict[str, Any], field: str) -> dict[str, Any]:
        renaming = self._renaming
        if field == "nodeSelector":
            return {renaming.label(key): renaming.value(key, text) for key, text in value.items()}
        if field in ("requests", "low", "high"):
            return {renaming.resource(name): amount for name, amount in value.items()}
        if field == "hourlyPrices":
            return {
                renaming.resource(name) if "/" in name else renaming.value("", name): price
                for name, price in value.items()
            }
        if field in ("resources", "managedResources"):
            return value | {"name": renaming.resource(value["name"])}
        if field in ("matchExpressions", "matchFields"):
            written = Requirement(value["key"], value["operator"], tuple(value.get("values") or ()))
            requirement = self._requirement(written)
            return value | {"key": requirement.key, "values": list(requirement.values)}
        return {key: self.renamed(each, key) for key, each in value.items()}

    def _requirement(self, requirement: Requirement) -> Requirement:
        key, values = requirement.key, requirement.values
        if requirement.operator not in ("Gt", "Lt"):
            values = tuple(map(partial(self._renaming.value, key), values))
        elif key in self._renaming.hidden_numbers:
            raise InputError(f"the policy compares the label {key}, whose values --redact hides")
        return Requirement(self._renaming.label(key), requirement.operator, values)

    def _selector(self, text: str) -> str:
        requirements = parse_selector(text).requirements
        return format_selector(Selector(tuple(map(self._requirement, requirements))))

    def _taint(self, text: str) -> str:
        key, sign, value = text.partition("=")
        return self._renaming.label(key) + sign + self._renaming.value(key, value)

    def _owner(self, text: str) -> str:
        kind, dot, group = text.partition(".")
        return kind + dot + self._renaming.domain(group)
