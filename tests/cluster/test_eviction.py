"""Each answer of the Eviction API, from the real server wherever it can be made to give it."""

import pytest

from rebalance.cluster.client.connection import connect
from rebalance.cluster.writes.events import Event, Regarding, record_event
from rebalance.cluster.writes.eviction import EvictionOutcome, Evictor
from rebalance.model.pods import Pod, PodSpec
from tests.harness.objects import Cluster
from tests.harness.proxy import status_body
from tests.harness.waiting import wait_until

pytestmark = pytest.mark.usefixtures("web")
EVICTION = ("create", "pods/eviction")


def victim(live, name="web-0"):
    return Pod("shop", name, PodSpec(), live.pod(name)["metadata"]["uid"])


def add_pdbs(live, *unavailable):
    rules = Cluster()
    pdbs = [rules.pdb("web", 3, count, name=f"pdb-{i}") for i, count in enumerate(unavailable)]
    live.load(rules)
    return pdbs


def test_a_pod_is_evicted_once_with_its_uid(live, api):
    evictor, pod = Evictor(api), victim(live)
    assert evictor.evict(pod, {"rebalance/run": "r1"}).evicted
    assert evictor.evict(pod).outcome is EvictionOutcome.POD_GONE
    (request,) = live.proxy.seen(*EVICTION)
    assert request.body["deleteOptions"] == {"preconditions": {"uid": pod.uid}}
    assert [left.name for left in wait_until(lambda: live.kubelet.left)] == ["web-0"]


def test_a_namesake_is_left_alone_and_costs_no_budget(live, api):
    (pdb,) = add_pdbs(live, 1)
    answer = Evictor(api).evict(Pod("shop", "web-0", PodSpec(), "an-earlier-uid"))
    assert answer.outcome is EvictionOutcome.POD_GONE
    assert live.get(pdb)["status"]["disruptionsAllowed"] == 1
    assert live.proxy.writes() == []


def test_a_pod_that_vanishes_or_is_replaced_at_the_last_moment_is_not_evicted(live, api):
    bare = Cluster()
    bare.app("solo", ["n-0"], kind=None)

    def vanish(_):
        live.call("DELETE", "/api/v1/namespaces/shop/pods/solo-0", {"gracePeriodSeconds": 0})

    live.load(bare)
    live.proxy.on(*EVICTION).before(vanish)
    assert Evictor(api).evict(victim(live, "solo-0")).outcome is EvictionOutcome.POD_GONE
    live.load(bare)
    live.proxy.on(*EVICTION).before(lambda request: (vanish(request), live.load(bare)))
    assert Evictor(api).evict(victim(live, "solo-0")).outcome is EvictionOutcome.CONFLICT
    assert [request.status for request in live.proxy.seen(*EVICTION)] == [404, 409]
    assert live.nodes_of("solo") == ["n-0"]


def test_a_spent_budget_blocks_with_the_servers_reason(live, api):
    add_pdbs(live, 0)
    answer = Evictor(api).evict(victim(live))
    assert (answer.outcome, answer.may_pass) == (EvictionOutcome.BLOCKED_BY_PDB, True)
    assert "needs 3 healthy pods and has 3" in answer.message
    assert len(live.proxy.seen(*EVICTION)) == 1


def test_a_budget_that_its_controller_has_not_seen_is_told_apart(live, api):
    (pdb,) = add_pdbs(live, 1)
    live.plane.stop("kube-controller-manager")
    live.patch(pdb, {"spec": {"maxUnavailable": 2}})
    answer = Evictor(api).evict(victim(live))
    assert (answer.outcome, answer.retry_after) == (EvictionOutcome.PDB_NOT_READY, 10)


def test_two_budgets_refuse_for_good(live, api):
    add_pdbs(live, 1, 1)
    answer = Evictor(api).evict(victim(live))
    assert (answer.outcome, answer.may_pass) == (EvictionOutcome.SEVERAL_PDBS, False)


def test_a_missing_right_is_named(live):
    token = live.account([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}])
    answer = Evictor(connect(live.kubeconfig_with({"token": token}))).evict(victim(live))
    assert (answer.outcome, answer.may_pass) == (EvictionOutcome.FORBIDDEN, False)
    assert 'cannot create resource "pods/eviction"' in answer.message


def test_other_refusals_are_values_and_are_never_sent_again(live, api):
    terminating = {"causes": [{"reason": "NamespaceTerminating"}]}
    answers = {
        EvictionOutcome.THROTTLED: (
            429,
            "Too many requests, please try again later.",
            {"Retry-After": "3"},
        ),
        EvictionOutcome.NAMESPACE_TERMINATING: (
            403,
            status_body(403, "going", details=terminating),
        ),
        EvictionOutcome.REFUSED: (422, status_body(422, "denied by a policy")),
        EvictionOutcome.UNAVAILABLE: (500,),
    }
    for outcome, reply in answers.items():
        live.proxy.on(*EVICTION).answer(*reply)
        assert Evictor(api).evict(victim(live)).outcome is outcome
    assert len(live.proxy.seen(*EVICTION)) == len(answers)
    assert live.kubelet.left == []


def test_a_lost_reply_is_settled_by_reading_the_pod(live, api):
    live.proxy.on(*EVICTION).drop_reply()
    assert Evictor(api).evict(victim(live)).evicted
    assert live.evicted() == ["web-0"]


def test_an_unanswered_eviction_that_takes_effect_late_still_counts_as_ours(live, api):
    evictor, pod = Evictor(api), victim(live)
    live.proxy.on(*EVICTION).drop_request()
    assert evictor.evict(pod).outcome is EvictionOutcome.UNKNOWN
    (delayed,) = live.proxy.seen(*EVICTION)
    live.call("POST", delayed.path, delayed.body)
    assert evictor.evict(pod).evicted
    assert live.proxy.seen(*EVICTION) == [delayed]


def test_an_event_names_the_pod_and_the_run_and_its_failure_is_not_fatal(live, api):
    pod = victim(live)
    on = Regarding("v1", "Pod", pod.namespace, pod.name, pod.uid)
    assert record_event(api, on, Event("Evict", "Rebalanced", "é" * 600, "run-1"))
    (event,) = live.items("/api/v1/events?fieldSelector=reason%3DRebalanced")
    assert (event["involvedObject"]["uid"], event["reportingInstance"]) == (pod.uid, "run-1")
    assert event["message"] == "é" * 512
    live.proxy.on("create", "events").answer(403)
    assert not record_event(api, on, Event("Evict", "Rebalanced", "again", "run-1"))
