"""Simulated time: jobs arrive, wait, start and end, and a run comes every ten minutes."""

import math
from bisect import insort
from collections import deque

from benchmarks.training.objects import EPOCH

RUN_EVERY = 600


class Timeline:
    """The oldest job that fits starts first. One that does not fit holds nothing, and is passed."""

    def __init__(self, jobs, places):
        self.places = places
        self.now = 0
        self.waiting = []  # the oldest first
        self.running = {}  # by name
        self.holds = {}  # fences, by node
        self._to_come = deque(jobs)

    def play(self, run=None):
        """Goes on until every job has ended. `run` is called with this timeline."""
        next_run = RUN_EVERY if run else math.inf
        while self._to_come or self.running:
            arrival = self._to_come[0].submitted if self._to_come else math.inf
            self.now = min(arrival, next_run, *(job.ends for job in self.running.values()))
            for job in [job for job in self.running.values() if job.ends == self.now]:
                self.places.release(self.running.pop(job.name))
            while self._to_come and self._to_come[0].submitted == self.now:
                self.waiting.append(self._to_come.popleft())
            self._start_those_that_fit(self.held())
            if self.now == next_run:
                run(self)
                next_run += RUN_EVERY

    def held(self):
        return [node for node, fence in self.holds.items() if fence.holds_at(EPOCH + self.now)]

    def restart(self, job, fences):
        """Those that wait get their chance first, as a Job replaces a pod only once it has gone."""
        self.places.release(self.running.pop(job.name))
        job.stop(self.now)
        self._start_those_that_fit(fences)
        if not self._start(job, fences):
            insort(self.waiting, job, key=lambda each: each.name)

    def _start_those_that_fit(self, fences):
        left, unfit = [], set()
        for job in self.waiting:
            if job.gpus in unfit or not self._start(job, fences):
                left.append(job)
                unfit.add(job.gpus)
        self.waiting = left

    def _start(self, job, fences):
        if nodes := self.places.take(job, fences):
            job.start(self.now, nodes)
            self.running[job.name] = job
        return bool(nodes)
