"""The entry point. It loads only the command asked for, and maps errors to exit statuses."""

import atexit
import gc
import logging
import os
import signal
import sys
from importlib import import_module
from typing import Any, cast

import click

from rebalance.cli.exits import Exit
from rebalance.cli.logs import configure_logging
from rebalance.cli.options import examples
from rebalance.model.errors import InputError, RebalanceError

log = logging.getLogger(__name__)

_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # Python's own 700 suits a small heap

# --help lists them in this order. Each is in the file of its name, but `resume` is beside `stop`.
COMMANDS = (
    *("status", "capacity", "plan", "check", "apply", "run", "drain", "diff", "explain", "admit"),
    *("stop", "resume", "release", "doctor", "snapshot", "policy", "schema", "completion"),
)


def _collect_garbage_rarely() -> None:
    """A snapshot has no cycles, yet each full collection walks it, also the one at exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def _end_on_sigterm() -> None:
    """The kernel drops a signal to a container's first process, unless that has a handler."""
    if os.getpid() == 1:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(Exit.TERMINATED))


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        file = "stop" if cmd_name == "resume" else cmd_name
        module = import_module(f"rebalance.cli.subcommands.{file}")
        return cast(click.Command, getattr(module, cmd_name))

    def invoke(self, ctx: click.Context) -> Any:
        _end_on_sigterm()
        configure_logging()
        _collect_garbage_rarely()
        # It would start a spinning thread for each of the node's cores, whatever the pod's share.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        try:
            return super().invoke(ctx)
        except RebalanceError as error:
            log.error("%s", error)
            ctx.exit(Exit.BAD_INPUT if isinstance(error, InputError) else Exit.FAILED)
        except (KeyboardInterrupt, click.Abort):
            log.error("interrupted")
            ctx.exit(Exit.INTERRUPTED)


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples(
        "rebalance status                  # what is skewed, stranded or waiting",
        "rebalance plan --out plan.json    # a dry run",
        "rebalance apply plan.json         # carry it out",
    )
    + "\n\nExit status: 0 done, 1 failed, 2 bad usage or input, 3 halted for safety,"
    " 4 apply skipped stale fixes, 5 plan --exit-code found a move.",
)
@click.version_option(package_name="kube-rebalance", message="rebalance %(version)s")
def main() -> None:
    """A Kubernetes descheduler that proves each eviction helps.

    Flags follow the command. Data goes to stdout, logs and progress to stderr.
    """
