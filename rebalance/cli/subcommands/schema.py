"""`rebalance schema`."""

import click

from rebalance.cli import options
from rebalance.cli.showing import print_data


@options.command("rebalance schema policy > policy.schema.json")
@click.argument(
    "document", type=click.Choice(["policy", "plan", "status", "capacity", "diff", "run"])
)
def schema(document: str) -> None:
    """Print the JSON Schema of a policy, or of what -o json prints."""
    from rebalance.report.schemas import schema_of

    print_data(schema_of(document), "json")
