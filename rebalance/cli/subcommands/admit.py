"""`rebalance admit`."""

import logging
import math
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rebalance.cli import options
from rebalance.cli.console import console
from rebalance.cli.exits import Exit
from rebalance.cli.showing import print_data, print_text, width_of
from rebalance.commands.places import PolicySource, Source
from rebalance.model.errors import RebalanceError

if TYPE_CHECKING:
    from rebalance.results.admissions import Admissions, Totals

log = logging.getLogger(__name__)

_PUBLISH_SECONDS = 15


@options.command(
    "rebalance admit                      # what it would decide",
    "rebalance admit --execute            # decide once, making room where needed",
    "rebalance admit --execute --watch    # as a controller",
)
@click.option(
    "--execute",
    is_flag=True,
    help="Set the checks and evict pods, without asking. Without this flag it is a dry run.",
)
@click.option("--watch", is_flag=True, help="Keep deciding until a signal ends the command.")
@options.time_limit
@options.cluster
@options.policy
@options.journal
@options.brief_format
@options.metrics_file
@options.pushgateway
@options.logs
def admit(
    execute: bool,
    watch: bool,
    time_limit: float,
    source: Source,
    policy_flags: PolicySource,
    journal: Path | None,
    output: str,
    metrics_file: Path | None,
    pushgateway: str | None,
) -> None:
    """Let Kueue admit a job only once its pods fit.

    It is the controller of the AdmissionChecks that name rebalance/fit, and makes room where the
    policy allows. It is a dry run without --execute.
    """
    from rebalance.commands.admit.controller import admit
    from rebalance.commands.planning import Searching

    searching = Searching(time_limit, console())
    publish = _Publisher(metrics_file, pushgateway).publish
    result, context = admit(
        source, policy_flags, searching, journal, publish, dry_run=not execute, watch=watch
    )
    if output == "table":
        from rebalance.report import terminal
        from rebalance.report.admissions import admissions_page

        print_text(terminal.render(admissions_page(result, context), width_of(sys.stdout)))
    else:
        print_data(result, output)
    if result.halt and not watch:
        raise SystemExit(Exit.of(result.halt))


@dataclass
class _Publisher:
    file: Path | None
    gateway: str | None
    _at: float = -math.inf
    _written: int = 0

    def publish(self, result: "Admissions", totals: "Totals", cluster_id: str) -> None:
        """Runs after each new decision, and now and then. A failure must not stop admissions."""
        written, now = totals.decisions.total(), time.monotonic()
        due = written != self._written or now - self._at > _PUBLISH_SECONDS
        if due and (self.file or self.gateway):
            from rebalance.report.admissions import admit_metrics
            from rebalance.report.publishing import publish

            self._at, self._written = now, written
            group = {"command": "admit", "cluster_id": cluster_id}
            try:
                publish(admit_metrics(result, totals), group, self.file, self.gateway)
            except RebalanceError as error:
                log.error("%s", error)
