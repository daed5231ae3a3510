"""The API server refuses, fails or goes away."""

import threading

import pytest

from rebalance.cluster import access
from rebalance.cluster.client.connection import connect
from rebalance.model.errors import ClusterError
from tests.execution.clusters import pulled_back, skewed
from tests.execution.running import EVICTION, codes, fenced, results
from tests.harness.objects import Cluster
from tests.harness.proxy import status_body
from tests.harness.waiting import wait_until

ONE = {"total": 1}
BRIEF = {"readyTimeout": "200ms"}  # also cuts the pauses between attempts


def pdb_refusal(message):
    causes = [{"reason": "DisruptionBudget", "message": message}]
    return status_body(429, "Cannot evict pod", details={"causes": causes})


SOON = {"Retry-After": "1"}
PASSING = {
    "blocked_by_pdb": (429, pdb_refusal("needs 3 healthy pods and has 3 currently")),
    "throttled": (429, "Too many requests, please try again later.", SOON),
}


@pytest.mark.parametrize("result", PASSING)
def test_a_refusal_that_may_pass_is_tried_again_after_the_time_asked_for(live, runner, result):
    live.load(skewed())
    live.proxy.on(*EVICTION).answer(*PASSING[result])
    run = runner(budgets=ONE)
    first, second = live.proxy.seen(*EVICTION)
    assert (run.halt, results(run), live.evicted()) == (None, [result, "evicted"], [first.name])
    assert second.at - first.at >= (SOON in PASSING[result])


def test_a_conflict_in_creating_the_memory_does_not_end_the_run(live, runner):
    live.load(skewed())
    live.proxy.on("patch", "configmaps").answer(409)
    assert (runner(budgets=ONE).halt, len(live.evicted())) == (None, 1)


def test_a_pdb_that_closes_at_the_last_moment_is_never_exceeded(live, runner):
    cluster = skewed(pdb=1)
    live.load(cluster)
    pdb = cluster.find("PodDisruptionBudget", "web")

    def close(_):
        live.patch(pdb, {"spec": {"maxUnavailable": 0}})
        wait_until(lambda: live.get(pdb)["status"]["observedGeneration"] == 2)

    live.proxy.on(*EVICTION).before(close)
    run = runner(guards=BRIEF)
    assert (run.halt, live.kubelet.left) == (None, [])
    assert (results(run)[0], set(codes(run.skipped))) == ("blocked_by_pdb", {"pdb_exhausted"})
    assert len(live.proxy.seen(*EVICTION)) <= 5


def test_a_second_pdb_costs_its_workload_and_no_other(live, runner):
    live.load(skewed("web", "cart", pdb=1))
    doubled = []

    def double(request):
        doubled.append(request.name.rpartition("-")[0])
        extra = Cluster()
        extra.pdb(doubled[0], 3, 2, name="again")
        live.load(extra)

    live.proxy.on(*EVICTION).before(double)
    run = runner()
    (other,) = {"web", "cart"} - set(doubled)
    assert (run.halt, results(run)) == (None, ["several_pdbs", "evicted", "evicted"])
    assert (live.nodes_of(doubled[0]), live.nodes_of(other)) == (list("aaa"), list("abc"))


@pytest.mark.parametrize("status", [404, 409])
def test_a_victim_that_goes_by_itself_is_not_counted_and_its_namesake_is_spared(
    live, runner, status
):
    live.load(skewed())
    namesakes = []

    def take_away(request):
        path = f"/api/v1/namespaces/shop/pods/{request.name}"
        spec = live.call("DELETE", path, {"gracePeriodSeconds": 0})["spec"]
        if status == 409:
            pod = {"metadata": {"name": request.name}, "spec": spec}
            made = live.call("POST", "/api/v1/namespaces/shop/pods", pod)
            namesakes.append(live.patch(made, {"status": {"phase": "Running"}}, "status"))

    live.proxy.on(*EVICTION).before(take_away)
    run = runner(budgets=ONE, replan=False)
    assert [request.status for request in live.proxy.seen(*EVICTION)] == [status]
    assert (run.halt, codes(run.skipped)) == (None, ["stale"])
    assert "evicted" not in results(run)
    assert not [pod for pod in namesakes if "deletionTimestamp" in live.get(pod)["metadata"]]


@pytest.mark.parametrize("status", [404, 429])
def test_a_webhooks_denial_costs_one_workload_whatever_its_status(live, runner, status):
    live.load(skewed("web", "cart"))
    denial = status_body(status, 'admission webhook "keep.example.com" denied the request')
    live.proxy.on(*EVICTION, where=lambda r: "web" in r.name, times=None).answer(status, denial)
    run = runner()
    assert (run.halt, set(codes(run.skipped))) == (None, {"eviction_refused"})
    assert "keep.example.com" in run.skipped[0].message
    asked = [request.name for request in live.proxy.seen(*EVICTION)]
    assert len(asked) == len(set(asked))
    assert (live.nodes_of("web"), live.nodes_of("cart")) == (list("aaa"), list("abc"))


def account_without(live, verb, resource):
    resources = {"pods/eviction", "nodes", "leases", "configmaps", "events"}
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]
    rules += [
        {"apiGroups": ["*"], "resources": [each], "verbs": [action]}
        for each in resources
        for action in ("create", "patch")
        if (action, each) != (verb, resource)
    ]
    return live.kubeconfig_with({"token": live.account(rules)})


