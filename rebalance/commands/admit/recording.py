"""Writing a decision down: on the Workload, as an Event, in the journal, and for the metrics."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Refused
from rebalance.cluster.reads.informer import Informer
from rebalance.cluster.writes.events import Event, record_event
from rebalance.cluster.writes.kueue import Checks
from rebalance.execution.journal import Journal
from rebalance.model.errors import ClusterError
from rebalance.model.kueue import PENDING, READY, RETRY, CheckState, KueueWorkload
from rebalance.results.admissions import Decision, Totals

log = logging.getLogger(__name__)

_INVALID = (400, 422)
_REFUSAL_SECONDS = 60  # before that Workload is written again


class Overtaken(Exception):
    """The Workload is no longer as it was judged, so what was decided after it is in doubt too."""


@dataclass
class Recorder:
    _api: Api
    _informer: Informer
    _checks: Checks
    _journal: Journal
    _run: str
    dry_run: bool

    def __post_init__(self) -> None:
        self._unseen: list[KueueWorkload] = []  # as they were before writes of ours
        self.refused: dict[str, float] = {}  # when each Workload refused a write
        self.latest: dict[str, Decision] = {}
        self.totals = Totals(Counter(), Counter())

    def record(self, workload: KueueWorkload, ours: list[CheckState], decision: Decision) -> None:
        """Writes only if the state or the reason is new, however often it is asked."""
        before = self.latest.get(workload.key)
        if self.dry_run:
            if not before or (before.state, before.reason) != (decision.state, decision.reason):
                self._note(decision)
        elif not all(_says(check, decision) for check in ours):
            self._write(workload, [check.name for check in ours], decision)
        self.latest[workload.key] = decision

    def forget_old_refusals(self) -> None:
        earliest = time.monotonic() - _REFUSAL_SECONDS
        self.refused = {key: at for key, at in self.refused.items() if at > earliest}

    def reactivate(self, workload: KueueWorkload) -> None:
        if self._send(workload, partial(self._checks.reactivate, workload)):
            message = f"{workload.subject} is no longer deactivated by our check"
            self._journal.note("reactivate", message, run=self._run, workload=workload.key)

    @property
    def has_written(self) -> bool:
        """Whether there is a write that the informer has yet to show."""
        return bool(self._unseen)

    def await_own_writes(self) -> None:
        """A copy that lacks one of our Readys would let us promise its room again."""
        end = time.monotonic() + self._api.patience
        while self._unseen:
            self._informer.drain()
            now = self._informer.snapshot().kueue.workloads
            self._unseen = [each for each in self._unseen if now.get(each.key) == each]
            if self._unseen and time.monotonic() > end:
                raise ClusterError(f"the watch has not shown our write to {self._unseen[0].key}")
            self._informer.wait(0.2 if self._unseen else 0)

    def _write(self, workload: KueueWorkload, names: list[str], decision: Decision) -> None:
        message = f"{decision.reason}: {decision.message}"
        # Retry with a delay keeps the quota, and without one Kueue gives it straight back.
        if decision.state == RETRY:
            until = time.time() + (decision.requeue_after_seconds or 0)
            write = partial(self._checks.deactivate, workload, until)
        else:
            write = partial(self._checks.set_state, workload, names, decision.state, message)
        if not self._send(workload, write):
            return
        self._note(decision)
        withdrawn = (decision.previous, decision.state) == (READY, PENDING)
        event = Event(
            "Check",
            "FitWithdrawn" if withdrawn else f"Fit{decision.state}",
            message,
            self._run,
            warning=withdrawn or decision.state not in (READY, PENDING),
        )
        record_event(self._api, self._checks.regarding(workload), event)
        self.totals.decisions[decision.state] += 1
        self.totals.waited_seconds[decision.state] += decision.waited_seconds

    def _send(self, workload: KueueWorkload, write: Callable[[], bool]) -> bool:
        """Returns False if this Workload has lately refused a write, which must delay no other."""
        if workload.key in self.refused:
            return False
        try:
            written = write()
        except Refused as refusal:
            if not (refusal.is_denial or refusal.status in _INVALID):
                raise
            log.warning("%s keeps its state: %s", workload.key, refusal)
            self.refused[workload.key] = time.monotonic()
            raise Overtaken from refusal
        if not written:
            raise Overtaken
        self._unseen.append(workload)
        return True

    def _note(self, decision: Decision) -> None:
        verb = "would be" if self.dry_run else "is"
        self._journal.note(
            "admit",
            f"{decision.subject} {verb} {decision.state} ({decision.reason}): {decision.message}",
            run=self._run,
            workload=decision.workload,
            state=decision.state,
            previous=decision.previous,
            reason=decision.reason,
            waitedSeconds=decision.waited_seconds,
            dryRun=self.dry_run,
        )


def _says(check: CheckState, decision: Decision) -> bool:
    """Whether the check has this state and reason. The message's figures change with every pod.

    Kueue's check has no field for a reason, so ours is the start of the message.
    """
    same_reason = decision.state == READY or check.message.startswith(f"{decision.reason}: ")
    return check.state == decision.state and same_reason
