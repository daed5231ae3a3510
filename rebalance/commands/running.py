"""The commands that evict: `run` and `drain`, which plan first, and `apply`."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.connection import identify
from rebalance.cluster.reads.informer import Informer
from rebalance.commands.console import Console
from rebalance.commands.inputs import connect, read_cluster
from rebalance.commands.places import PolicySource, RunFiles, Source
from rebalance.commands.planning import Pipeline, Searching
from rebalance.commands.policies import load_plan, load_policy, require_credentials
from rebalance.demand.kueue_preemption import preemption_warnings
from rebalance.execution.draining import lasting_blockers
from rebalance.execution.folder import RunFolder, new_run_id
from rebalance.execution.halts import Halted, ended_by_signal, interruptions
from rebalance.execution.journal import Journal
from rebalance.execution.runner import execute
from rebalance.model.errors import RebalanceError
from rebalance.plan.file import seal, stamped
from rebalance.plan.plan import Plan
from rebalance.plan.request import Request
from rebalance.plan.validity import require_cluster, require_fresh
from rebalance.results.result import Result

log = logging.getLogger(__name__)


class Executed(NamedTuple):
    result: Result  # without a run if a drain was refused before it began
    is_saved: bool = True


@contextmanager
def run(
    source: Source, given: PolicySource, request: Request, searching: Searching, files: RunFiles
) -> Iterator[Executed]:
    """Signals stay caught until the block ends, so that a report printed in it is not cut short."""
    started, policy, api = time.time(), load_policy(given), connect(source)
    reading = read_cluster(api, policy, searching.console, keep=bool(files.save_to))
    with Informer(reading) as informer, interruptions() as interrupted:
        snapshot = informer.snapshot()
        pipeline = Pipeline.start(snapshot, policy, searching, api, dry_run=False)
        try:
            with ended_by_signal():
                plan = pipeline.plan(request)
                if is_refused := _is_refused(pipeline, plan):
                    plan = pipeline.with_options(plan)
        except Halted:  # the run then ends at once, with the report that scripts expect
            plan, is_refused = seal(stamped(Plan(policy=policy), snapshot)), False
        if is_refused:
            yield Executed(Result(snapshot, plan.policy, plan))
        else:
            execution = _Execution(api, informer, files, searching.console, interrupted)
            yield execution.of(plan, started, replan_within=searching.time_limit)


@contextmanager
def apply(
    source: Source,
    given: PolicySource,
    path: Path,
    confirm: Callable[[Result, int, str], None] | None,
    files: RunFiles,
    console: Console,
) -> Iterator[Executed]:
    """`confirm` gets the plan, its size and the cluster's name, and raises to call it off."""
    saved = load_plan(path)
    require_fresh(path, saved, time.time())
    policy = load_policy(given, saved.policy)
    require_credentials(path, given, policy, executes=True)
    api = connect(source)
    require_cluster(path, saved, identify(api))
    with Informer(read_cluster(api, policy, console, keep=bool(files.save_to))) as informer:
        if saved.moves and confirm:
            preview = Result(informer.snapshot(), saved.policy, saved)
            confirm(preview, len(saved.moves), f"context {api.context} at {api.server}")
            require_fresh(path, saved, time.time())
            informer.drain()
        with interruptions() as interrupted:
            execution = _Execution(api, informer, files, console, interrupted)
            yield execution.of(replace(saved, policy=policy), time.time())


def _is_refused(pipeline: Pipeline, plan: Plan) -> bool:
    if not (plan.request.is_all_or_nothing and plan.blockers):
        return False
    return bool(lasting_blockers(pipeline.simulation(plan.request), plan))


class _Execution(NamedTuple):
    api: Api
    informer: Informer
    files: RunFiles
    console: Console
    interrupted: threading.Event

    def of(self, plan: Plan, started: float, replan_within: float | None = None) -> Executed:
        informer, files = self.informer, self.files
        run_id, before, is_saved = new_run_id(), informer.snapshot(), True
        folder = RunFolder(files.save_to, run_id) if files.save_to else None
        if folder:
            folder.save_before(informer.reading.capture(), plan)
        for warning in preemption_warnings(before.kueue, plan.fixes):
            log.warning("%s", warning)
        journal = Journal(tuple(filter(None, (files.journal, folder.journal if folder else None))))
        with self.console.live_moves() as display:
            run = execute(
                self.api,
                informer,
                plan,
                journal=journal,
                interrupted=self.interrupted,
                replan_within=replan_within,
                run_id=run_id,
                started=started,
                display=display,
            )
        try:
            if folder:
                folder.save_after(informer.reading.capture(), run)
                log.info("the run is saved in %s", folder.path)
        except RebalanceError as error:
            log.error("%s", error)
            is_saved = False
        return Executed(Result(before, plan.policy, plan, run, informer.snapshot()), is_saved)
