"""Puts a described cluster under our model of the scheduler."""

import dataclasses

import msgspec
import numpy as np

from rebalance.model.snapshot import Origin
from rebalance.placement.placement import Placement
from rebalance.policy.scheduling import SchedulerConfig
from rebalance.scheduler.framework import Scheduler
from tests.inputs import from_objects


class Model:
    """Takes pods by name, and gives nodes by name."""

    def __init__(self, cluster, config=None, version="v1.34.3"):
        snapshot = from_objects(cluster.objects)
        self.placement = Placement(dataclasses.replace(snapshot, origin=Origin(version=version)))
        self.scheduler = Scheduler(self.placement, msgspec.convert(config or {}, SchedulerConfig))

    def pod(self, name):
        return self.placement.pod(name if "/" in name else f"shop/{name}")

    def names(self, mask):
        return {self.placement.nodes[position].name for position in np.flatnonzero(mask)}

    def mask(self, names):
        return np.array([node.name in names for node in self.placement.nodes], np.bool_)

    def feasible(self, pod, ignoring=()):
        return self.names(self.scheduler.feasible(self.pod(pod), ignoring))

    def landing(self, pod, fenced=()):
        return self.names(self.scheduler.landing(self.pod(pod), self.mask(fenced)).nodes)

    def scores(self, pod):
        return self.scheduler.landing(self.pod(pod), self.mask(())).scores.tolist()

    def rivals(self, pod, unwanted, fenced=()):
        masks = self.mask(fenced), self.mask(unwanted)
        return self.names(self.scheduler.rivals(self.pod(pod), *masks))

    def funnel(self, pod):
        return {reason: self.names(on) for _, reason, on in self.scheduler.funnel(self.pod(pod))}

    def blocker(self, pod):
        return self.scheduler.unmodelled(self.pod(pod))
