"""Seeded random clusters, each with a scheduler configuration and pods to ask about."""

import random
from dataclasses import dataclass, field

from tests.conformance.random_pods import (
    APPS,
    FPGA,
    IMAGES,
    NAMESPACES,
    PREFERRED,
    PRIORITIES,
    REQUIRED,
    TAINT_KEYS,
    ZONES,
    RandomPods,
)
from tests.harness.objects import GPU, HOST, ZONE, Cluster, container, selecting, taint

_PROFILES = ("default-scheduler", "second", "third")
_DRIVER = "disk.example.com"
_BUILT_IN_EBS = "kubernetes.io/aws-ebs"
_REGION = "topology.kubernetes.io/region"
_BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
_SCORES = [
    "TaintToleration",
    "NodeAffinity",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesFit",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
]
_LARGE_EVERY = 6


@dataclass
class Scenario:
    config: dict
    objects: list = field(default_factory=list)  # all but the pods
    residents: list = field(default_factory=list)
    terminating: list = field(default_factory=list)  # some of the residents
    nominees: list = field(default_factory=list)  # pods that fit nowhere, each with a node
    probes: list = field(default_factory=list)
    promised: tuple = ()  # one last probe, and the node that it is nominated for


def scenario(seed, probes):
    """Every sixth seed gives a cluster large enough for the scheduler to sample it."""
    rng, large = random.Random(seed), seed % _LARGE_EVERY == 0
    cluster = Cluster()
    zones = rng.choice([ZONES, ZONES, "aaaaabbbbbc"]) if large else ZONES
    count = rng.randint(150, 280) if large else rng.randint(8, 24)
    nodes = [_node(rng, cluster, f"node-{i}", zones, 0.15 if large else 1) for i in range(count)]
    claims = {name: _namespace(rng, cluster, name, nodes) for name in NAMESPACES}
    for name, value in PRIORITIES.items():
        cluster.priority_class(name, value)
    cluster.add("storage.k8s.io/v1", "StorageClass", "gp2", provisioner=_BUILT_IN_EBS)
    overhead = {"podFixed": {"cpu": "120m", "memory": "90Mi"}}
    cluster.add("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="vm", overhead=overhead)

    pods = RandomPods(rng, nodes, claims, strictness=0.1 if large else rng.choice([0.5, 1, 1]))
    made = Scenario(_config(rng, pods, large), cluster.objects)
    for i in range(60 if large else 2 * count):
        made.residents.append(_resident(rng, pods.pod(f"resident-{i}"), rng.choice(nodes)))
    made.terminating = [p for p in made.residents if "status" not in p and rng.random() < 0.12]
    for i in range(rng.choice([0, 3, 8])):
        nominee = pods.pod(f"nominee-{i}")
        nominee["spec"]["nodeSelector"] = {"no-such-label": ""}
        made.nominees.append((nominee, rng.choice(nodes[:6])))
    for i in range(probes):
        made.probes.append(pods.pod(f"probe-{i}"))
        made.probes[-1]["spec"]["schedulerName"] = rng.choice(_PROFILES)
    made.promised = (made.probes.pop(), rng.choice(nodes))
    return made


def _node(rng, cluster, name, zones, oddness):
    def odd(chance):
        return rng.random() < chance * oddness

    zone = None if odd(0.1) else rng.choice(zones)
    labels = {"generation": rng.choice(["1", "4", "7", "10", "new"])}
    labels |= {} if odd(0.15) else {"rack": f"{zone}{rng.randrange(2)}"}
    labels |= rng.choice([{}, {"disk": "ssd"}, {"disk": "ssd"}, {"disk": "hdd"}])
    if oddness == 1:
        labels |= rng.choice([{}, {}, {_REGION: "north"}, {_BETA_ZONE: rng.choice(ZONES)}])
    effects = ["NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule"]
    taints = [
        taint(k, rng.choice(effects), rng.choice(["", "yes"])) for k in TAINT_KEYS if odd(0.13)
    ]
    if rng.random() < 0.15:
        taints.append(taint("rebalance/fence", "PreferNoSchedule", "4000000000"))
    cluster.node(
        name, zone, rng.choice([4, 7.91, 16, 32]), rng.choice([8, 15.3, 64]), rng.choice([0, 4, 8]),
        labels, rng.choice([5, 110, 110, 110]), taints=taints, unschedulable=odd(0.08),
    )  # fmt: skip
    node = cluster.objects[-1]
    if odd(0.04):
        del node["metadata"]["labels"][HOST]
    extras = {"ephemeral-storage": "40Gi", FPGA: "2", "hugepages-2Mi": "1Gi"}
    extras = {resource: amount for resource, amount in extras.items() if rng.random() < 0.7}
    node["status"]["allocatable"] |= extras
    node["status"]["capacity"] |= extras
    sizes = zip(IMAGES, (30_000_000, 700_000_000, 5_000_000_000, 1_900_000_000), strict=True)
    node["status"]["images"] = [
        {"names": [n], "sizeBytes": s} for n, s in sizes if rng.random() < 0.4
    ]
    if odd(0.6):
        drivers = [
            {"name": driver, "nodeID": name, "allocatable": {"count": rng.randint(0, 3)}}
            for driver in (_DRIVER, "ebs.csi.aws.com")
        ]
        meta = {"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": _BUILT_IN_EBS}}
        cluster.add("storage.k8s.io/v1", "CSINode", name, meta=meta, spec={"drivers": drivers})
    return name


