"""The differential test of DRA, and proof that it can fail."""

import pytest

from rebalance.model.nodes import Toleration
from rebalance.placement.devices import allocator, inventory
from rebalance.placement.devices.cel import evaluation
from rebalance.scheduler import framework
from tests.conformance.devices import compare_devices, device_recorder
from tests.harness.programs import KUBERNETES_VERSION

pytestmark = pytest.mark.live

BROKEN_RULES = {
    "every selector matches": (evaluation, "selects", lambda *_: True),
    "constraints are ignored": (allocator, "_agrees", lambda *_: True),
    "partitions share no counters": (inventory, "_whole", lambda device: ((device.id, 1),)),
    "old generations count": (inventory, "_current_pools", lambda slices: ([s] for s in slices)),
    "no taint is tolerated": (Toleration, "tolerates", lambda *_: False),
    "a share takes no capacity": (
        inventory,
        "_rounded",
        lambda asked, _: 0 if asked is None else 1,
    ),
}


@pytest.fixture(scope="module")
def recordings(pytestconfig):
    if pytestconfig.option.throwaway_kubeconfig:
        pytest.skip("it reads the log of a scheduler of its own")
    recorded = []
    for sharing in (False, True):
        with device_recorder(KUBERNETES_VERSION, sharing=sharing) as record:
            recorded.append(record(1 + sharing, 200 if sharing else 100))
    return recorded


def faults(recordings):
    return [fault for recording in recordings for fault in compare_devices(recording)[1]]


def test_the_model_agrees_with_the_real_allocator(recordings):
    assert faults(recordings) == []
    assert 10 < sum(compare_devices(each)[0]["refused"] for each in recordings) < 250


def test_a_filter_that_passes_every_node_is_noticed(recordings, monkeypatch):
    monkeypatch.setitem(framework._FILTERS, "DynamicResources", lambda attempt: iter(()))
    assert faults(recordings)


@pytest.mark.parametrize("rule", BROKEN_RULES)
def test_a_rule_broken_on_purpose_is_noticed(recordings, monkeypatch, rule):
    monkeypatch.setattr(inventory, "_shared", inventory.Inventory)
    monkeypatch.setattr(*BROKEN_RULES[rule])
    assert faults(recordings)
