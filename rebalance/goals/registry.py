"""Finds the goals in this package, so that a new goal is one file, and reads their settings."""

import importlib
import pkgutil
from functools import cache
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from rebalance import goals
from rebalance.goals.goal import Goal, GoalSettings, Needs
from rebalance.policy.decoding import PolicyError, decode_section, suggestion
from rebalance.policy.schema import Policy, Protect, Select
from rebalance.scheduler.framework import Scheduler


@cache
def goal_types() -> dict[str, type[Goal[Any]]]:
    """Every goal's class by its name, the highest rank first."""
    found = {
        member
        for module in pkgutil.walk_packages(goals.__path__, f"{goals.__name__}.")
        for member in vars(importlib.import_module(module.name)).values()
        if isinstance(member, type) and issubclass(member, Goal) and "name" in vars(member)
    }
    return {goal.name: goal for goal in sorted(found, key=lambda goal: goal.rank)}


def settings_types() -> dict[str, type[GoalSettings]]:
    """The settings of each goal that a policy may name."""
    return {name: goal.settings_type for name, goal in goal_types().items() if goal.in_policy}


def settings_of(policy: Policy, name: str) -> GoalSettings:
    return decode_section(policy.goals.get(name), goal_types()[name].settings_type, f"goals.{name}")


def build_goal(scheduler: Scheduler, policy: Policy, name: str) -> Goal[Any]:
    return goal_types()[name](scheduler, policy, settings_of(policy, name))


def goal_policies(policy: Policy, name: str) -> list[Policy]:
    """The policies whose protections and selection a victim of this goal must all pass."""
    own, place = settings_of(policy, name), f"goals.{name}"
    if own.protect:
        merged = to_builtins(policy.protect) | own.protect
        policy = replace(policy, protect=decode_section(merged, Protect, f"{place}.protect"))
    if not own.select:
        return [policy]
    return [policy, replace(policy, select=decode_section(own.select, Select, f"{place}.select"))]


def needs(policy: Policy) -> Needs:
    each = [settings_of(policy, name).needs() for name in policy.goals]
    measured = next((one for one in each if one.usage), Needs())
    return measured._replace(finished_pods=any(one.finished_pods for one in each))


def check_goals(policy: Policy) -> None:
    """Raises InputError for a goal or a setting that does not exist."""
    for name in policy.goals:
        if name not in settings_types():
            hint = suggestion(name, settings_types())
            raise PolicyError(("goals", name), f"unknown goal; {hint}")
        goal_policies(policy, name)
        settings_of(policy, name).check(policy)
