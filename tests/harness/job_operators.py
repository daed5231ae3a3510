"""Stands in for the operators of PyTorchJob, MPIJob, RayJob and TrainJob, for one job.

It follows their source in names, labels, owners, and what a suspension deletes or keeps. The pods
of the batch Jobs that it makes come from the real Job controller.
"""

import contextlib
import copy
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.harness.admin import collection
from tests.harness.job_kinds import NAME, VERSIONS, template
from tests.harness.objects import is_ready, owned_by

_KUBEFLOW, _JOBSET = "training.kubeflow.org", "jobset.sigs.k8s.io"


@contextlib.contextmanager
def operating(live, job):
    """Creates the job, and follows its field until the block ends."""
    job = live.call("POST", collection(job), job)
    operator, ended = _OPERATORS[job["kind"]](live, job), threading.Event()

    def follow():
        was_suspended = True
        while not ended.wait(0.05):
            spec = live.get(job)["spec"]
            if (suspended := spec.get("runPolicy", spec).get("suspend", False)) != was_suspended:
                (operator.stop if suspended else operator.start)()
                was_suspended = suspended
            if not suspended:
                operator.tend()

    with ThreadPoolExecutor(1) as pool:
        following = pool.submit(follow)
        try:
            yield job
        finally:
            ended.set()
            following.result()


class _Operator:
    def __init__(self, live, job):
        self._live, self._job = live, job
        self._pods, self._suspendable = [], []  # a suspension deletes the first, and keeps the rest

    def start(self):
        self._pass_on(suspend=False)

    def tend(self):
        """Called again and again while the job runs."""

    def stop(self):
        self._pass_on(suspend=True)
        while self._pods:
            self._live.delete(self._pods.pop())

    def _pass_on(self, suspend):
        for each in self._suspendable:
            self._live.patch(each, {"spec": {"suspend": suspend}})
        status = {"conditions": [{"type": "Suspended", "status": str(suspend)}]}
        self._live.patch(self._job, {"status": status}, "status")

    def _make(self, version, kind, owner, meta, spec):
        meta = meta | {"namespace": "shop", "ownerReferences": owned_by(owner)}
        made = {"apiVersion": version, "kind": kind, "metadata": meta, "spec": spec}
        return self._live.call("POST", collection(made), made)

    def _pod(self, owner, name, source, labels):
        made = _labelled(source, labels)
        meta = made["metadata"] | {"generateName" if name.endswith("-") else "name": name}
        self._pods.append(self._make("v1", "Pod", owner, meta, made["spec"]))

    def _batch_job(self, owner, name, source, labels, **spec):
        spec["template"] = _labelled(source, labels)
        return self._make("batch/v1", "Job", owner, {"name": name}, spec)


class _PyTorch(_Operator):
    """It owns the pods itself, and gives each its old name."""

    def start(self):
        super().start()
        for role, replicas in self._job["spec"]["pytorchReplicaSpecs"].items():
            for index in range(replicas["replicas"]):
                labels = _kubeflow(role.lower(), index)
                self._pod(self._job, f"{NAME}-{role.lower()}-{index}", replicas["template"], labels)


class _Mpi(_Operator):
    """It owns the workers. The launcher belongs to a Job, which is suspended in its turn."""

    def start(self):
        super().start()
        launcher, workers = map(self._job["spec"]["mpiReplicaSpecs"].get, ("Launcher", "Worker"))
        for index in range(workers["replicas"]):
            labels = _kubeflow("worker", index) | {f"{_KUBEFLOW}/job-role": "worker"}
            self._pod(self._job, f"{NAME}-worker-{index}", workers["template"], labels)
        if not self._suspendable:
            labels = {f"{_KUBEFLOW}/job-name": NAME, f"{_KUBEFLOW}/job-role": "launcher"}
            made = self._batch_job(self._job, f"{NAME}-launcher", launcher["template"], labels)
            self._suspendable.append(made)


class _Train(_Operator):
    """It owns a JobSet of its own name, whose Indexed Jobs are kept through a suspension."""

    def start(self):
        super().start()
        if self._suspendable:
            return
        jobset = self._make(VERSIONS["JobSet"], "JobSet", self._job, {"name": NAME}, {})
        self._suspendable.append(jobset)
        nodes = self._job["spec"]["trainer"]["numNodes"]
        for name, role, pods in (("launcher", "lead", 1), ("node", "worker", nodes)):
            labels = {f"{_JOBSET}/jobset-name": NAME, f"{_JOBSET}/replicatedjob-name": name}
            source = template(role)
            source["spec"] |= {"subdomain": NAME, "restartPolicy": "OnFailure"}
            spec = {"parallelism": pods, "completions": pods, "completionMode": "Indexed"}
            made = self._batch_job(jobset, f"{NAME}-{name}-0", source, labels, **spec)
            self._suspendable.append(made)


class _Ray(_Operator):
    """Each start has a RayCluster of a new name, and a submitter's Job once that is Ready.

    A suspension deletes both, and is complete while their pods are still being collected.
    """

    def start(self):
        name, spec = f"{NAME}-{secrets.token_hex(3)[:5]}", self._job["spec"]["rayClusterSpec"]
        self._report("Initializing", name)
        cluster = self._make(VERSIONS["RayCluster"], "RayCluster", self._job, {"name": name}, spec)
        self._owners = [cluster]
        (workers,) = spec["workerGroupSpecs"]
        members = [("head", "head", "headgroup", spec["headGroupSpec"])]
        group = workers["groupName"]
        members += [(f"{group}-worker", "worker", group, workers)] * workers["replicas"]
        for infix, role, group, source in members:
            labels = {"ray.io/cluster": name, "ray.io/node-type": role, "ray.io/group": group}
            self._pod(cluster, f"{name}-{infix}-", source["template"], labels)

    def tend(self):
        if len(self._owners) == 1 and all(map(is_ready, map(self._live.get, self._pods))):
            self._owners.append(self._batch_job(self._job, NAME, template("submitter"), {}))
            self._report("Running", self._owners[0]["metadata"]["name"])

    def stop(self):
        self._report("Suspending", self._owners[0]["metadata"]["name"])
        pods = self._live.pods(NAME)
        for each in self._owners:
            self._live.delete(each)
        self._report("Suspended", None)
        self._pods = []
        for each in pods:  # the garbage collector's part
            self._live.delete(each)

    def _report(self, state, cluster):
        status = {"jobDeploymentStatus": state, "rayClusterName": cluster}
        self._live.patch(self._job, {"status": status}, "status")


_OPERATORS = {"PyTorchJob": _PyTorch, "MPIJob": _Mpi, "TrainJob": _Train, "RayJob": _Ray}


def _kubeflow(role, index):
    labels = {"job-name": NAME, "replica-type": role, "replica-index": str(index)}
    return {f"{_KUBEFLOW}/{key}": value for key, value in labels.items()}


def _labelled(source, labels):
    made = copy.deepcopy(source)
    made["metadata"]["labels"] |= labels
    return made
