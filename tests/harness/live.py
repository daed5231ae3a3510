"""A running cluster as a test sees it: load it, look at it, disturb it, reset it."""

import contextlib
import json
import secrets
import tempfile
from collections import Counter
from pathlib import Path

from tests.harness.admin import Admin, ApiError, collection, path_of
from tests.harness.controlplane import ControlPlane, kubeconfig_for
from tests.harness.kubelet import HARNESS_NAMESPACE, Kubelet
from tests.harness.loading import Loader
from tests.harness.objects import ZONE, Cluster, container, is_ready, selecting
from tests.harness.proxy import Proxy
from tests.harness.sweeping import WORKLOADS, Sweeper
from tests.harness.waiting import wait_until

_RBAC = "rbac.authorization.k8s.io/v1"


class NotThrowaway(Exception):
    """The cluster that the user named holds something, so the tests leave it alone."""


class NeedsOwnControlPlane(Exception):
    """A test wants to restart a program, and the control plane is not the harness's own."""


@contextlib.contextmanager
def live_cluster(version=None, throwaway_kubeconfig=None):
    """A `Live` on a new control plane, or on the empty cluster of that kubeconfig."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rebalance-live-")))
        if throwaway_kubeconfig:
            live = Live(_empty_cluster(throwaway_kubeconfig), None, folder)
        else:
            plane = stack.enter_context(ControlPlane(version))
            live = Live(plane.admin, plane, folder)
        stack.callback(live.close)
        yield live


def _empty_cluster(kubeconfig):
    admin = Admin.of_kubeconfig(kubeconfig)
    paths = ["/api/v1/nodes", "/api/v1/persistentvolumes", *WORKLOADS]
    held = Counter(obj["kind"] for path in paths for obj in admin.items(path))
    if held:
        counts = ", ".join(f"{count} {kind}" for kind, count in held.items())
        raise NotThrowaway(
            f"{admin.server} is not an empty cluster: it has {counts}. The tests evict and delete "
            "freely, so they need one with no nodes, volumes or workloads. Nothing was changed."
        )
    return admin


class Live:
    """`kubeconfig` is for the tool: it has every right, and leads through `proxy`."""

    def __init__(self, admin, plane, folder):
        self.admin, self._plane, self.folder = admin, plane, folder
        self.call, self.items = admin.call, admin.items
        self.kubelet = Kubelet(admin)
        self.proxy = Proxy(admin.server, admin.ca_file, folder)
        self._loader = Loader(admin, self.catch_up)
        self._sweeper = Sweeper(admin, self.catch_up)
        self._found = self._sweeper.kept
        self.token = self.account(role="cluster-admin")
        self._sweeper.kept = self._sweeper.present()
        self.kubeconfig = self.kubeconfig_with({"token": self.token})
        self.direct_kubeconfig = self.kubeconfig_with({"token": self.token}, direct=True)
        self.catch_up()

    def close(self):
        self.proxy.stop()
        if not self._plane:
            self._sweeper.kept = self._found
            self._sweeper.sweep()
        self.kubelet.stop()

    def reset(self):
        self.proxy.reset()
        if plane := self._plane:
            if not plane.runs("kube-apiserver"):
                plane.start_api_server()
            if not plane.runs("kube-controller-manager"):
                plane.start_controllers()
            if plane.scheduler_config or not plane.runs("kube-scheduler"):
                plane.start_scheduler()
        self._sweeper.sweep()
        self.catch_up()
        self.kubelet.reset()

    @contextlib.contextmanager
    def keeping(self, objects):
        """Load objects that resets leave alone meanwhile, such as CRDs for a whole module."""
        self.reset()
        self.load(objects)
        before, self._sweeper.kept = self._sweeper.kept, self._sweeper.present()
        try:
            yield
        finally:
            self._sweeper.kept = before

    def load(self, cluster):
        """Create a `Cluster` or a list of objects. Their controllers have seen them on return."""
        self._loader.load(cluster.objects if isinstance(cluster, Cluster) else cluster)

    def catch_up(self):
        """Wait until the scheduler, the controllers and the kubelet have seen every pod so far.

        Each follows pods in order, so it is enough that each has reacted to one more.
        """
        name, marker = f"marker-{secrets.token_hex(4)}", Cluster()
        profile = (self._plane and self._plane.scheduler_config.get("profiles")) or [{}]
        spec = {"containers": [container()], "nodeSelector": {"no-such-label": ""}}
        spec["schedulerName"] = profile[0].get("schedulerName", "default-scheduler")
        meta = {"labels": {"app": name}}
        pod = marker.add("v1", "Pod", name, HARNESS_NAMESPACE, meta, spec=spec)
        spec = {"selector": selecting(name), "minAvailable": 1}
        pdb = marker.add("policy/v1", "PodDisruptionBudget", name, HARNESS_NAMESPACE, spec=spec)
        made = self.call("POST", collection(pod), pod)
        self.call("POST", collection(pdb), pdb)
        signs = {
            "kube-scheduler": lambda: self.get(pod)["status"].get("conditions"),
            "kube-controller-manager": lambda: self.get(pdb)["status"]["expectedPods"],
        }
        for program, sign in signs.items():
            if not self._plane or self._plane.runs(program):
                wait_until(lambda sign=sign: self._alive() and sign(), 180, program)
        wait_until(lambda: self.kubelet.knows(made), what="the stand-in kubelet")
        self.delete(pdb)
        self.delete(pod)

    def _alive(self):
        if self._plane:
            self._plane.check_alive()
        return True

    # The programs

    @property
    def plane(self):
        if not self._plane:
            raise NeedsOwnControlPlane("it restarts a program, which a throwaway cluster forbids")
        return self._plane

    def configure_scheduler(self, config):
        """Restart the scheduler with a KubeSchedulerConfiguration's body, until the next reset."""
        self.plane.start_scheduler(config)
        self.catch_up()

    @contextlib.contextmanager
    def running_controllers(self, names):
        """Further controllers, which resets leave running meanwhile."""
        self.plane.start_controllers(names)
        try:
            yield
        finally:
            self.plane.start_controllers()

    def restart_api_server(self):
        self.plane.start_api_server()

    # Credentials

    def account(self, rules=(), role=None):
        """The token of a new ServiceAccount with these RBAC rules, or with that ClusterRole."""
        name, access = f"rebalance-test-{secrets.token_hex(4)}", Cluster()
        access.add("v1", "ServiceAccount", name, HARNESS_NAMESPACE)
        if not role:
            access.add(_RBAC, "ClusterRole", name, rules=list(rules))
        subject = {"kind": "ServiceAccount", "name": name, "namespace": HARNESS_NAMESPACE}
        reference = {"kind": "ClusterRole", "name": role or name}
        access.add(_RBAC, "ClusterRoleBinding", name, subjects=[subject], roleRef=reference)
        self.load(access)
        user = f"system:serviceaccount:{HARNESS_NAMESPACE}:{name}"
        for rule in self.call("GET", f"/apis/{_RBAC}/clusterroles/{role or name}")["rules"] or ():
            if "resources" in rule:
                wait_until(lambda rule=rule: self._may(user, rule), what="RBAC's cache")
                break
        return self.token_of(HARNESS_NAMESPACE, name)

    def _may(self, user, rule):
        resource, _, part = rule["resources"][0].partition("/")
        asked = {"group": rule["apiGroups"][0], "resource": resource, "subresource": part}
        asked |= {"verb": rule["verbs"][0], "name": rule.get("resourceNames", [""])[0]}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        review = self.call("POST", path, {"spec": {"user": user, "resourceAttributes": asked}})
        return review["status"]["allowed"]

    def token_of(self, namespace, account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.call("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]

    def kubeconfig_with(self, user, direct=False):
        """Write a kubeconfig with these credentials, such as {"token": ...}."""
        route = (self.admin.server, self.admin) if direct else (self.proxy.url, self.proxy)
        path = self.folder / f"{secrets.token_hex(4)}.kubeconfig"
        path.write_text(json.dumps(kubeconfig_for(route[0], route[1].ca_file, user)))
        return path

    # Objects

    def get(self, obj):
        """The server's present version of an object from a builder or a list."""
        return self.call("GET", path_of(obj))

    def patch(self, obj, patch, subresource=""):
        return self.call("PATCH", f"{path_of(obj)}/{subresource}".rstrip("/"), patch)

    def delete(self, obj):
        return self.call("DELETE", path_of(obj), {"propagationPolicy": "Background"})

    def refuses(self, method, path, body):
        """By a dry run. Admission learns of a rule later than its writer does."""
        try:
            self.call(method, f"{path}?dryRun=All", body)
        except ApiError as error:
            return error.status == 403
        return False

    def node(self, name):
        return self.call("GET", f"/api/v1/nodes/{name}")

    def pod(self, name, namespace="shop"):
        return self.call("GET", f"/api/v1/namespaces/{namespace}/pods/{name}")

    def pods(self, app=None):
        """The pods that are not terminating: all, or those with this `app` label."""
        pods = self.items("/api/v1/pods" + (f"?labelSelector=app%3D{app}" if app else ""))
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def nodes_of(self, app):
        """The node of each of an app's pods, sorted, with None last for each that waits."""
        nodes = [pod["spec"].get("nodeName") for pod in self.pods(app)]
        return sorted(nodes, key=lambda node: (node is None, node))

    def zones_of(self, app):
        nodes = [self.node(name) for name in self.nodes_of(app) if name]
        return Counter(node["metadata"]["labels"][ZONE] for node in nodes)

    def taints(self):
        """The taints of each node that has any."""
        nodes = self.items("/api/v1/nodes")
        return {n["metadata"]["name"]: n["spec"]["taints"] for n in nodes if "taints" in n["spec"]}

    def wait_ready(self, app, count):
        wait_until(lambda: sum(map(is_ready, self.pods(app))) == count, what=f"{count} of {app}")

    def evicted(self):
        """The names of the pods whose eviction the server accepted from the tool, in order."""
        evictions = self.proxy.seen("create", "pods/eviction")
        return [r.name for r in evictions if r.status == 201 and "dryRun" not in r.query]
