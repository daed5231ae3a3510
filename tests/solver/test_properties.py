"""What must hold of every plan, on seeded random clusters."""

import itertools
import random

import pytest
from msgspec.structs import replace

from rebalance.checker.checker import check_plan
from rebalance.explanation.plans import make_plan
from rebalance.goals import skew
from rebalance.results.prediction import predict
from rebalance.simulation.simulation import Simulation
from tests.inputs import from_objects
from tests.solver.planning import policy_of
from tests.solver.random_clusters import mixed_cluster

SEEDS = range(30)


@pytest.fixture(scope="module")
def planned():
    snapshots = [from_objects(mixed_cluster(seed).objects) for seed in SEEDS]
    return [(snapshot, make_plan(snapshot, policy_of())) for snapshot in snapshots]


def settled(snapshot, plan):
    """The cluster after the plan, with its replacements as real pods."""
    after = predict(snapshot, plan)
    pods = (replace(pod, uid=pod.key, name=pod.name.replace("+", "x")) for pod in after.pods)
    return type(after)(**vars(after) | {"pods": tuple(pods)})


def standing(snapshot):
    """Waiting pods, each rule's excess, and slots."""
    pending, spread, fragmentation = Simulation(snapshot, policy_of()).goals
    excess = {(found.subject, found.topology_key): found.excess for found in spread.findings()}
    return pending.figures()["Waiting pods"], excess, list(fragmentation.figures().values())


def test_the_clusters_exercise_every_core_goal(planned):
    goals = {move.goal for _, plan in planned for move in plan.moves}
    assert goals == {"pending", "spread", "gpuFragmentation"}


def test_every_plan_passes_a_fresh_checker(planned):
    assert [check_plan(snapshot, plan) for snapshot, plan in planned] == [[]] * len(SEEDS)


def test_the_same_inputs_give_the_same_plan(planned):
    for seed, (_, plan) in zip(SEEDS[:10], planned, strict=False):
        objects = mixed_cluster(seed).objects
        random.Random(seed).shuffle(objects)
        assert make_plan(from_objects(objects), policy_of()).hash == plan.hash


def test_measures_taken_afresh_are_better_after_a_plan(planned):
    for snapshot, plan in planned:
        waiting, excess, slots = standing(snapshot)
        waiting_after, excess_after, slots_after = standing(settled(snapshot, plan))
        assert all(after <= excess.get(rule, 0) for rule, after in excess_after.items())
        before = (waiting, sum(excess.values()), [-n for n in slots])
        after = (waiting_after, sum(excess_after.values()), [-n for n in slots_after])
        assert after < before if plan.moves else after == before


def test_repeated_planning_ends(planned):
    for first_snapshot, first_plan in planned:
        snapshot, plan = first_snapshot, first_plan
        for _ in range(3):  # a later run may move a replacement, which no single plan can name
            snapshot = settled(snapshot, plan)
            plan = make_plan(snapshot, policy_of())
        assert plan.moves == ()


def tamperings(snapshot, move):
    elsewhere = next(n.name for n in snapshot.nodes if n.name not in move.landing_set)
    yield replace(move, target=elsewhere)
    yield replace(move, target=elsewhere, landing_set=(elsewhere,))
    yield replace(move, target=move.source, landing_set=(move.source,))
    yield replace(move, source=move.target)
    yield replace(move, uid="another")
    yield replace(move, pod="shop/no-such-pod")
    yield replace(move, goal="lifetime")
    yield replace(move, fix=99)


def test_a_plan_with_a_move_tampered_with_fails(planned):
    tried = 0
    for snapshot, plan in planned[:15]:
        for index, move in list(enumerate(plan.moves))[:2]:
            for changed in tamperings(snapshot, move):
                moves = (*plan.moves[:index], changed, *plan.moves[index + 1 :])
                assert check_plan(snapshot, replace(plan, moves=moves)), changed
                tried += 1
    assert tried > 100


def test_a_plan_with_a_move_left_out_fails(planned):
    for snapshot, plan in planned:
        if plan.moves:
            assert check_plan(snapshot, replace(plan, moves=plan.moves[1:]))


def test_excess_is_the_fewest_moves_that_satisfy_a_rule():
    for counts in itertools.product(range(5), repeat=3):
        for max_skew in (1, 2):
            fewest = min(
                sum(max(0, was - now) for was, now in zip(counts, other, strict=True))
                for other in itertools.product(range(sum(counts) + 1), repeat=3)
                if sum(other) == sum(counts) and max(other) - min(other) <= max_skew
            )
            assert skew.excess(skew.histogram(counts, 3), max_skew) == fewest
