"""What is demand, and which gate blocks the rest."""

import pytest

from rebalance.demand.pod_sets import awaited
from rebalance.explanation.plans import make_plan
from rebalance.model.errors import InputError
from rebalance.plan.request import POLICY_GOALS, ServeRequest
from rebalance.redaction.snapshot import redact
from rebalance.snapshot.reading import capture_files
from rebalance.snapshot.saving import save
from tests.demand.waiting import verdicts_in
from tests.harness.kueue_objects import (
    MODEL,
    OURS,
    THEIRS,
    Queued,
    condition,
    find_demand,
    scattered,
    scheduler_for,
)
from tests.harness.objects import GPU, HOST, LONG_AGO, taint, tolerating
from tests.inputs import from_objects, read_files
from tests.policies import lenient_policy


def verdicts(cluster):
    return {each.subject: each.verdict for each in verdicts_in(from_objects(cluster.objects))}


def victims(cluster, only):
    plan = make_plan(
        from_objects(cluster.objects),
        lenient_policy(),
        ServeRequest(only) if only else POLICY_GOALS,
    )
    return sorted(move.pod for move in plan.moves)


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_each_job_is_held_at_its_own_gate(version):
    cluster = scattered(version=version)
    cluster.queue("full", 4, reserved=4)
    cluster.queue("capped", 4, reserved=4, cohort="lab", borrowingLimit=2)
    cluster.queue("lender", 16, cohort="lab")
    cluster.queue("borrower", 0, cohort="lab")
    cluster.queue("held", 8)["spec"]["stopPolicy"] = "Hold"
    for queue in ("full", "capped", "borrower", "held", "typo"):
        cluster.job(f"in-{queue}", state="queued", queue=queue)
    cluster.job("admitted", state="admitted", nodes=[None])
    cluster.job("small", 1)
    cluster.job("large", 4)
    cluster.job("huge", 8)
    cluster.job("theirs", checks={OURS: "Pending", THEIRS: "Pending"})
    cluster.job("retried", checks={OURS: "Retry"})
    cluster.job("rejected", checks={THEIRS: "Rejected"})
    cluster.job("off", state="queued")["spec"]["active"] = False
    cluster.job("done")["status"]["conditions"].append(condition("Finished"))

    found = verdicts(cluster)

    expected = {
        "in-full": ("kueue_quota", "may not borrow"),
        "in-capped": ("kueue_borrowing_limit", "borrowing limit of 2"),
        "in-borrower": ("kueue_queue", "its turn"),
        "in-held": ("kueue_queue", "it is stopped"),
        "in-typo": ("kueue_queue", "LocalQueue typo was not found"),
        "admitted": ("fragmented", "waits for nodes"),
        "small": ("kueue_check", f"check {OURS}"),
        "large": ("fragmented", f"check {OURS}"),
        "huge": ("kueue_never_fits", "largest node of flavor a100 has 4"),
        "theirs": ("kueue_check", f"check {THEIRS}"),
        "retried": ("kueue_check", "said Retry"),
        "rejected": ("kueue_rejected", f"check {THEIRS}"),
        "off": ("kueue_inactive", "deactivated"),
    }
    assert {k: v.code for k, v in found.items()} == {f"ml/{k}": v[0] for k, v in expected.items()}
    for name, (_, words) in expected.items():
        assert words in found[f"ml/{name}"].message
    demands, _ = find_demand(scheduler_for(cluster))
    assert {d.subject: d.exists for d in demands} == {
        "ml/admitted": True,
        "ml/small": False,
        "ml/large": False,
    }


def test_pods_are_built_with_the_flavor_the_checks_updates_and_the_partial_count():
    cluster = Queued()
    cluster.flavor("spot", tolerations=[tolerating("spot")])
    cluster.gpu_node("a", flavor="spot", taints=[taint("spot")])
    checks = {OURS: "Pending", THEIRS: "Ready"}
    workload = cluster.job("train", 1, 6, granted=3, flavor="spot", checks=checks)
    update = {"name": "main", "nodeSelector": {HOST: "a"}}
    workload["status"]["admissionChecks"][1]["podSetUpdates"] = [update]
    scheduler = scheduler_for(cluster)

    (demand,), _ = find_demand(scheduler)

    assert len({pod.key for pod in demand.pods}) == 3
    assert demand.pods[0].spec.node_selector == {MODEL: "spot", HOST: "a"}
    assert scheduler.feasible(demand.pods[0]).all()
    assert demand.names == {"ml/train", "ml/job-train"}
    assert scheduler.placement.snapshot.kueue.cluster_queue_of(demand.pods[0]) == "main"


@pytest.mark.parametrize(
    "assignment",
    [
        {"domains": [{"values": ["n-1.x"], "count": 2}, {"values": ["n-2.x"], "count": 1}]},
        {
            "slices": [
                {
                    "domainCount": 2,
                    "podCounts": {"individual": [2, 1]},
                    "valuesPerLevel": [
                        {"individual": {"prefix": "n-", "roots": ["1", "2"], "suffix": ".x"}}
                    ],
                }
            ]
        },
    ],
)
def test_built_pods_keep_their_topology_assignment(assignment):
    cluster = Queued()
    (assigned,) = cluster.job("train", 1, 3)["status"]["admission"]["podSetAssignments"]
    assigned["topologyAssignment"] = {"levels": [HOST], **assignment}

    (demand,), _ = find_demand(scheduler_for(cluster))

    assert [pod.spec.node_selector[HOST] for pod in demand.pods] == ["n-1.x", "n-1.x", "n-2.x"]


