"""Resumes a job that a run has suspended, whichever run that was, and outside any run too."""

import logging

from rebalance.cluster.client.api import Api
from rebalance.cluster.writes import suspending
from rebalance.execution.journal import Journal
from rebalance.model.conventions.job_kinds import KUEUE_WORKLOAD, job_kind
from rebalance.model.pods import Owner, Pod
from rebalance.model.snapshot import Snapshot
from rebalance.model.suspensions import Suspendable, SuspensionRecord


def pods_of(snapshot: Snapshot, target: Suspendable) -> list[Pod]:
    """The job's pods that run, wait or have yet to be deleted."""
    near = (p for p in snapshot.pods if p.namespace == target.namespace)
    return [
        pod
        for pod in near
        if pod.terminating or not pod.finished
        if _belongs_to(snapshot, pod, target.job)
    ]


def _belongs_to(snapshot: Snapshot, pod: Pod, job: Owner) -> bool:
    owner = pod.owner
    if owner and owner.kind == "RayCluster" and not snapshot.workload(pod.namespace, owner):
        # A RayJob deletes its cluster before the pods end. Only the name then links them to it.
        return (job.kind, job.name) == ("RayJob", owner.name.rpartition("-")[0])
    above = snapshot.owners_from(pod.namespace, owner)
    return any((each.kind, each.name) == (job.kind, job.name) for each in above)


def has_stopped(snapshot: Snapshot, target: Suspendable) -> bool:
    """Whether its old pods are gone and its controllers at rest, or it is no longer suspended."""
    job = snapshot.workload(target.namespace, target.job)
    if target.kind is KUEUE_WORKLOAD:
        queued = snapshot.kueue.workloads.get(f"{target.namespace}/{target.name}")
        if queued is None or queued.active:
            return True
        if queued.reserved_at is not None:
            return False
    elif job is None or not job.suspended:
        return True
    return not (pods_of(snapshot, target) or (job and job.suspending))


def may_resume_early(target: Suspendable) -> bool:
    kind = job_kind(target.job)
    return bool(kind and kind.resumes_early)


def resume(api: Api, journal: Journal, target: Suspendable, record: SuspensionRecord) -> bool:
    """Returns whether the job now runs. Raises ClusterError if it stays as we left it."""
    journal.note("resume_job", f"resuming {target}", job=str(target))
    if not (runs := suspending.resume(api, target, record)):
        message = f"{target} is not resumed, since it is gone or someone else has suspended it"
        journal.note("skip", message, logging.WARNING, subject=str(target))
    return runs
