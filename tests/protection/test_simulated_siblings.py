"""A message calls a simulated pod by its title."""

from rebalance.policy.schema import Policy
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition
from tests.harness.objects import Cluster
from tests.inputs import from_objects


def test_an_unsound_replacement_is_named_after_its_victim():
    cluster = Cluster()
    cluster.app("web", [cluster.node("a"), cluster.node("b")])
    simulation = Simulation(from_objects(cluster.objects), Policy())
    move = Transition(simulation, simulation.pod("shop/web-1"))
    move.complete(move.source)
    simulation.placement.cordoned = simulation.mask(["b"])
    refused = simulation.protections.refusal(simulation.pod("shop/web-0"))
    assert "as the replacement of shop/web-1 is on b, which is cordoned" in refused.message
