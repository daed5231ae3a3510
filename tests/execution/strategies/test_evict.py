"""How often an eviction that was refused is sent again, and after how long."""

import pytest

from rebalance.cluster.writes.eviction import EvictionAnswer, EvictionOutcome, Evictor
from rebalance.execution.guards.gate import Gate
from rebalance.execution.guards.health import HealthCheck
from rebalance.execution.strategies.evict import Evict
from rebalance.execution.strategies.table import STRATEGIES
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.plan.strategy import Strategy
from tests.execution.clusters import skewed
from tests.execution.offline import World


@pytest.fixture
def world():
    return World(skewed())


@pytest.fixture
def evict(world, monkeypatch):
    """Makes the first move against these answers. Returns its blocker's code and its attempts."""

    def begin(*outcomes, retry_after=None, proof=lambda: None):
        answers = (EvictionAnswer(EvictionOutcome(each), "", retry_after) for each in outcomes)
        monkeypatch.setattr(Evictor, "evict", lambda *_: next(answers))
        gate = Gate(world.context, HealthCheck(world.clock, world.cache, 15))
        state = world.state_of(world.plan.moves[0])
        world.cache.simulation()

        def line_up(_):
            gate.admit(state.victim)
            return [state]

        made = Evict(world.context, gate).begin(line_up(""), lambda uid: proof() or line_up(uid))
        results = [each.result for each in world.cache.tracker.records()]
        assert len(gate.made) == results.count("evicted")
        return made.code if isinstance(made, Blocker) else None, results

    return begin


def test_every_strategy_has_a_class():
    assert STRATEGIES.keys() == set(Strategy)


@pytest.mark.parametrize(
    "outcome",
    ["blocked_by_pdb", "pdb_not_ready", "throttled", "conflict", "unavailable", "unknown"],
)
def test_a_refusal_that_may_pass_is_tried_again_after_the_time_asked_for(world, evict, outcome):
    assert evict(outcome, "evicted", retry_after=10) == (None, [outcome, "evicted"])
    assert 10 < world.clock.elapsed < 10.3


def test_it_gives_up_after_five_attempts(evict):
    assert evict(*["blocked_by_pdb"] * 6) == ("pdb_exhausted", ["blocked_by_pdb"] * 5)


def test_a_denial_is_not_tried_again(world, evict):
    assert (evict("refused", "evicted"), world.clock.elapsed) == (
        ("eviction_refused", ["refused"]),
        0,
    )


def test_no_pause_is_longer_than_the_time_out(world, evict):
    evict("throttled", "evicted", retry_after=3600)
    assert round(world.clock.elapsed) == 30


def test_nothing_is_sent_again_without_a_new_proof(evict):
    stale = blocker(Code.STALE, "shop/web", "its target is full")
    assert evict("throttled", "evicted", proof=lambda: stale) == ("stale", ["throttled"])


def test_an_unanswered_eviction_that_takes_effect_is_followed_and_not_sent_again(world, evict):
    victim = world.state_of(world.plan.moves[0]).victim
    world.clock.at(0.1, lambda: world.set_pod(victim.name, terminating=True))
    assert evict("unknown") == (None, ["evicted"])
