"""A fix with too many outcomes to list: every landing must leave the later moves their places."""

import random

import pytest
from msgspec.structs import replace

from rebalance.checker.checker import Checker, check_plan
from rebalance.plan.plan import Step
from rebalance.scheduler.framework import Scheduler
from rebalance.simulation.landing import predict_landing
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import InFlight, Transition
from rebalance.solver.steering.steering import portions, steer_again
from tests.harness.objects import HOST, ZONE, Cluster, avoiding, on_nodes, spread
from tests.inputs import from_objects
from tests.solver.planning import plan_of
from tests.solver.test_drain import drain, sized

pytestmark = pytest.mark.one_mode  # these are about the checker

AMPLE = dict.fromkeys(("total", "perNode", "perNamespace"), 200)


def one_place_for_the_last():
    """`special` is as good as any node for the large pods, and the only one for the small pod."""
    cluster = sized(old=64, **{f"n{index}": 4 for index in range(8)})
    cluster.node("special", cpu=4, labels={"disk": "nvme"})
    for index in range(8):
        cluster.app(f"large-{index}", ["old"], cpu=4)
    cluster.app("small", ["old"], cpu=1, affinity=on_nodes("disk", "nvme"))
    return cluster


def test_the_place_of_a_later_move_is_fenced_and_the_checker_refuses_a_plan_without_that():
    cluster = one_place_for_the_last()
    plan, snapshot = drain(cluster, "old", budgets=AMPLE), from_objects(cluster.objects)
    first, *rest = plan.moves
    assert ("special" in first.fences, plan.moves[-1].target) == (True, "special")
    everywhere = (*(f"n{index}" for index in range(8)), "special")
    careless = replace(first, fences=(), landing_set=everywhere)
    (found,) = check_plan(snapshot, replace(plan, moves=(careless, *rest)))
    assert "could take the place of a later one" in found.message


def test_without_fences_the_pod_that_has_one_place_must_go_first():
    plan = drain(one_place_for_the_last(), "old", budgets=AMPLE, steering="none")
    assert (plan.moves[0].pod, len(plan.moves)) == ("shop/small-0", 9)


def mixed_node(rng, pods, targets, slack):
    """`old` runs pods of many sizes and rules, for which the others have `slack` times the room."""
    cluster, apps = Cluster(), []
    while sum(replicas for replicas, _ in apps) < pods:
        apps.append((rng.choice([1, 1, 2, 3]), rng.choice([1, 2, 3])))
    cores = -(-slack * sum(replicas * cpu for replicas, cpu in apps) // targets)
    cluster.node("old", "a", cpu=400, memory=2000)
    for index in range(targets):
        cluster.node(f"n{index}", "abc"[index % 3], cpu=max(4, cores), memory=2000)
    for index, (replicas, cpu) in enumerate(apps):
        name = f"app{index}"
        rules = rng.choice(
            [
                {},
                {"affinity": avoiding(name)},
                {"topologySpreadConstraints": [spread(name, ZONE)]},
                {"topologySpreadConstraints": [spread(name, HOST)]},
                {"topologySpreadConstraints": [spread(name, ZONE, hard=False)]},
            ]
        )
        cluster.app(name, ["old"] * replicas, cpu=cpu, **rules)
    return cluster


@pytest.mark.parametrize(("pods", "targets", "slack"), [(30, 6, 1.15), (40, 9, 3), (25, 120, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_a_proven_drain_is_completed_wherever_in_their_landing_sets_its_pods_go(
    seed, pods, targets, slack
):
    rng = random.Random(seed)
    cluster = mixed_node(rng, pods, targets, slack)
    plan, snapshot = drain(cluster, "old", budgets=AMPLE), from_objects(cluster.objects)
    ((fix, moves),) = plan.steps()
    inputs = snapshot, plan.policy, plan.request
    simulation, checker = Simulation(*inputs), Checker(*inputs)
    while moves:
        portion, unproven = next(portions(simulation, Step(fix, moves)))
        in_flight = InFlight(begun=True, unproven=unproven)
        step = steer_again(simulation, checker, portion, in_flight, (), (), ())
        if not isinstance(step, Step):  # a pod with many good nodes has lost its target
            step = steer_again(
                simulation, checker, Step(fix, moves), InFlight(begun=True), (), (), ()
            )
        assert isinstance(step, Step), step
        steered = {move.pod: move for move in step.moves}
        first, *moves = (steered.get(move.pod, move) for move in moves)
        move = Transition(simulation, simulation.pod(first.pod))
        node = rng.choice(predict_landing(move, simulation.mask(first.fences)).nodes.nonzero()[0])
        for each in (simulation, checker.simulation):
            Transition(each, each.pod(first.pod)).complete(int(node))
        moves = tuple(moves)
    assert not simulation.placement.pods_on(simulation.placement.index["old"])


def test_the_work_of_a_drain_grows_in_step_with_its_pods(monkeypatch):
    def landings_predicted(pods):
        cluster = sized(old=200, **{f"n{index}": 32 for index in range(10)})
        for index in range(pods):
            cluster.app(f"app-{index}", ["old"], cpu=0.1 * (1 + index % 7), memory=0.1)
        calls = []
        with monkeypatch.context() as patch:
            real = Scheduler.landing
            patch.setattr(Scheduler, "landing", lambda *given: calls.append(1) or real(*given))
            assert len(drain(cluster, "old", budgets=AMPLE).moves) == pods
        return len(calls)

    assert landings_predicted(110) <= 5 * landings_predicted(22)


def test_packing_empties_a_node_of_many_pods_too():
    cluster = sized(light=400, **{f"n{index}": 16 for index in range(12)})
    for index in range(12):
        cluster.app(f"fixed-{index}", [f"n{index}"], cpu=6, kind=None)
    for index in range(24):
        cluster.app(f"app-{index}", ["light"], cpu=0.1 * (1 + index), memory=0.1)
    plan = plan_of(cluster, goals={"packing": {"low": {"cpu": 20}}}, budgets=AMPLE)
    assert [move.source for move in plan.moves] == ["light"] * 24
