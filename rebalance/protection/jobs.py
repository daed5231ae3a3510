"""Whether an eviction would fail a Job, which counts it as one of its pod's failures."""

from rebalance.controllers.owners import controller_of, is_built_in, is_replaced_at_once
from rebalance.model.conventions.job_kinds import job_kind
from rebalance.model.pods import Pod
from rebalance.model.values.durations import format_duration
from rebalance.model.workloads import JobTerms
from rebalance.placement.placement import Placement
from rebalance.plan.timing import seconds_to_ready
from rebalance.protection.units import Units

_INDEX_FAILURES = "batch.kubernetes.io/job-index-failure-count"
# The default grace period: the Job's back-off of 10 s, and the time for a program to start.
_RESTART_SECONDS = 30
_EXIT_CODES = (137, 143)  # of a container that SIGKILL or SIGTERM ended


def is_job_pod(pod: Pod) -> bool:
    return pod.owner is not None and pod.owner.kind == "Job" and is_built_in(pod.owner)


def failures_caused(placement: Placement, pod: Pod) -> int:
    """How many pods of its controller an eviction takes, with the other members of its gang."""
    gang = placement.shared(Units).gang_of(pod)
    return sum(each.owner == pod.owner for each in gang.members) if gang else 1


def job_failure(placement: Placement, pod: Pod, *, at_least: int = 1) -> str:
    """Why evicting the pod, with its gang, could end its job; empty if it could not.

    `at_least` is the number of the Job's pods that go at once, if that is known.
    """
    top = placement.shared(Units).job_of(pod)
    if top and (kind := job_kind(top)) and not kind.runs_jobs:
        return f"its {top.kind} could take an eviction for a failure, or a clean exit for success"
    if pod.owner is None or not is_job_pod(pod):
        return ""
    workload = controller_of(placement.snapshot, pod)
    if workload is None or workload.job is None:
        return "its Job is not in the snapshot, and may have no retries left"
    job = workload.job
    snapshot, failures = placement.snapshot, max(at_least, failures_caused(placement, pod))
    back = snapshot.taken_at + seconds_to_ready(snapshot, pod, failures)
    if job.deadline and job.started and job.started + job.deadline <= back:
        return "its Job's activeDeadlineSeconds could pass before it runs again"
    actions = {_action(job, code) for code in _EXIT_CODES}
    if actions & {"FailJob", "FailIndex"}:
        return "a rule of its Job's podFailurePolicy takes an eviction as fatal"
    if actions == {"Ignore"}:
        return ""
    if job.backoff_limit_per_index is not None:
        earlier = pod.annotations.get(_INDEX_FAILURES, "0")
        if not earlier.isdecimal() or int(earlier) >= job.backoff_limit_per_index:
            return f"its index has no retries left of {job.backoff_limit_per_index}"
    # The Job's status does not show the evictions that are simulated or still under way.
    owned = placement.owned_by(pod.namespace, pod.owner)
    unseen = sum(each.terminating + bool(each.victim_key) for each in owned)
    if job.failed + unseen + failures > job.backoff_limit:
        more = "one more failure" if failures == 1 else f"{failures} more failures"
        return f"{more} would exceed its Job's backoffLimit of {job.backoff_limit}"
    return ""


def early_start(placement: Placement, pod: Pod) -> str:
    """Why the replacement of a pod that saves as it stops could start without what it saves."""
    is_slow = pod.spec.grace_seconds > _RESTART_SECONDS
    if not (is_slow and is_replaced_at_once(placement.snapshot, pod)):
        return ""
    return (
        f"it may take {format_duration(pod.spec.grace_seconds)} to save its work, and without "
        "podReplacementPolicy: Failed its Job would start the replacement meanwhile"
    )


def _action(job: JobTerms, exit_code: int) -> str:
    for rule in job.failure_rules:
        listed = exit_code in rule.exit_codes
        if rule.on_disruption or (rule.exit_operator and listed == (rule.exit_operator == "In")):
            return rule.action
    return "Count"
