"""Removes or adds nodes for real, and compares what stays Pending with what `capacity` said."""

import copy
import time
from collections import Counter

from rebalance.placement.placement import Placement
from rebalance.policy.schema import Policy
from rebalance.scheduler.framework import Scheduler
from tests.cli.invoking import rebalance
from tests.harness.admin import concurrently, path_of
from tests.harness.objects import HOST, ZONE, Cluster, taint, tolerating
from tests.harness.waiting import wait_until
from tests.inputs import from_objects
from tests.scenarios.random_scenes import Scene

KINDS = ("dead zone", "deleted zone", "dead node", "removed nodes", "added nodes", "bought nodes")
_QUIET_SECONDS = 1.5  # longer than the scheduler's first back-off
_LONGEST_BACK_OFF = 12
_AT_ONCE = {"gracePeriodSeconds": 0}
_READ = (
    *("/api/v1/nodes", "/api/v1/pods", "/api/v1/namespaces"),
    *("/api/v1/persistentvolumes", "/api/v1/persistentvolumeclaims"),
)


def play(live, seed):
    """Returns the predicted range, how many pods really had no place, and any disagreements.

    The DaemonSet controller must be running.
    """
    kind = KINDS[seed % len(KINDS)]
    scene = Scene(seed, waiting=kind in KINDS[-2:])
    live.reset()
    _load(live, scene)
    before = _settled(live, ())

    def capacity(*flags):
        done = rebalance("capacity", "--kubeconfig", live.direct_kubeconfig, *flags, "-o", "json")
        return done.expect(0).json()

    if kind in KINDS[-2:]:
        return _play_adding(live, scene, capacity, is_bought=kind == "bought nodes")
    assert not before.total(), f"seed {seed}: {before} wait before anything is lost"
    zone = scene.rng.choice("abc")
    names = [name for name in scene.free if scene.zone_of[name] == zone]
    if kind == "removed nodes":
        failure, predicted = None, _waiting(capacity("--remove-nodes", f"{ZONE}={zone}"))
    else:
        failures = capacity("--lost-as", kind.split()[0])["failures"]
        if kind == "dead node":
            failure = scene.rng.choice([each for each in failures if each["kind"] == "node"])
            names = [failure["name"]]
        else:
            (failure,) = [each for each in failures if (each["name"], each["pool"]) == (zone, "")]
        predicted = failure["withPreemption"] or failure["noPlace"]
    _lose(live, scene, names, is_dead=kind.startswith("dead"))
    return _compared(seed, predicted, failure, _settled(live, names))


def _play_adding(live, scene, capacity, *, is_bought):
    """Nodes that are bought on the command's advice must start the pods that it names."""
    like, promised = {scene.rng.choice(sorted(scene.free)): scene.rng.randint(1, 3)}, set()
    pools = capacity("--max-evictions", 0)["pools"] if is_bought else ()
    if bought := [pool["purchase"] for pool in pools if pool["purchase"]]:
        like = {name: n for each in bought for name, n in each["like"].items()}
        promised = {subject for each in bought for subject in each["subjects"]}
    flags = [word for name, n in like.items() for word in ("--add-nodes", f"{n}:{name}")]
    predicted = _waiting(capacity(*flags))
    _add(live, scene, like)
    predicted, missing, faults = _compared(scene.seed, predicted, None, _settled(live, ()))
    unpromised = sum(name.startswith("waits") for name in _names(scene)) - len(promised)
    if missing > unpromised:
        faults.append(f"seed {scene.seed}: {missing} wait after the nodes {like} were bought")
    return predicted, missing, faults


def _waiting(capacity):
    return capacity["waitingWithPreemption"] or capacity["waiting"]


def _names(scene):
    return [each["metadata"]["name"] for each in scene.objects if each["kind"] == "Pod"]


def _load(live, scene):
    """The real controller makes the DaemonSet's pods, and they get their room first."""
    first = [each for each in scene.objects if each["kind"] in ("Namespace", "Node", "DaemonSet")]
    live.load(first)
    live.wait_ready("agent", len(scene.free))
    rest = (each for each in scene.objects if each not in first)
    live.load([each for each in rest if not each["metadata"]["name"].startswith("agent-")])


def _compared(seed, predicted, failure, missing):
    faults = []
    if not predicted["least"] <= missing.total() <= predicted["most"]:
        faults.append(f"seed {seed}: {dict(missing)} have no place, and it said {predicted}")
    if failure and not failure["withPreemption"]:
        least, most = Counter(), Counter()
        for each in failure["unplaced"]:
            least[each["workload"]] += each["pods"]["least"]
            most[each["workload"]] += each["pods"]["most"]
        faults += [
            f"seed {seed}: {missing[name]} of {name}, and it said {least[name]} to {most[name]}"
            for name in {*missing, *most}
            if not least[name] <= missing[name] <= most[name]
        ]
    return predicted, missing.total(), faults


