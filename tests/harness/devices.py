"""Builds the objects of Dynamic Resource Allocation, in the shape of NVIDIA's driver."""

from tests.harness.objects import Cluster, container, owned_by

API = "resource.k8s.io/v1"
DRIVER, MIG = "gpu.nvidia.com", "mig.nvidia.com"
NUMA = "resource.kubernetes.io/numaNode"
OWN = f"device.attributes['{DRIVER}']"


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def wanting(count=1, *expressions, of=DRIVER, **fields):
    """A count of None wants all."""
    amount = {"count": count} if count else {"allocationMode": "All"}
    return {"deviceClassName": of, "selectors": selectors(*expressions), **amount, **fields}


def claim_for(*choices, aligned=None):
    """The devices of a claim with one request, of which several `choices` are firstAvailable."""
    ranked = [each | {"name": f"choice-{index}"} for index, each in enumerate(choices)]
    request = {"firstAvailable": ranked} if choices[1:] else {"exactly": choices[0]}
    constraints = [{"matchAttribute": aligned}] if aligned else []
    return {"requests": [{"name": "gpu", **request}], "constraints": constraints}


def gpu(index, memory=40, **fields):
    """Each four share a NUMA node."""
    attributes = {
        "type": {"string": "gpu"},
        "productName": {"string": "H100" if memory > 40 else "A100"},
        "driverVersion": {"version": "580.126.20"},
        NUMA: {"int": index // 4},
    }
    capacity = {"memory": {"value": f"{memory}Gi"}}
    return {"name": f"gpu-{index}", "attributes": attributes, "capacity": capacity, **fields}


def partitioned(index):
    """The slice of a GPU that may be used whole, in halves or in quarters."""

    def quarters(start, size):
        return {f"quarter-{each}": {"value": "1"} for each in range(start, start + size)}

    def consuming(start, size):
        return {
            "consumesCounters": [{"counterSet": f"set-{index}", "counters": quarters(start, size)}]
        }

    parts = [
        {"name": f"gpu-{index}-{size}g-{start}", **consuming(start, size)}
        | {"attributes": {"type": {"string": "mig"}, "size": {"int": size}}}
        for size in (1, 2)
        for start in range(0, 4, size)
    ]
    counters = [{"name": f"set-{index}", "counters": quarters(0, 4)}]
    return {"sharedCounters": counters, "devices": [gpu(index, **consuming(0, 4)), *parts]}


class DeviceCluster(Cluster):
    def __init__(self):
        super().__init__()
        for name, kind in ((DRIVER, "gpu"), (MIG, "mig")):
            expression = f"device.driver == '{DRIVER}' && {OWN}.type == '{kind}'"
            self.add(API, "DeviceClass", name, spec={"selectors": selectors(expression)})

    def publish(self, node, *slices, driver=DRIVER, generation=1):
        pool = {"name": node, "generation": generation, "resourceSliceCount": len(slices)}
        for index, spec in enumerate(slices):
            placed = spec | {"driver": driver, "nodeName": node, "pool": pool}
            self.add(API, "ResourceSlice", f"{node}-{driver}-{generation}-{index}", spec=placed)

    def gpu_node(self, name, count, memory=40):
        self.publish(self.node(name), {"devices": [gpu(index, memory) for index in range(count)]})

    def claiming(self, name, devices, *places, request="gpu", **options):
        """An app with a pod for each place, which is a node and its devices' names or indexes."""
        self.add(API, "ResourceClaimTemplate", name, "shop", spec={"spec": {"devices": devices}})
        main, places = container(), places or [(None, ())]
        main["resources"]["claims"] = [{"name": "gpu"}]
        entries = [{"name": "gpu", "resourceClaimTemplateName": name}]
        nodes = [node for node, _ in places]
        pods = self.app(name, nodes, containers=[main], resourceClaims=entries, **options)
        for pod, (_, held) in zip(pods, places, strict=True):
            self.claim_of(pod, devices, held, request)

    def claim_of(self, pod, devices, held, request="gpu"):
        """The claim that the pod's template made, allocated if the pod has a node."""
        claim, node = f"{pod['metadata']['name']}-gpu", pod["spec"].get("nodeName")
        pod["status"]["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": claim}]
        marks = {"resource.kubernetes.io/pod-claim-name": "gpu"}
        meta = {"ownerReferences": owned_by(pod), "annotations": marks}
        status = _allocated(pod, node, held, request) if node else {}
        namespace, spec = pod["metadata"]["namespace"], {"devices": devices}
        self.add(API, "ResourceClaim", claim, namespace, meta, spec=spec, status=status)


def _allocated(pod, node, held, request):
    names = [f"gpu-{each}" if isinstance(each, int) else each for each in held]
    results = [{"request": request, "driver": DRIVER, "pool": node, "device": n} for n in names]
    user = {"resource": "pods", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]}
    return {"allocation": {"devices": {"results": results}}, "reservedFor": [user]}
