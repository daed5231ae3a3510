"""What the gate refuses, and what it counts."""

import pytest
from frozendict import frozendict

from rebalance.cluster.writes.eviction import EvictionAnswer, EvictionOutcome
from rebalance.execution.guards.gate import Gate
from rebalance.execution.guards.health import HealthCheck
from rebalance.model.errors import ClusterError
from rebalance.simulation.simulation import Simulation
from tests.execution.clusters import skewed
from tests.execution.offline import World, code_of, halt_of
from tests.execution.running import policy_of

MOVES = World(skewed()).plan.moves
FIRST_HOUR = {"guards": {"windows": [{"start": "00:00", "end": "01:00"}]}}


def gate_of(**keys):
    world = World(skewed(), **keys)
    return world, Gate(world.context, HealthCheck(world.clock, world.cache, 15))


def refusal(world, gate, index):
    return code_of(gate.refusal(world.cache.simulation(), world.state_of(MOVES[index])))


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"budgets": {"total": 2}, "left_today": 2}, None),
        ({"budgets": {"total": 1}}, "budget_total"),
        ({"budgets": {"perNode": 1}}, "budget_node"),
        ({"budgets": {"perNamespace": 1}}, "budget_namespace"),
        ({"left_today": 1}, "budget_day"),
    ],
)
def test_a_budget_refuses_the_next_move_but_not_the_end_of_a_charged_one(keys, code):
    world, gate = gate_of(**keys)
    for _ in range(2):  # a surge is charged when it begins, and again when it ends
        gate.charge(world.state_of(MOVES[0]))
    assert (refusal(world, gate, 0), refusal(world, gate, 1)) == (None, code)
    gate.refund(world.state_of(MOVES[0]))
    assert refusal(world, gate, 1) is None


def test_a_window_that_closes_shuts_the_gate_even_for_a_charged_move():
    world, gate = gate_of(**FIRST_HOUR)
    gate.charge(world.state_of(MOVES[0]))
    world.clock.sleep(3599)
    assert refusal(world, gate, 0) is None
    world.clock.sleep(1)
    assert refusal(world, gate, 0) == "outside_window"


def test_protections_and_the_selection_count_as_they_are_now():
    world, gate = gate_of()
    state = world.state_of(MOVES[0])
    narrowed = Simulation(world.cache.at_start, policy_of(select={"namespaces": ["team"]}))
    assert code_of(gate.refusal(narrowed, state)) == "not_selected"
    world.set_pod(state.victim.name, annotations=frozendict({"rebalance/evict": "false"}))
    assert refusal(world, gate, 0) == "opted_out"


def test_an_eviction_is_counted_before_it_is_sent_and_not_once_runs_are_stopped():
    world, gate = gate_of()
    first, second = (world.state_of(move).victim for move in MOVES)
    gate.admit(first)
    world.store.stop("ada")
    assert code_of(halt_of(lambda: gate.admit(second))) == "stopped"
    stored = world.store.recall()
    assert (stored.spent_in_a_day(world.clock.now()), stored.in_flight) == (1, (first.key,))


def test_nothing_is_sent_for_a_victim_that_was_not_admitted_or_while_a_watch_is_down():
    world, gate = gate_of()
    state, simulation = world.state_of(MOVES[0]), world.cache.simulation()
    with pytest.raises(AssertionError):
        gate.evict(simulation, state, state.victim)
    gate.admit(state.victim)
    world.informer.connected = False
    assert (gate.evict(simulation, state, state.victim).outcome, gate.made) == ("unavailable", {})


@pytest.mark.parametrize(
    ("outcome", "code"),
    [
        ("pod_gone", "stale"),
        ("blocked_by_pdb", "pdb_exhausted"),
        ("pdb_not_ready", "pdb_exhausted"),
        ("refused", "eviction_refused"),
        ("throttled", "eviction_refused"),
    ],
)
def test_a_refusal_that_is_about_the_pod_costs_only_its_fix(outcome, code):
    world, gate = gate_of()
    assert (
        gate.why_refused(world.pod("web-0"), EvictionAnswer(EvictionOutcome(outcome))).code == code
    )


@pytest.mark.parametrize("outcome", ["unavailable", "unknown"])
def test_a_server_that_does_not_answer_ends_the_run(outcome):
    world, gate = gate_of()
    with pytest.raises(ClusterError, match="cannot evict shop/web-0"):
        gate.why_refused(world.pod("web-0"), EvictionAnswer(EvictionOutcome(outcome)))
