"""The controller's loop. Each decision is kept on its Workload, so a restart loses none."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from rebalance.cluster import access
from rebalance.cluster.reads.informer import Informer
from rebalance.cluster.reads.reading import Reading
from rebalance.cluster.writes.kueue import Checks, to_admit
from rebalance.commands.admit import deciding
from rebalance.commands.admit.making_room import RoomMaker, hindered, making_room
from rebalance.commands.admit.recording import Overtaken, Recorder
from rebalance.commands.inputs import connect, read_cluster
from rebalance.commands.places import PolicySource, Source
from rebalance.commands.planning import Searching
from rebalance.commands.policies import load_policy
from rebalance.execution.folder import new_run_id
from rebalance.execution.halts import interruptions
from rebalance.execution.journal import Journal
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.errors import ClusterError, RebalanceError
from rebalance.model.kueue import PENDING, READY
from rebalance.model.snapshot import Snapshot
from rebalance.plan.plan import Plan
from rebalance.results.admissions import Admissions, Totals
from rebalance.snapshot.kueue import ADMISSION_CHECK, WORKLOAD

log = logging.getLogger(__name__)

_TICK_SECONDS = 5  # waits grow and maintenance windows open without any object changing
_PAUSE_SECONDS = 0.1
_REPLAN_SECONDS = 30  # for one Workload

Listener = Callable[[Admissions, Totals], None]


class Controller:
    def __init__(self, maker: RoomMaker, checks: Checks, *, dry_run: bool, watch: bool) -> None:
        self._maker, self._checks, self._dry_run, self._watch = maker, checks, dry_run, watch
        self._api, self._informer, self._policy = maker.api, maker.informer, maker.policy
        journal, run = maker.journal, new_run_id()
        self._recorder = Recorder(self._api, self._informer, checks, journal, run, dry_run=dry_run)
        self._tried: dict[str, tuple[float, Plan | Blocker | None]] = {}  # until when, and how
        self._served = ""  # the Workload for which room was made last, so that no other takes it
        self._halt: Blocker | None = None

    def run(self, listener: Listener) -> Admissions:
        """Decides until nothing is left to decide or, when watching, until interrupted."""
        if not self._dry_run:
            access.require(self._api, to_admit())
        while True:
            began = time.monotonic()
            self._recorder.forget_old_refusals()
            self._settle()
            snapshot = self._informer.snapshot()
            open_now = {each.key for each in deciding.open_workloads(snapshot)}
            if self._watch:
                self._forget_all_but(open_now)
            result = Admissions(
                dry_run=self._dry_run,
                checks=tuple(snapshot.kueue.our_check_names),
                decisions=tuple(self._recorder.latest.values()),
                halt=self._halt,
            )
            listener(result, self._recorder.totals)
            if not self._watch or not self._await_news(bool(open_now), time.monotonic() - began):
                return result

    def _settle(self) -> None:
        """Decides, makes room for one Workload, and decides again, until nothing is left to do."""
        overtaken_since = math.inf
        while not self._maker.interrupted.is_set():
            self._recorder.await_own_writes()
            self._informer.drain()
            try:
                if self._informer.connected and not self._pass():
                    self._recorder.await_own_writes()
                    return
                overtaken_since = math.inf
            except Overtaken:
                overtaken_since = min(overtaken_since, time.monotonic())
                if time.monotonic() - overtaken_since > self._api.patience:
                    raise ClusterError("Workloads keep changing before we can write") from None
            self._maker.interrupted.wait(_PAUSE_SECONDS)

    def _pass(self) -> bool:
        """Returns whether it changed anything, after which all has to be judged again."""
        snapshot = self._informer.snapshot()
        if not self._dry_run:
            for name in snapshot.kueue.our_check_names:
                if not snapshot.kueue.checks[name].active:
                    self._checks.activate(name)
            for workload in deciding.to_reactivate(snapshot):
                self._recorder.reactivate(workload)
        verdicts = list(
            deciding.judge(snapshot, self._policy, self._served, self._recorder.refused)
        )
        if any(map(_withdraws, verdicts)) and not self._dry_run:
            self._confirm_withdrawals(verdicts)
        # Planning takes time, so whatever needs none is written first.
        for judged in verdicts:
            if not judged.wants_room or (_withdraws(judged) and not self._dry_run):
                self._record(snapshot, judged)
        if self._recorder.has_written:
            return True
        return any(self._seek_room(snapshot, each) for each in verdicts if each.wants_room)

    def _confirm_withdrawals(self, verdicts: Sequence[deciding.Judged]) -> None:
        """Each kind's watch lags by itself, so a Ready is taken back only on a fresh list."""
        snapshot = Reading(self._api).snapshot()
        fresh = deciding.judge(snapshot, self._policy, self._served, self._recorder.refused)
        confirmed = {each.workload.key for each in fresh if _withdraws(each)}
        if any(_withdraws(each) and each.workload.key not in confirmed for each in verdicts):
            raise Overtaken

    def _seek_room(self, snapshot: Snapshot, judged: deciding.Judged) -> bool:
        """Returns whether it ran a plan."""
        # A Workload that refuses our writes could not be told that it has room.
        if self._maker.interrupted.is_set() or judged.workload.key in self._recorder.refused:
            return False
        outcome = self._plan(snapshot, judged)
        if not isinstance(outcome, Plan):
            self._record(snapshot, hindered(judged, outcome))
            return False
        self._record(snapshot, making_room(judged, outcome))
        if self._dry_run:
            return False
        self._recorder.await_own_writes()
        self._served = judged.workload.key
        try:
            run = self._maker.make(outcome)
        except RebalanceError as error:
            self._remember(self._served, self._failure(judged, error))
            return True
        self._halt = run.halt
        # After a run that went well it may plan again at once, since an admitted pod may have
        # taken the room. The budgets bound how often.
        if (rejection := run.halt or next(iter(run.skipped), None)) or not run.evictions:
            self._remember(self._served, rejection)
        return True

    def _plan(self, snapshot: Snapshot, judged: deciding.Judged) -> Plan | Blocker | None:
        until, outcome = self._tried.get(judged.workload.key, (-math.inf, None))
        if self._halt and not self._watch:
            return self._halt
        if time.monotonic() < until:
            return outcome
        try:
            outcome = self._maker.plan(snapshot, judged, dry_run=self._dry_run)
        except RebalanceError as error:
            outcome = self._failure(judged, error)
        if self._dry_run or not isinstance(outcome, Plan):
            self._remember(judged.workload.key, outcome)
        return outcome

    def _failure(self, judged: deciding.Judged, error: RebalanceError) -> Blocker:
        """Jobs that need no room must still be admitted, so an error ends no controller."""
        log.error("no room can be made for %s: %s", judged.workload.subject, error)
        self._halt = blocker(Code.FAILED, judged.workload.subject, str(error))
        return self._halt

    def _remember(self, key: str, outcome: Plan | Blocker | None) -> None:
        until = time.monotonic() + _REPLAN_SECONDS if self._watch else math.inf
        self._tried[key] = until, outcome

    def _record(self, snapshot: Snapshot, judged: deciding.Judged) -> None:
        decision = judged.decision
        if judged.overdue and decision.state == PENDING:
            decision = deciding.sent_back(judged, self._policy.admit)
        self._recorder.record(judged.workload, snapshot.kueue.our_checks(judged.workload), decision)

    def _forget_all_but(self, keys: set[str]) -> None:
        for known in (self._tried, self._recorder.latest):
            for key in known.keys() - keys:
                del known[key]

    def _await_news(self, has_open: bool, last_pass: float) -> bool:
        """Rests as long as it worked, then waits for a change. Returns False if interrupted."""
        interrupted = self._maker.interrupted
        end = time.monotonic() + _TICK_SECONDS
        interrupted.wait(min(last_pass, _TICK_SECONDS))
        while not interrupted.is_set():
            kinds = {change.kind for change in self._informer.drain()}
            ours = kinds if has_open else kinds & {WORKLOAD, ADMISSION_CHECK}
            if ours or time.monotonic() > end:
                return True
            self._informer.wait(_PAUSE_SECONDS)
        return False


def _withdraws(judged: deciding.Judged) -> bool:
    return judged.decision.previous == READY and judged.decision.state != READY


def admit(
    source: Source,
    given: PolicySource,
    searching: Searching,
    journal: Path | None,
    listener: Callable[[Admissions, Totals, str], None],
    *,
    dry_run: bool,
    watch: bool,
) -> tuple[Admissions, str]:
    """Returns the decisions, and the context's name. The listener also gets the cluster's ID."""
    policy, api = load_policy(given), connect(source)
    checks, record = Checks(api), Journal((journal,) if journal else ())
    reading = read_cluster(api, policy, searching.console)
    with Informer(reading) as informer, interruptions() as interrupted:
        doing = "a dry run of" if dry_run else "deciding"
        record.write("admit-start", f"{doing} Kueue's checks in context {api.context}")
        maker = RoomMaker(api, informer, policy, searching.time_limit, record, interrupted)
        controller = Controller(maker, checks, dry_run=dry_run, watch=watch)
        cluster_id = reading.origin.cluster_id
        decided = controller.run(lambda result, totals: listener(result, totals, cluster_id))
        return decided, api.context
