"""Runs a command in this process, which saves the second or two of importing scipy and pandas."""

from click.testing import CliRunner

from rebalance.cli.main import main
from tests.harness.tool import Outcome


def rebalance(*arguments, env=None, stdin=None):
    env = {"COLUMNS": None} | (env or {})
    done = CliRunner().invoke(
        main, list(map(str, arguments)), stdin, env, catch_exceptions=False, prog_name="rebalance"
    )
    return Outcome(done.exit_code, done.stdout, done.stderr)
