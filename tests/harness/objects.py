"""Builds a cluster as plain Kubernetes objects. CPU is in cores and memory in GiB.

The same objects serve offline (`Cluster.as_list`, `Cluster.write`) and live (`live.load`). They
carry the statuses that the real controllers would give them, so both kinds of test see one cluster.
"""

import copy
import json
import uuid

GPU = "nvidia.com/gpu"
HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REVISION = "controller-revision-hash"
NEVER_READY = "harness/never-ready"  # pod labels that the stand-in kubelet obeys
NEVER_TERMINATES = "harness/never-terminates"
LONG_AGO = "2026-01-01T00:00:00Z"
NOW = "2026-01-02T00:00:00Z"  # the nodes' last heartbeat, and so the clock of an offline snapshot

_TEMPLATE_HASH = "7d4b9c"
_WAITS = "WaitForFirstConsumer"
_OWNER_VERSIONS = {"Job": "batch/v1", "ReplicationController": "v1"}


def running(ready=True, since=LONG_AGO):
    """The status of a pod that has started."""
    truth = {"PodScheduled": True, "Initialized": True, "ContainersReady": ready, "Ready": ready}
    conditions = [
        {"type": kind, "status": str(holds), "lastTransitionTime": since}
        for kind, holds in truth.items()
    ]
    return {"phase": "Running", "startTime": since, "conditions": conditions}


def address_of(pod):
    """The part of a status without which a pod is no endpoint of a Service."""
    octets = uuid.uuid5(uuid.NAMESPACE_URL, pod["metadata"]["name"]).bytes[:3]
    address = ".".join(map(str, (10, *octets)))
    return {"podIP": address, "podIPs": [{"ip": address}]}


def unschedulable(since=LONG_AGO):
    """The status of a pod for which the scheduler found no node."""
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    return {"phase": "Pending", "conditions": [condition | {"lastTransitionTime": since}]}


def amounts(cpu, memory, gpu=0):
    result = {"cpu": f"{round(cpu * 1000)}m", "memory": f"{round(memory * 1024)}Mi"}
    return result | ({GPU: str(gpu)} if gpu else {})


def container(name="main", cpu=1, memory=1, gpu=0, **fields):
    resources = {"requests": amounts(cpu, memory, gpu)}
    if gpu:
        resources["limits"] = {GPU: str(gpu)}
    return {"name": name, "image": "app:1", "resources": resources, **fields}


def selecting(app):
    return {"matchLabels": {"app": app}}


def spread(app, key=ZONE, hard=True, **fields):
    """An entry of `topologySpreadConstraints`."""
    return {
        "maxSkew": 1,
        "topologyKey": key,
        "labelSelector": selecting(app),
        "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
        **fields,
    }


def avoiding(app, key=HOST, weight=None):
    """An `affinity` that keeps away from an app's pods: required, or preferred with a weight."""
    return {"podAntiAffinity": _pod_terms(app, key, weight)}


def joining(app, key=HOST, weight=None):
    """An `affinity` that seeks an app's pods: required, or preferred with a weight."""
    return {"podAffinity": _pod_terms(app, key, weight)}


def _pod_terms(app, key, weight):
    term = {"topologyKey": key, "labelSelector": selecting(app)}
    if weight is None:
        return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    preference = {"weight": weight, "podAffinityTerm": term}
    return {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}


def on_nodes(key, *values, weight=None):
    """An `affinity` for nodes with one of these label values: required, or preferred."""
    term = _node_term(key, values)
    if weight is None:
        rule = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    else:
        preference = {"weight": weight, "preference": term}
        rule = {"preferredDuringSchedulingIgnoredDuringExecution": [preference]}
    return {"nodeAffinity": rule}


def _node_term(key, values):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}


def taint(key, effect="NoSchedule", value=""):
    return {"key": key, "effect": effect} | ({"value": value} if value else {})


def tolerating(key):
    return {"key": key, "operator": "Exists"}


def owned_by(owner):
    """The `ownerReferences` of an object that `owner` controls."""
    identity = {field: owner["metadata"][field] for field in ("name", "uid")}
    return [
        {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True} | identity
    ]


def is_ready(pod):
    conditions = pod.get("status", {}).get("conditions", [])
    return any(c["type"] == "Ready" and c["status"] == "True" for c in conditions)


