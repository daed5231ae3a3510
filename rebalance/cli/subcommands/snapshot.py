"""`rebalance snapshot`."""

import logging
from pathlib import Path

import click

from rebalance.cli.inputs import load_capture, redacted, refuse_to_replace
from rebalance.cli.options import (
    PolicyFlags,
    Source,
    examples,
    log_options,
    policy_file_option,
    source_options,
)
from rebalance.cli.parameters import NEW_FILE
from rebalance.cli.policies import load_policy
from rebalance.model.values.wording import counted

log = logging.getLogger(__name__)


@click.command(
    epilog=examples(
        "rebalance snapshot --out cluster.json.gz",
        "rebalance snapshot --redact --out bug-report.json",
        "rebalance snapshot --snapshot dump.yaml --redact --out bug-report.json",
    )
)
@click.option(
    "--out",
    required=True,
    type=NEW_FILE,
    help="Where to save it: a name that ends in .gz is compressed, and - is stdout.",
)
@source_options
@policy_file_option
@log_options
def snapshot(out: Path, source: Source, policy_flags: PolicyFlags) -> None:
    """Save the cluster's placement, to plan or compare later.

    It holds no env values, commands or secrets. With --policy, it also holds what that policy's
    goals need, such as finished pods or measured usage.
    """
    from rebalance.snapshot.saving import save

    refuse_to_replace(out, source, policy_flags)
    policy = load_policy(policy_flags)
    capture = load_capture(source, policy, keep=True)
    if source.redact:
        (capture,), _, _ = redacted([capture], policy)
    save(capture, str(out))
    saved = capture.snapshot()
    log.info("saved %s and %s", counted(len(saved.nodes), "node"), counted(len(saved.pods), "pod"))
    if saved.partial:
        log.warning("the snapshot is partial: %s", saved.partial)
