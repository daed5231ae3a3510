"""`rebalance policy`."""

import click

from rebalance.cli import options
from rebalance.cli.options import examples
from rebalance.cli.showing import print_text
from rebalance.commands.places import PolicySource

_EXAMPLES = examples(
    "rebalance policy show                                      # the defaults",
    "rebalance policy show --policy descheduler.yaml > ours.yaml",
)


@click.group(epilog=_EXAMPLES)
def policy() -> None:
    """Work with policies."""


@policy.command(epilog=_EXAMPLES)
@options.policy
@click.option(
    "-o",
    "--output",
    type=click.Choice(["yaml", "json"]),
    default="yaml",
    show_default=True,
    help="Print the policy in this format.",
)
@options.logs
def show(policy_flags: PolicySource, output: str) -> None:
    """Print the policy in effect, with its defaults and the flags.

    It also checks a policy, and translates the upstream descheduler's.
    """
    from rebalance.commands.policies import policy_in_full
    from rebalance.report.data import policy_as

    print_text(policy_as(output, policy_in_full(policy_flags)))
