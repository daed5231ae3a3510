"""The kubectl commands in docs/inputs.md dump all that rebalance reads."""

import re
import subprocess
from pathlib import Path

from rebalance.snapshot.kinds import ALL_KINDS
from tests.docs.pages import ROOT, tokens
from tests.harness.objects import Cluster, spread
from tests.harness.programs import program
from tests.harness.tool import SECONDS

PAGE = ROOT / "docs/inputs.md"
# rebalance can do without these, but every supported cluster serves them.
ALWAYS_SERVED = {"Lease", "NetworkPolicy", "CSIDriver"}


def scripts():
    """The page's command for every cluster, and its script for the other kinds."""
    blocks = (token.content for token in tokens(PAGE) if token.info == "sh")
    return [block for block in blocks if "kubectl get" in block]


def test_the_page_names_every_kind_that_is_read():
    first, second = scripts()
    listed = re.search(r"kubectl get -A -o json (\S+)", first.replace("\\\n", ""))[1].split(",")
    added = " ".join(re.findall(r"^add (.*)", second, re.MULTILINE)).split()
    everywhere = [kind for kind in ALL_KINDS if not kind.optional or kind.kind in ALWAYS_SERVED]
    assert sorted(listed) == sorted(kind.resource for kind in everywhere)
    assert sorted(added) == sorted(kind.resource for kind in ALL_KINDS if kind not in everywhere)


def test_the_pages_dump_gives_the_same_plan_as_the_cluster(live, tool):
    cluster = Cluster()
    for zone in "ab":
        cluster.node(zone, zone=zone)
    cluster.app("web", ["a"] * 4, kind="Deployment", topologySpreadConstraints=[spread("web")])
    cluster.pdb("web", 4, 1)
    cluster.app("db", ["b"], namespace="data", kind="StatefulSet")
    live.load(cluster)
    env = tool.env | {
        "PATH": f"{Path(program('kubectl')).parent}:{tool.env['PATH']}",
        "KUBECONFIG": str(live.direct_kubeconfig),
    }

    def planned(*source):
        done = tool("plan", *source, "-o", "json").expect(0)
        assert "warning" not in done.stderr.lower()
        plan = done.json()
        assert "partial_snapshot" not in [blocker["code"] for blocker in plan["blockers"]]
        return {key: plan[key] for key in ("moves", "fixes", "outcomes", "blockers", "warnings")}

    expected = planned()
    assert expected["moves"]
    for script in scripts():
        command = ["sh", "-ec", script]
        subprocess.run(command, cwd=tool.folder, env=env, timeout=SECONDS, check=True)
        assert planned("--snapshot", "dump") == expected
