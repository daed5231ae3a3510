"""Returns a control plane to the state that it was found in, in a fraction of a second."""

from tests.harness.admin import collection, concurrently, path_of

_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_NAMESPACES = "/api/v1/namespaces"


def _paths(root, plurals):
    return [f"{root}/{plural}" for plural in plurals.split()]


_GUARDS = _paths(
    "/apis/admissionregistration.k8s.io/v1",
    "validatingadmissionpolicybindings validatingadmissionpolicies"
    " validatingwebhookconfigurations mutatingwebhookconfigurations",
)
# Makers come before what they make.
WORKLOADS = [
    *_paths("/apis/batch/v1", "cronjobs jobs"),
    *_paths("/apis/apps/v1", "deployments replicasets statefulsets daemonsets"),
    *_paths("/api/v1", "replicationcontrollers pods"),
]
_THE_REST = [
    *_paths("/api/v1", "nodes services configmaps serviceaccounts resourcequotas limitranges"),
    *_paths("/api/v1", "persistentvolumeclaims persistentvolumes events"),
    *_paths("/apis/rbac.authorization.k8s.io/v1", "roles rolebindings"),
    *_paths("/apis/rbac.authorization.k8s.io/v1", "clusterroles clusterrolebindings"),
    *_paths("/apis/storage.k8s.io/v1", "storageclasses csinodes csidrivers volumeattachments"),
    "/apis/storage.k8s.io/v1/csistoragecapacities",
    "/apis/apps/v1/controllerrevisions",
    "/apis/coordination.k8s.io/v1/leases",
    *_paths("/apis/resource.k8s.io/v1", "resourceclaimtemplates resourceclaims"),
    *_paths("/apis/resource.k8s.io/v1", "resourceslices deviceclasses"),
    "/apis/discovery.k8s.io/v1/endpointslices",
    "/apis/networking.k8s.io/v1/networkpolicies",
    "/apis/node.k8s.io/v1/runtimeclasses",
    "/apis/policy/v1/poddisruptionbudgets",
    "/apis/scheduling.k8s.io/v1/priorityclasses",
]
_AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}


class Sweeper:
    """Deletes whatever was created after it was, apart from empty namespaces."""

    def __init__(self, admin, catch_up):
        self._admin, self._catch_up = admin, catch_up
        self.kept = self.present()

    def present(self):
        """The UIDs of all objects that a sweep would look at."""
        paths = [*_GUARDS, *WORKLOADS, *_THE_REST, *self._custom(), _DEFINITIONS, _NAMESPACES]
        listings = concurrently(self._admin.items, paths)
        return {obj["metadata"]["uid"] for listing in listings for obj in listing}

    def sweep(self):
        concurrently(self._empty, _GUARDS)
        # A controller may still be making pods for an owner that is already gone.
        while sum(map(self._empty, WORKLOADS)):
            self._catch_up()
        concurrently(self._empty, [*_THE_REST, *self._custom()])
        while self._empty(_DEFINITIONS):
            pass
        concurrently(self._blank, self._new(_NAMESPACES))

    def _custom(self):
        specs = [definition["spec"] for definition in self._admin.items(_DEFINITIONS)]
        return [
            f"/apis/{spec['group']}/{version['name']}/{spec['names']['plural']}"
            for spec in specs
            for version in [v for v in spec["versions"] if v["served"]][:1]
        ]

    def _new(self, path):
        return [
            obj
            for obj in self._admin.items(path)
            if obj["metadata"]["uid"] not in self.kept
            and "apiserver.kubernetes.io/identity" not in obj["metadata"].get("labels", {})
        ]

    def _empty(self, path):
        objects = self._new(path)
        if path.endswith("/events"):  # too many to delete one by one
            for namespace in {collection(event) for event in objects}:
                self._admin.call("DELETE", namespace)
        else:
            concurrently(self._delete, objects)
        return len(objects)

    def _delete(self, obj):
        if obj["metadata"].get("finalizers") and obj["kind"] != "CustomResourceDefinition":
            self._admin.call_if_present("PATCH", path_of(obj), {"metadata": {"finalizers": None}})
        self._admin.call_if_present("DELETE", path_of(obj), _AT_ONCE)

    def _blank(self, namespace):
        """Admission remembers a deleted namespace for a while, so they stay, without marks."""
        meta = namespace["metadata"]
        if "deletionTimestamp" in meta:
            namespace["spec"] = {"finalizers": []}
            self._admin.call("PUT", f"{path_of(namespace)}/finalize", namespace)
        elif meta.get("annotations") or len(meta["labels"]) > 1:
            patch = {"metadata": {"labels": None, "annotations": None}}
            self._admin.call("PATCH", path_of(namespace), patch)