def test_a_topology_assignment_that_miscounts_is_bad_input():
    cluster = Queued()
    (assigned,) = cluster.job("train")["status"]["admission"]["podSetAssignments"]
    assigned["topologyAssignment"] = {
        "slices": [{"domainCount": 2, "podCounts": {"individual": [1]}}]
    }
    with pytest.raises(InputError, match="Workload ml/job-train: a topologyAssignment"):
        from_objects(cluster.objects)


def test_room_is_promised_only_to_missing_pods_of_admitted_or_passed_workloads():
    cluster = scattered()
    cluster.job("passed", 1, 2, checks={OURS: "Ready", THEIRS: "Pending"})
    cluster.job("half", 1, 2, state="admitted", nodes=["a"])
    cluster.job("undecided", 1)
    cluster.job("sent-back", 1, checks={OURS: "Ready", THEIRS: "Retry"})
    ending = cluster.job("ending", 1, 2, state="admitted", nodes=["a"])
    ending["status"]["reclaimablePods"] = [{"name": "main", "count": 1}]

    owners = [pod.owner.name for pod in awaited(from_objects(cluster.objects))]

    assert owners == ["half", "passed", "passed"]


def test_no_room_is_made_for_pods_that_are_not_coming():
    cluster = scattered()
    cluster.job("short", 4, 2, state="admitted", nodes=[None])
    cluster.job("over-quota", 4, 2)
    cluster.add("v1", "ResourceQuota", "gpus", "ml", spec={"hard": {f"requests.{GPU}": 8}})
    cluster.now = LONG_AGO
    cluster.job("stuck", state="admitted")

    demands, blockers = find_demand(scheduler_for(cluster))

    assert not demands
    assert {each.subject: each.code for each in blockers} == {
        "ml/short": "gang_incomplete",
        "ml/over-quota": "quota_exceeded",
        "ml/stuck": "not_created",
    }


def test_never_is_not_said_of_a_pool_that_could_grow_or_heal():
    cluster = Queued()
    cluster.flavor("empty")
    cluster.add(cluster.version, "ResourceFlavor", "any", spec={})
    cluster.queue("both", 64, flavors=["a100", "empty"])
    cluster.gpu_node("a")
    cluster.find("Node", "a")["status"]["allocatable"][GPU] = "3"
    cluster.job("other-flavor", 8, queue="both")
    cluster.job("many", 3, 10)
    cluster.job("unhealthy", 4)

    assert {subject: each.code for subject, each in verdicts(cluster).items()} == {
        "ml/other-flavor": "short_of_capacity",
        "ml/many": "short_of_capacity",
        "ml/unhealthy": "gpu_not_allocatable",
    }


def test_room_is_made_for_all_of_a_job_with_quota_or_for_none():
    cluster = scattered()
    cluster.job("one", 4)
    cluster.job("two", 4, 2)
    cluster.job("queued", 4, state="queued")

    assert victims(cluster, "ml/one") == ["shop/serve-a-0", "shop/serve-a-1"]
    assert victims(cluster, "ml/two") == victims(cluster, "ml/queued") == []


def test_a_plan_for_a_job_at_our_check_frees_one_node_although_an_admitted_pod_wants_it_too():
    cluster = scattered()
    cluster.gpu_node("d", used=3)
    cluster.gpu_node("e", gpu=3)
    cluster.job("rival", state="admitted", nodes=[None])
    cluster.job("train")

    assert victims(cluster, "ml/train") == ["shop/serve-a-0", "shop/serve-a-1"]


def test_a_redacted_snapshot_hides_the_names_and_keeps_the_gates(tmp_path):
    cluster = scattered()
    cluster.flavor("secret-flavor")
    cluster.gpu_node("secret-node", flavor="secret-flavor")
    cluster.queue("secret-queue", 4, 4, ["secret-flavor"], "secret-cohort", borrowingLimit=1)
    place = {"queue": "secret-queue", "flavor": "secret-flavor"}
    queued = cluster.job("secret-queued", state="queued", **place)
    queued["status"]["conditions"][0]["message"] = "no quota in secret-flavor"
    (assigned,) = cluster.job("secret-pinned", **place)["status"]["admission"]["podSetAssignments"]
    host = {"individual": {"prefix": "secret-", "roots": ["node"]}}
    only = {"domainCount": 1, "podCounts": {"universal": 1}, "valuesPerLevel": [host]}
    assigned["topologyAssignment"] = {"levels": [HOST], "slices": [only]}
    cluster.job("secret-large")
    cluster.job("secret-admitted", state="admitted", nodes=[None])
    cluster.job("secret-theirs", checks={OURS: "Pending", THEIRS: "Pending"})
    cluster.add(
        "scheduling.volcano.sh/v1beta1", "PodGroup", "secret", "shop", spec={"minMember": 3}
    )
    cluster.app("ring", [None], annotations={"scheduling.volcano.sh/group-name": "secret"})

    (hidden,), names = redact([capture_files([cluster.write(tmp_path / "in.json")], keep=True)])
    save(hidden, tmp_path / "out.json")

    assert "secret" not in (tmp_path / "out.json").read_text()
    judged = verdicts_in(read_files([tmp_path / "out.json"]))
    assert {each.subject: each.verdict.code for each in judged} == {
        names.subject(subject): each.code for subject, each in verdicts(cluster).items()
    }
