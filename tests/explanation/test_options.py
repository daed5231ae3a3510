"""What is offered when the policy allows no fix, and what a plan leaves out for time."""

import pytest

from rebalance.cli.command_lines import CommandLines
from rebalance.commands.places import PolicySource, Source
from rebalance.commands.planning import Pipeline, Searching
from rebalance.plan.request import ServeRequest
from tests.harness.objects import Cluster
from tests.inputs import from_objects
from tests.solver.planning import codes, four_by_one, plan_of, policy_of, routes

V2 = {"apiVersion": "rebalance/v2"}


def offered(cluster, given=None, **policy):
    searching = Searching(600, spell=CommandLines(Source(), given or PolicySource()).spell)
    pipeline = Pipeline(from_objects(cluster.objects), policy_of(**policy), searching)
    plan = pipeline.plan(ServeRequest("shop/train"))
    assert not plan.moves
    return pipeline.with_options(plan)


def paged():
    """Each node is held by something else, and `spare` has room for any one of them."""
    cluster = Cluster()
    for name in ("a", "b", "spare"):
        cluster.node(name, gpu=4)
    cluster.app("fixed", ["spare"], gpu=1, kind=None)
    cluster.app("model", ["a"], gpu=1, kind="Deployment")
    cluster.app("batch", ["b"], gpu=1, kind="Job", namespace="kube-system")
    cluster.app("train", [None], gpu=4, kind="Job")
    return cluster


def test_options_come_cheapest_first_with_all_that_protects_each_pod():
    options = offered(paged(), **V2).options
    assert [(each.nodes, " ".join(each.flags)) for each in options] == [
        (("a",), "--surge needed"),
        (("b",), "--allow jobs,kubeSystem"),
        (("a",), "--allow onlyReplica"),
    ]
    assert [len(each.pods[0].protections) for each in options] == [1, 2, 1]
    assert [each.pods[0].move.outage for each in options] == [False, False, True]


def test_a_budget_is_raised_by_just_enough():
    cluster = four_by_one()
    cluster.app("train", [None], gpu=4, kind="Job")
    (option,) = offered(cluster, budgets={"total": 2, "perNode": 1}).options
    assert option.flags == ("--max-evictions", "3", "--max-per-node", "3")


def test_an_options_flag_takes_the_place_of_the_one_that_was_given():
    cluster = four_by_one()
    cluster.app("train", [None], gpu=4, kind="Job")
    given = PolicySource(max_evictions=2, allow=("jobs",), policy="my policy.yaml")
    (option,) = offered(cluster, given, budgets={"total": 2}).options
    assert option.command == (
        "rebalance run --for shop/train --execute --context CONTEXT --policy 'my policy.yaml'"
        " --allow jobs --max-evictions 3"
    )


def test_where_no_eviction_helps_it_says_how_many_nodes_of_which_pool():
    cluster = Cluster()
    for name, gpus in (("small", 4), ("large", 8)):
        cluster.node(name, gpu=gpus, labels={"karpenter.sh/nodepool": name})
        cluster.app(name, [name], gpu=gpus - 1)
    cluster.app("train", [None] * 3, gpu=4, kind="Job")
    plan = offered(cluster)
    assert (plan.options, plan.advice) == (
        (),
        ("2 more nodes with karpenter.sh/nodepool=large (like large) would start it",),
    )


@pytest.mark.parametrize("quick_node", [False, True])
def test_a_move_that_cannot_end_by_the_deadline_is_left_out(quick_node):
    cluster = Cluster()
    for name in "abc":
        cluster.node(name, gpu=4)
    cluster.app("slow", ["a"], gpu=1, terminationGracePeriodSeconds=1800)
    cluster.app("quick", ["b", "b"], gpu=1, kind="ReplicaSet" if quick_node else None)
    cluster.app("fixed", ["c"] * 2, gpu=1, kind=None)
    cluster.app("train", [None], gpu=4)
    plan = plan_of(cluster, goals={"pending": {}}, guards={"deadline": "20m"})
    assert [source for _, source, _ in routes(plan)] == ["b", "b"] * quick_node
    assert quick_node or codes(plan) == {"shop/train-0": "out_of_time"}
