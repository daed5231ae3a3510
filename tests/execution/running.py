"""Plans and executes in this process, and checks from the cluster's side the invariants."""

import json
from collections import Counter

from rebalance.cluster.client.connection import connect
from rebalance.cluster.reads.informer import Informer
from rebalance.cluster.reads.reading import Reading
from rebalance.cluster.writes.fences import standing
from rebalance.execution.journal import Journal
from rebalance.execution.runner import execute
from rebalance.execution.state.state_store import StateStore
from rebalance.explanation.plans import make_plan
from rebalance.goals.registry import needs
from rebalance.policy.schema import Policy
from tests.policies import lenient_policy

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/rebalance"
MEMORY = "/api/v1/namespaces/kube-system/configmaps/rebalance"
EVICTION = "create", "pods/eviction"
COST = "controller.kubernetes.io/pod-deletion-cost"
_SURGE_FIELDS = {"uid", "resourceVersion", "labels", "annotations", "ownerReferences"}


def policy_of(guards=None, **keys):
    return lenient_policy(guards={"readyTimeout": "30s", **(guards or {})}, **keys)


def fenced(live):
    taints = live.taints()
    return sorted(n for n in taints if any(t["key"] == "rebalance/fence" for t in taints[n]))


def held(live):
    """The value of each hold, by node."""
    values = {n: t.get("value", "") for n, taints in live.taints().items() for t in taints}
    return {n: value for n, value in values.items() if value.startswith(("hold-", "reserved-"))}


def shorten_lease(live):
    """Spares a test the wait for a killed run's Lease to lapse."""
    live.admin.call_if_present("PATCH", LEASE, {"spec": {"leaseDurationSeconds": 1}})


def codes(blockers):
    return [each.code for each in blockers]


def results(run):
    return [each.result for each in run.evictions]


class Runner:
    """`runner(budgets={...})` is `run --execute`; with `replan=False` it is `plan` and `apply`."""

    def __init__(self, live, folder):
        self.live = live
        self.kubeconfig = live.kubeconfig
        self.patience = None
        self._journal = folder / "journal.jsonl"

    @property
    def memory(self):
        return StateStore(connect(self.live.direct_kubeconfig), Policy().guards)

    def journal(self, *actions):
        entries = map(json.loads, self._journal.read_text().splitlines())
        return [entry for entry in entries if not actions or entry["action"] in actions]

    def __call__(
        self, *, replan=True, meanwhile=None, interrupted=None, journal=None, display=None, **keys
    ):
        """`meanwhile(plan)` is called between planning and executing."""
        policy, api = policy_of(**keys), connect(self.kubeconfig)
        earlier = len(self.live.evicted())
        with Informer(Reading(api, needs(policy), policy.prometheus)) as informer:
            api.patience = self.patience or api.patience
            self.plan = make_plan(informer.snapshot(), policy)
            if meanwhile:
                meanwhile(self.plan)
                self.live.catch_up()
            run = execute(
                api,
                informer,
                self.plan,
                journal=Journal((journal or self._journal,)),
                interrupted=interrupted,
                display=display,
                replan_within=10 if replan else None,
            )
        self.live.catch_up()  # the kubelet's records follow a watch of their own
        assert len(self.live.evicted()) - earlier <= policy.budgets.total
        fences = standing(connect(self.live.direct_kubeconfig))
        ours = {node for node, each in fences.items() if not (each.kind or each.installation)}
        assert ours <= set(run.fences_left)
        check_requests(self.live)
        return run


def check_requests(live):
    """No pod was evicted twice, and none was written but for a surge."""
    accepted = [
        r for r in live.proxy.seen(*EVICTION) if r.status == 201 and "dryRun" not in r.query
    ]
    times = Counter(request.body["deleteOptions"]["preconditions"]["uid"] for request in accepted)
    assert max(times.values(), default=1) == 1
    allowed = {"pods/eviction", "nodes", "leases", "configmaps", "events", "jobs"}
    assert {r.resource for r in live.proxy.writes() if not is_surge_patch(r)} <= allowed


def is_surge_patch(request):
    if (request.verb, request.resource, list(request.body or ())) != (
        "patch",
        "pods",
        ["metadata"],
    ):
        return False
    metadata = request.body["metadata"]
    changed = {*metadata.get("labels", ())}, {*metadata["annotations"]}
    return metadata.keys() <= _SURGE_FIELDS and changed in (
        ({"pod-template-hash", "rebalance/surge"}, {"rebalance/surge-record"}),
        (set(), {COST}),
    )


def detached(live):
    return [
        p["metadata"]["name"]
        for p in live.pods()
        if "rebalance/surge" in p["metadata"].get("labels", {})
    ]
