"""The stop switch, as this release, earlier ones and kubectl set it."""

import json
from pathlib import Path

import pytest

from rebalance.commands.stop import _named_by
from tests.execution.offline import FakeClock, code_of, halt_of, store_of

STORED = Path(__file__).parents[2] / "stored/0.1.0/configmap.json"
MIDNIGHT = "2026-01-02T00:00:00Z"


def stopped(reason="", **options):
    data = {}
    store_of(data, FakeClock()).stop("ada", reason, **options)
    return data


SWITCHES = {
    "ours": (stopped("since 2020-01-01T00:00:00Z"), MIDNIGHT, False),
    "ours, for all": (stopped(for_all=True), MIDNIGHT, True),
    "ours, with the words of one for all": (stopped(", for every installation,"), MIDNIGHT, False),
    "kubectl's": ({"stop": "an incident"}, "", False),
    "kubectl's, empty": ({"stop": ""}, "", False),
    "kubectl's, over ours for all": (stopped(for_all=True) | {"stop": "an incident"}, "", False),
    "ours, once an older run has rewritten the memory": (
        stopped(for_all=True) | {"memory": "{}"},
        "",
        False,
    ),
    "of 0.1.0": (json.loads(STORED.read_text())["data"], "", False),
}


@pytest.mark.parametrize("switch", SWITCHES)
def test_any_stop_pauses_runs_and_only_its_own_record_says_when_and_for_whom(switch):
    data, since, for_all = SWITCHES[switch]
    store = store_of(data := dict(data), FakeClock())
    assert (code_of(halt_of(store.check)), store.peek()[1][0].since) == ("stopped", since)
    assert list(_named_by({"metadata": {"namespace": "a", "name": "b"}, "data": data})) == [
        ("a", "b")
    ]
    assert (bool(store.lift_stop_for_all()), store.is_stopped()) == (for_all, not for_all)
    store.resume()
    assert (halt_of(store.check), data.keys() - {"memory"}) == (None, set())


def test_a_stop_adds_no_key_that_would_hide_the_installation_from_an_earlier_release():
    assert stopped(for_all=True).keys() == {"stop", "memory"}


def test_a_record_without_its_switch_pauses_nothing():
    data = stopped()
    del data["stop"]
    assert store_of(data, FakeClock()).peek()[1] == []


def test_runs_can_be_stopped_although_the_memory_cannot_be_read():
    store = store_of({"memory": "{"}, FakeClock())
    store.stop("ada", "an incident")
    assert str(halt_of(store.check)) == f"stopped by ada at {MIDNIGHT}: an incident"
