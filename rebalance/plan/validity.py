"""What `apply` asks of a saved plan before it looks at a single pod."""

from datetime import datetime
from pathlib import Path

from rebalance.cli.flags import Flag
from rebalance.model.errors import InputError
from rebalance.model.snapshot import Origin
from rebalance.plan.file import is_edited
from rebalance.plan.plan import Plan


def require_real(path: Path, plan: Plan) -> None:
    if plan.what_if:
        flags = f"{Flag.ADD_NODES} or {Flag.REMOVE_NODES}"
        raise InputError(
            f"{path}: the plan is for a cluster {plan.what_if}, which does not exist; "
            f"make a plan without {flags}"
        )


def require_fresh(path: Path, plan: Plan, now: float) -> None:
    if is_edited(plan):
        raise InputError(f"{path}: the plan was edited after it was made; make a new plan")
    try:
        expires = datetime.fromisoformat(plan.expires).timestamp()
    except ValueError as error:
        raise InputError(f"{path}: expires: {plan.expires!r} is not a time") from error
    if now >= expires:
        raise InputError(f"{path}: the plan expired at {plan.expires}; make a new plan")


def require_cluster(path: Path, plan: Plan, origin: Origin) -> None:
    """A plan from a kubectl dump may name no cluster. Its victims' UIDs still tie it to one."""
    if plan.cluster_id not in ("", origin.cluster_id):
        made_for = f"context {plan.context} at {plan.server}" if plan.server else "a dump"
        raise InputError(
            f"{path}: the plan is for another cluster ({plan.cluster_id}, from {made_for}). "
            f"Context {origin.context} at {origin.server} is {origin.cluster_id}."
        )
