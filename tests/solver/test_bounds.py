"""No plan that the checker accepts beats a bound, and `no_spot` is said only where none exists."""

import random
from itertools import permutations

import pytest

from rebalance.checker.checker import Checker
from rebalance.explanation.plans import make_plan
from rebalance.plan.plan import Fix, Move, Step
from rebalance.plan.request import POLICY_GOALS
from rebalance.simulation.landing import predict_landing
from rebalance.simulation.transition import Transition
from tests.harness.objects import GPU, HOST, Cluster, spread, taint
from tests.inputs import from_objects
from tests.solver.modes import MODES, solving
from tests.solver.planning import codes, outcome, plan_of, policy_of, routes

GOALS = {
    "pending": {},
    "spread": {},
    "gpuFragmentation": {"shapes": [{"requests": {GPU: 2, "cpu": 2}}], "maxEvictionsPerSlot": 3},
    "taints": {},
    "duplicates": {},
    "packing": {"low": {"cpu": 75}},
}
BUDGET = 3


def tight_cluster(seed, goal):
    """So full that most fixes need a chain."""
    rng, cluster, free = random.Random(seed), Cluster(), {}
    for index in range(4):
        taints = [taint("old")] if goal == "taints" and not index else []
        labels = {"pool": rng.choice("xy")}
        name = cluster.node(f"n{index}", "ab"[index % 2], 4, gpu=2, labels=labels, taints=taints)
        free[name] = [4, 2]
    for index, replicas in enumerate((2, 1, 1, 1)):
        cpu, gpu, nodes = rng.choice([1, 2, 2, 3]), rng.choice([0, 1, 1, 2]), []
        for _ in range(replicas):
            if fitting := [n for n, room in free.items() if room[0] >= cpu and room[1] >= gpu]:
                nodes.append(rng.choice(fitting[: 2 if replicas > 1 else 4]))
                free[nodes[-1]] = [free[nodes[-1]][0] - cpu, free[nodes[-1]][1] - gpu]
        rules = [spread(f"app{index}", HOST, hard=False)] if goal == "spread" else []
        if nodes:
            cluster.app(f"app{index}", nodes, cpu, 1, gpu, topologySpreadConstraints=rules)
    if goal == "pending":
        cluster.app("job", [None], rng.choice([2, 4]), 1, 2, nodeSelector={"pool": "x"})
    return from_objects(cluster.objects)


def best_single_fix(snapshot, policy, goal):
    """Tries every sequence of moves as one fix, each steered by fencing all other nodes."""
    checker = Checker(snapshot, policy, POLICY_GOALS)
    simulation, best = checker.simulation, 0
    placement, nodes = simulation.placement, [node.name for node in snapshot.nodes]
    serves = tuple(pod.key for pod in placement.waiting())
    pods = [pod for pod in snapshot.pods if pod.node]

    def sequences(moves):
        yield moves
        for pod in (p for p in pods if len(moves) < BUDGET and p.key not in {m.pod for m in moves}):
            for target in (node for node in nodes if node != pod.node):
                fences, move = tuple(n for n in nodes if n != target), Transition(simulation, pod)
                if simulation.names(predict_landing(move, placement.mask(fences)).nodes) == (
                    target,
                ):
                    made = Move(
                        pod=pod.key, uid=pod.uid, source=pod.node, target=target, goal=goal,
                        landing_set=(target,), fences=fences,
                    )  # fmt: skip
                    with placement.trial():
                        move.complete(placement.index[target])
                        yield from sequences((*moves, made))

    for moves in list(sequences(()))[1:]:
        fix = Fix(
            goal=goal, subject="it", serves=serves, clears=(moves[-1].source,) if serves else ()
        )
        gain = checker.refusal(Step(fix, moves)) or checker.prove(Step(fix, moves))
        best = max(best, gain if isinstance(gain, int) else 0)
    return best


@pytest.mark.one_mode  # it tries both itself, after one slow search
@pytest.mark.parametrize("goal", GOALS)
def test_no_sequence_of_moves_beats_a_bound(goal):
    policy = policy_of(
        goals={goal: GOALS[goal]}, budgets={"total": BUDGET}, protect={"onlyReplica": False}
    )
    gains = 0
    for seed in range(6):
        snapshot = tight_cluster(seed, goal)
        best = best_single_fix(snapshot, policy, goal)
        gains += best
        for mode in MODES:
            with solving(mode):
                plan = make_plan(snapshot, policy)
            found = outcome(plan, goal)
            assert found.bound >= max(best, found.gain), (seed, mode)
            assert found.optimal == (found.search == "proven") == (found.gap == 0)
            if best and not plan.moves:
                assert set(codes(plan).values()) != {"no_spot"}, (seed, mode)
    assert gains


@pytest.mark.parametrize("idle_nodes", [0, 40])
def test_a_pod_as_large_as_the_job_is_moved_by_a_chain_off_the_only_node_for_it(idle_nodes):
    cluster = Cluster()
    cluster.app("big", [cluster.node("a", cpu=4, labels={"pool": "x"})], cpu=4)
    for name in "bc":
        cluster.app(f"small-{name}", [cluster.node(name, cpu=4)], cpu=2)
    for index in range(idle_nodes):
        cluster.node(f"tiny-{index}", cpu=1)
    cluster.app("train", [None], cpu=4, nodeSelector={"pool": "x"})
    plan = plan_of(cluster, goals={"pending": {}})
    assert routes(plan) in (
        [(f"small-{one}-0", one, other), ("big-0", "a", one)] for one, other in permutations("bc")
    )
    assert outcome(plan, "pending").search == "proven"


def test_a_fix_that_was_not_found_is_told_from_one_that_does_not_exist():
    def plan(room):
        cluster = Cluster()
        cluster.app("web", [cluster.node("old", taints=[taint("retired")])], cpu=4)
        cluster.app("small", [cluster.node("a", cpu=4)], cpu=2)
        cluster.node("b", cpu=room)
        made = plan_of(cluster, goals={"taints": {}})
        found = outcome(made, "taints")
        return codes(made)["shop/web"], found.bound, found.search

    assert plan(room=1) == ("no_spot", 0, "proven")
    assert plan(room=2) == ("not_found", 1, "restricted")


def test_a_search_that_is_cut_short_says_so():
    cluster = Cluster()
    cluster.node("b", "b")
    cluster.app("web", [cluster.node("a")] * 2, topologySpreadConstraints=[spread("web")])
    assert outcome(plan_of(cluster, time_limit=0), "spread").search == "out_of_time"
