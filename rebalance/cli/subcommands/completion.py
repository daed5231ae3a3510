"""`rebalance completion`."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from rebalance.cli import options
from rebalance.cli.showing import print_text

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@options.command(
    "source <(rebalance completion bash)",
    "rebalance completion fish > ~/.config/fish/completions/rebalance.fish",
)
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a shell's completion script."""
    script = _SHELLS[shell](ctx.find_root().command, {}, "rebalance", "_REBALANCE_COMPLETE")
    print_text(script.source())
