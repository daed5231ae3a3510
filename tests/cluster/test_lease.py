"""The Lease, and the records that runs share."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rebalance.cluster.writes.config_map import ConfigMap
from rebalance.cluster.writes.lease import Lease, LeaseHeld
from tests.harness.waiting import wait_until

PATH = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/rebalance"


def lease(api, holder, **options):
    return Lease(api, "kube-system", "rebalance", holder, **({"seconds": 9} | options))


def test_a_second_run_is_told_who_holds_it_and_gets_it_after_a_release(live, api):
    with lease(api, "ann") as first:
        with pytest.raises(LeaseHeld, match="ann has held Lease kube-system/rebalance since 20"):
            lease(api, "bob").__enter__()
        assert (first.held, first.holder()) == (True, "ann")
    assert (first.held, first.holder()) == (False, "")
    with lease(api, "bob") as second:
        assert second.held
        assert live.call("GET", PATH)["spec"]["leaseTransitions"] == 1


def test_of_runs_that_start_together_one_wins(api):
    def try_for(holder):
        try:
            return lease(api, holder).__enter__()
        except LeaseHeld:
            return None

    with ThreadPoolExecutor() as pool:
        (winner,) = filter(None, pool.map(try_for, "abcd"))
    assert winner.held
    winner.__exit__()


def test_a_killed_runs_lease_is_taken_after_its_duration_whatever_its_clock_said(live, api):
    spec = {"holderIdentity": "killed", "leaseDurationSeconds": 1}
    spec["renewTime"] = "2999-01-01T00:00:00.000000Z"
    live.call("POST", PATH.rpartition("/")[0], {"metadata": {"name": "rebalance"}, "spec": spec})
    with pytest.raises(LeaseHeld, match="killed"):
        lease(api, "interrupted", cancelled=lambda: True).__enter__()
    live.proxy.reset()
    with lease(api, "next") as taken:
        assert taken.holder() == "next"
    assert live.proxy.writes()[0].at - live.proxy.requests[0].at > 1


def test_a_lease_that_is_taken_away_is_lost_for_good_and_not_released(live, api):
    with lease(api, "ann") as ours:
        live.call("PATCH", PATH, {"spec": {"holderIdentity": "bob"}})
        assert wait_until(lambda: ours.lost) == "Lease kube-system/rebalance was taken by bob"
        assert not ours.held
    assert ours.holder() == "bob"


def test_a_lease_is_not_held_while_it_cannot_be_renewed_and_survives_lost_replies(live, api):
    live.proxy.on("patch", "leases", skip=1).drop_reply()
    with lease(api, "ann", seconds=4) as ours:
        live.proxy.on("patch", "leases", times=None).drop_reply()
        wait_until(lambda: not ours.held)
        live.proxy.heal()
        wait_until(lambda: ours.held)
        assert ours.lost == ""


def test_records_keep_what_another_writer_stored_meanwhile(live, api):
    records = ConfigMap(api, "kube-system", "rebalance")
    assert records.read() == {}
    assert records.update(lambda _: {"old": "1"}) == {"old": "1"}
    path = "/api/v1/namespaces/kube-system/configmaps/rebalance"
    live.proxy.on("patch").before(lambda _: live.call("PATCH", path, {"data": {"stop": "yes"}}))
    records.update(lambda data: {key: data[key] for key in data.keys() - {"old"}} | {"new": "2"})
    assert records.read() == {"stop": "yes", "new": "2"}
