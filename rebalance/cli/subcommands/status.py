"""`rebalance status`."""

import click

from rebalance.cli.inputs import connect, load_inputs
from rebalance.cli.options import (
    Output,
    PolicyFlags,
    Source,
    examples,
    log_options,
    output_options,
    policy_file_option,
    source_options,
)
from rebalance.cli.showing import show


@click.command(
    epilog=examples(
        "rebalance status",
        "rebalance status --snapshot cluster.json -o html > status.html",
    )
)
@source_options
@policy_file_option
@output_options
@log_options
def status(source: Source, policy_flags: PolicyFlags, output: Output) -> None:
    """Show skew, fragmentation and waiting pods."""
    from rebalance.results.result import Result

    snapshot, policy, _ = load_inputs(source, policy_flags)
    if source.snapshots or source.redact:  # a halt's message has real names in it
        show(output, Result(snapshot, policy))
        return
    from rebalance.execution.recovery import recovery_in
    from rebalance.execution.state_store import StateStore
    from rebalance.results.rooms import judged, totals

    store = StateStore(connect(source.cluster), policy.guards)
    persisted, holds = store.peek(recovery_in(snapshot, policy))
    rooms = totals(judged(persisted.rooms, snapshot))
    held, reserved = tuple(holds), persisted.reservations
    show(output, Result(snapshot, policy, runs_held=held, rooms=rooms, reserved=reserved))
