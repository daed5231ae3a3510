"""What a move waits for, and which fixes may overtake which."""

import pytest

from rebalance.execution.tasks import Task, in_turn, settling_wait, workload_wait
from rebalance.execution.tracking.move_state import MoveState
from rebalance.plan.plan import Fix, Move
from rebalance.plan.strategy import Strategy
from tests.execution.clusters import two_ways
from tests.inputs import from_objects

SNAPSHOT = from_objects(two_ways("db", kind="StatefulSet").objects)
POD = next(pod for pod in SNAPSHOT.pods if pod.owner)
ORDERED = SNAPSHOT.workload(POD.namespace, POD.owner)
PDB = {"pdb": "shop/all", "disruptions_allowed": 2}
OWN = "an earlier pod of web"


def move(workload="web", source="a", target="b", **fields):
    fields = {"replicas": 5} | fields
    return Move(pod=f"shop/{workload}-0", workload=workload, source=source, target=target, **fields)


def state(move, controller=None, **fields):
    return MoveState(move, POD, controller, 60, **fields)


@pytest.mark.parametrize(
    ("in_flight", "wanted", "waits_for"),
    [
        ([state(move("cart"))], move(), ""),
        ([state(move())], move(), OWN),
        ([state(move())], move(target=""), ""),
        ([state(move(target=""))], move(), ""),
        ([state(move(**PDB))], move(**PDB), ""),
        ([state(move(**PDB))], move(**PDB, replicas=2), OWN),
        ([state(move(**PDB), ORDERED)], move(**PDB), OWN),
        ([state(move(**PDB))], move(**PDB, strategy=Strategy.SURGE), OWN),
        ([state(move(**PDB, strategy=Strategy.SURGE))], move(**PDB), OWN),
        ([state(move(**PDB)), state(move("cart", **PDB))], move(**PDB), "PDB shop/all"),
    ],
)
def test_a_workload_has_one_pod_in_flight_or_what_its_pdb_allows(in_flight, wanted, waits_for):
    assert workload_wait(in_flight, wanted) == waits_for


@pytest.mark.parametrize(
    ("made", "waits"),
    [
        ([state(move("api"))], False),
        ([state(move())], True),
        ([state(move("cart"))], True),
        ([state(move(), settled=True), state(move())], False),
        ([state(move(), scaled_down=True)], False),
    ],
)
def test_a_fix_waits_for_the_first_replacement_of_each_of_its_workloads(made, waits):
    assert bool(settling_wait(made, [move(), move("cart")])) == waits


def task(move, goal="spread", **fields):
    return Task(Fix(goal=goal, subject=move.workload), (move,), **fields)


@pytest.mark.parametrize(
    ("first", "second", "may_overtake"),
    [
        (task(move()), task(move("cart")), True),
        (task(move()), task(move()), False),
        (task(move()), task(move("cart", "c", "a")), False),
        (task(move()), task(move("cart", "b", "c")), False),
        (task(move(), begun=True), task(move("cart")), False),
        (task(move(), deferred=(0, 0)), task(move("cart")), True),
        (task(move(), deferred=(0, 0)), task(move("cart"), "taints"), False),
    ],
)
def test_only_an_independent_fix_overtakes(first, second, may_overtake):
    assert list(in_turn([first, second])) == ([first, second] if may_overtake else [first])


@pytest.mark.parametrize(
    ("waits_for", "now", "transitions", "deferred"),
    [
        ("a PDB", 101, 7, True),
        ("a PDB", 102, 7, False),
        ("a PDB", 101, 8, False),
        ("", 101, 7, False),
    ],
)
def test_a_task_is_deferred_briefly_or_until_a_move_gets_further(
    waits_for, now, transitions, deferred
):
    waiting = task(move())
    waiting.defer(waits_for, 100, 7)
    assert waiting.is_deferred(now, transitions) == deferred
