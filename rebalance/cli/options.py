"""The flags that commands share. Each decorator hands its command one argument."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from rebalance.cli.command_lines import CommandLines, Planning
from rebalance.cli.logs import configure_logging
from rebalance.cli.parameters import (
    COUNT,
    DURATION,
    FILE,
    NEW_FILE,
    NODES_LIKE,
    POLICY,
    SNAPSHOT_PATH,
    http_url,
)
from rebalance.commands.places import PolicySource, RunFiles, Source

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

FORMATS = ("table", "json", "yaml", "markdown", "html", "csv")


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
    click.option(
        "--kubeconfig",
        type=FILE,
        show_default="$KUBECONFIG, ~/.kube/config or the pod's ServiceAccount",
        help="Reach the cluster through this kubeconfig, and read no other.",
    ),
    click.option(
        "--context",
        metavar="NAME",
        show_default="the current context",
        help="Use this context of the kubeconfig.",
    ),
)
cluster = gathered("source", Source, *_cluster)

redact = click.option(
    "--redact",
    is_flag=True,
    help="Replace names, images and label values with pseudonyms, for a bug report.",
)

_snapshot_option = click.option(
    "--snapshot",
    "snapshots",
    type=SNAPSHOT_PATH,
    multiple=True,
    show_default="the live cluster",
    help="Read this snapshot, kubectl dump or folder, or stdin for -. Repeat it to join several.",
)
source = gathered("source", Source, _snapshot_option, *_cluster, redact)
edited_source = gathered(
    "source",
    Source,
    _snapshot_option,
    *_cluster,
    redact,
    click.option(
        "--add-nodes",
        type=NODES_LIKE,
        multiple=True,
        show_default="none is added",
        help="Answer as if there were N more empty nodes like NODE, with their DaemonSet pods. "
        "Repeat it for several kinds.",
    ),
    click.option(
        "--remove-nodes",
        metavar="NAME|SELECTOR",
        multiple=True,
        show_default="none is removed",
        help="Answer as if these nodes were deleted, and controllers had made their pods again. "
        "Repeat it to remove several.",
    ),
)
plain_source = gathered("source", Source, _snapshot_option, *_cluster)

_policy_file = functools.partial(
    click.option,
    "--policy",
    type=POLICY,
    help="Use this Policy file, an upstream DeschedulerPolicy file, or `recommended`.",
)
_policy_or_variable = functools.partial(_policy_file, envvar="REBALANCE_POLICY", show_envvar=True)
_policy_or_default = _policy_or_variable(show_default="recommended")
policy_file = gathered("policy_flags", PolicySource, _policy_or_default)
diff_policy = gathered(
    "policy_flags",
    PolicySource,
    _policy_or_variable(show_default="the policy of --plan, or recommended"),
)
installation_policy = gathered(
    "policy_flags",
    PolicySource,
    _policy_or_variable(
        show_default="every installation",
        help="Act only for the installation that runs under this policy file.",
    ),
)
_overrides = (
    click.option(
        "--allow",
        metavar="KEY",
        multiple=True,
        show_default="none is lifted",
        help="Lift this protection of the policy, such as onlyReplica. Repeat it to lift several.",
    ),
    click.option(
        "--surge",
        type=click.Choice(["never", "needed", "always"]),
        show_default="the policy's surge, or never",
        help="Start the replacement before the eviction: never, where a pod may not go down, "
        "or always.",
    ),
    click.option(
        "-n",
        "--namespace",
        "namespaces",
        metavar="NAME",
        multiple=True,
        show_default="all that the policy selects",
        help="Evict only in this namespace. Repeat it for several. Every pod is still counted.",
    ),
    click.option(
        "-l",
        "--selector",
        metavar="LABELS",
        show_default="all that the policy selects",
        help="Evict only pods that match this label selector, such as app=web.",
    ),
    click.option(
        "--max-evictions",
        type=COUNT,
        metavar="N",
        show_default="the policy's budgets.total, or 20",
        help="Evict at most N pods in one run.",
    ),
    click.option(
        "--max-per-node",
        type=COUNT,
        metavar="N",
        show_default="the policy's budgets.perNode, or 8",
        help="Evict at most N pods from any one node in one run.",
    ),
    click.option(
        "--max-per-namespace",
        type=COUNT,
        metavar="N",
        show_default="the policy's budgets.perNamespace, or 10",
        help="Evict at most N pods from any one namespace in one run.",
    ),
    click.option(
        "--ready-timeout",
        type=DURATION,
        show_default="the policy's guards.readyTimeout, or auto",
        help="Halt the run if a replacement is not Ready within this time. A policy's `auto` "
        "allows 5m, and more for a pod that starts slowly.",
    ),
)
policy = gathered("policy_flags", PolicySource, _policy_or_default, *_overrides)
# A reviewed plan has its policy, which a variable left in the shell must not replace.
plan_policy = gathered(
    "policy_flags", PolicySource, _policy_file(show_default="the plan's own policy"), *_overrides
)

time_limit = click.option(
    "--time-limit",
    type=DURATION,
    default="60s",
    show_default=True,
    help="Stop searching after this time, and take the best plan that has been checked.",
)

planning = gathered(
    "planning",
    Planning,
    click.option(
        "--for",
        "only",
        default="",
        metavar="NS/NAME",
        show_default="every goal of the policy",
        help="Make room only for this waiting pod or workload.",
    ),
    click.option(
        "-f",
        "--filename",
        "manifest",
        type=SNAPSHOT_PATH,
        show_default="none",
        help="Make room for all of this manifest's pods, which do not exist yet; - is stdin.",
    ),
    click.option(
        "--hold-for",
        type=DURATION,
        show_default="12h",
        help="Hold the room that is made for the manifest of -f for this long.",
    ),
    time_limit,
)

journal = click.option(
    "--journal",
    type=FILE,
    show_default="none",
    help="Append a JSON line for each action to this file.",
)
# Below `policy`, which gathers the deadline with the other overrides.
run_files = gathered(
    "files",
    RunFiles,
    click.option(
        "--deadline",
        type=DURATION,
        show_default="the policy's guards.deadline, or none",
        help="Begin no fix that may not be done within this time from the start of the run.",
    ),
    journal,
    click.option(
        "--save-to",
        type=click.Path(file_okay=False, path_type=Path),
        metavar="DIR",
        show_default="they are not saved",
        help="Save the run's snapshots, plan and journal in a new folder inside this one.",
    ),
)
metrics_file = click.option(
    "--metrics-file",
    type=NEW_FILE,
    show_default="none",
    help="Write Prometheus metrics to this file.",
)
pushgateway = click.option(
    "--pushgateway",
    metavar="URL",
    callback=http_url,
    show_default="none",
    help="Push Prometheus metrics to the Pushgateway at this URL.",
)

_format_option = functools.partial(
    click.option,
    "-o",
    "--output",
    default="table",
    show_default=True,
    help="Print the report in this format.",
)
brief_format = _format_option(type=click.Choice(["table", "json", "yaml"]))

page_format = _format_option(type=click.Choice([f for f in FORMATS if f != "csv"]))
everything = click.option(
    "--all", "everything", is_flag=True, help="Show every row, and do not shorten a long report."
)
_any_format = _format_option("format", type=click.Choice(FORMATS))
output = gathered("output", Output, _any_format, everything, metrics_file, pushgateway)
output_without_metrics = gathered("output", Output, _any_format, everything)


def logs(command: Command) -> Command:
    """It goes last, where it sees the flags that printed commands repeat."""

    @click.option(
        "--log-format",
        type=click.Choice(["text", "json"]),
        default="text",
        show_default=True,
        help="Write the log on stderr in this format.",
    )
    @click.option("-v", "--verbose", is_flag=True, help="Log more, with the time of each phase.")
    @click.option("-q", "--quiet", is_flag=True, help="Log only warnings and errors.")
    @functools.wraps(command)
    def configure(log_format: str, verbose: bool, quiet: bool, **values: Any) -> Any:
        level = logging.DEBUG if verbose else logging.WARNING if quiet else logging.INFO
        source, given = values.get("source", Source()), values.get("policy_flags", PolicySource())
        click.get_current_context().obj = lines = CommandLines(source, given)
        configure_logging(level, as_json=log_format == "json", completed=lines.completed)
        return command(**values)

    return configure


def refuse_to_replace(out: Path, source: Source, flags: PolicySource) -> None:
    for read in (*source.snapshots, flags.policy, source.kubeconfig):
        if read and read != "-" and out.resolve() == Path(read).resolve():
            raise click.UsageError(f"--out would replace the input {read}")


def refuse_to_publish(output: Output, source: Source) -> None:
    if source.is_edited and (output.metrics_file or output.pushgateway):
        raise click.UsageError(
            "--metrics-file and --pushgateway cannot go with --add-nodes or --remove-nodes, "
            "since the metrics would pass for the real cluster's"
        )
