"""Where the suite runs: the cluster that the environment names, or a new kind cluster."""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.deploy.chart import ROOT
from tests.harness.programs import program

VARIABLES = "E2E_KUBECONFIG", "E2E_IMAGE", "E2E_BUSYBOX"
_NODE_IMAGE = "kindest/node:v1.34.3"
_BUSYBOX = "busybox:1.37"


class Unsuitable(Exception):
    """The suite cannot run here, and has changed nothing."""


class Target(NamedTuple):
    kubeconfig: Path
    image: str
    busybox: str


@contextlib.contextmanager
def target(folder):
    given = {name: os.environ.get(name) for name in VARIABLES}
    if all(given.values()):
        kubeconfig, image, busybox = given.values()
        yield Target(Path(kubeconfig).absolute(), image, busybox)
    elif any(given.values()):
        raise Unsuitable(f"set all of {', '.join(VARIABLES)}, or none for a new kind cluster")
    else:
        with _kind_cluster(folder / "kind.kubeconfig") as made:
            yield made


@contextlib.contextmanager
def _kind_cluster(kubeconfig):
    """The nodes pull busybox themselves: kind cannot always load an image of several platforms."""
    try:
        _run("docker", "info")
    except (OSError, Unsuitable) as error:
        raise Unsuitable(f"kind needs Docker; or set {', '.join(VARIABLES)}\n{error}") from error
    kind, name = program("kind"), f"rebalance-e2e-{secrets.token_hex(3)}"
    image, named = f"localhost/rebalance:{name}", ("--name", name, "--kubeconfig", kubeconfig)
    with contextlib.ExitStack() as stack:
        _run("docker", "build", "--tag", image, ROOT)
        stack.callback(_run, "docker", "image", "rm", image)
        stack.callback(_run, kind, "delete", "cluster", *named)
        config = "--config", Path(__file__).with_name("kind.yaml"), "--image", _NODE_IMAGE
        _run(kind, "create", "cluster", *named, *config, "--wait", "5m")
        _run(kind, "load", "docker-image", image, "--name", name)
        yield Target(kubeconfig, image, _BUSYBOX)


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Unsuitable(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
