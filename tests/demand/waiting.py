"""The rows that `status` has for what waits, with no search for a remedy."""

from rebalance.results.waiting import waiting_rows
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.waiting_verdicts import waiting_verdicts
from tests.inputs import from_objects
from tests.policies import lenient_policy


def verdicts_in(snapshot):
    return list(waiting_verdicts(Simulation(snapshot, lenient_policy())))


def rows_of(cluster):
    simulation = Simulation(from_objects(cluster.objects), lenient_policy())
    return waiting_rows(simulation, list(waiting_verdicts(simulation)))
