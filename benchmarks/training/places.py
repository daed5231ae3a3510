"""Where jobs run: on nodes that our model of the scheduler picks, or in one pool of GPUs."""

import random
from functools import cache

import numpy as np
from msgspec.structs import replace

from benchmarks.training.jobs import NODE_GPUS, Job
from benchmarks.training.objects import objects_of
from rebalance.placement.placement import Placement
from rebalance.policy.presets import preset
from rebalance.scheduler.framework import Scheduler
from tests.harness.objects import GPU
from tests.inputs import from_objects


class Pool:
    """Any free GPUs will do for any job, so there is no fragmentation."""

    def __init__(self, nodes):
        self.free = nodes * NODE_GPUS

    def take(self, job, fences=()):
        """The nodes of the job's pods, or none if they do not all fit."""
        if job.gpus > self.free:
            return ()
        self.free -= job.gpus
        return ("pool",) * job.pods

    def release(self, job):
        self.free += job.gpus


class Nodes:
    """The seed breaks the scheduler's ties, which the real one breaks at random."""

    def __init__(self, nodes, scheduler, seed):
        self.count = nodes
        self._placement = Placement(from_objects(objects_of(nodes, [], 0)))
        self._scheduler = Scheduler(self._placement, preset(scheduler))
        self._rng = random.Random(seed)

    @property
    def free(self):
        return int(self._placement.free(GPU).sum())

    def take(self, job, fences=()):
        """The nodes of the job's pods, or none if they do not all fit."""
        placement, nodes = self._placement, []
        if (placement.free(GPU) // job.pod_gpus).sum() < job.pods:
            return ()
        for pod in _pods(job):
            landing = self._scheduler.landing(pod, placement.mask(fences))
            nodes.append(placement.nodes[self._rng.choice(np.flatnonzero(landing.nodes))].name)
            placement.add(replace(pod, node=nodes[-1], phase="Running"))
        return tuple(nodes)

    def release(self, job):
        for pod in _pods(job):
            self._placement.remove(pod)


def _pods(job):
    return [replace(_pod_with(job.pod_gpus), name=f"{job.name}-{n}") for n in range(job.pods)]


@cache
def _pod_with(gpus):
    (pod,) = from_objects(objects_of(1, [Job("job", 0, 1, gpus, checkpoints=False)], 0)).pods
    return pod