class Cluster:
    """A list of objects under construction. Whatever a method returns may be edited in place."""

    def __init__(self):
        self.objects = []
        self._namespaces = {}

    def as_list(self):
        """What `kubectl get -o json` would print."""
        return {"apiVersion": "v1", "kind": "List", "items": self.objects}

    def write(self, path):
        path.write_text(json.dumps(self.as_list()))
        return path

    def find(self, kind, name):
        return next(o for o in self.objects if (o["kind"], o["metadata"]["name"]) == (kind, name))

    def add(self, version, kind, name, namespace="", meta=None, **fields):
        """Any object. Its namespace is added on first use."""
        uid = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{kind}/{namespace}/{name}"))
        metadata = {"name": name, "uid": uid, "creationTimestamp": LONG_AGO, **(meta or {})}
        if namespace:
            self.namespace(namespace)
            metadata["namespace"] = namespace
        made = {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}
        self.objects.append(copy.deepcopy(made))
        return self.objects[-1]

    def namespace(self, name, labels=None, annotations=None):
        if name not in self._namespaces:
            meta = {"labels": {"kubernetes.io/metadata.name": name}, "annotations": {}}
            self._namespaces[name] = self.add("v1", "Namespace", name, meta=meta)
        namespace = self._namespaces[name]
        namespace["metadata"]["labels"] |= labels or {}
        namespace["metadata"]["annotations"] |= annotations or {}
        return namespace

    def node(
        self, name, zone="a", cpu=32, memory=128, gpu=0, labels=None, pods=110, *,
        annotations=None, ready=True, **spec,
    ):  # fmt: skip
        """Returns the name. `spec` takes `taints` and `unschedulable`; `zone=None` omits it."""
        room = amounts(cpu, memory, gpu) | {"pods": str(pods)}
        times = {"lastTransitionTime": LONG_AGO, "lastHeartbeatTime": NOW}
        conditions = [{"type": "Ready", "status": str(ready), **times}]
        labels = {HOST: name} | ({ZONE: zone} if zone else {}) | (labels or {})
        status = {"capacity": room, "allocatable": dict(room), "conditions": conditions}
        meta = {"labels": labels, "annotations": annotations or {}}
        self.add("v1", "Node", name, meta=meta, spec=spec, status=status)
        return name

    def app(
        self, name, nodes, cpu=1, memory=1, gpu=0, namespace="shop", kind="ReplicaSet",
        labels=None, annotations=None, *, owner=None, claim_zones=(), **spec,
    ):  # fmt: skip
        """A workload with a pod NAME-i for each entry of `nodes`; None leaves that pod waiting.

        `kind` is ReplicaSet, Deployment, StatefulSet, Job, ReplicationController, DaemonSet, or
        None for bare pods. `spec` goes into the pod spec and `owner` into the owner's spec.
        `claim_zones` gives each pod of a StatefulSet its own zonal volume. Returns the pods.
        """
        meta = {"labels": {"app": name, **(labels or {})}, "annotations": annotations or {}}
        spec = {"containers": [container("main", cpu, memory, gpu)], **spec}
        if kind == "Job":
            spec.setdefault("restartPolicy", "Never")
        owner = dict(owner or {})
        if claim_zones:
            owner["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": _claim_spec()}]
        if kind:
            template = {"metadata": meta, "spec": spec}
            made = self._owner(kind, name, namespace, template, nodes, owner)
            meta = made["spec"]["template"]["metadata"] | {"ownerReferences": owned_by(made)}
        pods = []
        for index, node in enumerate(nodes):
            placed = spec | ({"nodeName": node} if node else {})
            status = running() if node else unschedulable()
            pod = self.add(
                "v1", "Pod", f"{name}-{index}", namespace, meta, spec=placed, status=status
            )
            if kind == "StatefulSet":
                pod["metadata"]["labels"] |= {
                    REVISION: made["status"]["updateRevision"],
                    "statefulset.kubernetes.io/pod-name": f"{name}-{index}",
                    "apps.kubernetes.io/pod-index": str(index),
                }
            if claim_zones:
                volume = self.zonal_claim(f"data-{name}-{index}", claim_zones[index], namespace)
                pod["spec"].setdefault("volumes", []).append(volume)
            pods.append(pod)
        return pods

    def controller(self, kind, name, replicas, namespace="shop", cpu=1, memory=1, gpu=0, **spec):
        """A workload without pods. Live, its controller makes them for the scheduler to place."""
        spec = {"containers": [container("main", cpu, memory, gpu)], **spec}
        if kind == "Job":
            spec.setdefault("restartPolicy", "Never")
        template = {"metadata": {"labels": {"app": name}}, "spec": spec}
        version = _OWNER_VERSIONS.get(kind, "apps/v1")
        return self.add(version, kind, name, namespace, spec=_owner_spec(kind, template, replicas))

    def _owner(self, kind, name, namespace, template, nodes, overrides):
        """Adds the owner, or a Deployment and its ReplicaSet, and returns the pods' controller."""

        def add(kind, name, meta, spec):
            version = _OWNER_VERSIONS.get(kind, "apps/v1")
            status = _owner_status(kind, name, len(nodes), sum(map(bool, nodes)))
            meta = {"generation": 1, **meta}
            return self.add(version, kind, name, namespace, meta, spec=spec, status=status)

        meta = {"labels": template["metadata"]["labels"]}
        spec = _owner_spec(kind, template, len(nodes)) | overrides
        if kind != "Deployment":
            return add(kind, name, meta, spec)
        meta["annotations"] = {"deployment.kubernetes.io/revision": "1"}
        deployment = add(kind, name, meta, spec)
        spec = copy.deepcopy(_owner_spec("ReplicaSet", template, len(nodes)))
        meta["labels"] = spec["template"]["metadata"]["labels"]
        for labels in (meta["labels"], spec["selector"]["matchLabels"]):
            labels["pod-template-hash"] = _TEMPLATE_HASH
        meta["ownerReferences"] = owned_by(deployment)
        return add("ReplicaSet", f"{name}-{_TEMPLATE_HASH}", meta, spec)

    def pdb(self, app, replicas, unavailable, namespace="shop", name=""):
        """A PodDisruptionBudget with `maxUnavailable` over an app whose pods are all Ready."""
        spec = {"selector": selecting(app), "maxUnavailable": unavailable}
        status = {
            "observedGeneration": 1,
            "disruptionsAllowed": unavailable,
            "currentHealthy": replicas,
            "expectedPods": replicas,
            "desiredHealthy": replicas - unavailable,
        }
        return self.add(
            "policy/v1", "PodDisruptionBudget", name or app, namespace, {"generation": 1},
            spec=spec, status=status,
        )  # fmt: skip

    def priority_class(self, name, value, **fields):
        """Returns what a pod's spec needs to have this priority: `app(..., **that)`."""
        self.add("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)
        policy = {key: fields[key] for key in fields.keys() & {"preemptionPolicy"}}
        return {"priorityClassName": name, "priority": value, **policy}

    def zonal_claim(self, name, zone, namespace="shop", modes=("ReadWriteOnce",)):
        """A bound claim whose volume attaches in one zone only. Returns the pod's volume entry."""
        claim, bound = _claim_spec(modes), {"phase": "Bound"}
        volume = {
            "capacity": claim["resources"]["requests"],
            "accessModes": claim["accessModes"],
            "claimRef": {"namespace": namespace, "name": name},
            "csi": {"driver": "disk.example.com", "volumeHandle": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [_node_term(ZONE, [zone])]}},
        }
        self.add("v1", "PersistentVolume", name, spec=volume, status=bound)
        meta = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        claim["volumeName"] = name
        self.add("v1", "PersistentVolumeClaim", name, namespace, meta, spec=claim, status=bound)
        return {"name": "data", "persistentVolumeClaim": {"claimName": name}}

    def storage_class(self, name, *zones, default=False, **fields):
        """One that makes a disk for a claim's first consumer, in any zone or only in these."""
        marks = {"storageclass.kubernetes.io/is-default-class": "true"} if default else {}
        fields = {"provisioner": "disk.example.com", "volumeBindingMode": _WAITS} | fields
        if zones:
            term = {"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}
            fields["allowedTopologies"] = [term]
        meta = {"annotations": marks}
        return self.add("storage.k8s.io/v1", "StorageClass", name, meta=meta, **fields)

    def unbound_claim(self, name, namespace="shop", modes=("ReadWriteOnce",), **spec):
        """A claim that has no volume yet. Returns the pod's volume entry."""
        self.add("v1", "PersistentVolumeClaim", name, namespace, spec=_claim_spec(modes) | spec)
        return {"name": name, "persistentVolumeClaim": {"claimName": name}}

    def volume(self, name, storage_class, zone=None, phase="Available"):
        """A PersistentVolume that no claim of this cluster names."""
        spec = {
            "capacity": {"storage": "10Gi"},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": storage_class,
            "csi": {"driver": "disk.example.com", "volumeHandle": name},
        }
        if zone:
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [_node_term(ZONE, [zone])]}}
        return self.add("v1", "PersistentVolume", name, spec=spec, status={"phase": phase})