def test_a_missing_permission_is_named_before_anything_is_written(live, runner):
    live.load(pulled_back())
    runner.kubeconfig = account_without(live, "patch", "nodes")
    with pytest.raises(ClusterError, match="permissions are missing: patch nodes"):
        runner()
    assert live.proxy.writes() == []


def test_a_permission_that_is_withdrawn_mid_run_fails_the_run(live, runner):
    live.load(skewed("web", "cart"))
    runner.kubeconfig = account_without(live, "", "")

    def withdraw(_):
        roles = live.items("/apis/rbac.authorization.k8s.io/v1/clusterroles")
        (role,) = [each for each in roles if each["metadata"]["name"].startswith("rebalance-test")]
        rules = [rule for rule in role["rules"] if rule["resources"] != ["pods/eviction"]]
        live.patch(role, {"rules": rules})
        wait_until(lambda: access.missing(connect(runner.kubeconfig), access.to_evict("shop")))

    live.proxy.on(*EVICTION).before(withdraw)
    run = runner()
    assert (run.halt.code, results(run), live.kubelet.left) == ("failed", ["forbidden"], [])


def test_an_eviction_whose_reply_is_lost_is_counted_and_not_sent_again(live, runner):
    live.load(skewed())
    live.proxy.on(*EVICTION).drop_reply()
    run = runner(budgets=ONE)
    (sent,) = live.proxy.seen(*EVICTION)
    (move,) = live.kubelet.moves
    assert (run.halt, results(run), move.victim) == (None, ["evicted"], sent.name)
    assert run.evictions[0].landed_on == move.target


def test_an_eviction_that_takes_effect_after_we_gave_up_on_it_is_followed(live, runner):
    live.load(skewed())
    sent = []

    def deliver_late(_):
        wait_until(lambda: runner.journal("refused"))
        live.call("POST", sent[0].path, sent[0].body)

    late = threading.Thread(target=deliver_late, args=[None])
    live.proxy.on(*EVICTION).before(lambda r: (sent.append(r), late.start())).drop_request()
    live.proxy.on(*EVICTION).before(lambda _: late.join())
    run = runner(budgets=ONE)
    (move,) = live.kubelet.moves
    assert (run.halt, results(run).count("evicted")) == (None, 1)
    assert run.evictions[-1].landed_on == move.target


def test_a_list_and_a_watch_that_expire_lose_no_landing(live, runner):
    live.load(skewed())

    def continued(request):
        return "continue" in request.query

    cut_short = {"metadata": {"continue": "more", "resourceVersion": "1"}, "items": []}
    live.proxy.on("list", "pods", skip=1).answer(200, cut_short)  # the first only counts them
    expired_list = live.proxy.on("list", "pods", where=continued).answer(410)
    expired_watch = live.proxy.on("watch", "pods", skip=1).expire_watch()
    live.proxy.on(*EVICTION).before(lambda _: live.proxy.cut_watches("pods"))
    run = runner()
    assert (run.halt, expired_list.hits, expired_watch.hits) == (None, 1, 1)
    assert sorted(each.landed_on for each in run.evictions) == ["b", "c"]


def test_nothing_is_evicted_while_a_watch_is_down(live, runner):
    live.load(skewed())
    runner.patience = 1

    def blind(_):
        refused = live.proxy.on("watch", "pods", times=None).answer(503)
        live.proxy.cut_watches("pods")
        wait_until(lambda: refused.hits)

    try:
        halt = runner(meanwhile=blind).halt
        assert halt.code == "failed"
        reason = halt.message
    except ClusterError as error:  # on a busy machine, patience ends while the run is being set up
        reason = str(error)
    assert "lost sight of the cluster's pods" in reason
    assert live.proxy.seen(*EVICTION) == []


def test_a_run_outlasts_a_restart_of_the_api_server(live, runner):
    live.load(pulled_back())
    runner.patience = 180
    plane = live.plane
    restart = threading.Thread(target=plane.start_api_server)
    live.proxy.on(*EVICTION, skip=1).before(
        lambda _: (plane.stop("kube-apiserver"), restart.start())
    )
    run = runner(guards={"readyTimeout": "3m"})
    restart.join()
    assert (run.halt, len(live.kubelet.left)) == (None, 2)
    assert live.nodes_of("web") == ["fast", "slow-0", "slow-1"]


def test_a_token_that_is_rotated_mid_run_is_read_again(live, runner, tmp_path):
    live.load(skewed())
    old, new = live.account(role="cluster-admin"), live.token
    (token := tmp_path / "token").write_text(old)
    runner.kubeconfig = live.kubeconfig_with({"tokenFile": str(token)})

    def rotate(_):
        token.write_text(new)
        # The server itself would go on trusting the old one for ten seconds.
        live.proxy.on(where=lambda r: old in r.headers["Authorization"], times=None).answer(401)

    live.proxy.on(*EVICTION).before(rotate)
    assert runner().halt is None
    assert live.nodes_of("web") == ["a", "b", "c"]
    assert new in live.proxy.seen(*EVICTION)[-1].headers["Authorization"]


def test_fences_that_cannot_be_lifted_are_named_and_the_next_run_lifts_them(live, runner):
    live.load(pulled_back())
    live.proxy.on(*EVICTION).after(
        lambda _: live.proxy.on("patch", "nodes", times=None).answer(422)
    )
    run = runner(budgets=ONE)
    assert (run.halt.code, list(run.fences_left)) == ("failed", fenced(live))
    assert "fast" in run.fences_left
    live.proxy.heal()
    assert runner(budgets={"total": 0}).expired_fences == len(run.fences_left)
