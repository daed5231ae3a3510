"""`release`: lifts fences, undoes surges, resumes jobs and restores Kueue's objects."""

import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from rebalance.cli.flags import Flag
from rebalance.cluster import access
from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Unreachable
from rebalance.cluster.reads.reading import Reading
from rebalance.cluster.writes import fences
from rebalance.cluster.writes.detaching import detached_pods
from rebalance.cluster.writes.scaling import scale_to_zero
from rebalance.commands.admit.releasing import release_kueue
from rebalance.commands.inputs import connect
from rebalance.commands.places import PolicySource, Source
from rebalance.commands.policies import load_policy, names_an_installation
from rebalance.commands.uninstalling import deleting_state, stopping_runs
from rebalance.execution.clock import SYSTEM_CLOCK
from rebalance.execution.installations import Installations
from rebalance.execution.journal import Journal
from rebalance.execution.strategies.resuming import has_stopped, may_resume_early, resume
from rebalance.execution.strategies.surge_standing import standing_of
from rebalance.execution.strategies.surge_undoing import undo
from rebalance.model.errors import RebalanceError
from rebalance.model.suspensions import Suspendable
from rebalance.model.values.wording import counted, listed
from rebalance.policy.schema import Guards
from rebalance.results.run import DETACHED
from rebalance.snapshot.kinds import NAMESPACE, POD, SUSPENSION_KINDS

_NAMED = 10
_STOP_SECONDS = 40  # for the old pods of all suspended jobs; the usual grace period is 30


def release(
    source: Source,
    given: PolicySource,
    journal: Path | None,
    stop_admit: str | None,
    say: Callable[[str], None],
    *,
    close_checks: bool,
    uninstall: bool,
) -> None:
    """Says a line for each thing done. If a step fails, the others run, but nothing is deleted."""
    guards, api = load_policy(given).guards, connect(source)
    others, failures = Installations(api, guards) if names_an_installation(given) else None, []
    record = Journal((journal,) if journal else ())
    for step in (
        _stopping_admit(api, stop_admit),
        stopping_runs(api, guards) if uninstall else (),
        _resuming(api, record, others),
        _lifting(api, record, others),
        _restoring_kueue(api, close_checks=close_checks),
        _undoing(api, guards, record, others),
    ):
        try:
            for line in step:
                say(line)
        except Unreachable:
            raise
        except RebalanceError as error:
            failures.append(str(error))
    if failures:
        raise RebalanceError("; ".join(failures))
    for line in deleting_state(api, guards) if uninstall else ():
        say(line)


def _stopping_admit(api: Api, key: str | None) -> Iterator[str]:
    if key is not None:
        found = scale_to_zero(api, *key.split("/"))
        yield f"The Deployment {key} {'is stopped' if found else 'was not found'}."


def _resuming(api: Api, journal: Journal, others: Installations | None) -> Iterator[str]:
    """Resumes each job once its old pods are gone, since they may be saving their work."""
    needed = access.to_read(api, kinds=(NAMESPACE, POD, *SUSPENSION_KINDS))
    if lacking := "; ".join(map(str, access.missing(api, needed))):
        yield f"Suspended jobs were not looked for: a permission is missing: {lacking}."
        return
    found = Reading(api, kinds=SUSPENSION_KINDS).snapshot().suspensions
    left = {
        t: r for t, r in found.items() if not (others and others.still_suspends(r, time.time()))
    }
    end, failures = time.monotonic() + _STOP_SECONDS, []
    for target, record in left.items():
        stopped = _stops_by(api, target, end)
        try:
            if not (stopped or may_resume_early(target)):
                raise RebalanceError("its old pods have not ended")
            runs = resume(api, journal, target, record)
            yield f"{target} is {'resumed' if runs else 'left as someone else has set it'}."
        except RebalanceError as error:
            failures.append(f"{target} stays suspended: {error}")
    if failures:
        raise RebalanceError("; ".join(failures))


def _stops_by(api: Api, target: Suspendable, end: float) -> bool:
    while not has_stopped(Reading(api, kinds=(*SUSPENSION_KINDS, POD)).snapshot(), target):
        if time.monotonic() > end:
            return False
        time.sleep(1)
    return True


def _lifting(api: Api, journal: Journal, others: Installations | None) -> Iterator[str]:
    if nodes := lift_fences(api, others):
        lifted = f"Lifted {counted(len(nodes), 'fence')} in context {api.context}"
        journal.note("lift", lifted, logging.DEBUG, nodes=nodes)
        yield f"{lifted}: {listed(nodes, _NAMED)}."
    else:
        whose = " by this installation" if others else ""
        yield f"No node is fenced{whose} in context {api.context}."


def _restoring_kueue(api: Api, *, close_checks: bool) -> Iterator[str]:
    failed = False
    for undone in release_kueue(api, close_checks=close_checks):
        yield undone.message
        failed |= undone.failed
    if failed:
        remedy = "resolve the cause, and try again"
        raise RebalanceError(f"not all of Kueue's objects were restored: {remedy}")


def _undoing(
    api: Api, guards: Guards, journal: Journal, others: Installations | None
) -> Iterator[str]:
    results = undo_surges(api, guards, journal, others)
    yield from (f"The surge of {pod}: {result}." for pod, result in results.items())
    if DETACHED in results.values():
        raise RebalanceError(
            "a pod stays detached, for the reason above: resolve that and try again, "
            f"or let `rebalance run {Flag.EXECUTE}` finish its surge"
        )


def lift_fences(api: Api, others: Installations | None = None) -> list[str]:
    """Returns the nodes whose fence it has lifted. Fences that `others` need stay."""
    standing = fences.standing(api).items()
    nodes = sorted(n for n, each in standing if not (others and others.needs(each, time.time())))
    fences.lift(api, nodes)
    return nodes


def undo_surges(
    api: Api, guards: Guards, journal: Journal, others: Installations | None = None
) -> dict[str, str]:
    """Returns what became of each detached pod. Pods that `others` are moving stay."""
    pods = [p for p in detached_pods(api) if not (others and others.still_moves(p, time.time()))]
    if not pods:
        return {}
    snapshot = Reading(api).snapshot()
    found = (standing_of(snapshot, pod, guards) for pod in pods)
    return {e.victim.key: undo(api, SYSTEM_CLOCK, journal, e, lambda _: False) for e in found}
