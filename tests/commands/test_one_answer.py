"""The commands agree on why each pod waits, and each command that they print does what it says."""

import json
import os
import re
import shlex
import subprocess
import threading

import pytest
import yaml

from tests.cli.invoking import rebalance
from tests.commands.platforms import platform
from tests.harness.jobs import Training, in_the_way
from tests.harness.objects import Cluster, container, taint
from tests.harness.waiting import wait_until
from tests.solver.planning import four_by_one

LACKS_ROOM = ("fragmented", "short_of_capacity")


def printed_commands(text):
    lines = text.replace("\\\n", "").splitlines()
    alone = (line.removeprefix("Next: ") for line in lines)
    found = [
        *re.findall("`(rebalance [^`]+)`", text),
        *(x for x in alone if x.startswith("rebalance ")),
    ]
    return [shlex.split(each)[1:] for each in found]


def as_dry_run(words, dump):
    """The plan that a command for the live cluster would make of the dump."""
    at = words.index("--context")
    rest = [word for word in words[1:at] + words[at + 2 :] if word != "--execute"]
    return rebalance("plan", *rest, "--snapshot", dump, "-o", "json").expect(0).json()


def check_agreement(seed, folder):
    """Returns the kinds of answer that it has checked."""
    dump, seen = platform(seed).write(folder / f"{seed}.json"), set()

    def ask(*words):
        return rebalance(*words, "--snapshot", dump, "-o", "json").expect(0).json()

    status, plan = ask("status"), ask("plan")
    for subject in dict.fromkeys(row["subject"] for row in status["waiting"]):
        rows = [row for row in status["waiting"] if row["subject"] == subject]
        explained = ask("explain", subject)
        answers = [each for each in explained["answers"] if each["state"] == "waiting"]
        by_cause = {(a["verdict"], a["message"], a["count"]): a for a in answers}
        assert by_cause.keys() == {(r["verdict"], r["message"], r["pods"]) for r in rows}
        blockers = [each for each in plan["blockers"] if each["subject"].startswith(subject)]
        for row in rows:
            answer = by_cause[row["verdict"], row["message"], row["pods"]]
            seen.add(row["verdict"])
            assert row["remedy"].startswith(answer["remedy"])
            if row["verdict"] != "fits":
                assert sum(each["nodes"] for each in answer["funnel"]) == explained["nodes"]
            if row["verdict"] not in ("fits", *LACKS_ROOM):
                ends = {each["message"].endswith(row["message"]) for each in blockers}
                assert ends == {True}
            elif row["verdict"] != "fits" and not any(fix["serves"] for fix in plan["fixes"]):
                assert blockers == explained["blockers"]
        for option in explained["options"]:
            seen.add("option")
            again = as_dry_run(shlex.split(option["command"])[1:], dump)
            assert [m["pod"] for m in again["moves"]] == [p["move"]["pod"] for p in option["pods"]]
        for blocked in explained["blockers"]:
            for flags in re.findall(r"add ((?:--[a-z-]+ [\w,]+ ?)+)", blocked["remedy"])[:1]:
                seen.add("flags")
                assert ask("plan", "--for", subject, *flags.split())["moves"], blocked
        if explained["moves"]:
            seen.add("moves")
            assert ask("plan", "--for", subject)["moves"] == explained["moves"]
    for words in printed_commands(" ".join(row["remedy"] for row in status["waiting"])):
        rebalance(*words).expect(0)
    return seen


def test_the_commands_agree_and_their_remedies_work(tmp_path):
    seen = set()
    for seed in range(12):
        try:
            seen |= check_agreement(seed, tmp_path)
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise
    assert seen >= {"fits", "taint", *LACKS_ROOM, "option", "flags", "moves"}


def test_explain_finds_the_options_for_a_manifest_that_plan_does(tmp_path):
    cluster = Training(a=8, b=4)
    cluster.train("small", ["a"], 2, checkpoint="")
    dump, manifest = cluster.write(tmp_path / "c.json"), tmp_path / "pod.yaml"
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "big", "namespace": "ml"}}
    manifest.write_text(yaml.safe_dump(pod | {"spec": {"containers": [container(gpu=8)]}}))
    planned, explained = (
        rebalance(command, "-f", manifest, "--snapshot", dump, "-o", "json").expect(0).json()
        for command in ("plan", "explain")
    )
    (option,) = explained["options"]
    assert planned["options"] == [option]
    assert [
        move["pod"] for move in as_dry_run(shlex.split(option["command"])[1:], dump)["moves"]
    ] == ["ml/small-0"]


def test_a_half_started_gang_is_said_to_hold_its_gpus_idle(tmp_path):
    cluster = Training(a=8, b=8, c=8, d=8, e=8)
    cluster.train("sft", ["a", "b", "c", None], 8, checkpoint="")
    cluster.app("notebook", ["d", "e"], gpu=1, kind=None)
    dump = cluster.write(tmp_path / "c.json")
    for command in (["status"], ["plan"], ["explain", "ml/sft"]):
        said = " ".join(rebalance(*command, "--snapshot", dump).expect(0).stdout.split())
        assert re.search("hold 24 (GPUs )?idle", said), said


def remedies(cluster, folder, subject):
    """What `status` and `explain` advise, without the command that `status` adds."""
    given = "--snapshot", cluster.write(folder / "c.json"), "-o", "json"
    rows = rebalance("status", *given).expect(0).json()["waiting"]
    (row,) = [each for each in rows if each["subject"] == subject]
    (answer,) = rebalance("explain", subject, *given).expect(0).json()["answers"]
    return {row["remedy"].partition("; see `")[0], answer["remedy"]}


