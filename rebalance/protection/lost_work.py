"""The price of moving a job's pod: the work since its last checkpoint."""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from rebalance.cli.flags import Flag
from rebalance.model.conventions.job_kinds import CHECKPOINT, ON_STOP
from rebalance.model.gpus.resources import is_gpu
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.snapshot import Snapshot
from rebalance.model.values.durations import format_duration, parse_duration
from rebalance.model.values.wording import gpu_time
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy
from rebalance.protection.units import Units

NO_CHECKPOINT = "none"


class Price(NamedTuple):
    checkpoint: str = ""  # on-stop, a duration or NO_CHECKPOINT; empty if it is not a job's pod
    seconds: int = 0
    gpus: int = 1
    unreadable: str = ""  # a value of the annotation that is neither, and so counts as absent

    @property
    def gpu_seconds(self) -> int:
        return self.seconds * self.gpus


_FREE = Price()


def price(placement: Placement, policy: Policy, pod: Pod) -> Price:
    if pod.finished or not placement.shared(Units).job_of(pod):
        return _FREE
    return _price(placement.snapshot, policy.gpus.resources, pod)


def _price(snapshot: Snapshot, gpu_resources: Collection[str], pod: Pod) -> Price:
    gpus = max(1, sum(n for name, n in requests(pod).items() if is_gpu(name, gpu_resources)))
    age = math.ceil(max(1, snapshot.taken_at - (pod.started or pod.created or snapshot.taken_at)))
    said = next(filter(None, _annotations(snapshot, pod)), "").strip()
    if said.lower() == ON_STOP:
        return Price(ON_STOP, 0, gpus)
    try:
        interval = parse_duration(said)
    except ValueError:
        return Price(NO_CHECKPOINT, age, gpus, said)
    return Price(format_duration(interval), min(age, math.ceil(interval)), gpus)


def _annotations(snapshot: Snapshot, pod: Pod) -> Iterator[str]:
    """The annotation of the pod, of each owner from the nearest on, and of the namespace."""
    yield pod.annotations.get(CHECKPOINT, "")
    for owner in snapshot.owners_from(pod.namespace, pod.owner):
        if workload := snapshot.workload(pod.namespace, owner):
            yield workload.checkpoint
    if namespace := snapshot.namespaces.get(pod.namespace):
        yield namespace.annotations.get(CHECKPOINT, "")


def objection(policy: Policy, prices: Iterable[Price]) -> str:
    """Why pods at these prices may not be moved together. It completes "the job ..."."""
    priced = [each for each in prices if each.checkpoint]
    if not (priced and policy.protect.jobs):
        return ""
    cost, limit = gpu_time(sum(each.gpu_seconds for each in priced)), policy.jobs.max_lost_work
    if wrong := next((each.unreadable for each in priced if each.unreadable), ""):
        neither = f"which is neither {ON_STOP} nor a duration such as 10m"
        return f"has {CHECKPOINT}: {wrong!r:.40}, {neither}, so it would lose {cost} of work"
    if any(each.checkpoint == NO_CHECKPOINT for each in priced):
        return f"declares no checkpoint, so it would lose {cost} of work"
    if (longest := max(each.seconds for each in priced)) > limit:
        since, most = format_duration(longest), format_duration(limit)
        return f"would lose {since} of work ({cost}), and jobs.maxLostWork is {most}"
    return ""


def remedy(policy: Policy, prices: Iterable[Price]) -> str:
    """What would lift the `objection`."""
    pay = f"add {Flag.ALLOW} jobs to lose that work"
    if all(each.checkpoint != NO_CHECKPOINT for each in prices):
        return f"raise jobs.maxLostWork, or {pay}"
    most = format_duration(policy.jobs.max_lost_work)
    return (
        f"it may move once it is annotated with {CHECKPOINT}: {ON_STOP} if it saves when it is "
        f"stopped, or with how often it saves, up to {most}; or {pay}"
    )
