"""The flags that commands share. Each decorator hands its command one argument."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from rebalance.cli.logs import configure_logging
from rebalance.cli.parameters import (
    COUNT,
    DURATION,
    FILE,
    NEW_FILE,
    POLICY,
    SNAPSHOT_PATH,
    http_url,
)
from rebalance.commands.places import PolicySource, RunFiles, Source

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

FORMATS = ("table", "json", "yaml", "markdown", "html", "csv")


@dataclass(frozen=True)
class Planning:
    time_limit: float
    only: str = ""
    manifest: str | None = None
    hold_for: float | None = None


@dataclass(frozen=True)
class Output:
    format: str = "table"
    everything: bool = False
    metrics_file: Path | None = None
    pushgateway: str | None = None


def examples(*lines: str) -> str:
    """An epilog for --help, which click will not wrap."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


def command(*example_lines: str) -> Callable[[Command], click.Command]:
    return click.command(epilog=examples(*example_lines))


def gathered(name: str, bundle: type[Any], *options: Decorator) -> Decorator:
    """Declares the options, and passes their values as one `bundle` called `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(**values: Any) -> Any:
            keys = [field.name for field in dataclasses.fields(bundle) if field.name in values]
            given = {key: values.pop(key) for key in keys}
            return command(**values, **{name: bundle(**given)})

        declared: Command = gather
        for option in reversed(options):
            declared = option(declared)
        return declared

    return decorate


_cluster = (
    click.option("--kubeconfig", type=FILE, help="Use this kubeconfig alone."),
    click.option("--context", metavar="NAME", help="Use this context of the kubeconfig."),
)
cluster = gathered("source", Source, *_cluster)

redact = click.option(
    "--redact", is_flag=True, help="Replace names and label values, for a bug report."
)

_snapshot_option = click.option(
    "--snapshot",
    "snapshots",
    type=SNAPSHOT_PATH,
    multiple=True,
    help="Read this snapshot, kubectl dump or folder, not a cluster; - is stdin. Repeatable.",
)
source = gathered("source", Source, _snapshot_option, *_cluster, redact)
plain_source = gathered("source", Source, _snapshot_option, *_cluster)

_policy_file = functools.partial(
    click.option,
    "--policy",
    type=POLICY,
    help="A Policy, the upstream descheduler's DeschedulerPolicy, or `recommended` (the default).",
)
_policy_or_default = _policy_file(envvar="REBALANCE_POLICY", show_envvar=True)
policy_file = gathered("policy_flags", PolicySource, _policy_or_default)
_overrides = (
    click.option(
        "--allow",
        metavar="KEY",
        multiple=True,
        help="Lift this key of `protect`, such as onlyReplica. Repeatable.",
    ),
    click.option(
        "--surge",
        type=click.Choice(["never", "needed", "always"]),
        help="Start the replacement first: where a pod may not go down, or always.",
    ),
    click.option(
        "-n",
        "--namespace",
        "namespaces",
        metavar="NAME",
        multiple=True,
        help="Evict only in this namespace. Repeatable. Every pod is still counted.",
    ),
    click.option("-l", "--selector", metavar="LABELS", help="Evict only pods with these labels."),
    click.option("--max-evictions", type=COUNT, metavar="N", help="The budget in all."),
    click.option("--max-per-node", type=COUNT, metavar="N", help="The budget of a node."),
    click.option("--max-per-namespace", type=COUNT, metavar="N", help="That of a namespace."),
    click.option(
        "--ready-timeout", type=DURATION, help="Halt if a replacement is not Ready by then."
    ),
)
policy = gathered("policy_flags", PolicySource, _policy_or_default, *_overrides)
# A reviewed plan has its policy, which a variable left in the shell must not replace.
plan_policy = gathered("policy_flags", PolicySource, _policy_file(), *_overrides)

time_limit = click.option(
    "--time-limit",
    type=DURATION,
    default="60s",
    show_default=True,
    help="Stop searching then, and take the best checked plan.",
)

planning = gathered(
    "planning",
    Planning,
    click.option(
        "--for",
        "only",
        default="",
        metavar="NS/NAME",
        help="Serve only this waiting pod or workload.",
    ),
    click.option(
        "-f",
        "--filename",
        "manifest",
        type=SNAPSHOT_PATH,
        help="Make room for all of this manifest's pods, which do not exist yet; - is stdin.",
    ),
    click.option("--hold-for", type=DURATION, help="With -f, how long to hold it.  [default: 12h]"),
    time_limit,
)

journal = click.option(
    "--journal", type=FILE, help="Append a JSON line for each action to this file."
)
# Below `policy`, which gathers the deadline with the other overrides.
run_files = gathered(
    "files",
    RunFiles,
    click.option("--deadline", type=DURATION, help="Begin no fix that may not be done by then."),
    journal,
    click.option(
        "--save-to",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        help="Save the snapshots, plan and journal in a new folder here.",
    ),
)
metrics_file = click.option(
    "--metrics-file", type=NEW_FILE, help="Write Prometheus metrics to this file."
)
pushgateway = click.option(
    "--pushgateway", metavar="URL", callback=http_url, help="Push them to this Pushgateway."
)

_format_option = functools.partial(
    click.option, "-o", "--output", default="table", help="The report's format."
)
brief_format = _format_option(type=click.Choice(["table", "json", "yaml"]))

page_format = _format_option(type=click.Choice([f for f in FORMATS if f != "csv"]))
everything = click.option("--all", "everything", is_flag=True, help="Do not shorten a long report.")
output = gathered(
    "output",
    Output,
    _format_option("format", type=click.Choice(FORMATS)),
    everything,
    metrics_file,
    pushgateway,
)


def logs(command: Command) -> Command:
    @click.option(
        "--log-format", type=click.Choice(["text", "json"]), default="text", help="For stderr."
    )
    @click.option("-v", "--verbose", is_flag=True, help="Log more, with the time of each phase.")
    @click.option("-q", "--quiet", is_flag=True, help="Log only warnings and errors.")
    @functools.wraps(command)
    def configure(log_format: str, verbose: bool, quiet: bool, **values: Any) -> Any:
        level = logging.DEBUG if verbose else logging.WARNING if quiet else logging.INFO
        configure_logging(level, as_json=log_format == "json")
        return command(**values)

    return configure


def refuse_to_replace(out: Path, source: Source, flags: PolicySource) -> None:
    for read in (*source.snapshots, flags.policy, source.kubeconfig):
        if read and read != "-" and out.resolve() == Path(read).resolve():
            raise click.UsageError(f"--out would replace the input {read}")
