"""Builds a JobSet or a LeaderWorkerSet as its owner would write it, with no defaults filled in."""

from tests.harness.objects import container

JOBSET_API, LWS_API = "jobset.x-k8s.io/v1alpha2", "leaderworkerset.x-k8s.io/v1"


def jobset(
    name, pods=2, gpu=4, *, jobs=1, backoff_limit=0, ignores_disruptions=False,
    annotations=None, job=None, pod=None, **spec,
):  # fmt: skip
    """It has `jobs` Jobs NAME-workers-i, of `pods` pods each.

    `annotations` go on the pods, `job` into each Job's spec, `pod` into each pod's, and `spec`,
    such as `failurePolicy`, into the JobSet's.
    """
    own, pod = {"parallelism": pods, "completions": pods, "backoffLimit": backoff_limit}, pod or {}
    if ignores_disruptions:
        rule = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
        own["podFailurePolicy"] = {"rules": [rule]}
        pod = {"restartPolicy": "Never"} | pod  # a podFailurePolicy allows no other
    own |= {"template": _template(name, gpu, annotations, pod)} | (job or {})
    replicated = {"name": "workers", "replicas": jobs, "template": {"spec": own}}
    return _object(JOBSET_API, "JobSet", name, {"replicatedJobs": [replicated], **spec})


def leader_worker_set(
    name, size=2, gpu=4, *, groups=1, leader_gpu=None, restart_policy=None,
    annotations=None, pod=None, **spec,
):  # fmt: skip
    """It has `groups` groups of `size` pods: the leader NAME-i, and its workers NAME-i-j.

    `annotations` go on the pods, `pod` into each pod's spec, and `spec` into the set's.
    """
    group = {
        "size": size,
        "leaderTemplate": _template(
            name, gpu if leader_gpu is None else leader_gpu, annotations, pod
        ),
        "workerTemplate": _template(name, gpu, annotations, pod),
    }
    if restart_policy:
        group["restartPolicy"] = restart_policy
    spec = {"replicas": groups, "leaderWorkerTemplate": group, **spec}
    return _object(LWS_API, "LeaderWorkerSet", name, spec)


def _template(app, gpu, annotations, spec):
    meta = {"labels": {"app": app}, "annotations": annotations or {}}
    return {"metadata": meta, "spec": {"containers": [container(gpu=gpu)], **(spec or {})}}


def _object(version, kind, name, spec):
    meta = {"name": name, "namespace": "shop"}
    return {"apiVersion": version, "kind": kind, "metadata": meta, "spec": spec}
