"""What must be true of every plan, on seeded random clusters."""

import itertools
import random

import pytest
from msgspec.structs import replace

from rebalance.checker.checker import check_plan
from rebalance.explanation.plans import make_plan
from rebalance.goals import skew
from rebalance.plan.strategy import Strategy
from rebalance.results.prediction import predict
from rebalance.simulation.simulation import Simulation
from tests.inputs import from_objects
from tests.solver.modes import MODES, solving
from tests.solver.planning import carried_out, policy_of
from tests.solver.random_clusters import mixed_cluster, surge_of

SEEDS = range(24)


@pytest.fixture(scope="module", params=MODES)
def planned(request):
    with solving(request.param):
        snapshots = [from_objects(mixed_cluster(seed).objects) for seed in SEEDS]
        policies = [policy_of(surge=surge_of(seed)) for seed in SEEDS]
        yield [(each, make_plan(each, p)) for each, p in zip(snapshots, policies, strict=True)]


def standing(snapshot):
    """Waiting pods, each rule's excess, and slots."""
    pending, spread, fragmentation = Simulation(snapshot, policy_of()).goals
    excess = {(found.subject, found.topology_key): found.excess for found in spread.findings()}
    return pending.figures()["Waiting pods"], excess, list(fragmentation.figures().values())


def test_the_clusters_exercise_every_core_goal(planned):
    goals = {move.goal for _, plan in planned for move in plan.moves}
    assert goals == {"pending", "spread", "gpuFragmentation"}


def test_the_clusters_exercise_pdbs_surges_kueue_and_dra(planned):
    moves = [move for _, plan in planned for move in plan.moves]
    assert {move.strategy for move in moves} == {Strategy.EVICT, Strategy.SURGE}
    assert {move.disruptions_allowed for move in moves} == {None, 0, 1}
    assert any(move.workload == "shop/claims" for move in moves)
    assert any(fix.serves_queues for _, plan in planned for fix in plan.fixes)


def test_only_a_surge_moves_a_pod_whose_pdb_allows_no_disruption(planned):
    guarded = [m for _, plan in planned for m in plan.moves if m.disruptions_allowed == 0]
    assert {move.strategy for move in guarded} == {Strategy.SURGE}


def test_no_blocker_names_a_simulated_pod(planned):
    for snapshot, plan in planned:
        made_up = {pod.key for pod in predict(snapshot, plan).pods if pod.simulated}
        made_up -= {pod.key for pod in snapshot.pods}
        text = " ".join(f"{each.subject} {each.message}" for each in plan.blockers)
        assert [key for key in made_up if key in text] == []


def test_every_plan_passes_a_fresh_checker(planned):
    assert [check_plan(snapshot, plan) for snapshot, plan in planned] == [[]] * len(SEEDS)


def test_the_same_inputs_give_the_same_plan(planned):
    for seed, (_, plan) in zip(SEEDS[:10], planned, strict=False):
        objects = mixed_cluster(seed).objects
        random.Random(seed).shuffle(objects)
        assert make_plan(from_objects(objects), plan.policy).hash == plan.hash


def test_measures_taken_afresh_are_better_after_a_plan(planned):
    for snapshot, plan in planned:
        waiting, excess, slots = standing(snapshot)
        waiting_after, excess_after, slots_after = standing(carried_out(snapshot, plan))
        assert all(after <= excess.get(rule, 0) for rule, after in excess_after.items())
        before = (waiting, sum(excess.values()), [-n for n in slots])
        after = (waiting_after, sum(excess_after.values()), [-n for n in slots_after])
        assert after < before if plan.moves else after == before


def test_repeated_planning_ends(planned):
    for first_snapshot, first_plan in planned:
        snapshot, plan = first_snapshot, first_plan
        for _ in range(3):  # a later run may move a replacement, which no single plan can name
            snapshot = carried_out(snapshot, plan)
            plan = make_plan(snapshot, plan.policy) if plan.moves else plan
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


@pytest.mark.one_mode
def test_excess_is_the_fewest_moves_that_satisfy_a_rule():
    for counts in itertools.product(range(5), repeat=3):
        for max_skew in (1, 2):
            fewest = min(
                sum(max(0, was - now) for was, now in zip(counts, other, strict=True))
                for other in itertools.product(range(sum(counts) + 1), repeat=3)
                if sum(other) == sum(counts) and max(other) - min(other) <= max_skew
            )
            assert skew.excess(skew.histogram(counts, 3), max_skew) == fewest
