"""Runs every `rebalance` command that the manual shows, with no cluster.

A command that can read a file gets the demo's snapshot, and must succeed. Any other must get as
far as looking for the cluster. Output that a page shows must be what the command prints.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from rebalance.snapshot.completeness import FULL_DUMP
from tests.cli.invoking import rebalance
from tests.docs.pages import PAGES, ROOT, tokens
from tests.examples import demo

DEMO = "snapshots/demo.json"
READ_FILES = {"status", "explain", "plan", "capacity", "drain", "check", "snapshot"}
NEED_A_CLUSTER = {"run", "apply", "admit", "stop", "resume", "release", "doctor"}
PLACEHOLDERS = {
    **dict.fromkeys(["BEFORE", "AFTER", "PATH"], DEMO),
    **dict.fromkeys(["NS/NAME", "NS/JOB", "NS/POD"], "research/train-0"),
    **dict.fromkeys(["NODE...", "$node"], "cpu-b2"),
    **dict.fromkeys(["COMMAND", "DOCUMENT"], "plan"),
    "PLAN": "plan.json",
    "FILE": "out.json",
    "SHELL": "bash",
}
_COMMAND = re.compile(
    r"(?:^ *|<\()(?:kubectl )?rebalance (.+?)(?: &&| >.*|\)(?=$))?$", re.MULTILINE
)
_MAKE_DEMO = re.search(r"/(rebalance .*) \$\(ARGS\)", (ROOT / "Makefile").read_text())[1]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """What a page may count on: the repository's examples, a kubectl dump and a saved plan."""
    folder = tmp_path_factory.mktemp("files")
    for name in ("snapshots", "policies"):
        shutil.copytree(ROOT / name, folder / name)
    demo().write(folder / "dump.json")
    rebalance("plan", "--snapshot", folder / DEMO, "--out", folder / "plan.json").expect(0)
    return folder


@pytest.fixture(autouse=True)
def own_folder(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setenv("HOME", str(tmp_path))


def commands(text):
    for line in _COMMAND.findall(text.replace("\\\n", "")):
        yield [PLACEHOLDERS.get(word, word) for word in shlex.split(line, comments=True)]


def on_the_demo(name, *arguments):
    source = [] if "--snapshot" in arguments or name not in READ_FILES else ["--snapshot", DEMO]
    return rebalance(name, *arguments, *source)


def check_command(name, *arguments):
    if name not in NEED_A_CLUSTER and "--execute" not in arguments:
        on_the_demo(name, *arguments).expect(0)
        return
    # `apply` first looks at the plan's age, and the demo's snapshot is old.
    done = rebalance(name, *arguments)
    assert re.search(r"no\s+cluster\s+is\s+configured|expired", done.stdout + done.stderr)
    if name in ("run", "drain"):
        dry = [each for each in arguments if each != "--execute"]
        on_the_demo("plan" if name == "run" else name, *dry).expect(0)


def check_output(block):
    """A line of three dots stands for any lines."""
    line, *shown = block.replace("$ make demo", f"$ {_MAKE_DEMO}").splitlines()
    (command,) = commands(line.removeprefix("$ "))
    pattern = "".join(r"(.*\n)*" if each == "..." else f"{re.escape(each)}\n" for each in shown)
    printed = on_the_demo(*command).stdout
    assert re.fullmatch(pattern, printed), printed


def check_yaml(block):
    """A first line such as `# tonight.yaml` makes the block a file for the commands after it."""
    named = re.match(r"# (\S+\.yaml)\n", block)
    path = Path(named[1] if named else "block.yaml")
    path.write_text(block)
    if "apiVersion: rebalance/" in block:
        rebalance("policy", "show", "--policy", path).expect(0)


def check(token):
    if token.info == "console":
        check_output(token.content)
    elif token.info == "yaml":
        check_yaml(token.content)
    elif token.info == "sh" or token.type == "code_inline":
        for command in commands(token.content):
            is_only_a_name = token.type == "code_inline" and len(command) == 1
            if is_only_a_name:
                rebalance(*command, "--help").expect(0)
            else:
                check_command(*command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_of_a_page_work_as_it_says(page):
    for token in tokens(page):
        try:
            check(token)
        except AssertionError as error:
            raise AssertionError(f"{page.name} shows:\n{token.content}\n{error}") from None


@pytest.mark.parametrize(
    "block",
    [
        "```sh\nrebalance stop --no-such-flag\n```",
        "```sh\nfor n in a; do\n  rebalance drain no-such-node --execute &&\n  true\ndone\n```",
        "Run `rebalance no-such-command`.",
        "```console\n$ rebalance status\n...\nNo pod waits.\n```",
        "```yaml\napiVersion: rebalance/v2\nbudgets: {pernode: 1}\n```",
    ],
)
def test_a_false_page_is_noticed(block):
    Path("page.md").write_text(block)
    with pytest.raises(AssertionError, match="shows"):
        test_the_commands_of_a_page_work_as_it_says(Path("page.md"))


def test_the_short_kubectl_command_is_the_one_that_reports_print():
    assert FULL_DUMP in (ROOT / "docs/getting-started.md").read_text().replace("\\\n", "")
