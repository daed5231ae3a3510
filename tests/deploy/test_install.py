"""Each way to install, in a clean virtual environment, run from outside the checkout.

No image is built: the Dockerfile's own COPY and RUN lines are carried out on this machine.
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.deploy.chart import ROOT
from tests.harness.tool import Tool

pytestmark = pytest.mark.live  # it downloads packages

IMAGE_PREFIX = "/opt/rebalance"
MOST_BYTES = 260e6  # a little above the figure in docs/deploy.md


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy(source, target):
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """The virtual environment that the Dockerfile's first stage makes."""
    work, prefix = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("image")
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        match shlex.split(line.replace(IMAGE_PREFIX, str(prefix)), comments=True):
            case ["COPY", *sources, target] if not sources[0].startswith("--from"):
                for name in sources:
                    copy(ROOT / name, work / (name if target == "./" else target))
            case ["RUN", command, *arguments]:
                run(sys.executable if command == "python" else command, *arguments, folder=work)
    return prefix


@pytest.fixture
def repository(tmp_path):
    """A git repository of the files that are tracked, as they are in the working tree."""
    clone = tmp_path / "repository"
    for name in run("git", "ls-files", "-z", folder=ROOT).split("\0"):
        if (ROOT / name).is_file():
            copy(ROOT / name, clone / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "test"]):
        run("git", *command, folder=clone)
    return clone


def pip(environment, *arguments, folder):
    """The image has no pip, so this one is lent to it."""
    python = environment / "bin/python"
    return run(sys.executable, "-m", "pip", "--python", python, *arguments, folder=folder)


def reinstall(environment, requirement):
    pip(environment, "uninstall", "--yes", "kube-rebalance", folder=environment)
    assert not (environment / "bin/rebalance").exists()
    pip(environment, "install", "--no-deps", "--no-compile", requirement, folder=environment)


def assert_both_commands_run_the_demo(environment, folder):
    demo = shutil.copy(ROOT / "snapshots/demo.json", folder)
    arguments = "plan", "--snapshot", demo, "--surge", "needed", "-o"
    plain, plugin = (
        Tool(folder, executable=Path(environment, "bin", name))
        for name in ("rebalance", "kubectl-rebalance")
    )
    moves = plain(*arguments, "json").expect(0).json()["moves"]
    assert [move["source"] for move in moves] == [*["gpu-4"] * 3, "cpu-b2", "cpu-a2"]
    assert "gpu-4" in plugin(*arguments, "html").expect(0).stdout  # needs the packaged templates


def test_the_dockerfiles_steps_install_a_working_command_with_every_package_pinned(
    environment, tmp_path
):
    assert_both_commands_run_the_demo(environment, tmp_path)
    installed = pip(environment, "freeze", "--exclude=kube-rebalance", folder=tmp_path)
    assert set(installed.split()) <= set((ROOT / "constraints.txt").read_text().split())


def test_the_image_has_no_installer_and_keeps_to_its_stated_size(environment, tmp_path):
    installed = pip(environment, "list", "--format=freeze", folder=tmp_path)
    assert not {"pip", "setuptools"} & {line.partition("==")[0] for line in installed.split()}
    files = (each for each in environment.rglob("*") if each.is_file() and not each.is_symlink())
    assert sum(each.stat().st_size for each in files) < MOST_BYTES


def test_a_wheel_works(environment, repository, tmp_path):
    pip(environment, "wheel", "--no-deps", repository, folder=tmp_path)
    (wheel,) = tmp_path.glob("kube_rebalance-*-py3-none-any.whl")
    reinstall(environment, wheel)
    assert_both_commands_run_the_demo(environment, tmp_path)


def test_an_install_from_git_works(environment, repository, tmp_path):
    reinstall(environment, f"git+{repository.as_uri()}")
    assert_both_commands_run_the_demo(environment, tmp_path)
