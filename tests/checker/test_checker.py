"""The checker, on plans that the solver would not make."""

import json

import pytest
from msgspec.structs import replace

from rebalance.checker.checker import check_plan
from rebalance.model.errors import InputError
from rebalance.plan.file import is_edited, plan_to_data, read_plan, write_plan
from rebalance.plan.plan import Fix, Move, Plan
from tests.goals.test_gpu_fragmentation import slots_of
from tests.goals.test_spread import pulled_back
from tests.harness.objects import Cluster, spread, taint
from tests.inputs import from_objects
from tests.solver.planning import four_by_one, plan_of, policy_of, three_zones


def failures(cluster, plan):
    return [each.code for each in check_plan(from_objects(cluster.objects), plan)]


def skewed():
    cluster = three_zones()
    cluster.app("web", ["a"] * 3, topologySpreadConstraints=[spread("web")])
    return cluster


def test_a_move_without_the_fence_that_it_needs_fails():
    plan = plan_of(pulled_back())
    bare = replace(plan, moves=(replace(plan.moves[0], fences=()),))
    assert failures(pulled_back(), bare) == ["not_attracted"]


def test_a_plan_over_its_own_budget_fails():
    plan = replace(plan_of(skewed()), policy=policy_of(budgets={"total": 1}))
    assert failures(skewed(), plan) == ["budget_total"]


@pytest.mark.parametrize("shapes", [(4,), (4, 2)])
def test_a_slot_that_costs_more_than_the_policy_allows_fails(shapes):
    plan = plan_of(four_by_one(), goals=slots_of(4, maxEvictionsPerSlot=3))
    assert (len(plan.moves), failures(four_by_one(), plan)) == (3, [])
    stricter = policy_of(goals=slots_of(*shapes, maxEvictionsPerSlot=2))
    assert failures(four_by_one(), replace(plan, policy=stricter)) == ["too_costly"]


def test_fences_fail_under_a_policy_without_steering():
    plan = replace(plan_of(pulled_back()), policy=policy_of(steering="none"))
    assert failures(pulled_back(), plan) == ["invalid_plan"]


def test_a_gain_that_is_overstated_fails():
    plan = plan_of(skewed())
    fixes = (replace(plan.fixes[0], gain=5), *plan.fixes[1:])
    assert "not_better" in failures(skewed(), replace(plan, fixes=fixes))


def test_a_pdb_that_has_run_out_since_fails_every_move():
    plan, cluster = plan_of(skewed()), skewed()
    cluster.pdb("web", 3, 0)
    assert len(failures(cluster, plan)) == 2


def test_a_target_filled_since_fails():
    def crowded():
        cluster = four_by_one()
        cluster.app("train", [None], gpu=4)
        return cluster

    plan, cluster = plan_of(crowded()), crowded()
    cluster.app("squatter", [plan.moves[-1].target], gpu=1, kind=None)
    assert len(failures(cluster, plan)) == 1


def test_a_fix_fails_if_one_node_of_a_landing_set_strands_a_later_move():
    """The scheduler sees no difference between `narrow` and `wide`, but the pair needs `wide`."""
    cluster = Cluster()
    for name, gpus in (("source", 4), ("narrow", 1), ("wide", 2)):
        cluster.node(name, gpu=gpus)
    (single,), (pair,) = (cluster.app(n, ["source"], gpu=g) for n, g in (("one", 1), ("two", 2)))
    cluster.app("train", [None], gpu=4)

    def plan(landing_set, fences):
        def move(pod, target, **fields):
            name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
            ids = {"pod": f"shop/{name}", "uid": uid, "goal": "pending", "fix": 1}
            return Move(source="source", target=target, **ids, **fields)

        serving = {"serves": ("shop/train-0",), "clears": ("source",), "gain": 1}
        return Plan(
            fixes=(Fix(number=1, goal="pending", subject="shop/train-0", **serving),),
            moves=(
                move(single, "narrow", landing_set=landing_set, fences=fences),
                move(pair, "wide", landing_set=("wide",), fences=("source",)),
            ),
            policy=policy_of(),
        )

    assert failures(cluster, plan(("narrow",), ("source", "wide"))) == []
    assert failures(cluster, plan(("narrow", "wide"), ("source",))) != []


def test_a_saved_plan_reads_back_the_same(tmp_path):
    plan = plan_of(skewed(), guards={"readyTimeout": "90s"})
    write_plan(tmp_path / "plan.json", plan)
    assert read_plan(tmp_path / "plan.json") == plan
    assert not is_edited(plan)


def test_an_edit_shows_and_a_change_of_layout_does_not(tmp_path):
    data, path = plan_to_data(plan_of(skewed())), tmp_path / "plan.json"
    path.write_text(json.dumps(data, sort_keys=True))
    assert not is_edited(read_plan(path))
    data["policy"]["budgets"]["total"] += 1
    path.write_text(json.dumps(data))
    assert is_edited(read_plan(path))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"kind": "Plan", "apiVersion": "rebalance/v1", "moves": [', "truncated"),
        ('{"kind": "List"}', "not a plan"),
        ('{"kind": "Plan", "apiVersion": "rebalance/v9"}', "apiVersion"),
        ('{"kind": "Plan", "apiVersion": "rebalance/v1", "moves": [{"pod": 1}]}', r"moves\[0\]"),
        ('{"kind": "Plan", "apiVersion": "rebalance/v1", "policy": {"budget": {}}}', "budgets"),
    ],
)
def test_a_broken_plan_file_is_refused_with_its_name_and_the_cause(tmp_path, text, cause):
    (tmp_path / "plan.json").write_text(text)
    with pytest.raises(InputError, match=f"plan.json.*{cause}"):
        read_plan(tmp_path / "plan.json")


def test_a_fix_fails_if_the_node_that_it_clears_is_to_be_removed():
    cluster = four_by_one()
    cluster.app("train", [None], gpu=4)
    plan = plan_of(cluster)
    leaving = taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule")
    cluster.find("Node", plan.moves[0].source)["spec"]["taints"] = [leaving]
    (failure,) = check_plan(from_objects(cluster.objects), plan)
    assert "is being removed" in failure.message
