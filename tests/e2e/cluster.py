"""A throwaway cluster with real kubelets, and workloads that really serve on it."""

from rebalance.model.values.quantities import parse_amount
from tests.e2e.target import Unsuitable
from tests.harness.admin import Admin, collection, path_of
from tests.harness.objects import GPU, ZONE, is_ready, selecting
from tests.harness.waiting import wait_until

SHOP, OURS, THEIRS = "e2e-shop", "rebalance", "e2e-theirs"
PORT = 8080
SECONDS = 240  # only ends a test that hangs
SERVE = f"hostname >/tmp/index.html; trap 'exit 0' TERM; httpd -f -p {PORT} -h /tmp & wait"

_PLATFORM = "kube-system", "local-path-storage"  # the namespaces that may have pods already
_GPUS = 4  # for each node that has none
_SHOP_KINDS = (
    *(("apps/v1", kind) for kind in ("Deployment", "StatefulSet", "ReplicaSet")),
    ("batch/v1", "Job"),
    ("policy/v1", "PodDisruptionBudget"),
    *(("v1", kind) for kind in ("Service", "ConfigMap", "Pod")),
)


def name_of(obj):
    return obj["metadata"]["name"]


def node_of(pod):
    return pod["spec"].get("nodeName")


class RealCluster:
    """`nodes` are the four workers: two in one zone, and then two in another."""

    def __init__(self, target):
        self.target, self.admin = target, Admin.of_kubeconfig(target.kubeconfig)
        self.call, self.items = self.admin.call, self.admin.items
        namespaces = {pod["metadata"]["namespace"] for pod in self.items("/api/v1/pods")}
        if used := sorted(namespaces - {*_PLATFORM, SHOP}):
            raise Unsuitable(
                f"{self.admin.server} is no throwaway cluster: it has pods in {', '.join(used)}"
            )
        workers = [n for n in self.items("/api/v1/nodes") if ZONE in n["metadata"]["labels"]]
        workers.sort(key=lambda node: (node["metadata"]["labels"][ZONE], name_of(node)))
        zones = [node["metadata"]["labels"][ZONE] for node in workers]
        if len(zones) != 4 or not zones[0] == zones[1] != zones[2] == zones[3]:
            raise Unsuitable(f"the suite needs two workers in each of two zones, not in {zones}")
        self.nodes = list(map(name_of, workers))
        self._given_gpus = [name_of(n) for n in workers if not int(_allocatable(n).get(GPU, 0))]

    def __enter__(self):
        self._set_gpus(str(_GPUS))
        self.gpus = wait_until(lambda: min(self._gpus_of(name) for name in self.nodes), SECONDS)
        self.make_namespace(SHOP)
        return self

    def __exit__(self, *_):
        self.delete_namespace(SHOP)
        self._set_gpus(None)

    def _set_gpus(self, count):
        """A kubelet admits pods for a resource in its status, even with no device plugin."""
        for name in self._given_gpus:
            status = {"capacity": {GPU: count}, "allocatable": {GPU: count}}
            self.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": status})

    def _gpus_of(self, name):
        return int(_allocatable(self.node(name)).get(GPU, 0))

    def make_namespace(self, name):
        path = f"/api/v1/namespaces/{name}"
        self.admin.call_if_present("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        wait_until(lambda: self.admin.call_if_present("GET", f"{path}/serviceaccounts/default"))

    def delete_namespace(self, name):
        path = f"/api/v1/namespaces/{name}"
        self.admin.call_if_present("DELETE", path)
        wait_until(lambda: not self.admin.call_if_present("GET", path), SECONDS)

    def reset(self):
        def is_empty():
            kinds = (
                {"apiVersion": v, "kind": k, "metadata": {"namespace": SHOP}}
                for v, k in _SHOP_KINDS
            )
            found = [obj for each in kinds for obj in self.items(collection(each))]
            left = [obj for obj in found if name_of(obj) != "kube-root-ca.crt"]
            for obj in left:
                options = {"gracePeriodSeconds": 1, "propagationPolicy": "Background"}
                self.admin.call_if_present("DELETE", path_of(obj), options)
            return not left

        wait_until(is_empty, SECONDS)
        self.cordon_all_but(*self.nodes)

    # What there is.

    def node(self, name):
        return self.call("GET", f"/api/v1/nodes/{name}")

    def fenced(self):
        taints = {name: self.node(name)["spec"].get("taints", ()) for name in self.nodes}
        return [n for n in self.nodes if any(t["key"] == "rebalance/fence" for t in taints[n])]

    def pods(self, app):
        """An app's pods, terminating ones too."""
        return self.items(f"/api/v1/namespaces/{SHOP}/pods?labelSelector=app%3D{app}")

    def placed(self, app):
        """The node of each of an app's pods that is not terminating, by the pod's name."""
        staying = (pod for pod in self.pods(app) if "deletionTimestamp" not in pod["metadata"])
        return {name_of(pod): node_of(pod) for pod in staying}

    def ready(self, app):
        return sorted(name_of(pod) for pod in self.pods(app) if is_ready(pod))

    def log(self, pod):
        return self.admin.text(f"{path_of(pod)}/log")

    def free_millicores(self, node):
        pods = self.items(f"/api/v1/pods?fieldSelector=spec.nodeName%3D{node}")
        running = (pod for pod in pods if pod["status"]["phase"] in ("Pending", "Running"))
        containers = (each for pod in running for each in pod["spec"]["containers"])
        used = (each["resources"].get("requests", {}).get("cpu", 0) for each in containers)
        total = parse_amount("cpu", _allocatable(self.node(node))["cpu"])
        return total - sum(parse_amount("cpu", each) for each in used)

    # Workloads.

    def create(self, version, kind, name, labels=None, **fields):
        metadata = {"name": name, "namespace": SHOP, "labels": labels or {}}
        obj = {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}
        return self.call("POST", collection(obj), obj)

    def patch(self, obj, patch):
        return self.call("PATCH", path_of(obj), patch)

    def cordon_all_but(self, *names):
        for name in self.nodes:
            spec = {"unschedulable": name not in names}
            self.call("PATCH", f"/api/v1/nodes/{name}", {"spec": spec})

    def container(self, script, gpus=0, millicores=10, **fields):
        resources = {"requests": {"cpu": f"{millicores}m"}, "limits": {GPU: gpus} if gpus else {}}
        command = {"image": self.target.busybox, "command": ["sh", "-c", script]}
        return {"name": "main", **command, "resources": resources, **fields}

    def server(self, script=SERVE, **options):
        """A container as a rollout needs it: probed, and serving until its endpoint has gone."""
        probe = {"httpGet": {"port": PORT}, "periodSeconds": 1, "timeoutSeconds": 5}
        lifecycle = {"preStop": {"exec": {"command": ["sleep", "5"]}}}
        return self.container(script, readinessProbe=probe, lifecycle=lifecycle, **options)

    def deploy(self, app, nodes, container, kind="Deployment", **spec):
        """Starts a replica on each of the nodes, by cordoning the others. Returns `placed`."""
        template = {
            "metadata": {"labels": {"app": app}},
            "spec": {"containers": [container], **spec},
        }
        wanted = {"replicas": 0, "selector": selecting(app), "template": template}
        made = self.create("apps/v1", kind, app, spec=wanted)
        for count, node in enumerate(nodes, 1):
            self._await_cordons(node)
            self.patch(made, {"spec": {"replicas": count}})
            wait_until(
                lambda n=count: len([*filter(None, self.placed(app).values())]) == n, SECONDS
            )
        self._await_cordons(*self.nodes)
        wait_until(lambda: len(self.ready(app)) == len(nodes), SECONDS)
        assert sorted(self.placed(app).values()) == sorted(nodes)
        return self.placed(app)

    def job(self, app, node=None, priority_class=None, **options):
        """A Job that runs on the node or, without one, that the scheduler finds no room for."""
        container = self.container("trap 'exit 0' TERM; sleep 9999 & wait", **options)
        spec = {"containers": [container], "restartPolicy": "Never"}
        spec |= {"priorityClassName": priority_class} if priority_class else {}
        spec |= {"nodeSelector": {"kubernetes.io/hostname": node}} if node else {}
        template = {"metadata": {"labels": {"app": app}}, "spec": spec}
        self.create("batch/v1", "Job", app, spec={"template": template})
        wait_until(lambda: any(p["status"].get("conditions") for p in self.pods(app)), SECONDS)
        if node:
            wait_until(lambda: self.ready(app), SECONDS)
        assert list(self.placed(app).values()) == [node]

    def pdb(self, app):
        spec = {"selector": selecting(app), "maxUnavailable": 1}
        self.create("policy/v1", "PodDisruptionBudget", app, spec=spec)

    def _await_cordons(self, *open_nodes):
        """The taint that follows a cordon is the best sign that the scheduler has seen it."""

        def is_tainted(name):
            taints = self.node(name)["spec"].get("taints", ())
            return any(each["key"] == "node.kubernetes.io/unschedulable" for each in taints)

        self.cordon_all_but(*open_nodes)
        wait_until(lambda: all(is_tainted(n) != (n in open_nodes) for n in self.nodes), SECONDS)


def _allocatable(node):
    return node["status"]["allocatable"]
