"""A run steers each move again in its turn, and must keep the room that later moves count on."""

from rebalance.checker.checker import Checker
from rebalance.plan.plan import Fix, Move, Step
from rebalance.plan.request import POLICY_GOALS
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import InFlight
from rebalance.solver.steering.steering import steer_again
from tests.harness.objects import GPU, Cluster
from tests.inputs import from_objects
from tests.solver.planning import policy_of


def simulation_with(large_on):
    """The node `loose` has the only room for the four-GPU pod, and would draw the small one too."""
    cluster = Cluster()
    for name in dict.fromkeys(["a", large_on, "loose", "tight"]):
        cluster.node(name, gpu=8)
    cluster.app("small", ["a"], gpu=1)
    cluster.app("large", [large_on], cpu=4, gpu=4)
    cluster.app("stays", ["loose"] * 4 + ["tight"] * 7, gpu=1, kind=None)
    cluster.app("train", [None, None], gpu=8)
    inputs = from_objects(cluster.objects), policy_of(scheduler="default"), POLICY_GOALS
    return Simulation(*inputs), Checker(*inputs)


def step_of(simulation, served, *routes):
    moves = []
    for name, gpus, target in routes:
        pod = simulation.pod(f"shop/{name}-0")
        move = {"pod": pod.key, "uid": pod.uid, "source": pod.node, "target": target}
        moves.append(Move(**move, goal="pending", requests={GPU: gpus}))
    fix = Fix(goal="pending", subject=served, clears=(moves[0].source,), serves=(served,))
    return Step(fix, tuple(moves))


def test_a_move_leaves_the_place_of_a_later_move_of_its_fix():
    simulation, checker = simulation_with(large_on="a")
    step = step_of(simulation, "shop/train-0", ("small", 1, "tight"), ("large", 4, "loose"))
    steered = steer_again(simulation, checker, step, InFlight(begun=True), (), (), ())
    assert isinstance(steered, Step), steered.message
    assert [move.landing_set for move in steered.moves] == [("tight",), ("loose",)]


def test_a_move_leaves_the_place_of_a_move_of_a_later_fix():
    simulation, checker = simulation_with(large_on="b")
    step = step_of(simulation, "shop/train-0", ("small", 1, "tight"))
    later = step_of(simulation, "shop/train-1", ("large", 4, "loose"))
    steered = steer_again(simulation, checker, step, InFlight(), (), (), [later])
    assert [move.landing_set for move in steered.moves] == [("tight",)]
