"""A gang's proof holds in any order of events, and the checker refuses one that is spoilt."""

import random

import numpy as np
import pytest
from msgspec.structs import replace

from rebalance.checker.checker import check_plan
from rebalance.checker.restarts import Restart
from rebalance.explanation.plans import make_plan
from rebalance.model.requests import requests
from rebalance.plan.plan import by_unit
from rebalance.plan.request import DrainRequest
from rebalance.scheduler.starting import start_on
from rebalance.simulation import replay
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition
from tests.harness.jobs import FRAGILE, PENDING, RETRIES, SURVIVES, SUSPEND, Training, split_ring
from tests.harness.objects import GPU, HOST, on_nodes
from tests.inputs import from_objects
from tests.solver.planning import codes, plan_of, policy_of

SEEDS = [*range(30), 467]


def refusals(cluster, plan):
    return [each.code for each in check_plan(from_objects(cluster.objects), plan)]


def each_move(**changes):
    return lambda moves: tuple(replace(move, **changes) for move in moves)


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda moves: moves[:1], "stale"),
        (lambda moves: tuple(replace(move, unit=move.pod) for move in moves), "stale"),
        (lambda moves: (moves[0], replace(moves[1], landing_set=("a",))), "invalid_plan"),
        (each_move(fences=()), "not_attracted"),
        (each_move(strategy="suspend"), "stale"),
    ],
    ids=["one member", "one by one", "two proofs", "no fence", "not allowed to suspend"],
)
def test_a_spoilt_plan_is_refused(spoil, code):
    plan = plan_of(split_ring(), **PENDING)
    assert refusals(split_ring(), plan) == []
    moves = tuple(
        replace(m, strategy=type(plan.moves[0].strategy)(m.strategy)) for m in spoil(plan.moves)
    )
    assert refusals(split_ring(), replace(plan, moves=moves)) == [code]


def with_a_second_waiter():
    cluster = split_ring()
    cluster.waits("second")
    return cluster


@pytest.mark.parametrize("policy", [{}, SUSPEND], ids=["evict", "suspend"])
def test_a_gang_stays_if_what_waits_could_take_all_that_it_frees(policy):
    plan = plan_of(with_a_second_waiter(), **PENDING, **policy)
    assert (plan.moves, set(codes(plan).values())) == ((), {"gang_stranded"})
    before = plan_of(split_ring(), **PENDING, **policy)
    assert refusals(with_a_second_waiter(), before) == ["gang_stranded"]


def test_a_gang_is_not_restarted_for_a_race_that_another_pod_may_win():
    cluster = split_ring()
    cluster.node("spare", gpu=4)
    cluster.waits("pair", gpu=6, pods=2)
    assert codes(plan_of(cluster, only="ml/large")) == {"ml/large-0": "gap_taken"}


def test_members_that_return_before_the_old_ones_end_need_room_of_their_own():
    """Each would find half a node free, and so take the node that is being cleared."""
    (found,) = plan_of(split_ring(RETRIES), **PENDING).blockers
    assert (found.code, found.remedy) == ("gang_stranded", "set jobs.suspend to true")
    assert len(plan_of(split_ring(RETRIES), **PENDING, **SUSPEND).moves) == 2


