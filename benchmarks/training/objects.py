"""The replayed cluster as Kubernetes objects, which are all that a run learns of it."""

from datetime import datetime

from benchmarks.training.jobs import CHECKPOINT_EVERY, NODE_GPUS
from rebalance.model.conventions.job_kinds import CHECKPOINT
from rebalance.model.values.wording import timestamp
from tests.harness.kueue_objects import Queued
from tests.harness.objects import NOW, running, unschedulable

EPOCH = datetime.fromisoformat(NOW).timestamp()  # the trace's time 0
NAMESPACE = "ml"
_CORES, _GIB = 10, 80  # that a pod asks for with each GPU; a node has a fifth more
_QUOTA = 10**6
_IGNORES_EVICTIONS = {
    "backoffLimit": 0,
    "podReplacementPolicy": "Failed",
    "podFailurePolicy": {
        "rules": [
            {
                "action": "Ignore",
                "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}],
            }
        ]
    },
}


def objects_of(nodes, jobs, now):
    """`nodes` is a count, and `jobs` are those that run or wait."""
    cluster = Queued(quota=_QUOTA, now=timestamp(EPOCH + now))
    for index in range(nodes):
        cpu, memory = (1.2 * NODE_GPUS * each for each in (_CORES, _GIB))
        cluster.gpu_node(f"gpu-{index:02}", gpu=NODE_GPUS, cpu=cpu, memory=memory)
    for job in jobs:
        first = len(cluster.objects)
        (_add_gang if job.pods > 1 else _add_single)(cluster, job)
        for made in cluster.objects[first:]:
            _describe(made, job)
    return cluster.objects


def job_name(pod):
    """The job of a pod, which is given as namespace/name."""
    return pod.partition("/")[2].rpartition("-")[0]


def _size(job):
    return {"gpu": job.pod_gpus, "cpu": _CORES * job.pod_gpus, "memory": _GIB * job.pod_gpus}


def _add_single(cluster, job):
    cluster.app(job.name, job.nodes or [None], namespace=NAMESPACE, kind="Job", **_size(job))


def _add_gang(cluster, job):
    """Kueue keeps it suspended, with no pods, until its admission check finds room for them all."""
    state = "admitted" if job.nodes else "reserved"
    cluster.job(job.name, count=job.pods, state=state, nodes=job.nodes, **_size(job))


def _describe(made, job):
    meta, since = made["metadata"], timestamp(EPOCH + job.since)
    meta["creationTimestamp"] = timestamp(EPOCH + job.submitted)
    if made["kind"] == "Job":
        made["spec"] |= _IGNORES_EVICTIONS
        if job.checkpoints:
            meta["annotations"] = {CHECKPOINT: f"{CHECKPOINT_EVERY}s"}
    elif made["kind"] == "Pod":
        meta["uid"] += f"-{job.restarts}"
        meta["creationTimestamp"] = since if job.restarts else meta["creationTimestamp"]
        made["status"] = running(since=since) if job.nodes else unschedulable(since)
    else:
        for condition in made["status"]["conditions"]:
            is_quota = condition["type"] == "QuotaReserved"
            condition["lastTransitionTime"] = meta["creationTimestamp"] if is_quota else since
