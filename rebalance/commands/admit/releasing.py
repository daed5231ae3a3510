"""Undoing what `admit` has left on Kueue's objects. One refusal does not stop the rest."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import NamedTuple

from rebalance.cli.flags import Flag
from rebalance.cluster.client.api import Api
from rebalance.cluster.client.replies import Refused
from rebalance.cluster.writes.kueue import Checks, is_installed
from rebalance.model.errors import ClusterError


class Undone(NamedTuple):
    message: str
    failed: bool = False  # a missing right is no failure: most accounts are not meant to have it


def release_kueue(api: Api, *, close_checks: bool) -> Iterator[Undone]:
    """The checks are closed first, so that a job that returns to its queue takes no quota."""
    try:
        if is_installed(api):
            checks = Checks(api)
            if close_checks:
                yield from _close(checks)
            yield from _restore(checks)
    except ClusterError as error:
        yield _not_done("Kueue's Workloads were not all looked at", error)


def _close(checks: Checks) -> Iterator[Undone]:
    try:
        for name in checks.ours():
            checks.close(name)
            yield Undone(
                f"The AdmissionCheck {name} is inactive. A ClusterQueue that names it admits "
                f"nothing until you take it out, or run `rebalance admit {Flag.EXECUTE}`."
            )
    except ClusterError as error:
        yield Undone(f"The AdmissionChecks were not all closed: {error}", failed=True)


def _restore(checks: Checks) -> Iterator[Undone]:
    for workload in checks.marked():
        try:
            if checks.restore(workload) and not workload.active:
                yield Undone(f"Reactivated the Workload {workload.key}.")
            elif not workload.active:
                yield Undone(f"The Workload {workload.key} stays as someone else has left it.")
        except Refused as error:
            yield _not_done(f"The Workload {workload.key} was not restored", error)


def _not_done(what: str, error: ClusterError) -> Undone:
    lacks_right = (
        isinstance(error, Refused) and error.status == HTTPStatus.FORBIDDEN and not error.is_denial
    )
    return Undone(f"{what}: {error}", failed=not lacks_right)
