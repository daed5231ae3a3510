"""`rebalance policy`."""

import click

from rebalance.cli.options import PolicyFlags, examples, log_options, policy_options
from rebalance.cli.policies import load_policy
from rebalance.cli.showing import print_data, print_text

_EXAMPLES = examples(
    "rebalance policy show                                      # the defaults",
    "rebalance policy show --policy descheduler.yaml > ours.yaml",
)


@click.group(epilog=_EXAMPLES)
def policy() -> None:
    """Work with policies."""


@policy.command(epilog=_EXAMPLES)
@policy_options
@click.option("-o", "--output", type=click.Choice(["yaml", "json"]), default="yaml")
@log_options
def show(policy_flags: PolicyFlags, output: str) -> None:
    """Print the policy in effect, with its defaults and the flags.

    It also checks a policy, and translates the upstream descheduler's.
    """
    from msgspec.structs import replace

    from rebalance.goals.registry import settings_of
    from rebalance.policy.writing import format_policy, to_data

    loaded = load_policy(policy_flags)
    goals = {name: to_data(settings_of(loaded, name)) for name in loaded.goals}
    whole = replace(loaded, goals=goals)
    if output == "json":
        print_data(to_data(whole), output)
    else:
        print_text(format_policy(whole))
