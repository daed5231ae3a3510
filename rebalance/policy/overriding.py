"""Applies a command's overrides to its policy."""

from collections.abc import Collection

from msgspec.structs import fields, replace

from rebalance.cli.flags import Flag
from rebalance.model.errors import InputError
from rebalance.model.overrides import Overrides
from rebalance.model.values.selector_syntax import parse_narrowing_selector
from rebalance.policy.decoding import suggestion
from rebalance.policy.schema import Policy, Select
from rebalance.policy.values import Duration


def overridden(policy: Policy, overrides: Overrides) -> Policy:
    """A given budget replaces the policy's. Namespaces and labels can only narrow its selection."""
    budgets = {
        "total": overrides.max_evictions,
        "per_node": overrides.max_per_node,
        "per_namespace": overrides.max_per_namespace,
    }
    guards = {"ready_timeout": overrides.ready_timeout, "deadline": overrides.deadline}
    select = _selection(overrides)
    return replace(
        _allowing(policy, overrides.allowed_keys),
        surge=overrides.surge or policy.surge,
        budgets=replace(policy.budgets, **{k: n for k, n in budgets.items() if n is not None}),
        guards=replace(policy.guards, **{k: Duration(n) for k, n in guards.items() if n}),
        also_select=policy.also_select if select == Select() else (*policy.also_select, select),
    )


def _selection(overrides: Overrides) -> Select:
    """The added selection. An empty value, as from an unset shell variable, is an error."""
    namespaces, selector = overrides.namespace_names, overrides.selector
    if not all(namespaces):
        raise InputError(f"{Flag.NAMESPACE}: a namespace's name is empty")
    try:
        if selector is not None:
            parse_narrowing_selector(selector)
    except ValueError as error:
        raise InputError(f"{Flag.SELECTOR}: {error}") from error
    return Select(namespaces=tuple(namespaces), labels=selector or "")


def _allowing(policy: Policy, keys: Collection[str]) -> Policy:
    """Lifts each protection, also where a goal sets it for itself."""
    names = {each.encode_name: each.name for each in fields(policy.protect)}
    for key in keys:
        if key not in names:
            hint = suggestion(key, names)
            raise InputError(f"{Flag.ALLOW}: {key!r} is no key of `protect`; {hint}")
    goals = {
        name: own | {"protect": own["protect"] | dict.fromkeys(keys, False)}
        if own.get("protect")
        else own
        for name, own in policy.goals.items()
    }
    protect = replace(policy.protect, **{names[key]: False for key in keys})
    return replace(policy, protect=protect, goals=goals)
