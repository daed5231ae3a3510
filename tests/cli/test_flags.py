"""Only `cli/` spells a flag, and each flag that another layer names exists."""

import re
from pathlib import Path

import click

import rebalance
from rebalance.cli.flags import Flag
from rebalance.cli.main import COMMANDS, main

SOURCE = Path(rebalance.__file__).parent


def declared():
    commands = (main.get_command(click.Context(main), name) for name in COMMANDS)
    return {flag for each in commands for option in each.params for flag in option.opts}


def test_each_flag_that_a_message_may_name_exists():
    assert set(Flag) - declared() == set()


def test_no_other_layer_spells_a_flag():
    ours = re.compile("|".join(rf"{flag}(?![\w-])" for flag in declared() if flag[:2] == "--"))
    files = (path for path in SOURCE.rglob("*.py") if SOURCE / "cli" not in path.parents)
    lines = ((path.name, line) for path in files for line in path.read_text().splitlines())
    assert [each for each in lines if ours.search(each[1]) and "helm get" not in each[1]] == []