def _lose(live, scene, names, *, is_dead):
    """The pods go in any order while the scheduler runs, as they do in an outage."""
    for node in map(live.node, names):
        if is_dead:
            taints = [*node["spec"].get("taints", ()), taint("node.kubernetes.io/unreachable")]
            live.patch(node, {"spec": {"taints": taints}})
        else:
            live.delete(node)
    _await_node_changes(live)
    pods = [pod for pod in live.pods() if pod["spec"].get("nodeName") in names]
    scene.rng.shuffle(pods)
    concurrently(lambda pod: live.admin.call_if_present("DELETE", path_of(pod), _AT_ONCE), pods)


def _add(live, scene, like):
    """A new node is tainted until its DaemonSet's pod is on it, as real ones are."""
    nodes = []
    for name, count in like.items():
        for number in range(count):
            nodes.append(node := copy.deepcopy(scene.find("Node", name)))
            node["metadata"]["name"] = node["metadata"]["labels"][HOST] = f"{name}-real-{number}"
            node["metadata"]["uid"] += f"-{number}"
    starting = [node | {"spec": {"taints": [taint("starting")]}} for node in nodes]
    live.load(starting)
    names = {node["metadata"]["name"] for node in nodes}
    wait_until(lambda: names <= set(live.nodes_of("agent")), what="the DaemonSet's pods")
    for node in nodes:
        live.patch(node, {"spec": {"taints": node["spec"].get("taints") or None}})
    _await_node_changes(live)


def _await_node_changes(live):
    """The scheduler follows nodes in order, so it is enough that it has used one more."""
    marker = Cluster()
    marker.node("marker", None, labels={"marker": ""}, taints=[taint("marker")])
    del marker.find("Node", "marker")["metadata"]["labels"][HOST]
    spec = {"nodeSelector": {"marker": ""}, "tolerations": [tolerating("marker")]}
    marker.app("marker", [None], 0.1, 0.1, kind=None, **spec)
    marker.find("Node", "marker")["status"]["allocatable"] |= {"cpu": "100m", "pods": "1"}
    live.load(marker)
    wait_until(lambda: live.nodes_of("marker") == ["marker"], what="the scheduler's nodes")
    live.call("DELETE", path_of(marker.find("Pod", "marker-0")), _AT_ONCE)
    live.delete(marker.find("Node", "marker"))


def _settled(live, lost):
    """By workload, the pods that it wants and that have no living node, once nothing changes."""
    deadline, seen, since = time.monotonic() + 90, None, 0
    while time.monotonic() < deadline:
        pods = [
            pod for pod in live.items("/api/v1/pods") if pod["metadata"]["labels"]["app"] != "agent"
        ]
        state = {(p["metadata"]["uid"], p["metadata"]["resourceVersion"]) for p in pods}
        waiting, quiet = list(filter(_waits, pods)), time.monotonic() - since
        if state != seen:
            seen, since = state, time.monotonic()
        elif quiet > _quiet_needed(waiting) and _is_at_rest(live, pods):
            return _missing(live, pods, lost)
        time.sleep(0.1)
    raise TimeoutError("the cluster did not come to rest")


def _quiet_needed(waiting):
    """A pod can stay nominated for good, if its victims' replacements keep it off again."""
    if any(pod["status"].get("nominatedNodeName") for pod in waiting):
        return _LONGEST_BACK_OFF
    return _QUIET_SECONDS * bool(waiting) + 0.3


def _waits(pod):
    return "nodeName" not in pod["spec"]


def _is_at_rest(live, pods):
    """Our model tells a pod in a long back-off from a stuck one. It can only prolong the wait."""
    for pod in pods:
        status = pod["status"]
        if "deletionTimestamp" in pod["metadata"] or (
            status["phase"] != "Running" and not _waits(pod)
        ):
            return False
        if _waits(pod) and not status.get("conditions"):
            return False
    live.catch_up()
    placement = Placement(from_objects([each for path in _READ for each in live.items(path)]))
    scheduler = Scheduler.under(Policy(), placement)
    return not any(
        scheduler.feasible(pod).any() for pod in placement.waiting() if pod.labels["app"] != "agent"
    )


def _missing(live, pods, lost):
    owners = live.items("/apis/apps/v1/replicasets") + live.items("/apis/apps/v1/statefulsets")
    missing = Counter({f"shop/{o['metadata']['name']}": o["spec"]["replicas"] for o in owners})
    placed = (pod for pod in pods if not _waits(pod) and pod["spec"]["nodeName"] not in lost)
    missing.subtract(f"shop/{pod['metadata']['labels']['app']}" for pod in placed)
    living = {node["metadata"]["name"] for node in live.items("/api/v1/nodes")} - set(lost)
    missing["shop/agent"] = len(living - set(live.nodes_of("agent")))  # it may be preempted too
    return +missing
