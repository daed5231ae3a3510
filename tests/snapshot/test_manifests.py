"""Manifests for `explain -f`."""

import json

import pytest

from rebalance.model.errors import InputError
from rebalance.snapshot.manifests import read_manifests

GPU = "nvidia.com/gpu"
SPEC = {"containers": [{"name": "main", "resources": {"limits": {GPU: 2}}}]}
TEMPLATE = {"metadata": {"labels": {"app": "train"}, "creationTimestamp": None}, "spec": SPEC}


def read(tmp_path, *objects):
    path = tmp_path / "manifest.yaml"
    path.write_text("---\n" + "\n---\n".join(map(json.dumps, objects)))
    return read_manifests(path)


def made(kind, spec):
    return {"kind": kind, "metadata": {"name": "train", "namespace": "ml"}, "spec": spec}


@pytest.mark.parametrize(
    ("kind", "spec", "replicas"),
    [
        ("Pod", SPEC, 1),
        ("Deployment", {"replicas": 3, "template": TEMPLATE}, 3),
        ("Job", {"parallelism": 4, "template": TEMPLATE}, 4),
        ("Job", {"parallelism": 4, "completions": 2, "template": TEMPLATE}, 2),
        ("CronJob", {"jobTemplate": {"spec": {"parallelism": 2, "template": TEMPLATE}}}, 2),
    ],
)
def test_a_pod_or_any_workload_is_read_beside_other_objects(tmp_path, kind, spec, replicas):
    (manifest,) = read(tmp_path, made("Service", {"ports": []}), made(kind, spec))
    assert (manifest.namespace, manifest.name, manifest.replicas) == ("ml", "train", replicas)
    assert manifest.template.spec.containers[0].limits == {GPU: 2}


@pytest.mark.parametrize(
    ("resources", "cause"),
    [
        ({"limits": {GPU: 0.5}}, "is 0.5, and must be a whole number"),
        ({"requests": {GPU: 1}, "limits": {GPU: 2}}, "which must be equal"),
        ({"requests": {GPU: 1}}, "has a request but no limit"),
        ({"requests": {"cpu": 2}, "limits": {"cpu": "500m"}}, "above its limit"),
        ({"limits": {"gpu": 1}}, "needs a domain"),
    ],
)
def test_what_the_api_server_would_reject_is_rejected(tmp_path, resources, cause):
    pod = made("Pod", {"containers": [{"name": "main", "resources": resources}]})
    with pytest.raises(InputError, match=f"manifest.yaml: Pod: .*container main: .*{cause}"):
        read(tmp_path, pod)


def test_a_manifest_must_have_a_workload_and_may_have_several(tmp_path):
    with pytest.raises(InputError, match="has no Pod"):
        read(tmp_path, made("Service", {}))
    both = read(tmp_path, made("Pod", SPEC), made("Job", {"template": TEMPLATE}))
    assert [each.kind for each in both] == ["Pod", "Job"]
