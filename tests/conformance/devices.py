"""Random clusters with DRA, judged by the real scheduler and the allocations that it makes."""

import contextlib
import dataclasses
import random
from collections import Counter

import numpy as np
from msgspec.structs import replace

from rebalance.model.snapshot import Origin
from rebalance.placement.placement import Placement
from rebalance.policy.scheduling import SchedulerConfig
from rebalance.scheduler.framework import Scheduler
from rebalance.scheduler.plugins.dynamic_resources import choices_made
from tests.conformance.recording import VerboseScheduler, delete_all
from tests.harness.admin import collection, concurrently, path_of
from tests.harness.controlplane import ControlPlane
from tests.harness.devices import (
    API,
    DRIVER,
    MIG,
    NUMA,
    OWN,
    DeviceCluster,
    claim_for,
    gpu,
    partitioned,
    selectors,
    wanting,
)
from tests.harness.waiting import wait_until
from tests.inputs import from_objects

_GATES = ("DRAPartitionableDevices", "DRADeviceTaints")
NIC = "nic.example.com"
_SELECTORS = [
    f"{OWN}.productName == 'H100'",
    f"device.capacity['{DRIVER}'].memory.compareTo(quantity('64Gi')) < 0",
    f"{OWN}.driverVersion.isGreaterThan(semver('535.0.0'))",
    f"cel.bind(own, {OWN}, own.productName.lowerAscii().matches('^a'))",
    f"{OWN}.?missing.orValue(1) == device.attributes['resource.kubernetes.io'].numaNode",
    "'resource.kubernetes.io' in device.attributes && !('absent.example' in device.attributes)",
    "!has(device.attributes['absent.example'].clique)",
    "size(device.attributes) == 2",
]
_CONFIG = {"profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "DefaultPreemption"}]}}}]}


def _add_node(cluster, rng, name, sharing):
    cluster.node(name, cpu=1000, memory=1000)
    if rng.random() < 0.25:
        cluster.publish(name, partitioned(0), partitioned(1))
        return
    cluster.publish(name, {"devices": [gpu(index) for index in range(8)]})  # an old generation
    memory, taint = rng.choice([40, 80]), [{"key": "ecc", "effect": "NoSchedule"}]
    devices = [
        gpu(i, memory, taints=taint * (rng.random() < 0.1)) for i in range(rng.choice([3, 6]))
    ]
    rng.shuffle(devices)
    # With DRAConsumableCapacity, 1.34.3 panics on a slice with fewer devices than a request.
    slices = [devices] if sharing else [devices[:1], devices[1:]]
    cluster.publish(name, *({"devices": each} for each in slices), generation=2)
    policy = {"default": "10", "validRange": {"min": "10", "step": "10"}}
    shared = {
        "allowMultipleAllocations": True,
        "capacity": {"speed": {"value": "100", "requestPolicy": policy}},
    }
    nics = [
        {"name": f"nic-{i}", "attributes": {NUMA: {"int": i}}, **(shared if sharing else {})}
        for i in range(rng.randint(1, 2))
    ]
    cluster.publish(name, *({"devices": [each]} for each in nics), driver=NIC)


def _request(rng):
    tolerations = [{"key": "ecc", "operator": "Exists"}] * (rng.random() < 0.2)
    chosen = rng.sample(_SELECTORS, rng.choice([0, 0, 1, 2]))
    return wanting(rng.choice([1, 1, 1, 2, 3]), *chosen, tolerations=tolerations)


def _claim(rng, sharing):
    share = {"capacity": {"requests": {"speed": str(rng.choice([5, 25, 60]))}}}
    nic = wanting(of=NIC, **(share if sharing else {}))
    beside = claim_for(_request(rng), aligned=NUMA)
    beside["requests"].append({"name": "nic", "exactly": nic})
    return rng.choice(
        [
            *[claim_for(_request(rng))] * 2,
            claim_for(_request(rng), aligned=NUMA),
            claim_for(_request(rng), _request(rng)),
            claim_for(wanting(None, *rng.sample(_SELECTORS, 1))),
            claim_for(wanting(rng.choice([1, 2]), adminAccess=True)),
            claim_for(wanting(rng.choice([1, 2]), f"{OWN}.size == {rng.choice([1, 2])}", of=MIG)),
            claim_for(nic),
            beside,
        ]
    )


def _scenario(seed, pods, sharing):
    rng, cluster = random.Random(seed), DeviceCluster()
    cluster.namespace("shop", {"resource.kubernetes.io/admin-access": "true"})
    cluster.add(API, "DeviceClass", NIC, spec={"selectors": selectors(f"device.driver == '{NIC}'")})
    for index in range(max(4, pods // 6)):
        _add_node(cluster, rng, f"node-{index}", sharing)
    for index in range(pods):
        cluster.claiming(f"probe-{index}", _claim(rng, sharing), kind=None)
    return cluster.objects


@contextlib.contextmanager
def device_recorder(version, *, sharing):
    """Gives a function from a seed and a number of pods to the final objects and the answers."""
    with ControlPlane(version, _GATES + ("DRAConsumableCapacity",) * sharing) as plane:
        plane.stop("kube-scheduler")
        plane.stop("kube-controller-manager")
        yield lambda seed, pods: _record(plane, version, _scenario(seed, pods, sharing))


def _record(plane, version, objects):
    admin = plane.admin

    def create(obj):
        meta = {k: v for k, v in obj["metadata"].items() if k not in ("uid", "ownerReferences")}
        if obj["kind"] == "Pod":  # no controller makes claims here, so it names its own
            entry = {"name": "gpu", "resourceClaimName": f"{meta['name']}-gpu"}
            obj = obj | {"spec": obj["spec"] | {"resourceClaims": [entry]}}
        admin.call_if_present("POST", collection(obj), obj | {"metadata": meta})

    pods = [obj for obj in objects if obj["kind"] == "Pod"]
    concurrently(create, [obj for obj in objects if obj["kind"] == "Namespace"])
    concurrently(create, [obj for obj in objects if obj["kind"] not in ("Namespace", "Pod")])
    with VerboseScheduler(plane, version, _CONFIG) as scheduler:
        # One by one: while it binds a pod, 1.34.3 may miss its devices, or count a share twice.
        for pod in pods:
            create(pod)
            scheduler.await_answers([pod])
            if any(
                each.picked and each.pod.endswith(pod["metadata"]["name"])
                for each in scheduler.answers
            ):
                wait_until(lambda pod=pod: admin.call("GET", path_of(pod))["spec"].get("nodeName"))
    claims = admin.items(f"/apis/{API}/resourceclaims")
    final = [obj for obj in objects if obj["kind"] != "ResourceClaim"] + claims
    delete_all(admin, final)
    return version, final, scheduler.answers


def compare_devices(recording):
    """Every node that we are sure of must be one that it found, and each of those one we allow."""
    version, objects, answers = recording
    snapshot = dataclasses.replace(from_objects(objects), origin=Origin(version=version))
    picked = {each.pod: each.picked for each in answers if each.picked}
    pods = {pod.key: replace(pod, node=picked.get(pod.key, "")) for pod in snapshot.pods}
    placement = Placement(dataclasses.replace(snapshot, pods=tuple(pods.values())))
    scheduler, counts, faults, seen = Scheduler(placement, SchedulerConfig()), Counter(), [], set()
    assert placement.devices
    for pod in pods.values():
        placement.remove(pod)
    for answer in answers:
        pod = replace(pods[answer.pod], node="")
        if answer.pod not in seen:
            seen.add(answer.pod)
            fit, sure = placement.devices.fit(pod), scheduler.feasible(pod)
            if fit is None:
                faults.append(f"{pod.key}: we cannot model it")
                continue
            found = placement.mask(answer.scores or [answer.picked])
            counts.update(
                pods=1, refused=bool(answer.refusal), undecided=int((fit.possibly & ~sure).sum())
            )
            wrong = np.flatnonzero((sure & ~found) | (found & ~fit.possibly))
            if len(wrong):
                faults.append(f"{pod.key}: we disagree on {placement.nodes[wrong[0]].name}")
            elif answer.picked and fit.choices[placement.index[answer.picked]] != choices_made(
                placement, pod
            ):
                faults.append(f"{pod.key}: it got another choice")
        if answer.picked:
            placement.add(pods[answer.pod])
    return counts, faults