def _namespace(rng, cluster, namespace, nodes):
    """Adds its owners, Services and claims. Returns claims to choose from, one of them missing."""
    cluster.namespace(namespace, NAMESPACES[namespace])
    for app in rng.sample(APPS, 4):
        template = {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container()]}}
        kind = rng.choice(["ReplicaSet", "StatefulSet", "ReplicationController"])
        spec = {"replicas": 0, "template": template, "selector": selecting(app)}
        if kind == "ReplicationController":
            cluster.add("v1", kind, app, namespace, spec=spec | {"selector": {"app": app}})
        else:
            cluster.add("apps/v1", kind, app, namespace, spec=spec)
    for i, selector in enumerate([{"app": rng.choice(APPS)}, {"tier": "front"}, {}]):
        spec = {"clusterIP": "None", "selector": selector}
        cluster.add("v1", "Service", f"service-{i}", namespace, spec=spec)
    claims = [_claim(rng, cluster, namespace, f"{namespace}-{i}", nodes) for i in range(5)]
    return [*claims * 6, "missing"]


def _claim(rng, cluster, namespace, name, nodes):
    cluster.zonal_claim(name, rng.choice(ZONES), namespace)
    volume, claim = cluster.objects[-2:]
    del volume["status"], claim["status"]
    if rng.random() < 0.15:
        del volume["spec"]["csi"], volume["spec"]["nodeAffinity"]
        volume["spec"]["awsElasticBlockStore"] = {"volumeID": f"vol-{name}"}
        volume["spec"]["storageClassName"] = claim["spec"]["storageClassName"] = "gp2"
        return name
    if rng.random() < 0.6:
        del volume["spec"]["nodeAffinity"]
    if rng.random() < 0.35:
        key = rng.choice([ZONE, _BETA_ZONE, _REGION])
        value = "north" if key == _REGION else "__".join(rng.sample(ZONES, rng.randint(1, 2)))
        volume["metadata"]["labels"] = {key: value}
    if rng.random() < 0.2:
        volume["spec"]["accessModes"] = claim["spec"]["accessModes"] = ["ReadWriteOncePod"]
    if rng.random() < 0.04:
        claim["metadata"]["annotations"] = {}  # binding has not completed
    if rng.random() < 0.3:
        source = {"persistentVolumeName": name}
        spec = {"attacher": _DRIVER, "nodeName": rng.choice(nodes), "source": source}
        cluster.add("storage.k8s.io/v1", "VolumeAttachment", name, spec=spec)
    return name