def test_the_checker_refuses_what_a_solver_without_that_proof_proposes(monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(Restart, "_lure", lambda *_: None)
        plan = plan_of(split_ring(RETRIES), **PENDING)
    assert (len(plan.moves), refusals(split_ring(RETRIES), plan)) == (2, ["gang_stranded"])


@pytest.mark.parametrize(
    ("priority", "terms", "policy", "moves"),
    [(0, RETRIES, {}, 2), (9, RETRIES, {}, 0), (9, SURVIVES, {}, 2), (9, RETRIES, SUSPEND, 2)],
)
def test_no_member_returns_early_where_it_could_preempt(priority, terms, policy, moves):
    cluster = Training(a=8, b=8, c=8, spare=8)
    cluster.train("ring", ["a", "b"], 8, terms=terms, **cluster.priority_class("ours", priority))
    cluster.train("bystander", ["c"], 8, checkpoint="")
    plan = make_plan(from_objects(cluster.objects), policy_of(**policy), DrainRequest(("a",)))
    assert len(plan.moves) == moves


@pytest.mark.parametrize(("priority", "found"), [(0, {"ml/large-0": "would_preempt"}), (9, {})])
def test_the_waiting_pod_may_not_preempt_on_another_members_node(priority, found):
    cluster = Training(a=8, b=8, spare=4)
    high = cluster.priority_class("high", 9)
    cluster.train("ring", ["a", "b"], 4, **high)
    cluster.train("bystander", ["b"], 4, checkpoint="", **(high if priority else {}))
    cluster.waits(**high)
    assert codes(plan_of(cluster, **PENDING, **SUSPEND)) == found


def test_a_preference_that_outweighs_the_fence_is_seen():
    cluster = Training(a=8, b=8)
    cluster.node("spare", cpu=9, memory=33, gpu=4)
    cluster.train("ring", ["a", "b"], 4, affinity=on_nodes(HOST, "a", weight=100))
    cluster.train("fixed", ["b"], 4, checkpoint="")
    cluster.waits()
    before = plan_of(cluster, **PENDING)
    cluster.find("Node", "spare")["spec"]["taints"] = [{"key": "x", "effect": "PreferNoSchedule"}]
    assert (len(before.moves), plan_of(cluster, **PENDING).moves) == (2, ())


def with_a_weaker_node(gpus):
    cluster = Training()
    for name, count, memory in (("a", 8, 80), ("b", 8, 80), ("weak", gpus, 16)):
        labels = {f"{GPU}.product": f"model-{memory}", f"{GPU}.memory": str(memory * 1024)}
        cluster.node(name, cpu=96, memory=768, gpu=count, labels=labels)
    cluster.train("ring", ["a", "b"], 4, terms=FRAGILE)
    cluster.train("fixed", ["b"], 4 * (gpus == 5), checkpoint="")
    cluster.waits(nodeSelector={HOST: "a"})
    return cluster


def test_a_weaker_node_is_fenced_and_is_never_counted_as_a_place():
    plan = plan_of(with_a_weaker_node(4), **PENDING, **SUSPEND)
    assert {(move.target, move.fences) for move in plan.moves} == {("b", ("weak",))}
    wider = replace(plan, moves=each_move(fences=())(plan.moves))
    assert refusals(with_a_weaker_node(4), wider) == ["model_change"]
    assert plan_of(with_a_weaker_node(5), **PENDING, **SUSPEND).moves == ()


def training_cluster(seed):
    rng = random.Random(seed)
    free = {f"n{index}": rng.choice([4, 8, 8, 8]) for index in range(rng.randint(3, 6))}
    cluster = Training(**free)
    for index in range(2 * len(free)):
        gpus, nodes = rng.choice([1, 2, 2, 4]), []
        for _ in range(rng.choice([1, 2, 2, 3])):
            if fitting := [node for node, left in free.items() if left >= gpus]:
                nodes.append(max(fitting, key=lambda node: (free[node] == 8, rng.random())))
                free[nodes[-1]] -= gpus
        if nodes:
            terms = rng.choice([SURVIVES, SURVIVES, RETRIES])
            cluster.train(f"job{index}", nodes, gpus, terms=terms, cpu=rng.choice([4, 8, 12]))
        if sum(free.values()) <= rng.choice([10, 14, 18]):
            break
    for index in range(rng.choice([1, 1, 2, 3])):
        cluster.waits(f"wait{index}", rng.choice([6, 8, 8]), rng.choice([1, 1, 1, 2]))
    return cluster


def play(simulation, moves, rng, *, is_last):
    """Ends a unit's pods and schedules what waits, in a random order. Returns where they landed."""
    placement, scheduler = simulation.placement, simulation.scheduler
    old = [Transition(simulation, simulation.pod(m.pod), strategy=m.strategy) for m in moves]
    new, landed, fenced = list(old), [], simulation.mask(moves[0].fences)
    suspends = moves[0].strategy == "suspend"

    def schedule(pod):
        nodes = np.flatnonzero(scheduler.landing(pod, fenced).nodes).tolist()
        if nodes:
            start_on(placement, pod, rng.choice(nodes))
        return nodes and placement.pod(pod.key).node

    while True:
        waiting = [pod for pod in placement.waiting() if scheduler.feasible(pod).any()]
        due = [m for m in new if m.overlaps or (not old if suspends else m not in old)]
        due = [] if suspends and is_last and waiting else due
        due = [each for each in due if scheduler.feasible(each.replacement).any()]
        if not (events := [*(("ends", m) for m in old), *(("returns", m) for m in due)]) + waiting:
            return landed
        match rng.choice(events + waiting):
            case ("ends", move):
                old.remove(move)
                move.depart()
            case ("returns", move):
                new.remove(move)
                landed.append(schedule(move.replacement))
            case pod:
                schedule(pod)


def gang_fixes(seeds):
    """Each fix that has a gang, with a simulation of the cluster as the earlier fixes leave it."""
    for seed in seeds:
        snapshot = from_objects(training_cluster(seed).objects)
        plan = make_plan(snapshot, policy_of(jobs={"suspend": seed % 2 == 0}, **PENDING))
        simulation = Simulation(snapshot, plan.policy)
        for step in plan.steps():
            if any(move.is_of_gang for move in step.moves):
                yield seed, simulation, step
            replay.carry_out(simulation, step)


@pytest.mark.one_mode
def test_in_any_order_every_member_returns_and_the_waiting_pods_start():
    seen = set()
    for seed, simulation, (fix, moves) in gang_fixes(SEEDS):
        placement, rng, units = simulation.placement, random.Random(seed), by_unit(moves)
        size = min(requests(placement.pod(key))[GPU] for key in fix.serves)
        seen |= {(moves[-1].strategy.value, len(units) > 1)}
        for _ in range(12):
            with placement.trial():
                before = list(placement.waiting())
                for unit in units:
                    if unit[0].is_of_gang:
                        landed = play(simulation, unit, rng, is_last=unit is units[-1])
                        assert len(landed) == len(unit), seed
                        assert len(units) > 1 or {*landed} <= {*unit[0].landing_set}, seed
                    else:
                        move = Transition(simulation, simulation.pod(unit[0].pod))
                        move.complete(placement.index[unit[0].target])
                for pod in list(placement.waiting()):  # the last move need not be a gang's
                    for node in np.flatnonzero(simulation.scheduler.feasible(pod))[:1]:
                        start_on(placement, pod, int(node))
                started = [p for p in before if placement.pod(p.key).node]
                assert sum(requests(p)[GPU] >= size for p in started) >= len(fix.serves), seed
    assert seen == {(how, several) for how in ("evict", "suspend") for several in (False, True)}
