"""Runs a Python script in a fork of a process that has the slow libraries imported already.

Importing them is most of what a command costs on a small cluster. Our own modules are not among
them, so each command still imports what it needs.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["kubernetes.config", "pandas", "scipy.optimize", __name__])


class Fork:
    """The part of Popen that the tests use. `files` are the paths of its three standard streams."""

    def __init__(self, command, folder, env, files):
        self._command = list(map(str, command))
        self._process = _FORKS.Process(target=_run, args=(self._command, folder, env, files))
        self._process.start()

    def poll(self):
        return self._process.exitcode

    def wait(self, seconds=None):
        self._process.join(seconds)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._command, seconds)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self._process.pid, number)

    def kill(self):
        if self.poll() is None:
            self._process.kill()


def _run(command, folder, env, files):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for number, (path, mode) in enumerate(zip(files, "rww", strict=True)):
        with path.open(mode) as file:
            os.dup2(file.fileno(), number)
    sys.stdin = os.fdopen(0, encoding="utf-8", closefd=False)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")
