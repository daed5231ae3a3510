"""Runs the installed `rebalance` command as a user would, with no way to find another cluster."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.harness.forking import Fork
from tests.policies import lenient

SECONDS = 300  # only ends a test that hangs
_PLANNING = frozenset({"plan", "run", "drain", "explain", "admit"})


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str

    def json(self):
        return json.loads(self.stdout)

    def expect(self, status):
        """Check the exit status, and show all output if it is another."""
        assert self.status == status, f"exit status {self.status}\n{self.stdout}\n{self.stderr}"
        assert "Traceback (most recent call last)" not in self.stderr, self.stderr
        return self


def _spawn(command, folder, env, files):
    with files[0].open() as given, files[1].open("w") as out, files[2].open("w") as err:
        return subprocess.Popen(command, cwd=folder, env=env, stdin=given, stdout=out, stderr=err)


class Running:
    """A command in the background. Its output goes to files, so that it never blocks."""

    def __init__(self, start, command, folder, env, stdin):
        self._output = Path(tempfile.mkdtemp(prefix="output-", dir=env["HOME"]))
        files = [self._output / name for name in ("in", "out", "err")]
        for path, text in zip(files, (stdin, "", ""), strict=True):
            path.write_text(text)
        self.process = start(command, folder, env, files)

    @property
    def stderr(self):
        """What it has logged so far."""
        return (self._output / "err").read_text()

    def signal(self, number):
        self.process.send_signal(number)

    def wait(self, seconds=SECONDS):
        status = self.process.wait(seconds)
        return Outcome(status, (self._output / "out").read_text(), self.stderr)


class Tool:
    """`tool("plan", "-o", "json")` runs in `folder`. `kubeconfig` becomes its KUBECONFIG.

    On a cluster, a command that plans has the lenient policy unless it is given `--policy`.
    It is also forked there, which is quicker than a new interpreter, unless `executable` is given.
    """

    def __init__(self, folder, kubeconfig=None, executable=None):
        self.folder = folder
        self._executable = executable or Path(sys.executable).with_name("rebalance")
        self._start = Fork if kubeconfig and not executable else _spawn
        self._started = []
        home = tempfile.mkdtemp(prefix="home-", dir=folder.parent)
        self.env = {"HOME": home, "PATH": os.defpath, "LANG": "C.UTF-8", "COLUMNS": "120"}
        if kubeconfig:
            self.env["KUBECONFIG"] = str(kubeconfig)
        self._lenient = Path(home, "lenient.json")
        self._lenient.write_text(json.dumps(lenient()))

    def __call__(self, *arguments, env=None, stdin=""):
        return self.start(*arguments, env=env, stdin=stdin).wait()

    def start(self, *arguments, env=None, stdin=""):
        command = [self._executable, *map(str, arguments)]
        if "KUBECONFIG" in self.env and _PLANNING.intersection(arguments[:1]):
            env = {"REBALANCE_POLICY": str(self._lenient)} | (env or {})
        env = self.env | (env or {})
        self._started.append(Running(self._start, command, self.folder, env, stdin))
        return self._started[-1]

    def policy(self, **keys):
        """Write a lenient policy file with these top-level keys, and return its path."""
        path = self.folder / "policy.json"
        path.write_text(json.dumps(lenient(kind="Policy", **keys)))
        return path

    def stop(self):
        for running in self._started:
            running.process.kill()
            running.process.wait()
