"""What every command has in common: help, colour, logs, pipes and signals."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest

from rebalance.cli.main import COMMANDS, main
from tests.cli.invoking import rebalance

ROOT = Path(__file__).parents[2]
DEMO = ROOT / "snapshots/demo.json"
EXECUTABLE = Path(sys.executable).with_name("rebalance")


def imported(tool, *arguments):
    log = tool(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"}).expect(0).stderr
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}


def on_a_terminal(tool, **env):
    ours, theirs = pty.openpty()
    command = [EXECUTABLE, "status", "--snapshot", DEMO]
    env = tool.env | {"TERM": "xterm"} | env
    with subprocess.Popen(command, stdout=theirs, stderr=subprocess.DEVNULL, env=env):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as screen:  # noqa: PTH123  (a descriptor, not a path)
            return screen.read(1000).decode()


def test_help_loads_no_heavy_library(tool):
    modules = imported(tool, "--help")
    assert "click" in modules
    assert not modules & {"numpy", "pandas", "scipy", "kubernetes", "jinja2", "rich"}


def test_a_plan_as_json_from_a_file_loads_neither_pandas_nor_the_client(tool):
    modules = imported(tool, "plan", "--snapshot", DEMO, "-o", "json")
    assert "numpy" in modules
    assert not modules & {"pandas", "kubernetes"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_example_in_the_help_uses_real_flags(name):
    examples = rebalance(name, "--help").expect(0).stdout.partition("Examples:")[2]
    lines = re.findall(r"rebalance (\w[^#>)|\n]*)", examples)
    assert lines
    for words in map(shlex.split, lines):
        command, context = main, None
        while isinstance(command, click.Group):
            command = command.get_command(context, words.pop(0))
        command.make_parser(click.Context(command)).parse_args(words)


def test_the_manual_names_every_command_and_flag():
    manual = (ROOT / "docs/commands.md").read_text()
    assert [name for name in COMMANDS if f"`rebalance {name}" not in manual] == []
    commands = [main.get_command(None, name) for name in COMMANDS]
    flags = {flag for each in commands for param in each.params for flag in param.opts}
    assert [flag for flag in flags if flag.startswith("--") and f"`{flag}" not in manual] == []


def test_colour_is_only_for_a_terminal_that_wants_it(tool):
    assert "\x1b[1mSTATUS" in on_a_terminal(tool)
    assert on_a_terminal(tool, NO_COLOR="1").startswith("STATUS")
    assert "\x1b" not in rebalance("status", "--snapshot", DEMO).expect(0).stdout


@pytest.mark.parametrize(
    ("command", "status"),
    [(("policy", "show"), 0), (("snapshot", "--snapshot", DEMO, "--out", "-"), 1)],
    ids=["a report may be cut short", "a snapshot may not"],
)
def test_a_reader_that_has_gone_causes_no_traceback(tool, command, status):
    closed, pipe = os.pipe()
    os.close(closed)
    done = subprocess.run(
        [EXECUTABLE, *command, "-q"], stdout=pipe, stderr=subprocess.PIPE, env=tool.env, check=False
    )
    os.close(pipe)
    assert (done.returncode, done.stderr) == (status, b"")


def test_ctrl_c_ends_a_command_without_a_traceback(tool, tmp_path):
    os.mkfifo(slow := tmp_path / "slow.json")
    running = tool.start("status", "--snapshot", slow, "-q")
    with slow.open("w"):  # returns once the command has begun to read
        running.signal(signal.SIGINT)
        assert running.wait().expect(130).stderr.endswith("error: interrupted\n")


def test_json_logs_are_a_line_each_and_so_is_the_error(tmp_path):
    done = rebalance("status", "--snapshot", DEMO, "--log-format", "json", "-v").expect(0)
    lines = [json.loads(line) for line in done.stderr.splitlines()]
    first = next(line for line in lines if "work" in line)
    assert (first["work"], first["level"]) == ("Reading the snapshot", "debug")
    done = rebalance("status", "--snapshot", tmp_path / "no\nsuch", "--log-format", "json", "-q")
    assert json.loads(done.expect(2).stderr)["level"] == "error"


def test_bash_completes_commands_and_flags(tool):
    script = """
        source <(rebalance completion bash)
        for line in "rebalance pl" "rebalance plan --max-e"; do
            COMP_WORDS=($line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMPREPLY=()
            _rebalance_completion rebalance; echo "${COMPREPLY[@]}"
        done"""
    env = tool.env | {"PATH": f"{EXECUTABLE.parent}:{os.defpath}"}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, check=True)
    assert done.stdout.split() == [b"plan", b"--max-evictions"]
