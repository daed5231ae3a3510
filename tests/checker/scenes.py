"""A scene in which one move would start a waiting job, and what the default policy makes of it."""

import tempfile
from pathlib import Path

from tests.cli.invoking import rebalance
from tests.harness.objects import Cluster

MOVED = [("web-0", "other")]


def one_way_out(home=None, other=None, sibling=None, **web):
    """A job waits for `home`, and web-0 could make way only by going to `other`.

    The arguments are the labels of those nodes, and of `full`, which runs web-1.
    """
    cluster = Cluster()
    nodes = [cluster.node("home", gpu=8, labels=home)]
    nodes.append(cluster.node("full", gpu=1, labels=home if sibling is None else sibling))
    cluster.node("other", gpu=4, labels=other)
    cluster.app("web", nodes, gpu=1, **web)
    cluster.app("job", [None], gpu=8)
    return cluster


def verdict(cluster, *arguments, command="plan", policy=""):
    """Each victim with its target, or else the code of the first blocker, the waiting job's if any.

    A snapshot that was saved with `--redact` must give as many moves, or the same code.
    """
    with tempfile.TemporaryDirectory() as name:
        dump, hidden = cluster.write(Path(name, "dump.json")), Path(name, "hidden.json")
        Path(name, "policy.yaml").write_text(f"apiVersion: rebalance/v2\n{policy}")
        flags = (*arguments, "--policy", Path(name, "policy.yaml"), "-o", "json")
        found = _outcome(rebalance(command, "--snapshot", dump, *flags).json())
        if command == "plan":
            rebalance("snapshot", "--snapshot", dump, "--redact", "--out", hidden).expect(0)
            again = _outcome(rebalance(command, "--snapshot", hidden, *flags).json())
            assert again == found if isinstance(found, str) else len(again) == len(found), again
    return found


def _outcome(plan):
    moves = [(move["pod"].partition("/")[2], move["target"]) for move in plan["moves"]]
    blockers = sorted(plan["blockers"], key=lambda each: each["goal"] != "pending")
    return moves or next((each["code"] for each in blockers), [])
