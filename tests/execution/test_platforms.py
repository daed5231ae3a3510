import json

from rebalance.cluster.client.connection import connect
from rebalance.cluster.writes.fences import refusals
from rebalance.execution.state.state_store import StateStore
from rebalance.policy.schema import Guards
from tests.execution.clusters import pulled_back, skewed, two_ways
from tests.execution.running import MEMORY, fenced
from tests.harness.objects import HOST, Cluster, on_nodes, spread
from tests.harness.waiting import wait_until
from tests.solver.planning import slots

PACKING = {
    "profiles": [
        {
            "pluginConfig": [
                {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
            ]
        }
    ]
}
ONE = {"goals": {"taints": {}}, "budgets": {"total": 1}}


def forbid(live, resources, expression, groups=("",)):
    """As a platform's admission does. It spares the harness, which is `admin`."""
    cluster, version = Cluster(), "admissionregistration.k8s.io/v1"
    rule = {
        "apiGroups": groups,
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": resources,
    }
    spec = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": f"request.userInfo.username == 'admin' || !({expression})"}],
    }
    cluster.add(version, "ValidatingAdmissionPolicy", "platform", spec=spec)
    binding = {"policyName": "platform", "validationActions": ["Deny"]}
    cluster.add(version, "ValidatingAdmissionPolicyBinding", "platform", spec=binding)
    live.load(cluster)


def test_a_second_run_uses_what_the_first_learned_until_a_landing_contradicts_it(live, tool):
    live.configure_scheduler(PACKING)
    live.load(two_ways("a", "b", "c"))

    def run():
        result = (
            tool("run", "--execute", "--policy", tool.policy(**ONE), "-o", "json").expect(0).json()
        )
        return result["plan"]["moves"][0]["landingSet"], result["run"]["evictions"][0]["landedOn"]

    assert run() == (["empty", "full"], "full")
    assert "schedulerCandidates: [most-allocated, most-allocated-gpu]" in tool("doctor").stdout
    assert run() == (["full"], "full")
    live.configure_scheduler({})
    assert run() == (["full"], "empty")
    assert "for the policy: scheduler: default" in tool("doctor").stdout


def test_a_scheduler_that_no_candidate_fits_halts_the_run_and_says_so(live, runner):
    live.configure_scheduler(
        {"profiles": [{"plugins": {"score": {"disabled": [{"name": "TaintToleration"}]}}}]}
    )
    live.load(pulled_back("web", "cart", "api"))
    run = runner()
    assert (run.halt.code, len(run.evictions)) == ("too_many_misses", 2)
    assert "no scheduler that rebalance knows" in run.halt.message


def test_where_fences_are_refused_only_what_lands_well_unaided_is_moved(live, runner, tool):
    cluster = pulled_back()
    cluster.node("b", "b", cpu=1)
    cluster.app("cart", ["slow-0"] * 2, topologySpreadConstraints=[spread("cart")])
    live.load(cluster)
    forbid(live, ["nodes"], "has(object.spec.taints)")
    wait_until(lambda: refusals(connect(live.kubeconfig), ["fast"]))
    assert "fences are refused" in tool("doctor").expect(0).stdout
    run = runner()
    assert any(move.fences for move in runner.plan.moves)
    assert (run.halt, fenced(live), live.nodes_of("web")) == (None, [], ["fast"] * 3)
    assert live.nodes_of("cart") == ["b", "slow-0"]


def refuse_fences_on(live, node):
    forbid(live, ["nodes"], f"object.metadata.name == '{node}' && has(object.spec.taints)")
    names = [each["metadata"]["name"] for each in live.items("/api/v1/nodes")]
    wait_until(lambda: list(refusals(connect(live.kubeconfig), names)) == [node])


