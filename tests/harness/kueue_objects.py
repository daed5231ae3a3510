"""Builders of Kueue's objects, with only the fields that we read."""

import copy

from rebalance.goals.registry import build_goal
from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy
from rebalance.scheduler.framework import Scheduler
from tests.harness.objects import GPU, LONG_AGO, NOW, Cluster, owned_by
from tests.inputs import from_objects
from tests.policies import lenient_policy

GROUP = "kueue.x-k8s.io"
MODEL = "nvidia.com/gpu.product"
OURS, THEIRS = "fits", "budget"  # admission checks


def condition(kind, holds=True, at=NOW, reason="", message=""):
    fields = {"reason": reason or kind, "message": message, "lastTransitionTime": at}
    return {"type": kind, "status": str(holds), **fields}


class Queued(Cluster):
    """A cluster with the flavor `a100`, the queue `main` in namespace `ml`, and two checks."""

    def __init__(self, version="v1beta2", quota=64, now=NOW):
        super().__init__()
        self.version, self.now = f"{GROUP}/{version}", now
        self.flavor("a100")
        self.queue("main", quota)
        for name, controller in ((OURS, "rebalance/fit"), (THEIRS, "example.com/budget")):
            self.add(self.version, "AdmissionCheck", name, spec={"controllerName": controller})

    def flavor(self, name, **spec):
        self.add(self.version, "ResourceFlavor", name, spec={"nodeLabels": {MODEL: name}, **spec})

    def gpu_node(self, name, used=0, gpu=4, flavor="a100", **fields):
        """With `used` one-GPU pods of the app serve-NAME."""
        self.node(name, gpu=gpu, labels={MODEL: flavor}, **fields)
        if used:
            self.app(f"serve-{name}", [name] * used, gpu=1, nodeSelector={MODEL: flavor})

    def queue(self, name, quota, reserved=0, flavors=("a100",), cohort="", **limits):
        def each_flavor(**amounts):
            return [{"name": each, "resources": [{"name": GPU, **amounts}]} for each in flavors]

        spec = {"resourceGroups": [{"flavors": each_flavor(nominalQuota=quota, **limits)}]}
        spec["cohort" if self.version.endswith("1") else "cohortName"] = cohort
        status = {"flavorsReservation": each_flavor(total=reserved)}
        self.add(self.version, "LocalQueue", name, "ml", spec={"clusterQueue": name})
        return self.add(self.version, "ClusterQueue", name, spec=spec, status=status)

    def cohort(self, name, quota=0, parent="", **limits):
        resources = [{"name": GPU, "nominalQuota": quota, **limits}]
        groups = [{"flavors": [{"name": "a100", "resources": resources}]}]
        spec = {"parentName": parent, "resourceGroups": groups}
        return self.add(self.version, "Cohort", name, spec=spec)

    def job(
        self, name, gpu=4, count=1, *, state="reserved", nodes=(), checks=None, queue="main",
        flavor="a100", granted=None, priority=0, **spec,
    ):  # fmt: skip
        """A Job and its Workload job-NAME, which it returns.

        `state` is queued, reserved or admitted. An admitted one has a pod for each of `nodes`.
        """
        started = {"nodeSelector": {MODEL: flavor}} if state == "admitted" else {}
        marks = {f"{GROUP}/workload": f"job-{name}"}
        owner = {"suspend": not started, "parallelism": granted or count, "completions": count}
        self.app(
            name, nodes, gpu=gpu, namespace="ml", kind="Job", annotations=marks, owner=owner,
            **spec, **started,
        )  # fmt: skip
        job = self.find("Job", name)
        template = copy.deepcopy(job["spec"]["template"])
        if started:
            del template["spec"]["nodeSelector"]
        status = {"conditions": [condition("QuotaReserved", state != "queued", self.now)]}
        if state != "queued":
            assigned = {"name": "main", "count": granted or count, "flavors": {GPU: flavor}}
            status["admission"] = {"clusterQueue": queue, "podSetAssignments": [assigned]}
        if started:
            status["conditions"].append(condition("Admitted", at=self.now))
        if checks is None:
            checks = {OURS: "Pending"} if state == "reserved" else {}
        status["admissionChecks"] = [
            {"name": check, "state": value, "message": "", "lastTransitionTime": self.now}
            for check, value in checks.items()
        ]
        pod_sets = [{"name": "main", "count": count, "template": template}]
        return self.add(
            self.version, "Workload", f"job-{name}", "ml",
            {"ownerReferences": owned_by(job), "creationTimestamp": LONG_AGO},
            spec={"queueName": queue, "priority": priority, "podSets": pod_sets}, status=status,
        )  # fmt: skip

    def scale_up(self, earlier, count, state="reserved", finish=True):
        """The next Workload of an admitted elastic job, with a gated pod for each that it adds."""
        meta, (pod_set,) = earlier["metadata"], earlier["spec"]["podSets"]
        job = self.find("Job", meta["ownerReferences"][0]["name"])
        job["spec"] |= {"parallelism": count, "completions": 100}
        name = job["metadata"]["name"]
        for index in range(pod_set["count"], count):
            pod = copy.deepcopy(self.find("Pod", f"{name}-0"))
            pod["metadata"] |= {"name": f"{name}-{index}", "uid": f"{name}-{index}"}
            pod["spec"].pop("nodeName", None)
            pod["spec"]["schedulingGates"] = [{"name": f"{GROUP}/elastic-job"}]
            self.objects.append(pod | {"status": {"phase": "Pending"}})
        status = {"conditions": [condition("QuotaReserved", state == "reserved", self.now)]}
        if state == "reserved":
            status["admission"] = copy.deepcopy(earlier["status"]["admission"])
            status["admission"]["podSetAssignments"][0]["count"] = count
            check = {"name": OURS, "state": "Pending", "lastTransitionTime": self.now}
            status["admissionChecks"] = [check | {"message": ""}]
            if finish:
                earlier["status"]["conditions"].append(condition("Finished", at=self.now))
        marks = {f"{GROUP}/workload-slice-replacement-for": f"ml/{meta['name']}"}
        return self.add(
            self.version, "Workload", f"job-{name}-{count}", "ml",
            {"ownerReferences": meta["ownerReferences"], "annotations": marks},
            spec=earlier["spec"] | {"podSets": [pod_set | {"count": count}]}, status=status,
        )  # fmt: skip


def scattered(**settings):
    """Four free GPUs, on three nodes. Two moves free node a; the others would take three."""
    cluster = Queued(**settings)
    cluster.gpu_node("a", used=2)
    cluster.gpu_node("b", used=3)
    cluster.gpu_node("c", used=3)
    return cluster


def with_preemption_config(cluster, queue="main"):
    marks = {f"{GROUP}/preemption-config-name": "tidy"}
    cluster.find("ClusterQueue", queue)["metadata"]["annotations"] = marks
    return cluster


def scheduler_for(cluster):
    return Scheduler(Placement(from_objects(cluster.objects)), Policy().scheduler)


def find_demand(scheduler):
    """What the `pending` goal would serve, and its blockers."""
    goal = build_goal(scheduler, lenient_policy(), "pending")
    return goal.demands, list(goal.blockers())
