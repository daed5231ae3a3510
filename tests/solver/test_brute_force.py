"""The solver against an exhaustive search that shares none of its code."""

import random

import pytest

from tests.harness.objects import GPU, Cluster
from tests.solver.modes import solving
from tests.solver.planning import outcome, plan_of, routes

CPUS = 12


def fragmented(seed):
    """Nodes as (GPUs, pods), a job that fits none of them though the GPUs are there, a budget."""
    rng = random.Random(seed)
    while True:
        nodes = []
        for _ in range(rng.randint(3, 5)):
            gpus, pods = rng.choice([2, 4, 4, 8]), []
            for _ in range(rng.randint(1, 3)):
                pod = (rng.choice([1, 2, 5]), rng.choice([0, 1, 1, 2, 3]))
                if slots((gpus, pods), pod):
                    pods.append(pod)
            nodes.append((gpus, pods))
        job = (rng.choice([2, 6, 10]), rng.choice([2, 4, 4, 8]))
        free = sum(gpus - sum(gpu for _, gpu in pods) for gpus, pods in nodes)
        large_enough = any(gpus >= job[1] for gpus, _ in nodes)
        if free >= job[1] and large_enough and not any(slots(node, job) for node in nodes):
            return nodes, job, rng.randint(2, 4)


def slots(node, pod):
    gpus, pods = node
    free = (CPUS - sum(cpu for cpu, _ in pods), gpus - sum(gpu for _, gpu in pods))
    return min(room // asked for room, asked in zip(free, pod, strict=True) if asked)


def best_by_search(nodes, job, waiting, budget):
    """The most gain, and the fewest evictions for it. Without `waiting`, the gain is in slots."""
    # A node is (GPUs, pods that may still move, pods that have arrived).
    level = {(tuple(sorted((gpus, tuple(sorted(pods)), ()) for gpus, pods in nodes)), 0)}
    best = (0, 0)
    for evictions in range(1, budget + 1):
        level = {after for state in level for after in moves_from(*state, job, waiting)}
        for state, started in level:
            gain = started if waiting else sum(slots((g, a + b), job) for g, a, b in state)
            best = (gain, evictions) if gain > best[0] else best
    return best


def moves_from(state, started, job, waiting):
    for source, (gpus, pods, arrived) in enumerate(state):
        for index, pod in enumerate(pods):
            rest = pods[:index] + pods[index + 1 :]
            starting = min(waiting - started, slots((gpus, rest + arrived), job))
            for target, (other_gpus, others, come) in enumerate(state):
                if target != source and slots((other_gpus, others + come), pod):
                    after = list(state)
                    after[source] = (gpus, rest, tuple(sorted(arrived + (job,) * starting)))
                    after[target] = (other_gpus, others, tuple(sorted((*come, pod))))
                    yield tuple(sorted(after)), started + starting


def built(nodes, job, waiting):
    cluster = Cluster()
    for n, (gpus, pods) in enumerate(nodes):
        node = cluster.node(f"n{n}", cpu=CPUS, gpu=gpus)
        for p, (cpu, gpu) in enumerate(pods):
            cluster.app(f"app-{n}-{p}", [node], cpu, 1, gpu)
    for index in range(waiting):
        cluster.app(f"train-{index}", [None], job[0], 1, job[1])
    return cluster


def both_answers(seed, waiting):
    nodes, job, budget = fragmented(seed)
    shape = {"requests": {"cpu": job[0], GPU: job[1]}}
    goal, settings = "pending", {}
    if not waiting:
        goal, settings = "gpuFragmentation", {"shapes": [shape], "maxEvictionsPerSlot": budget}
    policy = {"goals": {goal: settings}, "budgets": {"total": budget}}
    plan = plan_of(built(nodes, job, waiting), protect={"onlyReplica": False}, **policy)
    found = outcome(plan, goal)
    assert found.bound >= found.gain
    return (found.gain, found.evictions), best_by_search(nodes, job, waiting, budget)


@pytest.mark.one_mode  # a pruned model may miss the best plan
@pytest.mark.parametrize("waiting", [0, 1, 3])
def test_the_solver_gains_as_much_as_any_plan_with_no_more_evictions(waiting):
    answers = {seed: both_answers(seed, waiting) for seed in range(30)}
    assert {seed: pair for seed, pair in answers.items() if pair[0] != pair[1]} == {}
    assert sum(gain > 0 for (gain, _), _ in answers.values()) >= 15


@pytest.mark.one_mode
@pytest.mark.parametrize("others", ["idle", "with daemons", "busy"])
def test_nodes_that_take_no_part_never_cost_a_slot(others):
    nodes = [(8, [(2, 1), (2, 1), (5, 2)]), (2, [(5, 1), (5, 0)]), (4, [(5, 3), (2, 1)])]
    cluster = built(nodes, (6, 4), waiting=1)
    policy = {"goals": {"pending": {}}, "budgets": {"total": 4}}
    alone = routes(plan_of(cluster, **policy))
    names = [cluster.node(f"tiny-{index}", cpu=0.5) for index in range(90)]
    if others != "idle":
        cluster.app("agent", names, 0.4, kind="ReplicaSet" if others == "busy" else "DaemonSet")
    assert alone == [
        ("app-2-1-0", "n2", "n0"),
        ("app-1-0-0", "n1", "n2"),
        ("app-0-2-0", "n0", "n1"),
    ]
    assert routes(plan_of(cluster, **policy)) == alone
    with solving("pruned"):  # which is why the mode matters
        assert routes(plan_of(cluster, **policy)) == []
