"""The checker must refuse what a broken solver proposes, and every good plan that is spoilt."""

import random

import numpy as np
import pytest
from msgspec.structs import replace

from rebalance.checker import checker as checking
from rebalance.checker.checker import check_plan
from rebalance.explanation.plans import make_plan
from rebalance.goals.registry import goal_types, settings_types
from rebalance.plan.plan import Fix, Move, Plan
from rebalance.plan.request import DrainRequest
from rebalance.simulation.simulation import Simulation
from rebalance.solver.steering import target_selector
from rebalance.solver.victims import Victims
from tests.goals.judging import NOON
from tests.harness.kueue_objects import Queued
from tests.harness.objects import GPU, HOST, ZONE, Cluster, avoiding, on_nodes, spread, taint
from tests.inputs import from_objects
from tests.solver.planning import codes, four_by_one, plan_of, policy_of, routes
from tests.solver.random_clusters import mixed_cluster

LOW = {"low": {"cpu": 30}}
# For each goal: its settings, node a's keys, node b's, and the workload's keys.
# Moving web-0 from a to b is feasible and attracted in each, and does nothing for the goal.
USELESS = {
    "pending": ({}, {}, {}, {}),
    "antiAffinity": ({}, {}, {}, {}),
    "taints": (
        {"includePreferNoSchedule": True},
        *[{"taints": [taint("old", "PreferNoSchedule")]}] * 2,
        {},
    ),
    "spread": ({}, {}, {}, {"topologySpreadConstraints": [spread("web", ZONE, hard=False)]}),
    "nodeAffinity": ({"preferred": True}, {}, {}, {"affinity": on_nodes(HOST, "full", weight=1)}),
    "duplicates": ({}, {"cpu": 64}, {}, {}),
    "gpuFragmentation": ({"shapes": [{"requests": {GPU: 4}}]}, {"gpu": 4}, {"gpu": 4}, {"gpu": 1}),
    "load": ({"low": {"cpu": 50}, "high": {"cpu": 90}}, {}, {}, {}),
    "packing": (LOW, {}, {}, {}),
    "restarts": ({}, {}, {}, {}),
    "lifetime": ({}, {}, {}, {}),
    "failed": ({}, {}, {}, {}),
}


def one_move(snapshot, policy, goal, victim, target, fences):
    pod = next(pod for pod in snapshot.pods if pod.name == victim)
    move = Move(pod=pod.key, uid=pod.uid, source=pod.node, target=target, goal=goal, fix=1)
    move = replace(move, landing_set=(target,), fences=fences)
    return Plan(
        fixes=(Fix(number=1, goal=goal, subject="it", gain=1),), moves=(move,), policy=policy
    )


def with_broken_costs(monkeypatch, goal):
    """By its costs, every move now gains one."""
    kind = goal_types()[goal]
    monkeypatch.setattr(kind, "arrival_cost", lambda *_: {})
    monkeypatch.setattr(kind, "departure_cost", lambda *_: {"part": np.array([-1])})
    monkeypatch.setattr(kind, "order", lambda _, costs: [sum(costs.values(), np.zeros(1, int))])


@pytest.mark.parametrize("goal", settings_types())
def test_a_useless_move_is_refused_whatever_the_goals_costs_say(monkeypatch, goal):
    settings, a, b, web = USELESS[goal]
    cluster = Cluster()
    nodes = [cluster.node("a", **a), cluster.node("full", "z", cpu=1, gpu=1)]
    cluster.node("b", **b)
    cluster.app("web", nodes, **web)
    cluster.app("resident", ["a", "b"], kind=None)
    with_broken_costs(monkeypatch, goal)
    snapshot = from_objects(cluster.objects, NOON)
    plan = one_move(snapshot, policy_of(goals={goal: settings}), goal, "web-0", "b", ("a",))
    assert [(each.code, "improve" in each.message) for each in check_plan(snapshot, plan)] == [
        ("not_better", True)
    ]


def test_a_solver_with_broken_costs_gets_no_useless_move_into_a_plan(monkeypatch):
    cluster = Cluster()
    cluster.node("a1")
    cluster.node("full", "b", cpu=0.5)
    cluster.app(
        "web", [cluster.node("a0")] * 2, topologySpreadConstraints=[spread("web", hard=False)]
    )
    with_broken_costs(monkeypatch, "spread")
    assert plan_of(cluster).moves == ()


def test_a_higher_goal_is_kept_although_its_costs_see_no_harm(monkeypatch):
    cluster = Cluster()
    cluster.app("web", [cluster.node("a"), cluster.node("b"), cluster.node("full", cpu=1)])
    goals = {"packing": LOW, "duplicates": {}}
    with_broken_costs(monkeypatch, "duplicates")
    plan = plan_of(cluster, goals=goals)
    assert plan.moves == ()
    assert "could worsen duplicates" in plan.blockers[0].message


