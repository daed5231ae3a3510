"""Asks the real kube-scheduler about a scenario's pods, and reads the answers from its log."""

import contextlib
import json
import re
import subprocess
import threading
from collections import deque
from dataclasses import dataclass, field

from rebalance.model.values.versions import parse_version
from tests.harness.admin import ApiError, collection, concurrently, path_of
from tests.harness.controlplane import ControlPlane
from tests.harness.programs import program
from tests.harness.waiting import wait_until

_LINE = re.compile(r'\] "([^"]+)" (.*)')
_FIELD = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*"|\S+)')
_PATIENCE = 300  # seconds


@dataclass
class Answer:
    """One attempt to schedule a pod."""

    pod: str
    scores: dict = field(default_factory=dict)  # totals by node; empty unless two were feasible
    by_plugin: dict = field(default_factory=dict)  # by node, then by plugin
    picked: str = ""
    refusal: str = ""


@dataclass
class Recording:
    version: str
    config: dict
    objects: list  # as the API server stored them, before any probe was scheduled
    probes: set
    answers: list  # in the scheduler's order, retries included
    promised: tuple  # the last probe, and its nominated node


class VerboseScheduler:
    """A context manager for a kube-scheduler that logs every score."""

    def __init__(self, plane, version, config):
        path = plane.folder / "verbose-scheduler.json"
        fixed = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 500, "burst": 1000},
            "leaderElection": {"leaderElect": False},
        }
        path.write_text(json.dumps(config | fixed))
        flags = [f"--config={path}", "--secure-port=0", "--vmodule=schedule_one=10"]
        flags.append(f"--feature-gates={plane.gates}")
        self._command = [program("kube-scheduler", version), *flags]
        self.answers, self._latest, self._answered = [], {}, set()
        self._tail = deque(maxlen=50)

    def __enter__(self):
        self._process = subprocess.Popen(self._command, stderr=subprocess.PIPE, text=True, env={})
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._reader.join()
        self._process.stderr.close()

    def await_answers(self, pods):
        keys = {_key(pod) for pod in pods}

        def done():
            if self._process.poll() is not None:
                raise RuntimeError("kube-scheduler has stopped:\n" + "".join(self._tail))
            return keys <= self._answered and all(a.picked or a.refusal for a in self.answers)

        wait_until(done, _PATIENCE, "the scheduler's answers")

    def _read(self):
        for line in self._process.stderr:
            self._tail.append(line)
            if found := _LINE.search(line):
                fields = {key: value.strip('"') for key, value in _FIELD.findall(found[2])}
                self._note(found[1], fields.get("pod"), fields)

    def _note(self, message, pod, fields):
        match message:
            case "Attempting to schedule pod":
                self._latest[pod] = Answer(pod)
                self.answers.append(self._latest[pod])
            case "Plugin scored node for pod":
                scores = self._latest[pod].by_plugin.setdefault(fields["node"], {})
                scores[fields["plugin"]] = int(fields["score"])
            case "Calculated node's final score for pod":
                self._latest[pod].scores[fields["node"]] = int(fields["score"])
            case "Successfully bound pod to node":
                self._latest[pod].picked = fields["node"]
                self._answered.add(pod)
            case "Unable to schedule pod; no fit; waiting" | "Error scheduling pod; retrying":
                self._latest[pod].refusal = fields["err"].replace('\\"', '"')
                self._answered.add(pod)


@contextlib.contextmanager
def recorder(version):
    """Gives a function that records a scenario. No controller or kubelet runs to disturb it."""
    with ControlPlane(version) as plane:
        plane.stop("kube-scheduler")
        plane.stop("kube-controller-manager")

        def record(scenario):
            recording = _record(plane, version, scenario)
            delete_all(plane.admin, recording.objects)
            return recording

        yield record


def delete_all(admin, objects):
    """By whole collections, which is far quicker than the harness's sweep. Namespaces stay."""
    at_once = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
    guarded = [obj for obj in objects if obj["metadata"].get("finalizers")]
    unguard = {"metadata": {"finalizers": None}}
    concurrently(lambda obj: admin.call("PATCH", path_of(obj), unguard), guarded)
    paths = {
        path_of(obj) if obj["kind"] == "PriorityClass" else collection(obj)  # some are built in
        for obj in objects
        if obj["kind"] != "Namespace"
    }
    concurrently(lambda path: admin.call("DELETE", path, at_once), paths)


def _record(plane, version, scenario):
    admin = plane.admin

    def create(obj):
        meta = {key: value for key, value in obj["metadata"].items() if key != "uid"}
        if obj["kind"] == "Namespace":  # it may remain from the last scenario
            made = admin.call_if_present("POST", collection(obj), obj | {"metadata": meta})
            marks = {"metadata": {"labels": meta["labels"]}}
            return made or admin.call("PATCH", path_of(obj), marks)
        made = wait_until(lambda: _admitted(admin, obj | {"metadata": meta}))
        return set_status(obj, obj["status"]) if obj["kind"] == "Pod" and "status" in obj else made

    def set_status(pod, status):
        if parse_version(version) < (1, 33):  # no kubelet that old reports a resize
            status = {key: value for key, value in status.items() if key != "containerStatuses"}
        return admin.call("PATCH", f"{path_of(pod)}/status", {"status": status})

    objects = [create(obj) for obj in scenario.objects if obj["kind"] == "Namespace"]
    objects += concurrently(create, [o for o in scenario.objects if o["kind"] != "Namespace"])
    concurrently(create, scenario.residents + [pod for pod, _ in scenario.nominees])
    concurrently(lambda pod: admin.call("DELETE", path_of(pod)), scenario.terminating)

    # Started last, it has seen the whole cluster before its first attempt.
    with VerboseScheduler(plane, version, scenario.config) as scheduler:
        scheduler.await_answers(pod for pod, _ in scenario.nominees)
        for pod, node in scenario.nominees:
            set_status(pod, {"nominatedNodeName": node})
        objects += admin.items("/api/v1/pods")
        objects += concurrently(create, scenario.probes)
        scheduler.await_answers(scenario.probes)

        last, node = scenario.promised
        objects.append(create(last | {"spec": last["spec"] | {"schedulingGates": [{"name": "a"}]}}))
        del objects[-1]["spec"]["schedulingGates"]
        set_status(last, {"nominatedNodeName": node})
        admin.call("PATCH", path_of(last), {"spec": {"schedulingGates": None}})
        scheduler.await_answers([last])
    probes = {_key(pod) for pod in (*scenario.probes, last)}
    return Recording(
        version, scenario.config, objects, probes, scheduler.answers, (_key(last), node)
    )


def _admitted(admin, obj):
    try:
        return admin.call("POST", collection(obj), obj)
    except ApiError as error:
        if "no PriorityClass" not in str(error):  # admission's cache of them may lag
            raise
        return None


def _key(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"