def _resident(rng, pod, node):
    pod["spec"]["nodeName"] = node
    if rng.random() < 0.06:
        pod["status"] = {"phase": rng.choice(["Succeeded", "Failed"])}
    elif rng.random() < 0.1:  # in the middle of a resize
        held = {"cpu": rng.choice(["10m", "1500m"]), "memory": rng.choice(["10Mi", "2Gi"])}
        status = {"name": "main-0", "resources": {"requests": held}, "allocatedResources": held}
        stuck = {"type": "PodResizePending", "status": "True", "reason": "Infeasible"}
        pod["status"] = {"containerStatuses": [status], "conditions": [stuck] * rng.randrange(2)}
    return pod


def _config(rng, pods, large):
    # Without preemption, only the pods that we create change the cluster.
    profiles = [
        {"schedulerName": name, "plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}
        for name in _PROFILES
    ]
    for profile in profiles[1:]:
        profile["plugins"] |= _plugins(rng)
        arguments = _arguments(rng, pods).items()
        profile["pluginConfig"] = [
            {"name": n, "args": a} for n, a in arguments if rng.random() < 0.6
        ]
    if large:
        profiles[2]["percentageOfNodesToScore"] = rng.choice([0, 70, 100])
    return {"profiles": profiles, "percentageOfNodesToScore": rng.choice([0, 0, 10])}


def _plugins(rng):
    def weighted(count):
        return [{"name": n, "weight": rng.randint(0, 5)} for n in rng.sample(_SCORES, count)]

    def named(names):
        return [{"name": name} for name in names]

    filters = [
        "NodePorts",
        "TaintToleration",
        "InterPodAffinity",
        "PodTopologySpread",
        "VolumeZone",
    ]
    dropped, first = rng.sample(filters, 2)
    options = {
        "multiPoint": {"enabled": weighted(2), "disabled": named(["ImageLocality"])},
        "score": {"enabled": weighted(3), "disabled": named([rng.choice([*_SCORES, "*"])])},
        "filter": {"enabled": named([first]), "disabled": named([dropped])},
    }
    return {point: plugins for point, plugins in options.items() if rng.random() < 0.5}


def _arguments(rng, pods):
    def resources(most_weight):
        names = rng.sample(["cpu", "memory", GPU, "ephemeral-storage", FPGA], rng.randint(1, 4))
        return [{"name": name, "weight": rng.randint(1, most_weight)} for name in names]

    kind = rng.choice(["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"])
    strategy = {"type": kind, "resources": resources(5)}
    if kind == "RequestedToCapacityRatio":
        points = sorted(rng.sample(range(101), rng.randint(1, 4)))
        shape = [{"utilization": point, "score": rng.randint(0, 10)} for point in points]
        strategy["requestedToCapacityRatio"] = {"shape": shape}
    ignored = rng.choice(
        [{}, {"ignoredResources": [GPU]}, {"ignoredResourceGroups": ["example.com"]}]
    )
    defaults = [
        pods.constraint(key, rng.choice(["DoNotSchedule", "ScheduleAnyway", "ScheduleAnyway"]))
        for key in rng.sample([HOST, ZONE, "rack"], rng.randint(0, 2))
    ]
    added = {PREFERRED: [pods.node_preference()]}
    if rng.random() < 0.3:
        not_old = {"key": "generation", "operator": "NotIn", "values": ["1"]}
        added[REQUIRED] = {"nodeSelectorTerms": [{"matchExpressions": [not_old]}]}
    return {
        "NodeResourcesFit": {"scoringStrategy": strategy, **ignored},
        "NodeResourcesBalancedAllocation": {"resources": resources(1)},
        "PodTopologySpread": {"defaultingType": "List", "defaultConstraints": defaults},
        "InterPodAffinity": {
            "hardPodAffinityWeight": rng.choice([0, 1, 40]),
            "ignorePreferredTermsOfExistingPods": rng.random() < 0.4,
        },
        "NodeAffinity": {"addedAffinity": added},
    }
