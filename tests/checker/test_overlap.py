"""Whether replacements that are still to come can share one set of fences."""

import pytest

from rebalance.checker.overlap import Awaited, shared_fences
from rebalance.simulation.simulation import Simulation
from tests.harness.jobs import Training
from tests.harness.objects import HOST, on_nodes
from tests.inputs import from_objects
from tests.solver.planning import policy_of


def fences(nodes, racing, later=(), steering="fence", **spec):
    """Each of `racing` and `later` is a pod's GPUs and the nodes that are good for it.

    Their victims fill the node `source`, and may go at any moment.
    """
    pods = [*racing, *later]
    cluster = Training(source=sum(gpus for gpus, _ in pods), **nodes)
    for index, (gpus, _) in enumerate(pods):
        cluster.train(f"job{index}", ["source"], gpus, **spec)
    simulation = Simulation(from_objects(cluster.objects), policy_of(steering=steering))
    victims = [simulation.pod(f"ml/job{index}-0") for index in range(len(pods))]
    awaited = [
        Awaited(simulation.replacement(victim).pod, frozenset(good))
        for victim, (_, good) in zip(victims, pods, strict=True)
    ]
    count, leaving = len(racing), [each.key for each in victims]
    found = shared_fences(
        simulation, awaited[:count], awaited[count:], leaving, simulation.mask([])
    )
    return None if found is None else simulation.names(found)


def test_every_node_that_is_not_good_for_one_of_them_is_fenced():
    assert fences({"a": 4, "b": 4}, [(1, "ab"), (1, "a")]) == ("b", "source")


@pytest.mark.parametrize(
    ("nodes", "racing", "later"),
    [
        ({"a": 4, "b": 4}, [(1, "a"), (1, "b")], []),
        ({"a": 4, "b": 1}, [(4, "ab"), (1, "ab")], []),
        ({"a": 4, "b": 2}, [(1, "ab"), (1, "ab")], [(4, "a")]),
    ],
    ids=["each needs the other's node fenced", "a small one may come first", "a later move"],
)
def test_there_are_none_if_some_order_leaves_a_pod_without_its_place(nodes, racing, later):
    assert fences(nodes, racing, later) is None
    assert fences(nodes, racing[:1]) is not None


def test_there_are_none_where_a_fence_is_outweighed_or_not_allowed():
    scene = {"a": 4}, [(1, "a"), (1, "a")]
    assert fences(*scene) == ("source",)
    assert fences(*scene, steering="none") is None
    tolerant = {
        "tolerations": [{"operator": "Exists"}],
        "affinity": on_nodes(HOST, "source", weight=1),
    }
    assert fences(*scene, **tolerant) is None
