"""`rebalance explain`, as a user runs it."""

import json

import pytest
from click.testing import CliRunner

from rebalance.cli.main import main
from tests.harness.kueue_objects import scattered
from tests.harness.objects import GPU, Cluster


@pytest.fixture
def cluster():
    made = scattered()
    made.app("train", [None], gpu=4, kind="Deployment")
    made.app("cache", ["b", "b"], volumes=[{"name": "models", "hostPath": {"path": "/models"}}])
    made.job("half", 0, 6, granted=2, state="admitted", nodes=["b", "c"])
    return made


@pytest.fixture
def run(cluster, tmp_path):
    def invoke(*arguments, status=0, stdin=None):
        snapshot = str(cluster.write(tmp_path / "cluster.json"))
        result = CliRunner().invoke(main, ["explain", "--snapshot", snapshot, *arguments], stdin)
        assert result.exit_code == status, (result.output, result.exception)
        return result

    return invoke


@pytest.fixture
def explain(run):
    return lambda *arguments, **more: json.loads(run(*arguments, "-o", "json", **more).stdout)


def verdicts(explanation):
    return [(each["verdict"], each["count"]) for each in explanation["answers"]]


def manifest(replicas=1, **resources):
    made = Cluster().controller("Deployment", "new", replicas, gpu=1)
    made["spec"]["template"]["spec"]["containers"][0]["resources"] = resources
    return json.dumps(made)


@pytest.mark.parametrize("name", ["shop/train", "shop/train-0"])
def test_a_fragmented_pod_comes_with_its_funnel_and_its_cheapest_fix(explain, name):
    found = explain(name)
    assert verdicts(found) == [("fragmented", 1)]
    assert found["answers"][0]["funnel"] == [{"reason": f"Insufficient {GPU}", "nodes": 3}]
    assert sorted(move["pod"] for move in found["moves"]) == ["shop/serve-a-0", "shop/serve-a-1"]


def test_without_a_fix_it_says_what_blocks_one(explain):
    found = explain("shop/train", "--max-evictions", "1")
    assert not found["moves"]
    assert [each["code"] for each in found["blockers"]] == ["budget_total"]


def test_a_running_pod_is_moved_protected_or_not_needed(explain):
    assert verdicts(explain("shop/serve-a-0")) == [("moved", 1)]
    assert verdicts(explain("shop/serve-b")) == [("stays", 3)]
    (protected,) = explain("shop/cache-0")["answers"]
    assert protected["verdict"] == "local_storage"
    assert "--allow localStorage" in protected["remedy"]


@pytest.mark.parametrize("name", ["ml/half", "ml/job-half"])
def test_a_partly_admitted_job_says_so(explain, name):
    found = explain(name)
    assert verdicts(found) == [("admitted", 2), ("multi_pod_workload", 2)]
    assert "2 of its 6 pods" in found["answers"][0]["message"]


def test_a_manifest_is_told_where_it_fits_or_what_would_make_it(cluster, explain):
    cluster.objects.remove(cluster.find("Pod", "train-0"))

    def answer(gpus, replicas=1):
        return explain("-f", "-", stdin=manifest(replicas, limits={GPU: gpus}))

    assert answer(2)["answers"][0]["nodes"] == ["a"]
    assert answer(1, 4)["answers"][0]["nodes"] == ["a", "b", "c"]
    assert verdicts(answer(1, 5)) == [("short_of_capacity", 5)]
    assert {move["source"] for move in answer(4)["moves"]} == {"a"}


def test_a_daemon_set_is_told_on_which_nodes_it_lacks_room(cluster, explain):
    cluster.objects.remove(cluster.find("Pod", "train-0"))
    agent = Cluster().controller("DaemonSet", "agent", 1, gpu=2)
    (answer,) = explain("-f", "-", stdin=json.dumps(agent))["answers"]
    assert (answer["count"], answer["message"].split("no room on ")[1]) == (3, "b, c")


@pytest.mark.parametrize(
    ("resources", "words"),
    [
        ({"limits": {GPU: "500m"}}, "must be a whole number"),
        ({"requests": {GPU: 1}, "limits": {GPU: 2}}, "must be equal"),
    ],
)
def test_a_manifest_that_the_api_server_would_reject_is_bad_input(run, resources, words):
    assert words in run("-f", "-", stdin=manifest(**resources), status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "either NS/NAME or -f"),
        (["train"], "not namespace/name"),
        (["shop/trian"], "did you mean shop/train?"),
        (["default/train"], "did you mean shop/train?"),
    ],
)
def test_a_wrong_name_is_bad_input(run, arguments, words):
    assert words in run(*arguments, status=2).stderr


@pytest.mark.parametrize("form", ["table", "markdown", "html"])
def test_text_from_the_cluster_stays_text(cluster, run, form):
    workload = cluster.job("queued", state="queued")
    workload["status"]["conditions"][0]["message"] = "\x1b[2J<script>x</script>"

    shown = run("ml/queued", "-o", form).stdout

    assert "its turn" in shown
    assert "\x1b" not in shown
    assert form == "table" or "<script>x" not in shown
