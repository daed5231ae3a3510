"""`rebalance release`."""

import click

from rebalance.cli.inputs import connect
from rebalance.cli.options import ClusterFlags, cluster_options, examples, log_options
from rebalance.cli.showing import print_text
from rebalance.model.wording import counted, listed
from rebalance.report.text import printable

_NAMED = 10


@click.command(epilog=examples("rebalance release"))
@cluster_options
@log_options
def release(cluster: ClusterFlags) -> None:
    """Lift every fence, as after a run was killed.

    Other taints stay. A run in progress puts back the fences that it needs: `stop` it first.
    """
    from rebalance.cluster.fences import lift_all

    api = connect(cluster)
    if nodes := lift_all(api):
        lifted = f"Lifted {counted(len(nodes), 'fence')} in context {api.context}"
        print_text(printable(f"{lifted}: {listed(nodes, _NAMED)}."))
    else:
        print_text(printable(f"No node is fenced in context {api.context}."))
