"""Loads a command's policy, and applies the flags to it."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from rebalance.cli.options import PolicyFlags
from rebalance.model.errors import InputError

if TYPE_CHECKING:
    from rebalance.plan.plan import Plan
    from rebalance.policy.schema import Policy

log = logging.getLogger(__name__)


def load_policy(flags: PolicyFlags, default: "Policy | None" = None) -> "Policy":
    from rebalance.goals.registry import check_goals
    from rebalance.policy import reading

    if default and not flags.policy:
        return _overridden(default, flags)
    loaded = reading.load_policy(flags.policy)
    with loaded.locating():
        check_goals(loaded.policy)
    for notice in loaded.notices:
        log.warning("%s", notice)
    return _overridden(loaded.policy, flags)


def load_plan(path: Path) -> "Plan":
    """With the goals of its policy checked, as those of a policy file are."""
    from rebalance.goals.registry import check_goals
    from rebalance.plan.file import read_plan
    from rebalance.policy.reading import LoadedPolicy

    plan = read_plan(path)
    with LoadedPolicy(plan.policy, str(path)).locating():
        check_goals(plan.policy)
    return plan


def _overridden(policy: "Policy", flags: PolicyFlags) -> "Policy":
    """A budget given as a flag replaces the policy's. -n and -l can only narrow its selection."""
    from msgspec.structs import replace

    from rebalance.model.values.selector_syntax import parse_selector
    from rebalance.policy.allowing import allowing
    from rebalance.policy.schema import Select
    from rebalance.policy.values import Duration
    from rebalance.protection.selection import narrowed

    # An unset shell variable must not widen a run to the whole cluster.
    namespaces = flags.namespace_names
    if not all(namespaces):
        raise InputError("-n: a namespace's name is empty")
    try:
        if flags.selector is not None and not parse_selector(flags.selector).requirements:
            raise ValueError("the selector is empty")
    except ValueError as error:
        raise InputError(f"-l: {error}") from error
    budgets = {
        "total": flags.max_evictions,
        "per_node": flags.max_per_node,
        "per_namespace": flags.max_per_namespace,
    }
    given = {name: most for name, most in budgets.items() if most is not None}
    policy = replace(policy, budgets=replace(policy.budgets, **given))
    if flags.ready_timeout is not None:
        guards = replace(policy.guards, ready_timeout=Duration(flags.ready_timeout))
        policy = replace(policy, guards=guards)
    policy = replace(policy, surge=flags.surge or policy.surge)
    policy = allowing(policy, [key.strip() for given in flags.allow for key in given.split(",")])
    return narrowed(policy, Select(namespaces=tuple(namespaces), labels=flags.selector or ""))