@pytest.mark.parametrize(
    ("rivals", "caveat"),
    [
        (0, ""),
        (1, ", unless shop/twin-0 takes the room first"),
        (2, ", unless one of shop/twin-0, shop/twin-1 takes the room first"),
    ],
)
def test_a_remedy_names_the_rivals_that_could_take_the_room(rivals, caveat, tmp_path):
    cluster = four_by_one()
    cluster.app("train", [None], gpu=4)
    cluster.app("twin", [None] * rivals, cpu=2, gpu=4)
    assert remedies(cluster, tmp_path, "shop/train") == {f"3 evictions would start it{caveat}"}


def test_a_workloads_own_pods_are_not_its_rivals(tmp_path):
    cluster = four_by_one()
    cluster.app("train", [None, None], gpu=4)
    assert remedies(cluster, tmp_path, "shop/train") == {"3 evictions would start 1 of its pods"}

    cluster = Training(a=4, b=4, c=4, d=4)
    cluster.app("serve", ["a", "b", "c", "d"], gpu=1)
    cluster.app("train", [None, None], gpu=4)
    cluster.app("twin", [None], cpu=2, gpu=4)
    assert remedies(cluster, tmp_path, "shop/train") == {
        "2 evictions would start it, unless shop/twin-0 takes the room first"
    }


@pytest.mark.parametrize(
    ("used", "more"), [(0, ""), (1, "; room would then have to be made there too")]
)
def test_a_toleration_is_not_called_enough_where_the_tainted_node_lacks_room(used, more, tmp_path):
    cluster = Training()
    cluster.node("theirs", gpu=8, taints=[taint("team")])
    cluster.app("notebook", ["theirs"] * used, gpu=1)
    cluster.waits()
    advice = f"add a toleration, or lift the taint or cordon{more}"
    assert remedies(cluster, tmp_path, "ml/large") == {advice}


def test_a_node_that_lacks_several_resources_is_counted_once_in_the_funnel(tmp_path):
    cluster = Cluster()
    cluster.app("web", [cluster.node("small", cpu=2), cluster.node("busy", cpu=8, gpu=8)], cpu=1)
    cluster.app("train", [None], cpu=8, gpu=8)
    dump = cluster.write(tmp_path / "c.json")
    found = rebalance("explain", "shop/train", "--snapshot", dump, "-o", "json").json()
    assert found["answers"][0]["funnel"] == [
        {"reason": "Insufficient nvidia.com/gpu", "nodes": 1},
        {"reason": "Insufficient cpu", "nodes": 1},
    ]


@pytest.mark.parametrize("form", ["table", "markdown", "html"])
def test_a_command_from_a_dump_with_no_context_does_not_go_to_the_current_one(form, tmp_path):
    dump = in_the_way(checkpoint="").write(tmp_path / "c.json")
    report = rebalance("plan", "--snapshot", dump, "-o", form).expect(0).stdout
    assert "rebalance run --for ml/large --execute --context CONTEXT --allow jobs" in report


def commands_of_status(source, stdin=None):
    report = rebalance("status", "--snapshot", source, stdin=stdin).expect(0).stdout
    return [shlex.join(words) for words in printed_commands(report)]


def test_a_printed_command_names_a_file_again_but_no_pipe_that_is_used_up(tmp_path):
    dump = in_the_way(checkpoint="").write(tmp_path / "c.json")
    assert commands_of_status(dump) == [f"explain ml/large --snapshot {dump}"]

    elsewhere, text = ["explain ml/large --context CONTEXT"], dump.read_text()
    assert commands_of_status("-", stdin=text) == elsewhere

    os.mkfifo(named := tmp_path / "pipe")
    threading.Thread(target=named.write_text, args=[text], daemon=True).start()
    assert commands_of_status(named) == elsewhere

    with subprocess.Popen(["cat", dump], stdout=subprocess.PIPE) as cat:  # as <(cat c.json) does
        assert commands_of_status(f"/dev/fd/{cat.stdout.fileno()}") == elsewhere


def test_a_printed_command_goes_to_its_own_cluster_after_the_context_is_switched(
    live, tool, tmp_path
):
    """The other context leads to a closed port, so a command that went there would fail."""
    live.load(in_the_way(checkpoint=""))
    config = json.loads(live.kubeconfig.read_text())
    ours = config["current-context"]
    config["clusters"].append({"name": "other", "cluster": {"server": "https://127.0.0.1:1"}})
    config["contexts"].append(
        {"name": "other", "context": config["contexts"][0]["context"] | {"cluster": "other"}}
    )
    path = tmp_path / "two.kubeconfig"
    path.write_text(json.dumps(config))
    env = {"KUBECONFIG": str(path)}
    tool("snapshot", "--out", "saved.json", env=env).expect(0)
    policy = tool.policy()
    status = tool("status", "--policy", policy, env=env).expect(0).stdout
    saved = tool("plan", "--snapshot", "saved.json", "--policy", policy).expect(0).stdout
    stopped = tool("stop", env=env).expect(0).stdout
    path.write_text(json.dumps(config | {"current-context": "other"}))

    (explain,), (resume,) = printed_commands(status), printed_commands(stopped)
    (run,) = [words for words in printed_commands(saved) if words[0] == "run"]
    assert all(words[words.index("--context") + 1] == ours for words in (explain, resume, run))
    assert run in printed_commands(tool(*explain, env=env).expect(0).stdout)
    tool(*resume, env=env).expect(0)
    tool(*run, env=env).expect(0)

    assert live.evicted() == ["small-0"]
    wait_until(lambda: (live.nodes_of("small"), live.nodes_of("large")) == (["b"], ["a"]))