@pytest.mark.parametrize("other_room", [0, 1])
def test_a_spread_move_does_not_take_the_room_of_a_queued_job(other_room):
    cluster = Queued()
    cluster.gpu_node("a1", gpu=2)
    cluster.gpu_node("b1", zone="b")
    cluster.gpu_node("b2", zone="b", gpu=other_room)
    cluster.app("web", ["a1"] * 2, gpu=1, topologySpreadConstraints=[spread("web")])
    cluster.job("train")
    assert routes(plan_of(cluster)) == [("web-0", "a1", "b2")] * other_room
    snapshot = from_objects(cluster.objects)
    (failure,) = check_plan(
        snapshot, one_move(snapshot, policy_of(), "spread", "web-0", "b1", ("b2",))
    )
    assert "could worsen pending" in failure.message


def test_a_solver_that_overlooks_protections_gets_nothing_into_a_plan(monkeypatch):
    cluster = four_by_one(annotations={"rebalance/evict": "false"})
    cluster.app("train", [None], gpu=4)
    monkeypatch.setattr(Victims, "protection", lambda *_: None)
    plan = plan_of(cluster, goals={"pending": {}})
    assert (plan.moves, codes(plan)) == ((), {"shop/train-0": "opted_out"})


def test_a_solver_that_overlooks_harm_gets_nothing_into_a_plan(monkeypatch):
    cluster = Cluster()
    cluster.node("arm", "b", labels={"kubernetes.io/arch": "arm64"})
    home = cluster.node("amd", labels={"kubernetes.io/arch": "amd64"})
    cluster.app("web", [home] * 2, topologySpreadConstraints=[spread("web")])
    for module in ("rebalance.solver.victims", target_selector.__name__):
        monkeypatch.setattr(f"{module}.allowed", lambda _, nodes: nodes)
    assert plan_of(cluster).moves == ()


def test_a_solver_whose_own_state_is_wrong_gets_nothing_into_a_plan(monkeypatch):
    cluster = Cluster()
    cluster.app("resident", [cluster.node("b", "b", cpu=1)], kind=None)
    cluster.app(
        "web", [cluster.node("a")] * 2, topologySpreadConstraints=[spread("web", hard=False)]
    )

    def forgetful(*inputs):
        simulation = Simulation(*inputs)
        simulation.placement.remove(simulation.placement.pod("shop/resident-0"))
        return simulation

    monkeypatch.setattr("rebalance.explanation.plans.Simulation", forgetful)
    assert plan_of(cluster).moves == ()
    monkeypatch.setattr(checking, "Simulation", forgetful)
    assert routes(plan_of(cluster)) == [("web-0", "a", "b")]


def spoilt(plan, rng, nodes):
    """Each with one thing changed that no proof can survive."""
    index = rng.randrange(len(plan.moves))
    move = plan.moves[index]
    other = rng.choice([node for node in nodes if node != move.target])

    def with_move(*changed):
        return replace(plan, moves=(*plan.moves[:index], *changed, *plan.moves[index + 1 :]))

    fix = plan.fixes[move.fix - 1]
    overstated = [replace(each, gain=each.gain + (each is fix)) for each in plan.fixes]
    return {
        "another target": with_move(replace(move, target=other, landing_set=(other,))),
        "a wider landing set": with_move(replace(move, landing_set=tuple(nodes))),
        "another pod of its name": with_move(replace(move, uid="other")),
        "another source": with_move(replace(move, source=move.target)),
        "a move left out": with_move(),
        "a move made twice": with_move(move, move),
        "a gain overstated": replace(plan, fixes=tuple(overstated)),
        "a smaller budget": replace(plan, policy=policy_of(budgets={"total": len(plan.moves) - 1})),
    }


@pytest.mark.one_mode  # it is about the checker
def test_every_spoilt_plan_is_refused():
    tried = 0
    for seed in range(25):
        snapshot, rng = from_objects(mixed_cluster(seed).objects), random.Random(seed)
        plan = make_plan(snapshot, policy_of())
        assert check_plan(snapshot, plan) == []
        nodes = [node.name for node in snapshot.nodes]
        for name, mutant in spoilt(plan, rng, nodes).items() if plan.moves else ():
            assert check_plan(snapshot, mutant), (seed, name)
            tried += 1
    assert tried > 100


def test_a_request_to_empty_a_node_takes_the_place_of_the_goals():
    cluster = Cluster()
    cluster.app("web", [cluster.node(name) for name in "abc"], affinity=avoiding("web"))
    cluster.app("agent", ["a"], kind="DaemonSet")
    cluster.node("spare")
    snapshot = from_objects(cluster.objects)
    plan = make_plan(snapshot, policy_of(), DrainRequest(("a",)))
    assert (routes(plan), check_plan(snapshot, plan)) == ([("web-0", "a", "spare")], [])
    assert check_plan(snapshot, replace(plan, drains=("b",)))
