"""What `run --execute` and `apply` share: their flags, and a run from first read to exit status."""

import logging
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rebalance.cli.exits import Exit
from rebalance.cli.inputs import read_cluster
from rebalance.cli.live_moves import live_moves
from rebalance.cli.options import Output, gathered, journal_option
from rebalance.cli.parameters import DURATION
from rebalance.cli.showing import show_run
from rebalance.model.blockers import Code
from rebalance.model.errors import RebalanceError
from rebalance.model.values.durations import format_duration

if TYPE_CHECKING:
    from rebalance.cluster.client.api import Api
    from rebalance.cluster.reads.informer import Informer
    from rebalance.plan.plan import Plan
    from rebalance.policy.schema import Policy
    from rebalance.results.run import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunFlags:
    deadline: float | None = None
    journal: Path | None = None
    save_to: Path | None = None

    def words(self) -> list[str]:
        """As they would be typed."""
        given = {
            "--deadline": self.deadline and format_duration(self.deadline),
            "--journal": self.journal,
            "--save-to": self.save_to,
        }
        return [str(word) for pair in given.items() if pair[1] is not None for word in pair]

    def applied_to(self, policy: "Policy") -> "Policy":
        from msgspec.structs import replace

        from rebalance.policy.values import Duration

        if self.deadline is None:
            return policy
        return replace(policy, guards=replace(policy.guards, deadline=Duration(self.deadline)))


run_options = gathered(
    "run_flags",
    RunFlags,
    click.option("--deadline", type=DURATION, help="Begin no fix that may not be done by then."),
    journal_option,
    click.option(
        "--save-to",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Save the snapshots, plan and journal in a new folder here.",
    ),
)


def informer_of(api: "Api", policy: "Policy", flags: RunFlags) -> "Informer":
    from rebalance.cluster.reads.informer import Informer

    return Informer(read_cluster(api, policy, keep=bool(flags.save_to)))


def execute_and_show(
    api: "Api",
    informer: "Informer",
    plan: "Plan",
    flags: RunFlags,
    output: Output,
    *,
    interrupted: threading.Event,
    started: float,
    replan_within: float | None = None,
) -> "Run":
    """Exits, once it has reported, if the run halted or failed."""
    from rebalance.execution.folder import RunFolder
    from rebalance.execution.journal import Journal
    from rebalance.execution.runner import execute, new_run_id

    run_id, before = new_run_id(), informer.snapshot()
    folder = RunFolder(flags.save_to, run_id) if flags.save_to else None
    if folder:
        folder.save_before(informer.reading.capture(), plan)
    journal = Journal(tuple(path for path in (flags.journal, folder and folder.journal) if path))
    with live_moves() as display:
        run = execute(
            api,
            informer,
            plan,
            journal=journal,
            interrupted=interrupted,
            replan_within=replan_within,
            run_id=run_id,
            started=started,
            display=display,
        )
    failed = bool(run.halt and run.halt.code == Code.FAILED)
    try:
        if folder:
            folder.save_after(informer.reading.capture(), run)
            log.info("the run is saved in %s", folder.path)
    except RebalanceError as error:
        log.error("%s", error)
        failed |= not run.halt  # the exit status must above all say that it halted
    show_run(output, before, plan, run, informer.snapshot())
    if failed or run.halt:
        raise SystemExit(Exit.FAILED if failed else Exit.HALTED)
    return run
