"""Every dry run goes through the pipeline of a run, and so heeds what earlier runs have stored."""

import json
import time

from tests.execution.clusters import skewed


def store(live, **memory):
    data = {"memory": json.dumps({"apiVersion": "rebalance/v1", **memory})}
    live.call(
        "POST",
        "/api/v1/namespaces/kube-system/configmaps",
        {"metadata": {"name": "rebalance"}, "data": data},
    )


def victims(plan):
    return sorted(move["workload"] for move in plan["moves"])


def test_a_plan_heeds_cooldowns_and_the_days_budget_as_a_run_does(live, tool):
    live.load(skewed("web", "cart"))
    policy, now = tool.policy(budgets={"perDay": 3}), time.time()

    def report(*command):
        return tool(*command, "--policy", policy, "-o", "json").expect(0).json()

    assert len(report("plan")["moves"]) == 3
    cooldown = {"until": now + 3600, "misses": 1, "run": "earlier"}
    store(live, cooldowns={"shop/web": cooldown}, spent=[{"run": "a", "at": now, "evictions": 2}])
    plan = report("plan")
    assert victims(plan) == ["shop/cart"]
    codes = {each["subject"]: each["code"] for each in plan["blockers"]}
    assert codes == {"shop/web": "cooling_down", "shop/cart": "budget_total"}
    assert report("explain", "shop/web")["answers"][0]["verdict"] == "cooling_down"
    assert report("run")["moves"] == plan["moves"]
    assert report("run", "--execute")["plan"]["moves"] == plan["moves"]
    assert [f"shop/{name}" for name in live.evicted()] == [plan["moves"][0]["pod"]]


def test_a_plan_goes_on_where_it_may_not_read_what_runs_have_stored(live, tool):
    live.load(skewed())
    store(live, cooldowns={"shop/web": {"until": time.time() + 3600, "misses": 1, "run": "a"}})
    live.proxy.on("get", "configmaps", "rebalance").answer(403)
    planned = tool("plan", "-o", "json").expect(0)
    assert victims(planned.json()) == ["shop/web"] * 2
    assert "may not be read" in planned.stderr
