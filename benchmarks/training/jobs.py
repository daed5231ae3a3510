"""The jobs of a trace, and the work that each has done and lost."""

import csv
import math
import random
from dataclasses import dataclass

NODE_GPUS = 8
CHECKPOINTING = 0.8  # the share of jobs
CHECKPOINT_EVERY, RESTART = 15 * 60, 2 * 60
_COLUMNS = ("submission_time", "duration", "num_gpu")


@dataclass(eq=False)
class Job:
    name: str
    submitted: int
    duration: int
    gpus: int
    checkpoints: bool
    nodes: tuple[str, ...] = ()  # one for each pod, while it runs
    since: int = 0  # when it last started, or began to wait
    restarts: int = 0
    saved: int = 0  # seconds of work that a restart keeps
    waited: int = 0
    lost: int = 0  # GPU-seconds

    @property
    def pods(self):
        return math.ceil(self.gpus / NODE_GPUS)

    @property
    def pod_gpus(self):
        return min(self.gpus, NODE_GPUS)

    @property
    def is_large(self):
        return self.gpus >= NODE_GPUS

    @property
    def ends(self):
        return self._works_from + self.duration - self.saved

    @property
    def _works_from(self):
        return self.since + (RESTART if self.restarts else 0)

    def start(self, now, nodes):
        self.waited += now - self.since
        self.since, self.nodes = now, nodes

    def stop(self, now):
        """It loses the work since its last checkpoint, and the time that it takes to restart."""
        worked = now - self._works_from  # negative while it is still restarting
        kept = max(0, worked - worked % CHECKPOINT_EVERY) if self.checkpoints else 0
        self.lost += self.gpus * (worked - kept + RESTART)
        self.saved += kept
        self.since, self.nodes, self.restarts = now, (), self.restarts + 1


def read_trace(path, most_gpus):
    """Each job's submission time, duration and GPUs, in the order of submission."""
    try:
        with path.open(newline="") as file:
            rows = [tuple(int(row[name]) for name in _COLUMNS) for row in csv.DictReader(file)]
    except OSError as error:
        raise SystemExit(f"{path}: {error.strerror}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise SystemExit(
            f"{path}: each row needs whole numbers in {', '.join(_COLUMNS)}"
        ) from error
    if not rows:
        raise SystemExit(f"{path}: it has no jobs")
    for _, duration, gpus in rows:
        if duration <= 0 or not 0 < gpus <= most_gpus or (gpus > NODE_GPUS and gpus % NODE_GPUS):
            raise SystemExit(f"{path}: a job of {gpus} GPUs and {duration} s cannot be replayed")
    return sorted(rows, key=lambda row: row[0])


def jobs_of(trace, seed):
    """The seed chooses the jobs that checkpoint, whatever their size or length."""
    count = round(CHECKPOINTING * len(trace))
    chosen = set(random.Random(seed).sample(range(len(trace)), count))
    return [
        Job(f"job-{index:06}", *row, checkpoints=index in chosen, since=row[0])
        for index, row in enumerate(trace)
    ]
