"""`python -m tests.stored.freezing` makes this version's folder, from runs on a control plane."""

import getpass
import json
import socket
from importlib.metadata import version
from pathlib import Path

from tests.examples import stranded_gpus, zone_skew
from tests.execution.running import MEMORY, fenced
from tests.execution.strategies.test_surge import on_detach
from tests.execution.strategies.test_suspend import sets
from tests.harness.jobs import FRAGILE, split_ring
from tests.harness.live import live_cluster
from tests.harness.objects import Cluster
from tests.harness.tool import Tool

POLICY = {
    "apiVersion": "rebalance/v2",
    "goals": {"pending": {"minWait": "0s"}, "spread": {}},
    "surge": "needed",
    "jobs": {"suspend": True},
    "guards": {"settle": "1s"},
}


def stored_files(live):
    """The text of each file, by name. The plan has a move of every strategy."""
    (work := live.folder / "work").mkdir()
    tool, marked = Tool(work, live.kubeconfig), []

    def run(*arguments):
        return tool(*arguments, env={"REBALANCE_POLICY": "given.json"}).expect(0).stdout

    def keep(request):
        marked.append(live.call("GET", request.path))

    live.load(stranded_gpus(zone_skew(split_ring(FRAGILE, checkpoint="10m")), only_replicas=True))
    on_detach(live).after(keep)
    live.proxy.on("patch", "jobs", where=sets(True)).after(keep)
    (work / "given.json").write_text(json.dumps(POLICY))
    (work / "tonight.json").write_text(json.dumps(Cluster().controller("Job", "tonight", 1, cpu=8)))
    run("snapshot", "--out", "snapshot.json")
    run("plan", "--out", "plan.json")
    run("apply", "plan.json", "--yes", "--journal", "journal.jsonl")
    run("run", "-f", "tonight.json", "--execute", "--journal", "journal.jsonl")
    run("stop", "--reason", "maintenance")
    marked += map(live.node, fenced(live))
    files = {name: (work / name).read_text() for name in ("snapshot.json", "plan.json")}
    others = {
        "policy.yaml": run("policy", "show"),
        "journal.jsonl": (work / "journal.jsonl").read_text(),
        "configmap.json": _as_text(live.call("GET", MEMORY)),
        "marked.json": "".join(map(_as_text, marked)),
    }
    return files | {name: _anonymous(text) for name, text in others.items()}


def _as_text(obj):
    for field in ("managedFields", "resourceVersion"):
        del obj["metadata"][field]
    return json.dumps(obj) + "\n"


def _anonymous(text):
    host = socket.gethostname()
    text = text.replace(f"{getpass.getuser()}@{host}", "user@host")
    return text.replace(f'\\"{host}\\"', '\\"host\\"')  # as in the ConfigMap's JSON


if __name__ == "__main__":
    folder = Path(__file__).with_name(version("kube-rebalance"))
    if folder.exists():
        raise SystemExit(f"{folder} exists, and a release's folder is never changed.")
    with live_cluster() as cluster:
        made = stored_files(cluster)
    folder.mkdir()
    for name, text in made.items():
        (folder / name).write_text(text)
