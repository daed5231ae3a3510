"""How long a drain waits, and for what."""

import pytest

from rebalance.execution.draining import DrainLoop
from rebalance.execution.halts import Halted
from rebalance.explanation.plans import make_plan
from rebalance.model.blockers import Code, blocker
from rebalance.plan.request import DrainRequest
from tests.execution.offline import MIDNIGHT, World, code_of, halt_of
from tests.execution.running import codes
from tests.execution.test_drain import serving
from tests.harness.objects import running


class Began(Exception):
    """The drain has sent its first request."""


def draining(cluster, **keys):
    world = World(cluster, DrainRequest(("old",)), **keys)
    return world, DrainLoop(world.context, world.plan, time_limit=10)


@pytest.fixture(autouse=True)
def _no_further_than_the_first_request(monkeypatch):
    def begin(*_):
        raise Began

    monkeypatch.setattr("rebalance.cluster.writes.cordons.cordon", begin)
    monkeypatch.setattr("rebalance.execution.mover.Mover.make", begin)


def with_an_unready_sibling():
    cluster = serving("old", "a")
    cluster.find("Pod", "web-1")["status"] = running(ready=False)
    return cluster


def cordoned(*nodes):
    cluster = serving(*nodes)
    cluster.find("Node", "old")["spec"]["unschedulable"] = True
    return cluster


def test_trouble_that_does_not_pass_is_named_after_the_time_out_and_nothing_is_touched():
    world, loop = draining(with_an_unready_sibling())
    loop.run(plan_again=False)
    assert (codes(loop.skipped), round(world.clock.elapsed)) == (["degraded"], 30)


def test_it_cordons_as_soon_as_the_trouble_has_passed():
    world, loop = draining(with_an_unready_sibling())
    world.clock.at(20, lambda: world.set_pod("web-1", ready=True))
    with pytest.raises(Began):
        loop.run(plan_again=False)
    assert 20 <= world.clock.elapsed < 22


def test_trouble_that_passes_while_the_rest_is_planned_does_not_end_it(monkeypatch):
    world, loop = draining(with_an_unready_sibling())

    def planning(*arguments, **options):
        plan = make_plan(*arguments, **options)
        if not world.pod("web-1").ready:
            world.set_pod("web-1", ready=True)
        return plan

    monkeypatch.setattr("rebalance.execution.replanning.make_plan", planning)
    with pytest.raises(Began):
        loop.run(plan_again=False)


def test_it_does_not_wait_for_what_cannot_pass():
    world, loop = draining(serving("old", "a", annotations={"rebalance/evict": "false"}))
    loop.run(plan_again=False)
    assert (codes(loop.skipped), world.clock.elapsed) == (["opted_out"], 0)


@pytest.mark.parametrize("nodes", [["old", "a"], ["a", "b"]])
def test_outside_a_window_nothing_is_cordoned(nodes):
    _, loop = draining(serving(*nodes), guards={"windows": [{"start": "06:00", "end": "07:00"}]})
    loop.run(plan_again=False)
    assert codes(loop.skipped) == ["outside_window"]


@pytest.mark.parametrize(("settle", "waited"), [("0s", 0), ("20s", 20), ("1h", 30)])
def test_a_sibling_that_a_killed_drain_has_just_moved_settles_first(settle, waited):
    world, loop = draining(cordoned("old", "a"), guards={"settle": settle})
    world.set_pod("web-1", ready_at=MIDNIGHT)
    with pytest.raises(Began):
        loop.run(plan_again=False)
    assert waited <= world.clock.elapsed < waited + 2.3


@pytest.mark.parametrize(
    ("ends_after", "waited", "left"), [(50, 50, []), (99, 70, ["victim_stuck"])]
)
def test_a_terminating_pod_has_its_grace_period_and_the_time_out(ends_after, waited, left):
    world, loop = draining(cordoned("a", "b"))
    ending = {"node": "old", "phase": "Running", "terminating": True, "grace_ends": MIDNIGHT + 40}
    world.add_pod("last", world.pod("web-0"), **ending)
    world.clock.at(ends_after, lambda: world.delete_pod("last"))
    loop.run(plan_again=False)
    assert (codes(loop.skipped), round(world.clock.elapsed)) == (left, waited)


def test_an_uncordon_calls_it_off_while_it_waits():
    world, loop = draining(cordoned("old", "a"), guards={"settle": "1h"})
    world.set_pod("web-1", ready_at=MIDNIGHT)
    world.clock.at(10, lambda: world.set_node("old", unschedulable=False))
    assert code_of(halt_of(lambda: loop.run(plan_again=False))) == "interrupted"


@pytest.mark.parametrize(
    ("event", "waited"),
    [
        (lambda world: world.set_pod("web-1", ready=True), 10),
        (lambda world: world.set_pod("web-1", restarts=1), 10),
        (lambda world: world.data.update(stop=""), 10),
        (lambda world: None, 30),
    ],
    ids=["it is Ready", "it crashes", "runs are stopped", "nothing happens"],
)
def test_it_waits_for_the_slow_starter_for_which_the_last_run_halted(event, waited):
    world, loop = draining(with_an_unready_sibling())
    workload = world.cache.at_start.workload_id(world.pod("web-1"))
    late = Halted(blocker(Code.NOT_READY, "shop/web-1", "late"), harmful=True, workload=workload)
    world.store.remember_halt("earlier", late)
    world.clock.at(9.5, lambda: event(world))
    loop.await_recovery()
    assert round(world.clock.elapsed) == waited