def _claim_spec(modes=("ReadWriteOnce",)):
    return {"accessModes": list(modes), "resources": {"requests": {"storage": "10Gi"}}}


def _owner_spec(kind, template, replicas):
    selector = selecting(template["metadata"]["labels"]["app"])
    spec = {"selector": selector, "template": template}
    if kind == "Job":
        counts = {"parallelism": replicas, "completions": replicas, "backoffLimit": 6}
        return spec | counts | {"manualSelector": True}
    if kind == "ReplicationController":
        spec["selector"] = selector["matchLabels"]
    return spec if kind == "DaemonSet" else spec | {"replicas": replicas}


def _owner_status(kind, name, replicas, ready):
    if kind == "Job":
        return {"active": replicas, "ready": ready, "startTime": LONG_AGO}
    if kind == "DaemonSet":
        scheduled = {"desiredNumberScheduled": replicas, "currentNumberScheduled": ready}
        return scheduled | {"numberReady": ready, "numberMisscheduled": 0}
    status = {"observedGeneration": 1, "replicas": replicas}
    status |= {"readyReplicas": ready, "availableReplicas": ready}
    if kind in ("Deployment", "StatefulSet"):
        status["updatedReplicas"] = replicas
    if kind == "StatefulSet":
        revision = f"{name}-{_TEMPLATE_HASH}"
        status |= {"currentReplicas": replicas, "currentRevision": revision}
        status["updateRevision"] = revision
    return status
