"""`rebalance release`."""

from typing import TYPE_CHECKING

import click

from rebalance.cli.inputs import connect
from rebalance.cli.options import ClusterFlags, cluster_options, examples, log_options
from rebalance.cli.showing import print_text
from rebalance.model.errors import RebalanceError
from rebalance.model.wording import counted, listed
from rebalance.report.text import printable

if TYPE_CHECKING:
    from rebalance.cluster.api import Api

_NAMED = 10


@click.command(epilog=examples("rebalance release"))
@cluster_options
@log_options
def release(cluster: ClusterFlags) -> None:
    """Lift every fence and hold, and end every surge.

    Other taints stay. A run in progress puts back the fences that it needs: `stop` it first.
    """
    from rebalance.cluster.detaching import detached_pods
    from rebalance.cluster.fences import lift_all

    api = connect(cluster)
    if nodes := lift_all(api):
        lifted = f"Lifted {counted(len(nodes), 'fence')} in context {api.context}"
        print_text(printable(f"{lifted}: {listed(nodes, _NAMED)}."))
    else:
        print_text(printable(f"No node is fenced in context {api.context}."))
    if detached_pods(api):
        _end_surges(api)


def _end_surges(api: "Api") -> None:
    from rebalance.execution.surge_recovery import end_surges
    from rebalance.results.run import DETACHED

    results = end_surges(api)
    for pod, result in results.items():
        print_text(printable(f"The surge of {pod}: {result}."))
    if DETACHED in results.values():
        raise RebalanceError("try again once the workload of each detached pod is Ready")
