"""Loads a command's policy, or a saved plan with the policy that is in it."""

import logging
from pathlib import Path

from msgspec.structs import replace

from rebalance.cli.flags import Flag
from rebalance.commands.places import PolicySource
from rebalance.goals.registry import check_goals, needs, settings_of
from rebalance.model.errors import InputError
from rebalance.plan.file import read_plan
from rebalance.plan.plan import Plan
from rebalance.plan.validity import require_real
from rebalance.policy import reading
from rebalance.policy.overriding import overridden
from rebalance.policy.schema import Policy
from rebalance.policy.writing import to_data

log = logging.getLogger(__name__)


def load_policy(source: PolicySource, default: Policy | None = None) -> Policy:
    """`default` is used if the source names no file."""
    if default and not source.policy:
        return overridden(default, source)
    loaded = reading.load_policy(source.policy)
    with loaded.locating():
        check_goals(loaded.policy)
    for notice in loaded.notices:
        log.warning("%s", notice)
    return overridden(loaded.policy, source)


def names_an_installation(source: PolicySource) -> bool:
    """Without a policy file, `stop` and `release` act for every installation."""
    return str(source.policy or reading.RECOMMENDED) != reading.RECOMMENDED


def policy_in_full(source: PolicySource) -> Policy:
    """The policy in effect, with the defaults of each goal's settings written out."""
    policy = load_policy(source)
    return replace(
        policy, goals={name: to_data(settings_of(policy, name)) for name in policy.goals}
    )


def load_plan(path: Path) -> Plan:
    """It checks the goals of the plan's policy, as those of a policy file are checked."""
    plan = read_plan(path)
    require_real(path, plan)
    with reading.LoadedPolicy(plan.policy, str(path)).locating():
        check_goals(plan.policy)
    return plan


def require_credentials(path: Path, given: PolicySource, policy: Policy, *, executes: bool) -> None:
    """Refuses a saved plan that would ask Prometheus with credentials that the caller did not give.

    A plan may come from someone else, who must not choose a local file and where it is sent.
    """
    if not ((executes and policy.guards.health) or needs(policy).usage == "prometheus"):
        return
    if policy.prometheus.url.lacks_secrets:
        raise InputError(
            f"{path}: a plan does not keep the login or query of prometheus.url. "
            f"Give the policy that has them with {Flag.POLICY} FILE."
        )
    if policy.prometheus.token_file and not given.policy:
        raise InputError(
            f"{path}: prometheus.tokenFile is not taken from a plan, since a plan could name any "
            f"file and any server. Give your policy with {Flag.POLICY} FILE."
        )
