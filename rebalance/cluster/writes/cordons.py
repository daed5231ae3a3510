"""Cordoning a node for a drain."""

from rebalance.cluster.client.api import Api
from rebalance.model.errors import ClusterError
from rebalance.snapshot.kinds import NODE

_CORDON = {"spec": {"unschedulable": True}}


def require_right(api: Api, node: str) -> None:
    """Tries the cordon as a dry run, since admission may refuse a role that may patch nodes."""
    path, refusals = f"{NODE.path()}/{node}", (400, 403, 422)
    reply = api.request("PATCH", path, _CORDON, query={"dryRun": "All"}, allow=refusals)
    if not reply.ok:
        raise ClusterError(
            f"nothing was changed, as the cordon of {node} is refused: {reply.message}. The "
            "CronJob's role lacks that permission; use credentials that may run `kubectl cordon`."
        )


def cordon(api: Api, node: str) -> None:
    api.request("PATCH", f"{NODE.path()}/{node}", _CORDON)
