"""Every line of --help is a sentence that stands alone, and gives the true default."""

import functools
import re

import click
import pytest

from rebalance.cli.main import main
from rebalance.cli.options import Planning
from rebalance.cli.requests import request_of
from rebalance.commands.places import Source
from rebalance.model.values.durations import parse_duration
from rebalance.plan.timing import ready_timeout
from rebalance.policy.schema import Guards
from tests.cli.invoking import rebalance
from tests.harness.objects import Cluster

# An option's help is an order, so it starts with one of these. Add a verb when you need it.
_VERBS = """Act Answer Append Assume Begin Cordon Evict Exit Fail Give Halt Hold Judge Keep Lift
    Log Make Mark Print Push Reach Read Replace Save Say Scale Set Show Start Stop Use Wait Write"""
_ORDER = re.compile(rf"(?i:(?:also |first )?(?:{'|'.join(_VERBS.split())})) (?!it\b|them\b|that\b)")


def walk(command, path="rebalance"):
    yield path, command
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from walk(command.get_command(None, name), f"{path} {name}")


COMMANDS = dict(walk(main))


def help_lines(command):
    """Each option as --help shows it, by its last flag."""
    context = click.Context(command)
    options = (each for each in command.params if isinstance(each, click.Option))
    return {each.opts[-1]: (each, each.get_help_record(context)[1]) for each in options}


@pytest.mark.parametrize("path", COMMANDS)
def test_each_option_has_a_sentence_and_its_default(path):
    for flag, (option, line) in help_lines(COMMANDS[path]).items():
        assert _ORDER.match(line), flag
        assert re.fullmatch(r"[A-Z]\S*( \S+){3,}\.", option.help), flag
        assert option.is_flag or option.required or "default: " in line, flag


def test_no_summary_of_a_command_is_cut_short():
    listing = rebalance("--help").expect(0).stdout.partition("Commands:")[2]
    summaries = listing.partition("Examples:")[0].strip().splitlines()
    assert len(summaries) == len(main.list_commands(None))
    assert [line for line in summaries if not re.search(r"\w\.$", line)] == []


def test_a_default_from_the_policy_is_the_policys_and_its_flag_sets_that_key():
    def value(key, *flags):
        policy = rebalance("policy", "show", "-o", "json", *flags).expect(0).json()
        found = functools.reduce(dict.get, key.split("."), policy)
        return "none" if found is None else str(found)

    stated = {
        flag: found.groups()
        for flag, (_, line) in help_lines(COMMANDS["rebalance run"]).items()
        if (found := re.search(r"default: \(the policy's (\S+), or (\w+)\)", line))
    }
    samples = {"--surge": "always", "--ready-timeout": "7m"}
    samples |= dict.fromkeys(("--max-evictions", "--max-per-node", "--max-per-namespace"), "3")
    assert stated.keys() == {*samples, "--deadline"}
    for flag, (key, default) in stated.items():
        assert value(key) == default, flag
    for flag, sample in samples.items():
        assert value(stated[flag][0], flag, sample) == sample, flag


def test_the_stated_durations_are_those_in_effect(tmp_path):
    lines = help_lines(COMMANDS["rebalance run"])
    least = re.search(r"allows (\w+),", lines["--ready-timeout"][1])[1]
    assert parse_duration(least) == ready_timeout(Guards())
    cluster = Cluster()
    job = cluster.controller("Job", "train", 1)
    cluster.objects = [job]
    request = request_of(Planning(1, manifest=str(cluster.write(tmp_path / "job"))), Source())
    assert parse_duration(lines["--hold-for"][0].show_default) == request.hold_seconds
