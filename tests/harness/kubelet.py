"""Stands in for every kubelet, and records each pod that leaves or lands."""

import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.harness import pod_statuses
from tests.harness.admin import STRATEGIC_PATCH, UNREACHABLE, ApiError, path_of
from tests.harness.objects import NEVER_READY, NEVER_TERMINATES, is_ready
from tests.harness.waiting import wait_until

HARNESS_NAMESPACE = "harness"  # holds the tool's account and the marker pods; never recorded
_PODS = "/api/v1/pods"


@dataclass(frozen=True)
class Placed:
    """A pod on a node. `app` is its `app` label."""

    namespace: str
    name: str
    app: str
    node: str


@dataclass
class Moved:
    """A victim, and the pod of its app that was bound next. `target` is None until there is one."""

    victim: str
    app: str
    source: str
    target: str | None = None
    replacement: str | None = None


class Kubelet:
    """Readies a pod `start_seconds` after its binding; removes it `stop_seconds` after deletion."""

    def __init__(self, admin):
        self._admin = admin
        self._pods = {}
        self._version = None
        self._lock = threading.RLock()
        self._stopped = threading.Event()
        self.reset()
        self._list()
        threading.Thread(target=self._follow, daemon=True).start()

    def stop(self):
        self._stopped.set()

    def reset(self):
        self.start_seconds = 0.1
        self.stop_seconds = 0.5  # a replacement is scheduled while its victim still holds its room
        self.rejects = {}  # by node, how many more of its new pods are rejected
        self.forget()

    def forget(self):
        """Empty the records."""
        with self._lock:
            self.left = []  # Placed: the bound pods that were evicted or deleted, in order
            self.left_ready = []  # those of `left` that were Ready
            self.landed = []  # Placed: the pods that were bound, in order
            self.moves = []  # Moved, in the order of `left`
            self.most_down = Counter()  # by app: the most victims without a Ready replacement
            self.outages = []  # the apps whose last Ready pod left
            self._down = Counter()
            self._unreplaced = defaultdict(list)
            self._starting = set()
            self._taken_back = set()  # apps whose ReplicaSet has a pod too many
            self.last_change = time.monotonic()

    def knows(self, pod):
        return pod["metadata"]["uid"] in self._pods

    def settle(self, quiet=1.0):
        """Wait until no pod has changed for `quiet` seconds."""
        self.last_change = time.monotonic()
        wait_until(lambda: time.monotonic() - self.last_change > quiet, 180, "pods to settle")

    def _list(self):
        listing = self._admin.call("GET", _PODS)
        present = {pod["metadata"]["uid"] for pod in listing["items"]}
        for uid in self._pods.keys() - present:
            self._handle("DELETED", self._pods[uid])
        for pod in listing["items"]:
            self._handle("MODIFIED", pod)
        self._version = listing["metadata"]["resourceVersion"]

    def _follow(self):
        while not self._stopped.is_set():
            try:
                for event in self._admin.watch(_PODS, self._version, seconds=30):
                    if event["type"] == "ERROR":
                        self._list()
                        break
                    self._version = event["object"]["metadata"]["resourceVersion"]
                    self._handle(event["type"], event["object"])
            except (ApiError, ValueError, *UNREACHABLE):
                time.sleep(0.1)  # the API server is restarting

    def _handle(self, change, pod):
        pod |= {"apiVersion": "v1", "kind": "Pod"}
        meta = pod["metadata"]
        with self._lock:
            old = self._pods.pop(meta["uid"], None)
            if change != "DELETED":
                self._pods[meta["uid"]] = pod
            if meta["namespace"] == HARNESS_NAMESPACE or self._stopped.is_set():
                return
            self.last_change = time.monotonic()
            if "nodeName" not in pod["spec"]:
                return
            is_back = old and _is_detached(old) and not _is_detached(pod)
            if is_back and len(list(self._staying(_placed(pod)))) > 1:
                self._taken_back.add(_placed(pod).app)
            if change == "DELETED" or "deletionTimestamp" in meta:
                if old and "deletionTimestamp" not in old["metadata"]:
                    self._leave(pod)
            # A pod that a test created on its node keeps the status that the test gave it.
            elif "nodeName" not in old["spec"] if old else "generateName" in meta:
                self._land(pod)
            elif meta["uid"] in self._starting and is_ready(pod):
                self._starting.remove(meta["uid"])
                self._down[_placed(pod).app] -= 1

    def _leave(self, pod):
        victim = _placed(pod)
        self.left.append(victim)
        self.left_ready += [victim] * is_ready(pod)
        if is_ready(pod) and not any(map(is_ready, self._staying(victim))):
            self.outages.append(victim.app)
        self._record_move(pod, victim)
        if NEVER_TERMINATES not in pod["metadata"].get("labels", {}):
            self._later(self.stop_seconds, self.remove, pod)

    def _staying(self, like):
        for pod in self._pods.values():
            meta = pod["metadata"]
            same = (
                meta["namespace"] == like.namespace
                and meta.get("labels", {}).get("app") == like.app
            )
            if same and "deletionTimestamp" not in meta:
                yield pod

    def _record_move(self, pod, victim):
        """A surge's pods overlap, so neither its victim nor a newcomer taken back is a pod down."""
        if _is_detached(pod):
            return
        if victim.app in self._taken_back:
            self._taken_back.remove(victim.app)
            return
        self.moves.append(Moved(victim.name, victim.app, victim.node))
        self._unreplaced[victim.namespace, victim.app].append(self.moves[-1])
        self._down[victim.app] += 1
        self.most_down[victim.app] = max(self.most_down[victim.app], self._down[victim.app])

    def _land(self, pod):
        placed = _placed(pod)
        self.landed.append(placed)
        if unreplaced := self._unreplaced[placed.namespace, placed.app]:
            move = next((m for m in unreplaced if m.source == placed.node), unreplaced[0])
            unreplaced.remove(move)
            move.target, move.replacement = placed.node, placed.name
            self._starting.add(pod["metadata"]["uid"])
        if self.rejects.get(placed.node):
            self.rejects[placed.node] -= 1
            self._later(self.start_seconds, self._reject, pod)
            return
        self._later(0, self._create, pod)
        if NEVER_READY not in pod["metadata"].get("labels", {}):
            self._later(self.start_seconds, self.make_ready, pod)

    def make_ready(self, pod):
        self._report(pod, pod_statuses.running)

    def make_unready(self, pod):
        self._report(pod, pod_statuses.running, False)

    def crash(self, pod, ready=False):
        """Its container ends with an error. With `ready`, it is then running again."""
        self._report(pod, pod_statuses.exited, 1)
        self._report(pod, pod_statuses.restarted, ready)

    def succeed(self, pod):
        self._report(pod, pod_statuses.exited, 0)
        self._report(pod, pod_statuses.ended, 0)

    def remove(self, pod):
        """Ends a terminating pod. A server shuts down cleanly, and a Job's pod dies of SIGTERM."""
        self._report(
            pod, pod_statuses.ended, 0 if pod["spec"]["restartPolicy"] == "Always" else 143
        )
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        self._admin.call_if_present("DELETE", path_of(pod), options)

    def _create(self, pod):
        """Only if nothing has changed since the binding, or it could undo a later status."""
        self._patch(pod, pod_statuses.creating(pod), "resourceVersion")

    def _reject(self, pod):
        self._report(pod, pod_statuses.rejected)

    def _report(self, pod, status, *arguments):
        latest = self._pods.get(pod["metadata"]["uid"], pod)
        self._patch(pod, status(latest, *arguments), "uid")

    def _patch(self, pod, status, unchanged):
        body = {"metadata": {unchanged: pod["metadata"][unchanged]}, "status": status}
        self._admin.call_if_present("PATCH", f"{path_of(pod)}/status", body, STRATEGIC_PATCH)

    def _later(self, seconds, action, pod):
        def act():
            while not self._stopped.is_set() and self.knows(pod):
                try:
                    action(pod)
                except (ApiError, *UNREACHABLE):
                    time.sleep(0.1)  # the API server is restarting
                else:
                    return

        timer = threading.Timer(seconds, act)
        timer.daemon = True
        timer.start()


def _placed(pod):
    meta = pod["metadata"]
    app = meta.get("labels", {}).get("app", "")
    return Placed(meta["namespace"], meta["name"], app, pod["spec"]["nodeName"])


def _is_detached(pod):
    return "rebalance/surge" in pod["metadata"].get("labels", {})
