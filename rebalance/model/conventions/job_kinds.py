"""The kinds of job, whose pods hold work, and the field by which each is suspended."""

from typing import NamedTuple

from rebalance.model.pods import Owner

CHECKPOINT = "rebalance/checkpoint"
ON_STOP = "on-stop"


class JobKind(NamedTuple):
    kind: str
    group: str
    versions: tuple[str, ...]
    field: tuple[str, ...] = ("suspend",)  # below `spec`
    stopped: bool = True  # the value of that field which stops the job
    # Its pods belong to batch Jobs, whose terms tell whether an eviction would fail them.
    runs_jobs: bool = False
    # It survives being resumed while its old pods are still terminating.
    resumes_early: bool = False

    @property
    def plural(self) -> str:
        return f"{self.kind.lower()}s"


_RUN_POLICY = ("runPolicy", "suspend")
JOB = JobKind("Job", "batch", ("v1",), runs_jobs=True, resumes_early=True)
JOB_KINDS = (
    JOB,
    JobKind("JobSet", "jobset.x-k8s.io", ("v1alpha2",), runs_jobs=True, resumes_early=True),
    JobKind("TrainJob", "trainer.kubeflow.org", ("v1alpha1",), runs_jobs=True, resumes_early=True),
    JobKind("PyTorchJob", "kubeflow.org", ("v1",), _RUN_POLICY),
    JobKind("MPIJob", "kubeflow.org", ("v2beta1",), _RUN_POLICY),
    JobKind("RayJob", "ray.io", ("v1",)),
)
# Kueue undoes a change to the `suspend` of a job that it has admitted.
KUEUE_WORKLOAD = JobKind("Workload", "kueue.x-k8s.io", ("v1beta2", "v1beta1"), ("active",), False)
_BY_NAME = {each.kind: each for each in JOB_KINDS}


def job_kind(owner: Owner | None) -> JobKind | None:
    """The owner's row, unless it is another project's kind of that name, such as Volcano's Job."""
    found = _BY_NAME.get(owner.kind) if owner else None
    return found if found and owner and owner.group in ("", found.group) else None
