"""Why a job that has quota to spare fits in no domain of its topology."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from rebalance.demand.conflicts import ROOM_FILTER
from rebalance.demand.room_verdicts import VerdictCode, WaitVerdict
from rebalance.model.pods import Pod
from rebalance.model.requests import requests
from rebalance.model.values.wording import counted, listed
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.kueue_topology import SAME_DOMAIN

_WAITS = "it has quota to spare, and Kueue waits for room in its topology"
_NAMES_SHOWN = 4


def topology_verdict(scheduler: Scheduler, pods: Sequence[Pod], found: WaitVerdict) -> WaitVerdict:
    """Words `found`, the verdict of the nodes, for a job that waits for room in a topology."""
    if found.code == VerdictCode.FITS:
        return replace(found, message=f"Kueue is about to admit it: {found.message}")
    if found.code != VerdictCode.FRAGMENTED:
        return replace(found, message=f"{_WAITS}: {found.message}")
    pod = next((each for each in pods if SAME_DOMAIN in each.annotations), pods[0])
    nearest = _nearest(scheduler, pod, sum(each.spec == pod.spec for each in pods))
    return replace(found, code=VerdictCode.TOPOLOGY, message=f"{_WAITS}: {nearest}")


def _nearest(scheduler: Scheduler, pod: Pod, count: int) -> str:
    placement, asked = scheduler.placement, requests(pod)
    usable = scheduler.feasible(pod, ignoring=ROOM_FILTER)
    sizes = [placement.allocatable(name) // n for name, n in asked.items() if n]
    most = np.minimum.reduce([*sizes, np.full(len(usable), count)]) * usable
    slots = placement.slots(asked) * usable
    # How near each node is to one more pod, by the resource that it is shortest of.
    near = np.minimum.reduce([placement.free(name) / n - slots for name, n in asked.items() if n])
    key = pod.annotations.get(SAME_DOMAIN)
    ids = placement.domains(key).ids if key else np.zeros(len(usable), np.int64)
    best: tuple[float, int, list[int]] | None = None
    for domain in np.unique(ids[most > 0]).tolist():
        inside = ids == domain
        lacking = count - int(slots[inside].sum())
        nodes = sorted(np.flatnonzero(inside & (most > slots)).tolist(), key=lambda n: -near[n])
        distance = lacking - float(near[nodes[:lacking]].sum())
        if most[inside].sum() >= count and (best is None or distance < best[0]):
            best = distance, domain, nodes[:lacking]
    if best is None:
        return f"no domain could fit its {counted(count, 'pod')}, even when empty"
    _, domain, nodes = best
    where = listed([placement.nodes[node].name for node in nodes], _NAMES_SHOWN)
    name = f"{key.rpartition(',')[2]} {placement.domains(key).names[domain]}" if key else where
    fit = f"{int(slots[ids == domain].sum())} of its {counted(count, 'pod')}"
    return f"{name} comes nearest, with room for {fit}"
