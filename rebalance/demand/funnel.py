"""Why each node does not take a pod. No node is counted twice, so the counts add up."""

from collections.abc import Iterator
from itertools import groupby, starmap

from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.plan.plan import Record
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.plugins import dynamic_resources


class RuledOut(Record, frozen=True):
    reason: str  # in the scheduler's words
    nodes: int


def funnel(scheduler: Scheduler, pod: Pod, among: Mask | None = None) -> Iterator[RuledOut]:
    """A node that lacks several resources is counted under one, and a device goes first."""
    placement = scheduler.placement
    left = placement.everywhere() if among is None else among.copy()
    for _, rejections in groupby(scheduler.funnel(pod), lambda each: each.plugin):
        for _, reason, rejected in sorted(rejections, key=lambda each: "/" not in each.reason):
            nodes = rejected & left
            left &= ~nodes
            if reason == dynamic_resources.REASON and (devices := placement.devices):
                yield from starmap(
                    RuledOut, dynamic_resources.failures(devices, pod, nodes).items()
                )
            elif nodes.any():
                yield RuledOut(reason, int(nodes.sum()))


def in_words(scheduler: Scheduler, pod: Pod, among: Mask | None = None) -> str:
    rows = sorted(funnel(scheduler, pod, among), key=lambda row: -row.nodes)
    return ", ".join(f"{row.nodes} {row.reason}" for row in rows)
