"""A few hundred pods of the differential test, and proof that it can fail."""

import math

import pytest

from rebalance.model.requests import requests
from rebalance.scheduler import framework, spread_rules
from rebalance.scheduler.plugins import (
    inter_pod_affinity,
    node_ports,
    node_resources_fit,
    pod_topology_spread,
)
from rebalance.scheduler.sampling import Samples
from tests.conformance.comparing import compare, verdicts
from tests.conformance.random_clusters import scenario
from tests.conformance.recording import recorder
from tests.harness.programs import KUBERNETES_VERSION

pytestmark = pytest.mark.live

DRA = "DynamicResources"  # test_devices.py has it; its score needs 1.36
SEEDS = (2, 3, 4, 5, 6)  # the last is large enough to be sampled


@pytest.fixture(scope="module")
def recordings(pytestconfig):
    if pytestconfig.option.throwaway_kubeconfig:
        pytest.skip("it reads the log of a scheduler of its own")
    with recorder(KUBERNETES_VERSION) as record:
        return [record(scenario(seed, 100)) for seed in SEEDS]


def test_the_model_agrees_with_the_real_scheduler(recordings):
    results = [compare(recording) for recording in recordings]
    assert [fault for _, faults in results for fault in faults] == []
    for kind in ("placed", "refused", "sampled"):
        assert sum(counts[kind] for counts, _ in results) > 20


def is_noticed(recordings):
    return any(fault for recording in recordings for _, fault in verdicts(recording))


@pytest.mark.parametrize("plugin", [each for each in framework._FILTERS if each != DRA])
def test_a_filter_that_passes_every_node_is_noticed(recordings, monkeypatch, plugin):
    monkeypatch.setitem(framework._FILTERS, plugin, lambda attempt: iter(()))
    assert is_noticed(recordings)


@pytest.mark.parametrize("plugin", [each for each in framework._SCORES if each != DRA])
def test_a_score_that_is_left_out_is_noticed(recordings, monkeypatch, plugin):
    monkeypatch.setitem(framework._SCORES, plugin, lambda attempt, found: None)
    assert is_noticed(recordings)


BROKEN_RULES = {
    "nominated pods hold no room": (framework.Placement, "nominated", lambda self: ()),
    "a port clashes on every address": (node_ports, "_clash", lambda a, b: a.port == b.port),
    "a missing request scores as zero": (node_resources_fit, "scoring_requests", requests),
    "a pod weighs log(n + 1)": (pod_topology_spread, "_pod_weight", lambda n: math.log(n + 1)),
    "the system has no default spread": (spread_rules, "SYSTEM_DEFAULTS", ()),
    "node inclusion policies are ignored": (
        spread_rules, "included_nodes", lambda placement, *_: placement.everywhere()
    ),
    "anti-affinity is one-sided": (
        inter_pod_affinity, "_closed_by_others", lambda attempt, _: ~attempt.placement.everywhere()
    ),
    "every node is scored": (framework, "sample_size", lambda nodes, percentage: nodes),
    "every window holds the best node": (
        Samples, "surely_reached", lambda self, values: values.max(axis=-1)
    ),
}  # fmt: skip


@pytest.mark.parametrize("rule", BROKEN_RULES)
def test_a_rule_broken_on_purpose_is_noticed(recordings, monkeypatch, rule):
    monkeypatch.setattr(*BROKEN_RULES[rule])
    assert is_noticed(recordings)
