"""What our check decides, on snapshots."""

import random

import numpy as np

from rebalance.commands.admit.deciding import judge, sent_back
from rebalance.commands.admit.fitting import FitProofs
from rebalance.policy.schema import Admit, Policy
from rebalance.scheduler.starting import start_on
from tests.harness.kueue_objects import OURS, THEIRS, Queued, scheduler_for
from tests.harness.objects import LONG_AGO, ZONE, Cluster, avoiding, joining, spread
from tests.inputs import from_objects


def judged(cluster):
    return {each.workload.job.name: each for each in judge(from_objects(cluster.objects), Policy())}


def states(cluster):
    return {name: each.decision.state for name, each in judged(cluster).items()}


def test_a_small_job_waits_while_it_could_take_the_hole_promised_to_a_large_one():
    cluster = Queued()
    cluster.gpu_node("a")
    cluster.gpu_node("b", used=3)
    cluster.job("large", 4, checks={OURS: "Ready"})
    cluster.job("small", 1, priority=9)

    assert states(cluster) == {"large": "Ready", "small": "Pending"}
    assert judged(cluster)["small"].decision.reason == "too_many_outcomes"

    cluster.gpu_node("c")
    assert states(cluster) == {"large": "Ready", "small": "Ready"}


def test_a_waiting_pod_counts_against_a_job_only_if_it_is_about_to_start():
    cluster = Queued()
    cluster.gpu_node("a")
    cluster.job("train", 4)
    cluster.app("too-large", [None], gpu=5)
    assert states(cluster) == {"train": "Ready"}

    cluster.app("about-to-start", [None], gpu=1)
    assert states(cluster) == {"train": "Pending"}


def test_no_room_is_made_and_no_wait_counted_while_another_check_is_pending():
    cluster = Queued(now=LONG_AGO)
    cluster.gpu_node("a", used=1)
    cluster.job("ours", 4)
    cluster.job("theirs", 4, checks={OURS: "Pending", THEIRS: "Pending"})

    found = {name: (each.wants_room, each.overdue) for name, each in judged(cluster).items()}

    assert found == {"ours": (True, True), "theirs": (False, False)}


def test_the_back_off_doubles_with_jitter_up_to_its_bound():
    random.seed(1)
    for retries, longest in ((0, 60), (3, 480), (2**31 - 1, 3600)):
        cluster = Queued()
        cluster.job("train")["status"]["admissionChecks"][0]["retryCount"] = retries
        train = judged(cluster)["train"]
        waits = {sent_back(train, Admit()).requeue_after_seconds for _ in range(50)}
        assert len(waits) > 10
        assert longest / 2 <= min(waits) <= max(waits) <= longest


def test_a_large_job_with_a_shared_volume_is_proven_on_a_cluster_that_the_scheduler_samples():
    cluster = Queued(quota=1000)
    for index in range(150):
        cluster.gpu_node(f"n{index}", cpu=32 + index)
    cluster.job("train", 4, 140, volumes=[cluster.zonal_claim("data", "a", "ml")])

    assert states(cluster) == {"train": "Ready"}


def always_fit(scheduler, pods):
    """Every order and every landing, with no shortcut."""
    placement, any_started = scheduler.placement, False
    for pod in pods:
        for position in np.flatnonzero(scheduler.landing(pod, ~placement.everywhere()).nodes):
            any_started = True
            with placement.trial():
                start_on(placement, pod, int(position))
                if not always_fit(scheduler, [each for each in pods if each is not pod]):
                    return False
    return any_started or not pods


def test_the_proof_of_fit_agrees_with_trying_everything():
    answers = []
    for seed in range(60):
        chance, cluster = random.Random(seed), Cluster()
        for name in "abcd":
            cluster.node(name, chance.choice("xy"), gpu=chance.choice([1, 2, 4, 4]))
        for app in ("one", "two"):
            rules = [{}, {}, {"affinity": avoiding(app)}, {"affinity": avoiding("one")}]
            rules += [
                {"affinity": joining("one", ZONE)},
                {"topologySpreadConstraints": [spread(app)]},
            ]
            gpu, count = chance.choice([1, 2, 4]), chance.randint(1, 2)
            cluster.app(app, [None] * count, gpu=gpu, **chance.choice(rules))
        scheduler = scheduler_for(cluster)
        pods = list(scheduler.placement.waiting())
        proofs, truth = FitProofs(scheduler), always_fit(scheduler, pods)
        assert proofs.by_trying(pods) == truth, seed
        answers.append(proofs.by_counting(pods))
        assert truth or not answers[-1], seed
    assert 5 < sum(answers) < 50
