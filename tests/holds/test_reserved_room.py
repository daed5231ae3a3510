"""The choice of the nodes to reserve for manifests."""

import json

import pytest

from rebalance.explanation.plans import make_plan
from rebalance.plan.request import ReserveRequest
from rebalance.policy.schema import Policy
from rebalance.simulation import reserved_room
from rebalance.simulation.simulation import Simulation
from tests.harness.objects import Cluster
from tests.inputs import from_objects
from tests.solver.planning import pool


@pytest.fixture
def reserving(tmp_path):
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(Cluster().controller("Job", "large", 1, gpu=4)))
    return ReserveRequest.read(str(manifest), hold_seconds=3600)


def test_the_solver_and_the_checker_each_choose_once(reserving, monkeypatch):
    asked, choose = [], reserved_room._choose
    monkeypatch.setattr(reserved_room, "_choose", lambda each: asked.append(each) or choose(each))
    plan = make_plan(from_objects(pool(2, 1).objects), Policy(), reserving)
    assert [hold.node for hold in plan.holds] == ["gpu-1"]
    assert len(asked) == len(set(asked)) == 2


def test_the_manifests_waiter_is_found_wherever_it_is_listed(reserving):
    cluster = pool(0, 1)
    cluster.app("huge", [None], gpu=8)
    simulation = Simulation(from_objects(cluster.objects), Policy(), reserving)
    simulation.pending.waiters.reverse()
    assert list(reserved_room.reserved_nodes(simulation)) == ["gpu-0"]