def test_a_node_that_refuses_its_fence_costs_only_the_moves_that_need_it(live, runner):
    cluster = pulled_back()
    cluster.node("b", "b", cpu=1)
    cluster.app("cart", ["slow-0"] * 2, topologySpreadConstraints=[spread("cart")])
    live.load(cluster)
    refuse_fences_on(live, "fast")
    run = runner()
    assert (run.halt, fenced(live), live.nodes_of("web")) == (None, [], ["fast"] * 3)
    assert live.nodes_of("cart") == ["b", "slow-0"]
    assert runner.journal("unfenced")[0]["nodes"] == ["fast"]


def test_a_fix_whose_later_move_would_be_refused_its_fence_is_not_begun(live, runner):
    cluster = Cluster()
    big = cluster.node("big", gpu=4, labels={"disk": "nvme"})
    cluster.node("small", gpu=3)
    cluster.app("first", [big], gpu=2, affinity=on_nodes(HOST, "small", weight=100))
    cluster.app("second", [big], gpu=1, affinity=on_nodes("disk", "nvme", weight=100))
    cluster.app("train", [None], gpu=4)
    live.load(cluster)
    refuse_fences_on(live, "big")
    run = runner(goals={"pending": {}})
    assert [move.fences for move in runner.plan.moves] == [(), ("big",)]
    assert (run.halt, live.evicted()) == (None, [])


def test_where_kube_system_is_closed_a_run_says_so_and_a_bare_stop_finds_it_elsewhere(live, tool):
    live.load(skewed())
    ours = "request.namespace == 'kube-system' && object.metadata.name == 'rebalance'"
    forbid(live, ["leases", "configmaps"], ours, ["", "coordination.k8s.io"])
    wait_until(lambda: "set guards.namespace" in tool("doctor").stdout)
    assert "set guards.namespace" in tool("run", "--execute").expect(1).stderr
    assert "runs may NOT be stopped" in tool("stop").expect(1).stderr
    assert live.evicted() == []
    elsewhere = tool.policy(guards={"namespace": "shop"}, budgets={"total": 1})
    tool("run", "--execute", "--policy", elsewhere).expect(0)
    assert "Lease shop/rebalance" in tool("stop").expect(0).stdout
    tool("run", "--execute", "--policy", elsewhere).expect(3)
    assert (len(live.evicted()), live.admin.call_if_present("GET", MEMORY)) == (1, None)
    assert "Cleared: stopped by" in tool("resume").expect(0).stdout


def test_with_several_installations_a_bare_stop_pauses_all_and_resume_lifts_only_that(live, tool):
    live.load(skewed())
    for name in ("shop", "default"):
        (tool.folder / name).write_text(json.dumps({"guards": {"namespace": name}, **ONE}))
        tool("stop", "--policy", name, "--reason", "an incident").expect(0)
    tool("resume", "--policy", "default").expect(0)

    def paused():
        api, spaces = connect(live.direct_kubeconfig), ("shop", "default", "kube-system")
        return [StateStore(api, Guards(namespace=each)).is_stopped() for each in spaces]

    assert paused() == [True, False, False]
    tool("stop").expect(0)
    assert paused() == [True, True, True]
    assert "an incident" in tool("resume").expect(0).stdout.partition("Still paused")[2]
    assert paused() == [True, False, False]


def test_where_no_hold_can_be_placed_a_refilled_slot_is_not_made_again(live, runner):
    def arrive(name):
        cluster = Cluster()
        cluster.app(name, ["gpu-0"], gpu=1, affinity=on_nodes("kind", "busy", weight=100))
        live.load(cluster)

    cluster = Cluster()
    cluster.node("gpu-0", gpu=4)
    busy = cluster.node("gpu-1", gpu=4, labels={"kind": "busy"})
    cluster.app("fixed", [busy], gpu=1, kind=None)
    live.load(cluster)
    forbid(live, ["nodes"], "has(object.spec.taints)")
    wait_until(lambda: refusals(connect(live.kubeconfig), [busy]))
    for name in ("first", "second"):
        arrive(name)
        runner(goals=slots(hold=True, keepFree=1), protect={"onlyReplica": False})
    assert live.evicted() == ["first-0"]
