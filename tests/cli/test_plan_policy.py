"""The policy in a saved plan, which may come from someone else."""

from tests.cli.invoking import rebalance
from tests.examples import FOLDER, zone_skew
from tests.harness.web_server import web_server

LOAD = {"source": "prometheus", "query": "load", "low": {"query": 20}, "high": {"query": 50}}


def test_a_plan_cannot_have_a_local_file_sent_to_its_server(live, tool):
    live.load(zone_skew())
    (tool.folder / "token").write_text("s3cret")
    with web_server() as server:
        series = [{"metric": {"instance": "cpu-a1"}, "value": [0, "0.3"]}]
        server.answer = {"status": "success", "data": {"resultType": "vector", "result": series}}
        prometheus = {"url": server.url, "tokenFile": "token"}
        policy = tool.policy(goals={"spread": {}, "load": LOAD}, prometheus=prometheus)
        tool("plan", "--policy", policy, "--out", "plan.json").expect(0)
        server.requests.clear()

        for command in (["check"], ["apply", "--yes"]):
            assert (
                "tokenFile is not taken from a plan" in tool(*command, "plan.json").expect(2).stderr
            )
        assert (server.requests, live.evicted()) == ([], [])

        tool("check", "plan.json", "--policy", policy).expect(0)
        assert {headers["Authorization"] for _, headers in server.requests} == {"Bearer s3cret"}


def test_a_plan_can_be_checked_under_the_reviewers_own_policy(tmp_path):
    plan, demo = tmp_path / "plan.json", ("--snapshot", FOLDER / "demo.json")
    rebalance("plan", *demo, "--allow", "onlyReplica", "--out", plan).expect(0)
    rebalance("check", plan, *demo).expect(0)
    own = "check", plan, *demo, "--policy", "recommended"
    rebalance(*own, "--allow", "onlyReplica").expect(0)
    refused = rebalance(*own, "-o", "json").expect(1)
    assert "only_replica" in [each["code"] for each in refused.json()["blockers"]]
