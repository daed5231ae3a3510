"""A blocker's parts, and what reports and files make of them."""

from rebalance.model.blockers import Code, blocker
from rebalance.plan.file import is_edited, plan_to_data, read_plan, write_plan
from rebalance.report import tables
from tests.harness.objects import Cluster
from tests.solver.planning import plan_of


def two_jobs_behind_a_bare_pod():
    cluster = Cluster()
    cluster.app("fixed", [cluster.node("a", gpu=4)], gpu=1, kind=None)
    cluster.node("b", gpu=3)
    for name in ("train", "tune"):
        cluster.app(name, [None], gpu=4)
    return plan_of(cluster, goals={"pending": {}})


def test_a_blocker_has_a_problem_a_culprit_a_cause_and_a_remedy():
    found = two_jobs_behind_a_bare_pod().blockers[0]
    assert (found.subject, found.culprit, found.node) == ("shop/train-0", "shop/fixed-0", "a")
    assert found.problem.startswith("needs ")
    assert (found.cause, found.remedy) == (
        "no controller would recreate it",
        Code.NO_CONTROLLER.remedy,
    )
    assert found.message == f"{found.problem}; shop/fixed-0 is in the way on a: {found.cause}"


def test_a_saved_plan_has_each_blockers_message_and_not_its_parts(tmp_path):
    plan = two_jobs_behind_a_bare_pod()
    assert list(plan_to_data(plan)["blockers"][0]) == [
        "code",
        "subject",
        "message",
        "remedy",
        "goal",
    ]
    write_plan(tmp_path / "plan.json", plan)
    read = read_plan(tmp_path / "plan.json")
    assert (read.blockers, is_edited(read)) == (plan.blockers, False)


def test_grouped_blockers_leave_out_their_problems_and_keep_all_of_their_cause():
    (row,) = tables.blockers(two_jobs_behind_a_bare_pod().blockers).to_dict("records")
    assert row["Subject"] == "shop/train-0, shop/tune-0"
    assert row["Why"] == "shop/fixed-0 is in the way on a: no controller would recreate it"
    causes = ["no node has room; none was found"] * 2 + ["no node is Ready; none was found"]
    found = [blocker(Code.NOT_FOUND, f"shop/web-{n}", cause) for n, cause in enumerate(causes)]
    assert list(tables.blockers(found)["Why"]) == causes[1:]
