"""What may go wrong during a run. Each is set off by one of the run's own requests."""

import threading
import time

from tests.execution.running import EVICTION, LEASE
from tests.harness.admin import UNREACHABLE, ApiError, path_of
from tests.harness.objects import Cluster, taint
from tests.harness.proxy import status_body

THEIRS = taint("theirs", "PreferNoSchedule")
_MOMENTS = [
    EVICTION,
    EVICTION,
    ("patch", "pods"),
    ("patch", "configmaps"),
    ("create", "events"),
    ("get", "pods"),
]
_WRITES = [
    EVICTION,
    EVICTION,
    ("patch", "pods"),
    ("patch", "nodes"),
    ("patch", "configmaps"),
    ("patch", "leases"),
]
_STEPS = ("nodes", "pods", "pods/eviction", "configmaps", "events")
_OPT_OUT = {"metadata": {"annotations": {"rebalance/evict": "false"}}}
_NO_BUDGET = status_body(429, "no", details={"causes": [{"reason": "DisruptionBudget"}]})


class Troubles:
    def __init__(self, live, case, rng, memory, api):
        self._live, self._case, self._rng, self._memory = live, case, rng, memory
        self._api = api
        self._rules, self._threads = [], []
        self.interrupted = threading.Event()
        self.churned = set()  # apps whose pods someone else has added or removed
        self.tainted = set()
        self.opted_out = set()  # the names of pods that opted out while no eviction was under way
        self.stopped_after = None  # how many evictions had been sent by then

    def arm(self, name):
        self._rules.append((name, getattr(self, name)()))

    def happened(self):
        for thread in self._threads:
            thread.join()
        return [name for name, rule in self._rules if rule.hits]

    def _on(self, moments, **options):
        moment = self._rng.choice(moments)
        return self._live.proxy.on(*moment, skip=self._rng.choice([0, 0, 1, 2]), **options)

    def _sometime(self, action, moments=_MOMENTS):
        def act(_):
            try:
                action()
            except (ApiError, *UNREACHABLE):
                pass  # another trouble has got there first

        rule = self._on(moments)
        return self._rng.choice([rule.before, rule.after])(act)

    def _node(self):
        return self._rng.choice(
            [
                o
                for o in self._case.cluster.objects
                if o["kind"] == "Node" and "unschedulable" not in o["spec"]
            ]
        )

    def _to_workload(self, action):
        app = self._rng.choice(sorted(self._case.may_be_down))
        owner = next(
            o
            for o in self._case.cluster.objects
            if o["metadata"]["name"] == app and "template" in o["spec"]
        )
        return self._sometime(lambda: (self.churned.add(app), action(owner, app)))

    # Faults that a run should get over.

    def pdb_429(self):
        return self._on([EVICTION]).answer(429, _NO_BUDGET)

    def throttled(self):
        return self._on(_WRITES).answer(429, "Too many requests", {"Retry-After": "0"})

    def conflict(self):
        return self._on([EVICTION, ("patch", "nodes"), ("patch", "configmaps")]).answer(409)

    def server_error(self):
        return self._on(_WRITES).answer(500)

    def lost_request(self):
        return self._on(_WRITES).drop_request()

    def lost_reply(self):
        return self._on(_WRITES).drop_reply()

    def broken_watches(self):
        return self._sometime(self._live.proxy.cut_watches)

    def expired_watch(self):
        resource = self._rng.choice(["pods", "nodes"])
        self._live.proxy.on("watch", resource).expire_watch()
        return self._sometime(lambda: self._live.proxy.cut_watches(resource))

    # A cluster's ordinary life, which is no reason to halt.

    def _lose(self, name, taints):
        path = f"/api/v1/nodes/{name}"

        def lose():
            self._live.call("PATCH", path, {"spec": {"taints": taints}})
            unready = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
            self._live.call("PATCH", f"{path}/status", unready)

        return lose

    def node_death(self):
        return self._sometime(self._lose(self._case.bystanders.pop(), []))

    def autoscaler_removal(self):
        names = [self._case.bystanders.pop() for _ in range(3)]
        losses = [self._lose(name, [taint("karpenter.sh/disrupted")]) for name in names]

        def remove():
            for lose in losses:
                lose()
            self._live.call("DELETE", f"/api/v1/nodes/{names[0]}")

        return self._sometime(remove)

    def slow_start(self):
        return self._sometime(lambda: setattr(self._live.kubelet, "start_seconds", 1.5))

    # Churn.

    def cordon(self):
        node = self._node()
        return self._sometime(lambda: self._live.patch(node, {"spec": {"unschedulable": True}}))

    def fill(self):
        name, squatter = self._node()["metadata"]["name"], Cluster()
        (pod,) = squatter.app("squatter", [name], cpu=self._rng.choice([16, 31]), kind=None)
        pod = {"metadata": {"name": f"squatter-{self._rng.getrandbits(32)}"}, "spec": pod["spec"]}
        return self._sometime(lambda: self._live.call("POST", "/api/v1/namespaces/shop/pods", pod))

    def foreign_taint(self):
        node = self._node()

        def add():
            now = self._live.get(node)
            taints = [t for t in now["spec"].get("taints", []) if t != THEIRS] + [THEIRS]
            version = {"resourceVersion": now["metadata"]["resourceVersion"]}
            self._live.patch(node, {"metadata": version, "spec": {"taints": taints}})
            self.tainted.add(node["metadata"]["name"])

        return self._sometime(add)

    def scale(self):
        change = {"spec": {"replicas": self._rng.randint(1, 8)}}
        return self._to_workload(lambda owner, _: self._live.patch(owner, change))

    def roll(self):
        change = {"spec": {"template": {"metadata": {"annotations": {"restartedAt": "now"}}}}}
        return self._to_workload(lambda owner, _: self._live.patch(owner, change))

    def delete_workload(self):
        return self._to_workload(lambda owner, _: self._live.delete(owner))

    def delete_pod(self):
        def delete(_, app):
            for pod in self._live.pods(app)[:1]:
                self._live.call("DELETE", path_of(pod))

        return self._to_workload(delete)

    def opt_out(self):
        """A surge's victim if there is one, and otherwise any pod."""

        def annotate():
            pods = self._live.pods()
            surging = [p for p in pods if "rebalance/surge" in p["metadata"].get("labels", {})]
            pod = self._live.patch(self._rng.choice(surging or pods), _OPT_OUT)
            if "deletionTimestamp" not in pod["metadata"]:
                self.opted_out.add(pod["metadata"]["name"])
            time.sleep(0.3)  # for the run's watch

        return self._sometime(annotate, [("patch", "pods"), ("patch", "configmaps")])

    # Faults that end a fix or the run.

    def denied(self):
        return self._on([EVICTION]).answer(403)

    def never_ready(self):
        return self._sometime(lambda: setattr(self._live.kubelet, "start_seconds", 600))

    def stop(self):
        def set_switch():
            self._memory.stop("the soak")
            self.stopped_after = len(self._live.evicted())

        return self._sometime(set_switch)

    def signal(self):
        return self._sometime(self.interrupted.set)

    def lease_taken(self):
        taken = {"spec": {"holderIdentity": "another run"}}
        return self._sometime(lambda: self._live.call("PATCH", LEASE, taken))

    def _cut(self):
        """Nothing more gets through, which to the cluster is the same as a kill."""
        self._api.patience = 0.3
        self._live.proxy.heal()
        self._live.proxy.on(times=None).drop_request()
        self._live.proxy.cut_watches()

    def cut_off(self):
        return self._sometime(self._cut)

    def cut_off_at_a_step(self):
        """At one of the writes from the first cordon or detach on: each step has its own."""
        steps = []

        def is_step(request):
            body = request.body or {}
            begins = "unschedulable" in body.get("spec", {}) or request.resource == "pods"
            is_write = request.verb in ("create", "patch") and "dryRun" not in request.query
            if is_write and request.resource in _STEPS and (begins or steps):
                steps.append(request)
                return True
            return False

        rule = self._live.proxy.on(where=is_step, skip=self._rng.randrange(9))
        return self._rng.choice([rule.before, rule.after])(lambda _: self._cut())

    def api_restart(self):
        def restart():
            self._live.plane.stop("kube-apiserver")
            self._threads.append(threading.Thread(target=self._live.restart_api_server))
            self._threads[-1].start()

        return self._sometime(restart)


PASSING = (
    *("pdb_429", "throttled", "conflict", "server_error"),
    *("lost_request", "lost_reply", "broken_watches", "expired_watch"),
)
ORDINARY = ("node_death", "autoscaler_removal", "slow_start")
CHURN = ("cordon", "fill", "foreign_taint", "scale", "roll", "delete_workload", "delete_pod")
KILLS = ("cut_off", "cut_off_at_a_step")
ENDING = ("denied", "never_ready", "stop", "signal", "lease_taken", *KILLS)


def random_troubles(rng):
    names = rng.sample(PASSING, rng.randint(0, 2)) + rng.sample(ORDINARY, rng.randint(0, 2))
    if rng.random() < 0.6:
        names += rng.sample(CHURN, rng.randint(1, 2))
    names += ["opt_out"] * (rng.random() < 0.3)
    if rng.random() < 0.25:
        return [*names[: rng.choice([0, None])], "cut_off_at_a_step"]
    if rng.random() < 0.02:
        return [*names, "api_restart"]
    return [*names, rng.choice(ENDING)] if rng.random() < 0.3 else names
