"""The replay of training jobs, on traces that are small enough to work out on paper."""

import pytest

from benchmarks.training.comparison import compare, replay
from benchmarks.training.jobs import Job, jobs_of, read_trace
from benchmarks.training.places import Nodes, Pool
from benchmarks.training.runs import Runs
from benchmarks.training.timeline import Timeline
from rebalance.policy.migration import decode_policy
from rebalance.policy.schema import Policy

HEADER = "submission_time,duration,num_gpu\n"
# On two nodes, the default scheduler gives each of the first two jobs its own.
TRACE = [(0, 5000, 2), (0, 5000, 1), (1000, 600, 8), (2000, 100, 16), (2100, 50, 1)]


def seed_with_no_checkpoint_in(index):
    return next(seed for seed in range(100) if not jobs_of(TRACE, seed)[index].checkpoints)


SEED = seed_with_no_checkpoint_in(4)


def test_large_jobs_wait_for_the_small_ones_to_end_if_nothing_moves():
    """They wait 4,000 and 3,600 s. The last job passes the gang, which holds nothing."""
    assert replay(TRACE, Nodes(2, "default", SEED), SEED) == (3800, 0, 1520, 0, 0)


@pytest.mark.parametrize("places", [Pool(2), Nodes(2, "most-allocated-gpu", SEED)])
def test_only_the_gang_waits_where_nothing_is_fragmented(places):
    assert replay(TRACE, places, SEED) == (1500, 0, 600, 0, 0)


@pytest.mark.parametrize(("may_skip", "plans"), [(True, 1), (False, 9)])
def test_a_run_moves_the_job_that_loses_least_whether_or_not_others_are_skipped(may_skip, plans):
    """At 1,200 s it loses 300 s of work and 120 s to restart, which the gang waits for too."""
    runs = Runs(Policy(), may_skip=may_skip)
    assert replay(TRACE, Nodes(2, "default", SEED), SEED, runs) == (1810, 0, 724, 1, 420)
    assert +runs.counts == {"runs": 9, "plans": plans, "moves": 1}


def test_a_job_that_does_not_checkpoint_stays_and_a_larger_one_goes():
    seed = seed_with_no_checkpoint_in(1)
    figures = replay(TRACE, Nodes(2, "default", seed), seed, Runs(Policy()))
    assert figures == (1810, 0, 724, 1, 840)


def test_a_run_clears_every_node_that_a_gang_needs():
    small = [Job(f"job-{index}", 0, 2000, 1, checkpoints=True) for index in range(3)]
    gang = Job("job-3", 100, 100, 16, checkpoints=False, since=100)
    Timeline([*small, gang], Nodes(3, "default", SEED)).play(Runs(Policy()))
    assert gang.waited == 500
    assert sorted(job.lost for job in small) == [0, 720, 720]


def test_a_hold_keeps_small_jobs_off_a_free_node():
    goals = {"gpuFragmentation": {"hold": True, "shapes": [{"requests": {"nvidia.com/gpu": 8}}]}}
    holding = Runs(decode_policy({"apiVersion": "rebalance/v2", "goals": goals}))
    trace = [(0, 1000, 1), (700, 300, 1), (800, 100, 8)]
    assert replay(trace, Nodes(2, "default", SEED), SEED).large_wait == 200
    assert replay(trace, Nodes(2, "default", SEED), SEED, holding).large_wait == 0


def test_all_the_time_that_restarts_add_is_lost_work():
    job = Job("job", 0, 5000, 2, checkpoints=True)
    for now in (1000, 1060, 2200):  # the second comes in the middle of a restart
        job.stop(now)
    assert (job.saved, job.ends, job.lost) == (1800, 5520, 2 * 520)


def test_the_table_gives_the_share_of_the_wait_that_is_removed(tmp_path, capsys):
    path = tmp_path / "jobs.csv"
    path.write_text(HEADER + "".join("{},{},{}\n".format(*row) for row in reversed(TRACE)))
    compare(path, Policy(), [SEED], nodes=2)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "default, mean, runs 0.50 h 0.00 h 1 0.1 GPU-h 1.958%" in lines
    assert "fragmentation's wait removed: 86.5% for large jobs, 86.5% for all jobs" in lines


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "it has no jobs"),
        ("a,b\n1,2\n", "each row needs whole numbers"),
        (HEADER + "0,60,12\n", "a job of 12 GPUs and 60 s cannot be replayed"),
        (HEADER + "0,60,24\n", "a job of 24 GPUs and 60 s cannot be replayed"),
    ],
)
def test_a_trace_that_cannot_be_replayed_is_refused(tmp_path, text, message):
    path = tmp_path / "jobs.csv"
    path.write_text(text)
    with pytest.raises(SystemExit, match=message):
        read_trace(path, most_gpus=16)
