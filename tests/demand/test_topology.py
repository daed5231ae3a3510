"""Jobs that wait for room in a topology, and pods that Kueue has placed in one."""

import pytest

from rebalance.commands.explain.named import explain_named
from rebalance.commands.planning import Pipeline, Searching
from tests.demand.test_kueue_gates import verdicts
from tests.harness.jobs import ANY_JOB, PENDING, SUSPEND
from tests.harness.kueue_objects import GROUP, MODEL, Queued, condition
from tests.harness.objects import GPU, HOST, avoiding, container
from tests.inputs import from_objects
from tests.solver.planning import codes, plan_of, policy_of, routes

BLOCK, RACK = "example.com/block", "example.com/rack"
DEACTIVATE = PENDING | ANY_JOB | SUSPEND


class Racks(Queued):
    """Four-GPU nodes n0, n1 and so on, two to a rack. Racks are numbered within each block."""

    def __init__(self, *used, racks_a_block=100, **settings):
        super().__init__(**settings)
        levels = [{"nodeLabel": key} for key in (BLOCK, RACK, HOST)]
        self.add(self.version, "Topology", "racks", spec={"levels": levels})
        self.find("ResourceFlavor", "a100")["spec"]["topologyName"] = "racks"
        for index, pods in enumerate(used):
            block, rack = divmod(index // 2, racks_a_block)
            self.gpu_node(f"n{index}", pods)
            labels = {BLOCK: f"b{block}", RACK: f"r{rack}"}
            self.find("Node", f"n{index}")["metadata"]["labels"] |= labels

    def waiting(self, name, gpu=4, count=1, priority=0, **request):
        made = self.job(name, gpu, count, state="queued", priority=priority)
        made["spec"]["podSets"][0]["topologyRequest"] = request
        said = 'topology "racks" allows to fit only 0'
        made["status"]["conditions"] = [condition("QuotaReserved", False, message=said)]
        return made

    def placed(self, name, gpu, nodes, missing=(), **request):
        made = self.job(name, gpu, len([*nodes, *missing]), state="admitted", nodes=nodes)
        made["spec"]["podSets"][0]["topologyRequest"] = request
        made["status"]["conditions"].append(condition("PodsReady"))
        domains = [{"values": [node], "count": 1} for node in (*missing, *nodes)]
        assignment = {"topologyAssignment": {"levels": [HOST], "domains": domains}}
        made["status"]["admission"]["podSetAssignments"][0] |= assignment
        for index, node in enumerate(nodes):
            self.find("Pod", f"{name}-{index}")["spec"]["nodeSelector"] = {
                HOST: node,
                MODEL: "a100",
            }
        return made

    def queued_deployment(self, node):
        """As Kueue's pod integration leaves it."""
        made = self.placed("template", 1, [], missing=[node])
        self.objects.remove(self.find("Job", "template"))
        marks = {"labels": {f"{GROUP}/managed": "true"}, "namespace": "ml", "kind": "Deployment"}
        (pod,) = self.app("serve", [node], gpu=1, **marks)
        pod["spec"]["nodeSelector"] = {HOST: node, MODEL: "a100"}
        meta = pod["metadata"]
        made["metadata"]["ownerReferences"] = [
            {"apiVersion": "v1", "kind": "Pod", "name": meta["name"], "uid": meta["uid"]}
        ]


def sources(plan):
    return sorted(source for _, source, _ in routes(plan))


@pytest.mark.parametrize("request_", [{}, {"preferred": RACK}])
def test_a_job_that_needs_no_one_rack_gets_the_cheapest_nodes(request_):
    cluster = Racks(1, 3, 1, 2, 2, 2)
    cluster.waiting("train", count=2, **request_)
    assert sources(plan_of(cluster, **PENDING)) == ["n0", "n2"]


@pytest.mark.parametrize("others", [1, 30])
@pytest.mark.parametrize("racks_a_block", [1, 100])
def test_a_job_that_needs_a_rack_gets_the_cheapest_rack(others, racks_a_block):
    cluster = Racks(*[1, 3] * others, 2, 1, 2, 2, racks_a_block=racks_a_block)
    cluster.waiting("train", count=2, required=RACK)
    first, second = f"n{2 * others}", f"n{2 * others + 1}"
    assert sources(plan_of(cluster, **PENDING)) == [first, first, second]


def test_explain_names_the_nearest_domain_and_what_is_in_the_way():
    cluster = Racks(2, 2, 0, 1)
    cluster.waiting("train", count=2, required=RACK)
    pipeline = Pipeline(from_objects(cluster.objects), policy_of(), Searching(60))
    explanation = explain_named(pipeline, "ml/train")
    (answer,) = explanation.answers
    assert answer.verdict == "topology"
    assert f"{RACK} b0/r1 comes nearest, with room for 1 of its 2 pods" in answer.message
    assert [move.pod for move in explanation.moves] == ["shop/serve-n3-0"]


def test_no_room_is_made_for_a_job_that_kueue_would_still_not_admit():
    def blocked(change, **settings):
        cluster = Racks(1, 1, 1, 1, **settings)
        change(cluster, cluster.waiting("train"))
        plan = plan_of(cluster, only="ml/train", **PENDING)
        assert not plan.moves
        return codes(plan)["ml/train"]

    def behind_another(cluster, _):
        cluster.find("ClusterQueue", "main")["spec"]["queueingStrategy"] = "StrictFIFO"
        cluster.job("first", 100, state="queued", priority=1)

    def sliced(_, job):
        job["spec"]["podSets"][0]["topologyRequest"] = {"podSetSliceRequiredTopology": RACK}

    assert blocked(lambda *_: None, quota=3) == "kueue_quota"

    def apart(_, job):
        job["spec"]["podSets"][0] |= {"count": 2}
        spec = job["spec"]["podSets"][0]["template"]["spec"]
        spec |= {"affinity": avoiding("train"), "containers": [container(gpu=2)]}

    def without_topology(cluster, _):
        cluster.objects.remove(cluster.find("Topology", "racks"))

    assert blocked(behind_another) == "kueue_queue"
    assert blocked(sliced) == blocked(apart) == "unmodelled_plugin"
    assert blocked(without_topology) == "kueue_unknown"
    assert (
        blocked(lambda _, job: job["status"]["conditions"][0].update(message="")) == "kueue_queue"
    )
    assert blocked(lambda cluster, _: cluster.waiting("ahead", priority=1)) == "gap_taken"


@pytest.mark.parametrize(
    "request_", [{"podSetSliceRequiredTopology": HOST}, {"required": RACK, "podSetGroupName": "g"}]
)
def test_a_job_ahead_that_we_cannot_serve_would_still_take_the_room(request_):
    cluster = Racks(1, 1, 1, 1)
    cluster.waiting("train")
    cluster.waiting("ahead", priority=1, **request_)
    assert codes(plan_of(cluster, only="ml/train", **PENDING)) == {"ml/train": "gap_taken"}


def test_room_is_made_for_only_as_many_jobs_as_the_quota_covers():
    cluster = Racks(1, 1, 1, 1, 1, quota=6)
    cluster.waiting("first")
    cluster.waiting("second")
    plan = plan_of(cluster, **PENDING)
    assert [fix.subject for fix in plan.fixes] == ["ml/first"]
    assert (len(plan.moves), codes(plan)) == (1, {"ml/second": "kueue_quota"})


@pytest.mark.parametrize(
    ("others", "quota", "result"),
    [
        ((2, 1), 64, [("serve-0", "n0", "n1")]),
        ((1, 1), 64, "not_attracted"),
        ((2, 1), 4, "would_requeue"),
    ],
)
def test_a_deployments_pod_is_moved_only_if_kueue_would_place_it_well(others, quota, result):
    cluster = Racks(0, 0, 0, quota=quota)
    cluster.app("fixed", ["n1"] * others[0] + ["n2"] * others[1], gpu=1, kind=None)
    cluster.queued_deployment("n0")
    cluster.app("train", [None], gpu=4)
    reserved = cluster.find("ClusterQueue", "main")["status"]["flavorsReservation"]
    reserved[0]["resources"] = [{"name": GPU, "total": 4}]
    plan = plan_of(cluster, **PENDING)
    assert (routes(plan) or codes(plan)["shop/train-0"]) == result


@pytest.mark.parametrize(("missing", "moves"), [((), [("serve-n2-0", "n2", "n0")]), (["n0"], [])])
def test_the_room_of_an_admitted_jobs_missing_pod_is_not_free(missing, moves):
    cluster = Racks(0, 0, 1)
    cluster.app("fixed", ["n0", "n0", "n1", "n1"], gpu=1, kind=None)
    cluster.placed("running", 2, ["n1"], missing)
    cluster.app("train", [None], gpu=4)
    assert routes(plan_of(cluster, **PENDING)) == moves


@pytest.mark.parametrize(
    ("kind", "moves", "assumed"),
    [("ResourceFlavor", 0, "ResourceFlavor a100"), ("Workload", 1, "no Workload of Kueue")],
)
def test_a_dump_without_some_of_kueues_kinds_says_what_it_assumes(kind, moves, assumed):
    cluster = Racks(0, 0, 1)
    cluster.app("fixed", ["n0", "n0", "n1", "n1"], gpu=1, kind=None)
    cluster.placed("running", 2, ["n1"], ["n0"])
    cluster.find("Job", "running")["metadata"]["labels"][f"{GROUP}/queue-name"] = "main"
    cluster.app("train", [None], gpu=4)
    cluster.objects = [each for each in cluster.objects if each["kind"] != kind]
    plan = plan_of(cluster, **PENDING)
    assert (len(plan.moves), assumed in " ".join(plan.assumptions)) == (moves, True)


def pinned_in_the_way(fixed=2, **settings):
    cluster = Racks(0, 0, 0, **settings)
    cluster.app("fixed", ["n1", "n2"] * fixed, gpu=1, kind=None)
    cluster.placed("small", 2, ["n0"])
    cluster.waiting("train")
    return cluster


def test_a_pinned_job_moves_only_by_deactivation_and_only_if_it_fits_again():
    (found,) = plan_of(pinned_in_the_way(), **PENDING, **ANY_JOB).blockers
    assert (found.code, "set jobs.suspend" in found.remedy) == ("topology_pinned", True)
    (move,) = plan_of(pinned_in_the_way(), **DEACTIVATE).moves
    assert (move.strategy, move.source, move.target in ("n1", "n2")) == ("suspend", "n0", True)
    assert plan_of(pinned_in_the_way(fixed=3), **DEACTIVATE).moves == ()


@pytest.mark.parametrize(("rival", "moves"), [(7, 1), (5, 0)])
def test_it_stays_if_a_job_that_waits_for_quota_could_take_its_own(rival, moves):
    cluster = pinned_in_the_way(quota=6)
    (flavor,) = cluster.find("ClusterQueue", "main")["status"]["flavorsReservation"]
    flavor["resources"][0]["total"] = 2
    cluster.job("rival", 1, rival, state="queued")
    plan = plan_of(cluster, **DEACTIVATE)
    said = " ".join(each.message for each in plan.blockers)
    assert (len(plan.moves), "which another job may take" in said) == (moves, not moves)


@pytest.mark.parametrize(("spare", "targets"), [("n3", ["n2", "n3"]), ("n4", [])])
def test_a_gang_that_requires_a_rack_must_find_all_its_room_in_one(spare, targets):
    cluster = Racks(0, 0, 0, 0, 0)
    (full,) = {"n3", "n4"} - {spare}
    cluster.app("fixed", ["n2", spare, full, full], gpu=2, kind=None)
    cluster.placed("group", 2, ["n0", "n0"], required=RACK)
    cluster.waiting("train", count=2, required=RACK)
    assert sorted(move.target for move in plan_of(cluster, **DEACTIVATE).moves) == targets


@pytest.mark.parametrize(("timeout", "evictions"), [("30m", 1), ("30s", 0)])
def test_a_jobs_pod_stays_if_kueue_would_requeue_the_job_before_it_is_back(timeout, evictions):
    cluster = Queued()
    cluster.gpu_node("a")
    cluster.gpu_node("b")
    cluster.app("fixed", ["b"], gpu=1, kind=None)
    running = cluster.job("batch", 1, state="admitted", nodes=["a"])
    running["status"]["conditions"].append(condition("PodsReady"))
    cluster.app("train", [None], gpu=4)
    plan = plan_of(cluster, protect={"jobs": False}, kueue={"recoveryTimeout": timeout}, **PENDING)
    assert len(plan.moves) == evictions
    assert evictions or codes(plan) == {"shop/train-0": "would_requeue"}


def test_room_is_made_for_a_job_whose_quota_is_on_its_cohort():
    cluster = Racks(1, 2, quota=0)
    cluster.find("ClusterQueue", "main")["spec"]["cohortName"] = "org"
    cluster.waiting("train")
    assert not plan_of(cluster, **PENDING).moves
    cluster.cohort("org", 4)
    assert sources(plan_of(cluster, **PENDING)) == ["n0"]


@pytest.mark.parametrize(
    ("reason", "differences", "verdict"),
    [
        (None, {}, "topology"),
        ("PendingEvaluation", {}, "topology"),
        ("WaitingForQuota", {}, "topology"),
        ("TopologyPlacementFailed", {"priority": -1}, "topology"),
        ("Misconfigured", {}, "kueue_queue"),
        (None, {"priority": -1}, "kueue_queue"),
        (None, {"count": 2}, "kueue_queue"),
        (None, {"required": RACK}, "kueue_queue"),
    ],
)
def test_a_job_that_kueue_skips_waits_for_what_its_twin_does(reason, differences, verdict):
    cluster = Racks(1, 1, 2, 2)
    cluster.waiting("train")
    skipped = [condition("QuotaReserved", False, reason=reason, message="Bypassed")]
    twin = cluster.waiting("twin", **differences)
    twin["status"]["conditions"] = skipped if reason else []
    twin["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["image"] = "another:1"
    assert verdicts(cluster)["ml/twin"].code == verdict
