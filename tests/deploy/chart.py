"""Renders the chart with real helm. As a script, it rewrites cronjob.yaml."""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.harness.programs import program

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy"
MANIFEST = ROOT / "cronjob.yaml"

_HEADER = """\
# rebalance as an hourly dry run. Set the image, then: kubectl apply -f cronjob.yaml
# docs/deploy.md explains each part. `make manifest` renders this file from the chart in deploy/.
"""


def run(name, *arguments, kubeconfig=os.devnull):
    """Runs helm or kubectl, which can find no cluster but the one given."""
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run(
            [program(name), *arguments],
            env={"HOME": home, "KUBECONFIG": str(kubeconfig)},
            capture_output=True,
            text=True,
            check=False,
        )


def hook_arguments(documents, folder):
    """Those of the hook's Job, with the chart's policy written to a stand-in for its mount."""
    (hook,) = (each for each in documents if each and each["kind"] == "Job")
    (policy,) = (each for each in documents if each and each["kind"] == "ConfigMap")
    (folder / "policy.yaml").write_text(policy["data"]["policy.yaml"])
    arguments = hook["spec"]["template"]["spec"]["containers"][0]["args"]
    return [argument.replace("/etc/rebalance", str(folder)) for argument in arguments]


def render(*settings, hooks=True):
    flags = [*(f"--set={one}" for one in settings), f"--no-hooks={not hooks}"]
    done = run("helm", "template", "rebalance", CHART, *flags)
    if done.returncode:
        raise ValueError(done.stderr)
    return done.stdout


def default_manifest():
    lines = render().splitlines(keepends=True)
    return _HEADER + "".join(x for x in lines if x.strip() and not x.startswith("# Source:"))


if __name__ == "__main__":
    MANIFEST.write_text(default_manifest())
